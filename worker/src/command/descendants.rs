//! Keeps hold of all that a command starts, in order to end it.

use std::{io, thread, time::Duration};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait},
};

/// How long killed children have to die before they are looked for again.
const POLL: Duration = Duration::from_millis(5);

/// Makes orphaned descendants this process's children, even those that have left its process group.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Kills children until there are none, since each death hands over its own. A child's number
/// cannot be reused before it is reaped here, so no stranger is hit.
pub(super) fn kill_all() {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        let Ok(children) = children() else {
            return;
        };
        for child in children {
            let _ = kill_process(child, Signal::KILL);
        }
        thread::sleep(POLL);
    }
}

fn children() -> procfs::ProcResult<Vec<Pid>> {
    let own = Some(getpid());
    let mut children = Vec::new();
    // A process that cannot be read has just gone.
    for process in procfs::process::all_processes()?.flatten() {
        if let Ok(stat) = process.stat()
            && Pid::from_raw(stat.ppid) == own
        {
            children.extend(Pid::from_raw(stat.pid));
        }
    }
    Ok(children)
}
