//! Ends a server when any of its threads or tasks panics.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    thread,
};

use super::log_queue::STDERR;

/// Makes every later panic abort the process.
///
/// tokio would survive a task's panic, and whatever waited for that task would hang. A server that
/// dies is restarted, and its work resumes.
pub(crate) fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let thread = thread::current();
        let name = thread.name().unwrap_or("unnamed");
        STDERR.push(format!("error: thread {name} {panic}\n"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            STDERR.push(backtrace.to_string());
        }
        STDERR.flush();
        std::process::abort();
    }));
}

#[cfg(test)]
mod tests {
    use std::{env, os::unix::process::ExitStatusExt, process::Command};

    use rustix::process::Signal;

    use super::*;
    use crate::process::block_on;

    /// Has the test, run again as a child, panic in the place that it names.
    const PLACE: &str = "CONVOY_TEST_PANIC_IN";

    fn panic_in(place: &str) {
        STDERR.start().unwrap();
        abort_on_panic();
        let fail = || panic!("out of cheese");
        block_on(async {
            let survived = match place {
                "task" => tokio::spawn(async move { fail() }).await.is_err(),
                "pool" => tokio::task::spawn_blocking(fail).await.is_err(),
                _ => thread::spawn(fail).join().is_err(),
            };
            Ok(survived)
        })
        .unwrap();
    }

    #[test]
    fn a_panic_anywhere_aborts_the_process_and_says_why() {
        if let Ok(place) = env::var(PLACE) {
            return panic_in(&place);
        }
        for place in ["task", "pool", "thread"] {
            // Any core dump goes with the folder.
            let folder = tempfile::tempdir().unwrap();
            let output = Command::new(env::current_exe().unwrap())
                .arg("a_panic_anywhere_aborts_the_process_and_says_why")
                .env(PLACE, place)
                .current_dir(&folder)
                .output()
                .unwrap();
            assert_eq!(
                output.status.signal(),
                Some(Signal::ABORT.as_raw()),
                "{place}"
            );
            let stderr = String::from_utf8(output.stderr).unwrap();
            assert!(stderr.contains("out of cheese"), "{place}: {stderr}");
        }
    }
}
