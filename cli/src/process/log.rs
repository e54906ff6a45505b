//! What is logged, and in which format.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

use super::log_queue::{DROPPED_TARGET, STDERR};

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Logging {
    /// What to log, such as `debug` or `convoy_daemon=debug` [default: info for servers, otherwise
    /// warn]
    #[arg(long, global = true, env = "CONVOY_LOG", value_name = "FILTER")]
    #[arg(value_parser = |filter: &str| EnvFilter::try_new(filter).map(|_| filter.to_owned()))]
    log: Option<String>,
    /// Log one JSON object to a line
    #[arg(long, global = true)]
    log_json: bool,
}

impl Logging {
    /// `default_filter` applies unless the user has given one.
    pub(crate) fn start(&self, default_filter: &str) -> anyhow::Result<()> {
        let wanted = self.log.as_deref().unwrap_or(default_filter);
        let dropped_lines = format!("{DROPPED_TARGET}=warn").parse()?;
        let filter = EnvFilter::new(wanted).add_directive(dropped_lines);
        STDERR.start()?;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(|| &STDERR)
            .log_internal_errors(false);
        if self.log_json {
            logs.json().init();
        } else {
            let colour = io::stderr().is_terminal();
            logs.with_target(false).with_ansi(colour).init();
        }
        Ok(())
    }
}
