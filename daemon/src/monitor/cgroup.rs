//! The CPU quotas and memory limits that apply to this process, under cgroup v1 or v2.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs::{ProcessCGroup, ProcessCGroups, process::MountInfo};

use super::system::{System, read};

const NANOSECONDS_PER_SECOND: f64 = 1e9;
const MICROSECONDS_PER_SECOND: f64 = 1e6;

/// A cgroup that has a quota.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Quota {
    pub(super) folder: PathBuf,
    pub(super) cores: f64,
    /// Seconds of CPU so far.
    pub(super) used: Option<f64>,
}

#[derive(Clone, Copy)]
enum Hierarchy {
    /// The one that has this controller.
    V1(&'static str),
    V2,
}

impl Hierarchy {
    fn holds(self, cgroup: &ProcessCGroup) -> bool {
        match self {
            Self::V1(controller) => cgroup.controllers.iter().any(|name| name == controller),
            Self::V2 => cgroup.controllers.is_empty(),
        }
    }

    fn is_shown_by(self, mount: &MountInfo) -> bool {
        match self {
            Self::V1(controller) => {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
            }
            Self::V2 => mount.fs_type == "cgroup2",
        }
    }
}

/// The mounts of cgroup filesystems.
#[derive(Clone)]
pub(super) struct Hierarchies(Vec<MountInfo>);

/// Where this process is in one hierarchy.
struct Location {
    cgroup: PathBuf,
    mount_point: PathBuf,
    /// The cgroup's path from the mount point. In a container, that shows only its own cgroup.
    relative: PathBuf,
}

impl Hierarchies {
    pub(super) fn find(system: &System) -> Self {
        let text = system.read("proc/self/mountinfo").unwrap_or_default();
        let mounts = text
            .lines()
            .filter_map(|line| MountInfo::from_line(line).ok());
        Self(
            mounts
                .filter(|mount| mount.fs_type.starts_with("cgroup"))
                .collect(),
        )
    }

    /// The quotas of this process's cgroup and of each visible one above it.
    pub(super) fn quotas(&self, system: &System) -> Vec<Quota> {
        let Some(ProcessCGroups(cgroups)) = system.parse("proc/self/cgroup") else {
            return Vec::new();
        };
        let locate = |hierarchy| self.locate(system, &cgroups, hierarchy);
        if let Some(cpu) = locate(Hierarchy::V1("cpu")) {
            return v1_quotas(system, &cpu, locate(Hierarchy::V1("cpuacct")));
        }
        let Some(unified) = locate(Hierarchy::V2) else {
            return Vec::new();
        };
        let levels = unified.relative.ancestors();
        levels
            .filter_map(|level| v2_quota(unified.mount_point.join(level)))
            .collect()
    }

    /// The bytes that this process's cgroup, and each visible one above it, is limited to.
    pub(super) fn memory_limits(&self, system: &System) -> Vec<u64> {
        let Some(ProcessCGroups(cgroups)) = system.parse("proc/self/cgroup") else {
            return Vec::new();
        };
        let mut limits = Vec::new();
        for (hierarchy, file) in [
            (Hierarchy::V1("memory"), "memory.limit_in_bytes"),
            (Hierarchy::V2, "memory.max"),
        ] {
            let Some(location) = self.locate(system, &cgroups, hierarchy) else {
                continue;
            };
            for level in location.relative.ancestors() {
                let limit = read(&location.mount_point.join(level).join(file));
                limits.extend(limit.and_then(|limit| limit.trim().parse::<u64>().ok()));
            }
        }
        limits
    }

    fn locate(
        &self,
        system: &System,
        cgroups: &[ProcessCGroup],
        hierarchy: Hierarchy,
    ) -> Option<Location> {
        let own = cgroups.iter().find(|cgroup| hierarchy.holds(cgroup))?;
        let cgroup = Path::new(&own.pathname);
        let mut mounts = self.0.iter().filter(|mount| hierarchy.is_shown_by(mount));
        mounts.find_map(|mount| {
            let relative = cgroup.strip_prefix(unescape(&mount.root)).ok()?;
            let mount_point = unescape(&mount.mount_point.to_string_lossy());
            Some(Location {
                cgroup: cgroup.into(),
                mount_point: system.path(&mount_point),
                relative: relative.into(),
            })
        })
    }
}

/// Restores the spaces and backslashes that mountinfo writes in octal.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\134", "\\")
}

/// v1 counts use in another hierarchy, `cpuacct`, where a cgroup made by hand may have no
/// counterpart.
fn v1_quotas(system: &System, cpu: &Location, cpuacct: Option<Location>) -> Vec<Quota> {
    let cpuacct = cpuacct.filter(|cpuacct| cpuacct.cgroup == cpu.cgroup);
    let mut quotas = Vec::new();
    for level in cpu.relative.ancestors() {
        let folder = cpu.mount_point.join(level);
        let Some(cores) = v1_cores(&folder) else {
            continue;
        };
        let used = match &cpuacct {
            Some(cpuacct) => v1_used(&cpuacct.mount_point.join(level)),
            None => Some(members_time(system, &folder)),
        };
        quotas.push(Quota {
            folder,
            cores,
            used,
        });
    }
    quotas
}

fn v1_cores(folder: &Path) -> Option<f64> {
    let quota = read(&folder.join("cpu.cfs_quota_us"))?;
    let period = read(&folder.join("cpu.cfs_period_us"))?;
    cores(&quota, &period)
}

fn v1_used(folder: &Path) -> Option<f64> {
    let usage = read(&folder.join("cpuacct.usage"))?;
    Some(count(&usage)? / NANOSECONDS_PER_SECOND)
}

fn members_time(system: &System, folder: &Path) -> f64 {
    let members = members(folder);
    members.iter().map(|pid| system.process_time(pid)).sum()
}

/// The processes in a cgroup and in those below it.
pub(super) fn members(folder: &Path) -> Vec<String> {
    let own = read(&folder.join("cgroup.procs")).unwrap_or_default();
    let mut all: Vec<String> = own.lines().map(String::from).collect();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            all.extend(members(&entry.path()));
        }
    }
    all
}

fn v2_quota(folder: PathBuf) -> Option<Quota> {
    let limit = read(&folder.join("cpu.max"))?;
    let (quota, period) = limit.split_once(' ')?;
    Some(Quota {
        cores: cores(quota, period)?,
        used: v2_used(&folder),
        folder,
    })
}

fn v2_used(folder: &Path) -> Option<f64> {
    let stat = read(&folder.join("cpu.stat"))?;
    let usage = stat
        .lines()
        .find_map(|line| line.strip_prefix("usage_usec "))?;
    Some(count(usage)? / MICROSECONDS_PER_SECOND)
}

/// Nothing for "max" and "-1", which mean no quota.
fn cores(quota: &str, period: &str) -> Option<f64> {
    let cores = count(quota)? / count(period)?;
    cores.is_normal().then_some(cores)
}

fn count(text: &str) -> Option<f64> {
    let count: u64 = text.trim().parse().ok()?;
    Some(count as f64)
}
