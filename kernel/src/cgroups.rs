//! The cgroups by which programs' sockets are known.
//!
//! A program's cgroup is made inside the one that it started in, so it keeps every limit that it
//! had, and still ends with its unit or job. It holds its coflows' name, so that a daemon that
//! starts later can take it over.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use convoy_control::limits;
use procfs::process::Process;
use rustix::fs::{XattrFlags, getxattr, setxattr};
use twox_hash::XxHash3_64;

use crate::{Error, Selector};

const NAME_ATTRIBUTE: &str = "user.convoy.coflow";

/// The version 2 hierarchy, as one daemon uses it.
#[derive(Debug, Clone)]
pub struct Cgroups {
    root: PathBuf,
    /// Starts the name of each of this daemon's cgroups, and of no other daemon's on the machine.
    prefix: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cgroup {
    folder: PathBuf,
    id: u64,
    level: u32,
}

impl Cgroups {
    pub fn find(interface: &str) -> Result<Self, Error> {
        let cannot = |cause: procfs::ProcError| Error(format!("cannot read /proc: {cause}"));
        let mounts = Process::myself().and_then(|process| process.mountinfo());
        let mut mounts = mounts.map_err(cannot)?.into_iter();
        let Some(mount) = mounts.find(|mount| mount.fs_type == "cgroup2" && mount.root == "/")
        else {
            return Err(Error(
                "cgroup v2 is not mounted where the daemon runs; `ip netns exec` hides it, and \
                 `nsenter --net` does not"
                    .into(),
            ));
        };
        let network = fs::metadata("/proc/thread-self/ns/net");
        let network = network.map_err(|error| Error::io("read /proc", &error))?;
        Ok(Self {
            root: mount.mount_point,
            prefix: format!("convoy-{}-{interface}@", network.ino()),
        })
    }

    /// The cgroup at a path from the root, if it exists now.
    pub fn get(&self, path: &Path) -> Option<Cgroup> {
        self.at(self.root.join(path.strip_prefix("/").unwrap_or(path)))
    }

    fn at(&self, folder: PathBuf) -> Option<Cgroup> {
        let level = folder.strip_prefix(&self.root).ok()?.components().count();
        let metadata = fs::metadata(&folder).ok().filter(fs::Metadata::is_dir)?;
        Some(Cgroup {
            id: metadata.ino(),
            level: level as u32,
            folder,
        })
    }

    /// The cgroup for coflows of that name, inside the one that process `pid` is in. It is made if
    /// it does not exist. The process must be `user`'s.
    pub fn for_process(&self, pid: i32, user: u32, name: &str) -> Result<Cgroup, Error> {
        let current = current_path(pid, user)?;
        let hash = XxHash3_64::oneshot(name.as_bytes());
        let folder = self
            .root
            .join(current)
            .join(format!("{}{hash:016x}", self.prefix));
        let cannot = |error: io::Error| refused("make a cgroup", &folder, &error);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(cannot(error));
            }
            _ => {}
        }
        setxattr(
            &folder,
            NAME_ATTRIBUTE,
            name.as_bytes(),
            XattrFlags::empty(),
        )
        .map_err(|errno| cannot(errno.into()))?;
        let made = self.at(folder.clone());
        made.ok_or_else(|| cannot(io::ErrorKind::NotFound.into()))
    }

    /// The cgroups that earlier daemons made for this interface, each with its coflows' name.
    pub fn left_over(&self) -> Vec<(Cgroup, String)> {
        let mut found = Vec::new();
        let mut unvisited = vec![self.root.clone()];
        while let Some(parent) = unvisited.pop() {
            // A cgroup may go at any moment.
            for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    continue;
                }
                let folder = entry.path();
                if entry
                    .file_name()
                    .to_string_lossy()
                    .starts_with(&self.prefix)
                {
                    found.extend(self.at(folder.clone()).zip(stored_name(&folder)));
                }
                unvisited.push(folder);
            }
        }
        found
    }
}

impl Cgroup {
    pub fn selector(&self) -> Selector {
        Selector::Cgroup {
            id: self.id,
            level: self.level,
        }
    }

    pub fn level(&self) -> u32 {
        self.level
    }

    /// Moves a process in. This waits for every CPU, which can take tens of milliseconds.
    pub fn admit(&self, pid: i32) -> Result<(), Error> {
        fs::write(self.folder.join("cgroup.procs"), pid.to_string())
            .map_err(|error| refused("move a process", &self.folder, &error))
    }

    /// Removes it unless it has processes, and says whether it is gone.
    pub fn remove_if_empty(&self) -> bool {
        fs::remove_dir(&self.folder).is_ok() || !self.folder.exists()
    }
}

/// The path from the root to a process's cgroup.
fn current_path(pid: i32, user: u32) -> Result<PathBuf, Error> {
    let hidden = || {
        Error(
            "the daemon cannot see this process; it must share the host's process and cgroup \
             namespaces, and see other users in /proc"
                .into(),
        )
    };
    let process = Process::new(pid).map_err(|_| hidden())?;
    // The caller may have died, and its number have gone to someone else's process.
    if process.status().map_err(|_| hidden())?.euid != user {
        return Err(Error(format!("process {pid} is not user {user}'s")));
    }
    let mut cgroups = process.cgroups().map_err(|_| hidden())?.into_iter();
    let unified = cgroups.find(|cgroup| cgroup.hierarchy == 0);
    let path = PathBuf::from(unified.ok_or_else(hidden)?.pathname.trim_start_matches('/'));
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(hidden());
    }
    Ok(path)
}

fn stored_name(folder: &Path) -> Option<String> {
    let mut name = [0; limits::LABEL];
    let length = getxattr(folder, NAME_ATTRIBUTE, &mut name[..]).ok()?;
    String::from_utf8(name[..length].to_vec()).ok()
}

fn refused(action: &str, folder: &Path, cause: &io::Error) -> Error {
    let remedy = match cause.kind() {
        io::ErrorKind::PermissionDenied => "; it needs root or CAP_DAC_OVERRIDE for that",
        io::ErrorKind::ReadOnlyFilesystem => "; it needs the cgroup hierarchy to be writable",
        _ => "",
    };
    Error(format!(
        "the daemon cannot {action} at {}: {cause}{remedy}",
        folder.display()
    ))
}
