//! `convoy --help`, with the commands in groups by purpose.

use clap::{Command, CommandFactory};

use crate::Cli;

const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Move data",
        &["run", "cp", "send", "receive", "forward", "submit"],
    ),
    (
        "Follow a coflow",
        &["wait", "show", "explain", "set", "cancel"],
    ),
    ("Watch a cluster", &["status", "top", "doctor", "health"]),
    (
        "Set a cluster up",
        &[
            "coordinator",
            "daemon",
            "cluster",
            "certs",
            "policy",
            "rack",
            "tenant",
            "store",
        ],
    ),
    (
        "Compare policies",
        &[
            "demo", "trace", "record", "sim", "sweep", "replay", "report", "bench",
        ],
    ),
    ("Place and run jobs", &["place", "job", "rank", "stability"]),
    ("Shell", &["completions"]),
];
/// That of the longest name.
const NAME_WIDTH: usize = 11;

pub(crate) fn command() -> Command {
    let command = Cli::command();
    let heading = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for inner in names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
        {
            let name = inner.get_name();
            let about = inner.get_about().unwrap_or_default();
            template += &format!("  {literal}{name:NAME_WIDTH$}{literal:#}  {about}\n");
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}\n\n");
    template += "`convoy COMMAND --help` lists a command's flags, with an example.";
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group_and_fits_on_a_line() {
        let mut command = command();
        let visible = command.get_subcommands().filter(|one| !one.is_hide_set());
        let mut names: Vec<String> = visible.map(|one| one.get_name().to_owned()).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        names.sort();
        grouped.sort_unstable();
        assert_eq!(names, grouped);
        for line in command.render_help().to_string().lines() {
            assert!(line.len() <= 100, "{line}");
        }
    }
}
