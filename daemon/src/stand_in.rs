//! A light stand-in for an idle daemon, of which one process can run many thousands.

use std::sync::Arc;

use crate::{
    config::Config, copy::Files, error::Error, monitor::Monitor, state::State, sync::ControlLoop,
    workers::Workers,
};

/// Runs a daemon's own control loop, with all its calls to the coordinator, until that refuses it.
///
/// It has no data port, so it must be given no flow. It reports a steady CPU load, and reads none.
pub async fn stand_in(config: Config) -> Error {
    let hello = match config.hello() {
        Ok(hello) => hello,
        Err(error) => return error.into(),
    };
    let (state, _tasks) = State::new(&config.name);
    let monitor = Arc::new(Monitor::new(&config.name, &config.cpu));
    let control_loop = ControlLoop {
        state,
        files: Files::new(&config.name, None),
        monitor: monitor.clone(),
        workers: Workers::new(&config.name, &config.workers, Vec::new(), None),
        hello,
        data_port: config.listen,
        reports: Default::default(),
        config: Arc::new(config),
    };
    tokio::select! {
        reason = control_loop.run() => Error::Refused(reason),
        never = monitor.pretend() => match never {},
    }
}
