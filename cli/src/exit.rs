//! Exit codes: 0 on success, 1 when the work failed, 2 for bad usage or input.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use crate::{output::Closed, process::STDERR};

const BAD_INPUT: u8 = 2;

/// The user's input was at fault.
#[derive(Debug)]
struct BadInput(String);

impl Display for BadInput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for BadInput {}

/// An error that ends the program with exit code 2.
pub(crate) fn bad_input(cause: impl Display) -> anyhow::Error {
    BadInput(format!("{cause:#}")).into()
}

/// Ends a command. Its error waits for stderr, which may be a pager.
pub(crate) fn command(outcome: anyhow::Result<()>) -> ExitCode {
    STDERR.flush();
    let Some(error) = failure(outcome) else {
        return ExitCode::SUCCESS;
    };
    // With stderr gone too, the code is all that is left to say.
    let _ = io::stderr().write_all(message(&error).as_bytes());
    code(&error)
}

/// Ends a server. It exits even if nobody reads its error, so that it can be restarted.
pub(crate) fn server(outcome: anyhow::Result<()>) -> ExitCode {
    let error = failure(outcome);
    if let Some(error) = &error {
        STDERR.push(message(error));
    }
    STDERR.flush();
    error.as_ref().map_or(ExitCode::SUCCESS, code)
}

/// A reader of stdout that has had enough is no failure.
fn failure(outcome: anyhow::Result<()>) -> Option<anyhow::Error> {
    outcome.err().filter(|error| !error.is::<Closed>())
}

fn message(error: &anyhow::Error) -> String {
    format!("error: {error:#}\n")
}

fn code(error: &anyhow::Error) -> ExitCode {
    let invalid = matches!(error.downcast_ref(), Some(convoy_client::Error::Invalid(_)));
    if invalid || error.is::<BadInput>() {
        ExitCode::from(BAD_INPUT)
    } else {
        ExitCode::FAILURE
    }
}
