//! What a process is using, read from /proc.

use std::{fs, io};

use procfs::process::Process;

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
        let status = process(pid)?.status().map_err(io::Error::other)?;
        Ok(Self {
            cpu_seconds: cpu_seconds(pid)?,
            resident_mb: megabytes(status.vmrss)?,
            peak_mb: megabytes(status.vmhwm)?,
            // Before Linux 6.2, procfs's own count takes in `.` and `..`.
            open_files: fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64,
        })
    }

    /// That of each of the first `hosts` daemons.
    pub(super) fn of_daemons(cluster: &LocalCluster, hosts: usize) -> io::Result<Vec<Self>> {
        (0..hosts)
            .map(|host| Self::of(cluster, Node::Host(host)))
            .collect()
    }
}

pub(super) fn total_cpu_seconds(processes: &[Usage]) -> f64 {
    processes.iter().map(|usage| usage.cpu_seconds).sum()
}

/// Works for a child that has ended, too, until it is waited for.
pub(super) fn cpu_seconds(pid: u32) -> io::Result<f64> {
    let stat = process(pid)?.stat().map_err(io::Error::other)?;
    Ok((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}

fn process(pid: u32) -> io::Result<Process> {
    Process::new(pid.cast_signed()).map_err(io::Error::other)
}

/// A process that has ended shows no memory.
fn megabytes(kibibytes: Option<u64>) -> io::Result<f64> {
    let kibibytes = kibibytes.ok_or_else(|| io::Error::other("a process has ended early"))?;
    Ok(kibibytes as f64 * 1024.0 / 1e6)
}
