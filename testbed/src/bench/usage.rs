//! What a process is using, read from /proc.

use std::{fs, io};

use crate::{LocalCluster, Node};

#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    /// User and system time of all its threads, past ones too, in steps of a clock tick.
    pub(super) cpu_seconds: f64,
    pub(super) resident_mb: f64,
    pub(super) peak_mb: f64,
    pub(super) open_files: f64,
}

impl Usage {
    pub(super) fn of(cluster: &LocalCluster, node: Node) -> io::Result<Self> {
        let pid = cluster.pid(node).ok_or(io::ErrorKind::NotFound)?;
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let megabytes = |name| {
            let kibibytes = status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
            io::Result::Ok(number(kibibytes)? * 1024.0 / 1e6)
        };
        Ok(Self {
            cpu_seconds: cpu_seconds(pid)?,
            resident_mb: megabytes("VmRSS:")?,
            peak_mb: megabytes("VmHWM:")?,
            open_files: fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64,
        })
    }
}

/// Works for a child that has ended, too, until it is waited for.
pub(super) fn cpu_seconds(pid: u32) -> io::Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The times are fields 14 and 15. Field 2 is the name, which may hold anything.
    let mut times = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .skip(11);
    Ok((number(times.next())? + number(times.next())?)
        / rustix::param::clock_ticks_per_second() as f64)
}

fn number(field: Option<&str>) -> io::Result<f64> {
    field
        .ok_or_else(|| io::Error::other("a process has ended early"))?
        .trim()
        .parse()
        .map_err(io::Error::other)
}
