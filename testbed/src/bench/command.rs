//! Runs other programs to their end.

use std::{
    process::{Command, Stdio},
    time::Instant,
};

use super::Error;

/// A program that succeeded.
pub(super) struct Finished {
    pub(super) seconds: f64,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

/// Runs a command with these further arguments. It must succeed.
pub(super) async fn run_command(command: Command, arguments: &[&str]) -> Result<Finished, Error> {
    let mut command = tokio::process::Command::from(command);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let began = Instant::now();
    let output = command.output().await?;
    let finished = Finished {
        seconds: began.elapsed().as_secs_f64(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    };
    if !output.status.success() {
        return Err(Error::Failed(format!(
            "{arguments:?} ended with {}: {}",
            output.status,
            finished.stderr.trim()
        )));
    }
    Ok(finished)
}
