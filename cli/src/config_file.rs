//! `--config FILE.toml`. Each key stands for the flag of that name, so a file takes just what the
//! flags take.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt::Display,
    fs::File,
    path::{Path, PathBuf},
};

use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, parser::ValueSource};
use toml::{Spanned, Value};

use crate::{Cli, exit::bad_input, help};

/// Far more than any settings need, and little enough to read whatever file is named by mistake.
const LARGEST_FILE: u64 = 1 << 20;

/// One key of a config file.
struct Entry {
    line: usize,
    key: String,
    value: Value,
}

/// The command line, with what its config file adds. Flags and the environment win.
pub(crate) fn parse() -> anyhow::Result<Cli> {
    let mut command = help::command();
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let matches = command
        .try_get_matches_from_mut(&arguments)
        .unwrap_or_else(|error| error.exit());
    let Some((server, given, path)) = find_config(&command, &matches) else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };

    let mut matches = matches.clone();
    for entry in read(path)? {
        let line = entry.line;
        let at_line = |cause: String| bad_input(format!("{} line {line}: {cause}", path.display()));
        let flags = flags_for(&entry, server, given).map_err(at_line)?;
        arguments.extend(flags);
        // Parsing again after each entry shows which line is at fault.
        matches = Cli::command()
            .try_get_matches_from(&arguments)
            .map_err(|error| at_line(headline(&error)))?;
    }
    Ok(Cli::from_arg_matches(&matches)?)
}

/// The subcommand that was given `--config`, its arguments, and that file.
fn find_config<'a>(
    command: &'a Command,
    matches: &'a ArgMatches,
) -> Option<(&'a Command, &'a ArgMatches, &'a PathBuf)> {
    let (name, given) = matches.subcommand()?;
    let server = command.find_subcommand(name)?;
    let path = given.try_get_one::<PathBuf>("config").ok()??;
    Some((server, given, path))
}

fn read(path: &Path) -> anyhow::Result<Vec<Entry>> {
    let in_file = |cause: &dyn Display| bad_input(format!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|error| in_file(&error))?;
    let text = convoy_table::read_text(file, LARGEST_FILE).map_err(|error| in_file(&error))?;
    let table: BTreeMap<Spanned<String>, Value> =
        toml::from_str(&text).map_err(|error| in_file(&error))?;
    let entries = table.into_iter().map(|(key, value)| Entry {
        line: text[..key.span().start].matches('\n').count() + 1,
        key: key.into_inner(),
        value,
    });
    Ok(entries.collect())
}

/// An error's cause, without clap's advice on usage.
fn headline(error: &clap::Error) -> String {
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    first_line.trim_start_matches("error: ").to_owned()
}

/// The flags that one entry stands for: none if the user has overridden it.
fn flags_for(entry: &Entry, server: &Command, given: &ArgMatches) -> Result<Vec<OsString>, String> {
    let Entry { key, value, .. } = entry;
    let long = key.to_lowercase().replace('_', "-");
    let Some(arg) = settings(server).find(|arg| arg.get_long() == Some(&long)) else {
        let known: Vec<&str> = settings(server).filter_map(Arg::get_long).collect();
        return Err(format!(
            "{key:?} is not a setting of `convoy {}`; it has {}",
            server.get_name(),
            known.join(", ")
        ));
    };
    if is_overridden(arg, server, given) {
        return Ok(Vec::new());
    }
    if let Some(list) = as_list(arg, value) {
        return Ok(vec![format!("--{long}={list}").into()]);
    }
    let values = match value {
        Value::Array(values) => values,
        single => std::slice::from_ref(single),
    };
    let is_switch = !arg.get_action().takes_values();
    let mut flags = Vec::new();
    for value in values {
        let flag = match value {
            Value::Boolean(false) if is_switch => continue,
            Value::Boolean(true) if is_switch => format!("--{long}"),
            Value::String(text) => format!("--{long}={text}"),
            Value::Integer(_) | Value::Float(_) => format!("--{long}={value}"),
            _ => return Err(format!("{key} cannot be a {}", value.type_str())),
        };
        flags.push(flag.into());
    }
    Ok(flags)
}

/// An array of text as one value, for a flag that takes a list with commas.
fn as_list(arg: &Arg, value: &Value) -> Option<String> {
    let takes_list = arg.get_value_names()?.first()?.ends_with("[,...]");
    let items = value.as_array().filter(|_| takes_list)?;
    let texts: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
    Some(texts?.join(","))
}

/// The flags that a file may set.
fn settings(server: &Command) -> impl Iterator<Item = &Arg> {
    server
        .get_arguments()
        .filter(|arg| !arg.is_hide_set())
        .filter(|arg| !matches!(arg.get_long(), None | Some("config" | "help")))
}

/// Whether the user has given this flag, or one that it conflicts with.
fn is_overridden(arg: &Arg, server: &Command, given: &ArgMatches) -> bool {
    let conflicts = |a: &Arg, b: &Arg| server.get_arg_conflicts_with(a).contains(&b);
    settings(server)
        .filter(|other| *other == arg || conflicts(arg, other) || conflicts(other, arg))
        .filter_map(|other| given.value_source(other.get_id().as_str()))
        .any(|source| matches!(source, ValueSource::CommandLine | ValueSource::EnvVariable))
}
