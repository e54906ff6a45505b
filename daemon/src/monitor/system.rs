//! What /proc and /sys say of the CPUs and of processes. Times are seconds of CPU.

use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use rustix::param::clock_ticks_per_second;

/// The file system's root, which tests replace.
#[derive(Clone)]
pub(super) struct System(PathBuf);

/// Totals over the CPUs that this process may run on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Processors {
    pub(super) count: usize,
    /// Includes what a hypervisor gave to other guests.
    pub(super) busy: f64,
    pub(super) idle: f64,
}

struct Process {
    own: f64,
    /// Of the children that it has waited for.
    reaped: f64,
}

impl System {
    pub(super) fn at(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub(super) fn read(&self, path: &str) -> Option<String> {
        read(&self.path(path))
    }

    /// The affinity mask, which the kernel keeps within the cpuset under either cgroup version.
    fn allowed(&self) -> Option<Vec<RangeInclusive<usize>>> {
        let status = self.read("proc/self/status")?;
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        value(&status, "Cpus_allowed_list:")?
            .split(',')
            .map(range)
            .collect()
    }

    pub(super) fn processors(&self) -> Option<Processors> {
        let (stat, allowed) = (self.read("proc/stat")?, self.allowed());
        let mut total = Processors {
            count: 0,
            busy: 0.0,
            idle: 0.0,
        };
        for (cpu, times) in stat
            .lines()
            .filter_map(|line| line.strip_prefix("cpu")?.split_once(' '))
        {
            let Ok(cpu) = cpu.parse() else { continue };
            if allowed
                .as_ref()
                .is_none_or(|allowed| allowed.iter().any(|range| range.contains(&cpu)))
            {
                // The columns after these are guests' time, which `user` and `nice` already hold.
                let [user, nice, system, idle, iowait, irq, softirq, steal] = seconds(times, 0)?;
                total.count += 1;
                total.busy += user + nice + system + irq + softirq + steal;
                total.idle += idle + iowait;
            }
        }
        (total.count > 0).then_some(total)
    }

    /// The top speed where the kernel knows it, since the current speed of an idle CPU is low.
    pub(super) fn ghz(&self) -> Option<f64> {
        let first = self
            .allowed()
            .and_then(|allowed| Some(*allowed.first()?.start()))
            .unwrap_or(0);
        let positive = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|speed: &f64| speed.is_normal() && *speed > 0.0)
        };
        let top = self.read(&format!(
            "sys/devices/system/cpu/cpu{first}/cpufreq/cpuinfo_max_freq"
        ));
        top.and_then(|khz| Some(positive(&khz)? / 1e6)).or_else(|| {
            let info = self.read("proc/cpuinfo")?;
            Some(positive(value(&info, "cpu MHz")?.strip_prefix(':')?)? / 1e3)
        })
    }

    fn process(&self, pid: &str) -> Option<Process> {
        // The name before these fields may hold spaces and brackets.
        let stat = self.read(&format!("proc/{pid}/stat"))?;
        let [user, system, reaped_user, reaped_system] = seconds(stat.rsplit_once(')')?.1, 11)?;
        Some(Process {
            own: user + system,
            reaped: reaped_user + reaped_system,
        })
    }

    /// The time of a process and of its ended children; 0 if it has gone.
    pub(super) fn process_time(&self, pid: &str) -> f64 {
        self.process(pid)
            .map_or(0.0, |process| process.own + process.reaped)
    }

    /// The time of everything that this process has started, running or ended.
    pub(super) fn descendants_time(&self) -> f64 {
        let reaped = || self.process("self").map_or(0.0, |process| process.reaped);
        let mut total = 0.0;
        // A child that is reaped during the walk would be missed, so the walk is then made again.
        for _ in 0..3 {
            let (before, mut waiting) = (reaped(), self.children("self"));
            total = before;
            while let Some(pid) = waiting.pop() {
                total += self.process_time(&pid);
                waiting.extend(self.children(&pid));
            }
            if reaped() == before {
                break;
            }
        }
        total
    }

    fn children(&self, pid: &str) -> Vec<String> {
        let threads = fs::read_dir(self.path(&format!("proc/{pid}/task")))
            .into_iter()
            .flatten()
            .flatten();
        let lists: Vec<String> = threads
            .filter_map(|thread| read(&thread.path().join("children")))
            .collect();
        lists
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(String::from)
            .collect()
    }
}

/// Names of processes and mounts need not be UTF-8.
pub(super) fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The rest of the first line that starts with `key`.
pub(super) fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .map(str::trim)
}

/// Reads `N` counts of clock ticks, after `skip` other fields.
fn seconds<const N: usize>(fields: &str, skip: usize) -> Option<[f64; N]> {
    let convert =
        |ticks: &str| Some(ticks.parse::<u64>().ok()? as f64 / clock_ticks_per_second() as f64);
    fields
        .split_whitespace()
        .skip(skip)
        .take(N)
        .map(convert)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}
