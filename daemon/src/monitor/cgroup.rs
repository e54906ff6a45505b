//! The CPU quotas that apply to this process, under cgroup v1 or v2.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::system::{System, read, value};

/// A cgroup that has a quota.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Quota {
    pub(super) folder: PathBuf,
    pub(super) cores: f64,
    /// Seconds of CPU so far.
    pub(super) used: Option<f64>,
}

#[derive(Clone)]
struct Mount {
    /// The cgroup that `point` shows. In a container that is its own.
    root: PathBuf,
    point: PathBuf,
    /// Under v2, the one name "", as /proc/self/cgroup has it.
    controllers: String,
}

#[derive(Clone)]
pub(super) struct Hierarchies(Vec<Mount>);

/// Where this process is in one hierarchy.
struct Place<'a> {
    cgroup: &'a str,
    point: &'a Path,
    below: &'a Path,
}

impl Hierarchies {
    pub(super) fn find(system: &System) -> Self {
        let mount = |line: &str| {
            let (place, kind) = line.split_once(" - ")?;
            let mut paths = place
                .split(' ')
                .skip(3)
                .map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
            let controllers = match kind.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => "",
                ["cgroup", _, options] => options,
                _ => return None,
            };
            let (root, point) = (paths.next()?.into(), system.path(&paths.next()?));
            Some(Mount {
                root,
                point,
                controllers: controllers.into(),
            })
        };
        Self(
            system
                .read("proc/self/mountinfo")
                .unwrap_or_default()
                .lines()
                .filter_map(mount)
                .collect(),
        )
    }

    fn place<'a>(&'a self, memberships: &'a str, controller: &str) -> Option<Place<'a>> {
        let names = |list: &str| list.split(',').any(|name| name == controller);
        let mut lines = memberships
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, cgroup) = lines.find(|(list, _)| names(list))?;
        self.0
            .iter()
            .filter(|mount| names(&mount.controllers))
            .find_map(|mount| {
                Some(Place {
                    cgroup,
                    point: &mount.point,
                    below: Path::new(cgroup).strip_prefix(&mount.root).ok()?,
                })
            })
    }

    /// Those of its own cgroup and of each visible one above it.
    pub(super) fn quotas(&self, system: &System) -> Vec<Quota> {
        let memberships = system.read("proc/self/cgroup").unwrap_or_default();
        let place = |controller| self.place(&memberships, controller);
        match (place("cpu"), place("")) {
            (Some(cpu), _) => {
                let account = place("cpuacct").filter(|account| account.cgroup == cpu.cgroup);
                let quota = |level| {
                    v1(
                        system,
                        cpu.point.join(level),
                        account.as_ref().map(|at| at.point.join(level)),
                    )
                };
                cpu.below.ancestors().filter_map(quota).collect()
            }
            (None, Some(all)) => all
                .below
                .ancestors()
                .filter_map(|level| v2(all.point.join(level)))
                .collect(),
            (None, None) => Vec::new(),
        }
    }
}

fn v1(system: &System, folder: PathBuf, account: Option<PathBuf>) -> Option<Quota> {
    let cores = ratio(
        &read(&folder.join("cpu.cfs_quota_us"))?,
        &read(&folder.join("cpu.cfs_period_us"))?,
    )?;
    let used = match account {
        Some(account) => {
            read(&account.join("cpuacct.usage")).and_then(|nanos| Some(count(&nanos)? / 1e9))
        }
        None => Some(members_time(system, &folder)),
    };
    Some(Quota {
        folder,
        cores,
        used,
    })
}

fn v2(folder: PathBuf) -> Option<Quota> {
    let limit = read(&folder.join("cpu.max"))?;
    let (quota, period) = limit.split_once(' ')?;
    let cores = ratio(quota, period)?;
    let used = read(&folder.join("cpu.stat"))
        .and_then(|stat| Some(count(value(&stat, "usage_usec ")?)? / 1e6));
    Some(Quota {
        folder,
        cores,
        used,
    })
}

/// v1 counts use in another hierarchy, where a cgroup made by hand may have no twin.
fn members_time(system: &System, folder: &Path) -> f64 {
    let members = read(&folder.join("cgroup.procs")).unwrap_or_default();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    members
        .lines()
        .map(|pid| system.process_time(pid))
        .sum::<f64>()
        + below
            .map(|entry| members_time(system, &entry.path()))
            .sum::<f64>()
}

/// Nothing for "max" and "-1", which mean no quota.
fn ratio(quota: &str, period: &str) -> Option<f64> {
    Some(count(quota)? / count(period)?).filter(|cores| cores.is_normal())
}

fn count(text: &str) -> Option<f64> {
    text.trim().parse::<u64>().ok().map(|count| count as f64)
}
