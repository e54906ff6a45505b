//! Exit codes: 0 on success, 1 when the work failed, 2 for bad usage or input.

use std::{fmt::Display, io, process::ExitCode};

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

pub(crate) fn code(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if error.is::<crate::output::Closed>() {
        return ExitCode::SUCCESS;
    }
    // With stderr gone too, the code is all that is left to say.
    let _ = io::Write::write_fmt(&mut io::stderr(), format_args!("error: {error:#}\n"));
    let invalid = matches!(error.downcast_ref(), Some(convoy_client::Error::Invalid(_)));
    ExitCode::from(if invalid || error.is::<BadInput>() {
        2
    } else {
        1
    })
}
