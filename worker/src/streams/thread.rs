//! The thread of one task.

use std::{convert::Infallible, io, sync::Arc, thread, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use super::{program::Program, shared::Shared};

/// How long a task rests after a short batch, so that tuples are handled many to a wake-up.
const REST: Duration = Duration::from_millis(4);

/// Runs `task` until it fails or the process ends.
pub(super) fn spawn(shared: Arc<Shared>, task: usize, program: Box<dyn Program>) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        let Err(error) = run(&shared, task, program);
        shared.fail(error);
    })?;
    Ok(())
}

fn run(shared: &Shared, task: usize, mut program: Box<dyn Program>) -> io::Result<Infallible> {
    loop {
        let batch = shared.next_batch(task, REST);
        let emitted = program.process(&batch)?;
        // Before the batch counts as processed, so that a report that shows a drain has this too.
        if let Some(saved) = program.take_saved() {
            shared.set_saved(saved);
        }
        let used = cpu_seconds();
        shared.update(|exchange| exchange.finish(task, &batch, &emitted, used));
        if !batch.full {
            thread::sleep(REST);
        }
    }
}

/// What this thread has used.
pub(super) fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default().as_secs_f64()
}
