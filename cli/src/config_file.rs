//! `--config FILE.toml`. Each key stands for the flag of that name, so a file takes just what the flags take.

use std::{collections::BTreeMap, env, ffi::OsString, fs::File, path::PathBuf};

use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, parser::ValueSource};
use toml::{Spanned, Value};

use crate::{Cli, exit::bad_input};

const LARGEST_FILE: u64 = 1 << 20;

/// The command line, with what its config file adds. Flags and the environment win.
pub(crate) fn parse() -> anyhow::Result<Cli> {
    let mut command = Cli::command();
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let matches = command
        .try_get_matches_from_mut(&arguments)
        .unwrap_or_else(|error| error.exit());
    let config = matches.subcommand().and_then(|(name, given)| {
        Some((
            command.find_subcommand(name)?,
            given,
            given.try_get_one::<PathBuf>("config").ok()??,
        ))
    });
    let Some((server, given, path)) = config else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };

    let wrong = |cause: &dyn std::fmt::Display| bad_input(format!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|error| wrong(&error))?;
    let text = convoy_table::read_text(file, LARGEST_FILE).map_err(|error| wrong(&error))?;
    let entries: BTreeMap<Spanned<String>, Value> =
        toml::from_str(&text).map_err(|error| wrong(&error))?;
    let mut matches = matches.clone();
    for (key, value) in &entries {
        let line = text[..key.span().start].matches('\n').count() + 1;
        let at_line = |cause: &str| bad_input(format!("{} line {line}: {cause}", path.display()));
        arguments
            .extend(flags(server, given, key.get_ref(), value).map_err(|cause| at_line(&cause))?);
        matches = Cli::command()
            .try_get_matches_from(&arguments)
            .map_err(|error| {
                at_line(
                    error
                        .to_string()
                        .lines()
                        .next()
                        .unwrap_or_default()
                        .trim_start_matches("error: "),
                )
            })?;
    }
    Ok(Cli::from_arg_matches(&matches)?)
}

/// The flags that one entry stands for: none if the user has given that flag, or one that it conflicts with.
fn flags(
    server: &Command,
    given: &ArgMatches,
    key: &str,
    value: &Value,
) -> Result<Vec<OsString>, String> {
    let long = key.to_lowercase().replace('_', "-");
    let settable = || {
        server.get_arguments().filter(|arg| {
            !arg.is_hide_set() && !matches!(arg.get_long(), None | Some("config" | "help"))
        })
    };
    let Some(arg) = settable().find(|arg| arg.get_long() == Some(&long)) else {
        let known: Vec<&str> = settable().filter_map(Arg::get_long).collect();
        return Err(format!(
            "{key:?} is not a setting of `convoy {}`; it has {}",
            server.get_name(),
            known.join(", ")
        ));
    };
    let conflicts = |a: &Arg, b: &Arg| server.get_arg_conflicts_with(a).contains(&b);
    let overridden = settable()
        .filter(|other| *other == arg || conflicts(arg, other) || conflicts(other, arg))
        .any(|other| {
            matches!(
                given.value_source(other.get_id().as_str()),
                Some(ValueSource::CommandLine | ValueSource::EnvVariable)
            )
        });
    if overridden {
        return Ok(Vec::new());
    }
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let flag = |value: &Value| match value {
        Value::Boolean(on) if !arg.get_action().takes_values() => {
            on.then(|| Ok(format!("--{long}").into()))
        }
        Value::String(text) => Some(Ok(format!("--{long}={text}").into())),
        Value::Integer(_) | Value::Float(_) => Some(Ok(format!("--{long}={value}").into())),
        _ => Some(Err(format!("{key} cannot be a {}", value.type_str()))),
    };
    values.iter().filter_map(flag).collect()
}
