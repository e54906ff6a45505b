//! The thread of one task, which burns the CPU time that its tuples are due.

use std::{io, sync::Arc, thread, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use super::shared::Shared;

/// How long a task rests after a short batch, so that tuples are handled many to a wake-up.
const REST: Duration = Duration::from_millis(4);
/// Spins between readings of the CPU clock, so that the time is not all spent in the kernel.
const SPINS: usize = 1000;

/// Runs `task` until the process ends.
pub(super) fn spawn(shared: Arc<Shared>, task: usize, cpu_per_tuple: f64) -> io::Result<()> {
    thread::Builder::new().spawn(move || run(&shared, task, cpu_per_tuple))?;
    Ok(())
}

/// The task's bookkeeping counts toward the CPU time that its tuples are due.
fn run(shared: &Shared, task: usize, cpu_per_tuple: f64) {
    let mut due = cpu_seconds();
    loop {
        let batch = shared.next_batch(task, REST);
        due += batch.tuples as f64 * cpu_per_tuple;
        let used = spin_until(due);
        let is_full = batch.full;
        shared.update(|exchange| exchange.finish(task, batch, used));
        if !is_full {
            thread::sleep(REST);
        }
    }
}

/// Returns the CPU time that this thread has used, once that is at least `due`.
fn spin_until(due: f64) -> f64 {
    loop {
        let used = cpu_seconds();
        if used >= due {
            return used;
        }
        for spin in 0..SPINS {
            std::hint::black_box(spin);
        }
    }
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default().as_secs_f64()
}
