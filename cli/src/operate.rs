//! Commands for starting, checking and watching a cluster.

mod cluster;
mod doctor;
mod explain;
mod health;
mod top;

use clap::CommandFactory;

use crate::{connect::Connect, output, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Top(top::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Health(health::Args),
    Cluster(cluster::Args),
    /// Print a script that completes Convoy's commands and flags in a shell
    #[command(after_help = "Example:\n  convoy completions bash > \
                      ~/.local/share/bash-completion/completions/convoy")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        match self {
            Self::Top(args) => process::block_on(args.run(connect)),
            Self::Explain(args) => process::block_on(args.run(connect)),
            Self::Doctor(args) => process::block_on(args.run(connect)),
            Self::Health(args) => process::block_on(args.run(connect)),
            Self::Cluster(args) => args.run(connect),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "convoy", &mut script);
                output::line(String::from_utf8(script)?.trim_end())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `convoy` commands in the examples at the end of a command's help.
    fn examples(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default()
            .replace("\\\n", " ");
        let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
        let lines: Vec<_> = lines.filter_map(shlex::split).collect();
        let commands = lines
            .iter()
            .flat_map(|words| words.split(|word| ["|", ">", "<", "&", "&&"].contains(&&**word)));
        commands
            .filter(|words| words.first().is_some_and(|word| word == "convoy"))
            .map(<[_]>::to_vec)
            .collect()
    }

    fn check(command: &clap::Command, path: &[&str], faults: &mut Vec<String>) {
        let examples = examples(command);
        let own = |words: &Vec<String>| {
            words.len() >= path.len() && words.iter().zip(path).all(|(word, name)| word == name)
        };
        if !command.has_subcommands() && !examples.iter().any(own) {
            faults.push(format!("`{}` has no example", path.join(" ")));
        }
        for words in examples {
            if let Err(error) = crate::Cli::command().try_get_matches_from(&words) {
                faults.push(format!("{}: {error}", words.join(" ")));
            }
        }
        for inner in command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
        {
            check(inner, &[path, &[inner.get_name()]].concat(), faults);
        }
    }

    #[test]
    fn every_commands_help_has_an_example_that_parses() {
        let mut faults = Vec::new();
        check(&crate::Cli::command(), &["convoy"], &mut faults);
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
