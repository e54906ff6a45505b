//! What /proc and /sys say of the CPUs and of processes. Times are seconds of CPU.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use procfs::{
    CpuInfo, CpuTime, FromRead, FromReadSI, KernelStats, Meminfo,
    process::{Stat, Status},
};

/// How often to add up the descendants' time, if one of them is reaped meanwhile each time.
const WALKS: usize = 3;
const KHZ_PER_GHZ: f64 = 1e6;
const MHZ_PER_GHZ: f64 = 1e3;

/// The file system's root, which tests replace.
#[derive(Clone)]
pub(super) struct System(PathBuf);

/// Totals over the CPUs that this process may run on.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Processors {
    pub(super) count: usize,
    /// Includes what a hypervisor gave to other guests.
    pub(super) busy: f64,
    pub(super) idle: f64,
}

impl Processors {
    fn add(&mut self, time: &CpuTime) {
        // Guests' time is left out, because `user` and `nice` already hold it.
        let running = time.user + time.nice + time.system;
        let interrupted = time.irq.unwrap_or(0) + time.softirq.unwrap_or(0);
        self.count += 1;
        self.busy += seconds(running + interrupted + time.steal.unwrap_or(0));
        self.idle += seconds(time.idle + time.iowait.unwrap_or(0));
    }
}

#[derive(Default)]
struct ProcessTime {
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

    pub(super) fn parse<T: FromRead>(&self, path: &str) -> Option<T> {
        T::from_read(self.read(path)?.as_bytes()).ok()
    }

    /// The first and last CPU of each range in the affinity mask, which the kernel keeps within the
    /// cpuset under either cgroup version.
    fn allowed_cpus(&self) -> Option<Vec<(u32, u32)>> {
        self.parse::<Status>("proc/self/status")?.cpus_allowed_list
    }

    pub(super) fn processors(&self) -> Option<Processors> {
        let text = self.read("proc/stat")?;
        let stats = kernel_stats(&text)?;
        let allowed = self.allowed_cpus().unwrap_or(vec![(0, u32::MAX)]);
        let mut total = Processors::default();
        for (cpu, time) in online_cpus(&text).zip(&stats.cpu_time) {
            if allowed
                .iter()
                .any(|&(first, last)| (first..=last).contains(&cpu))
            {
                total.add(time);
            }
        }
        (total.count > 0).then_some(total)
    }

    /// The top speed where the kernel knows it, since the current speed of an idle CPU is low.
    pub(super) fn ghz(&self) -> Option<f64> {
        self.top_ghz().or_else(|| self.current_ghz())
    }

    fn top_ghz(&self) -> Option<f64> {
        let allowed = self.allowed_cpus().unwrap_or_default();
        let cpu = allowed.first().map_or(0, |&(first, _)| first);
        let path = format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq");
        Some(positive(&self.read(&path)?)? / KHZ_PER_GHZ)
    }

    fn current_ghz(&self) -> Option<f64> {
        let info: CpuInfo = self.parse("proc/cpuinfo")?;
        Some(positive(info.get_field(0, "cpu MHz")?)? / MHZ_PER_GHZ)
    }

    /// Zero for a process that has gone.
    fn process(&self, pid: &str) -> ProcessTime {
        let Some(stat) = self.parse::<Stat>(&format!("proc/{pid}/stat")) else {
            return ProcessTime::default();
        };
        let reaped = u64::try_from(stat.cutime + stat.cstime).unwrap_or(0);
        ProcessTime {
            own: seconds(stat.utime + stat.stime),
            reaped: seconds(reaped),
        }
    }

    /// The time of a process and of its ended children.
    pub(super) fn process_time(&self, pid: &str) -> f64 {
        let time = self.process(pid);
        time.own + time.reaped
    }

    /// The time of everything that this process has started, running or ended.
    pub(super) fn descendants_time(&self) -> f64 {
        let mut total = 0.0;
        for _ in 0..WALKS {
            let reaped = self.process("self").reaped;
            total = reaped + self.running_descendants_time();
            // A child that was reaped during the walk may have been missed.
            if self.process("self").reaped == reaped {
                break;
            }
        }
        total
    }

    fn running_descendants_time(&self) -> f64 {
        let descendants = self.descendants();
        descendants.iter().map(|pid| self.process_time(pid)).sum()
    }

    fn descendants(&self) -> Vec<String> {
        let mut found = self.children("self");
        let mut visited = 0;
        while let Some(pid) = found.get(visited) {
            found.extend(self.children(pid));
            visited += 1;
        }
        found
    }

    /// This process, and all that it has started.
    pub(super) fn family(&self) -> BTreeSet<String> {
        let own = self.parse::<Stat>("proc/self/stat");
        let own = own.map(|stat| stat.pid.to_string());
        self.descendants().into_iter().chain(own).collect()
    }

    /// The host's threads that are running or waiting to, if it has no more than so many CPUs.
    pub(super) fn runnable_threads(&self, processors: usize) -> Option<usize> {
        let stats = kernel_stats(&self.read("proc/stat")?)?;
        let running = stats.procs_running? as usize;
        (stats.cpu_time.len() <= processors).then_some(running)
    }

    /// Those of one process, which may have gone.
    pub(super) fn runnable_threads_of(&self, pid: &str) -> usize {
        let is_runnable = |stat: &Stat| stat.state == 'R';
        match self.parse::<Stat>(&format!("proc/{pid}/stat")) {
            Some(stat) if stat.num_threads <= 1 => usize::from(is_runnable(&stat)),
            Some(_) => {
                let threads = fs::read_dir(self.path(&format!("proc/{pid}/task")));
                let threads = threads.into_iter().flatten().flatten();
                let texts = threads.filter_map(|thread| read(&thread.path().join("stat")));
                let stats = texts.filter_map(|text| Stat::from_read(text.as_bytes()).ok());
                stats.filter(is_runnable).count()
            }
            None => 0,
        }
    }

    /// In bytes.
    pub(super) fn memory(&self) -> Option<u64> {
        Some(self.parse::<Meminfo>("proc/meminfo")?.mem_total)
    }

    fn children(&self, pid: &str) -> Vec<String> {
        let Ok(threads) = fs::read_dir(self.path(&format!("proc/{pid}/task"))) else {
            return Vec::new();
        };
        let mut children = Vec::new();
        for thread in threads.flatten() {
            let list = read(&thread.path().join("children")).unwrap_or_default();
            children.extend(list.split_whitespace().map(String::from));
        }
        children
    }
}

/// Names of processes and mounts need not be UTF-8, which procfs's own reading requires.
pub(super) fn read(path: &Path) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn kernel_stats(text: &str) -> Option<KernelStats> {
    KernelStats::from_read(text.as_bytes(), procfs::current_system_info()).ok()
}

/// The numbers of the CPUs in /proc/stat, which procfs drops. Those that are offline leave gaps.
fn online_cpus(stat: &str) -> impl Iterator<Item = u32> {
    stat.lines().filter_map(|line| {
        let (number, _) = line.strip_prefix("cpu")?.split_once(' ')?;
        number.parse().ok()
    })
}

fn positive(text: &str) -> Option<f64> {
    let number: f64 = text.trim().parse().ok()?;
    (number.is_normal() && number > 0.0).then_some(number)
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / procfs::ticks_per_second() as f64
}
