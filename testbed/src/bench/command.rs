//! Runs other programs to their end.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
    time::Instant,
};

use super::{Error, Setup};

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

/// The Python that `CONVOY_PYTHON` names, or else `python3`. It must have `module`.
pub(super) async fn need_python(
    setup: &Setup,
    module: &str,
    package: &str,
) -> Result<PathBuf, Error> {
    let python = match env::var_os("CONVOY_PYTHON") {
        Some(python) => python.into(),
        None => setup.need_program("python3")?,
    };
    let import = format!("import {module}");
    match run_command(Command::new(&python), &["-c", &import]).await {
        Ok(_) => Ok(python),
        Err(_) => Err(Error::Skipped(format!(
            "needs `pip install {package}`, for python3 or the Python that CONVOY_PYTHON names"
        ))),
    }
}
