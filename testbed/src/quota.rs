//! A cgroup with a CPU quota, which goes when it is dropped or this process dies.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

const CGROUPS: &str = "/sys/fs/cgroup";
/// A fifth of the usual, so that a quota feels like a slower CPU and less like a stutter.
const PERIOD_MICROS: f64 = 20_000.0;
/// A script that waits for its stdin to close. It then ends the members of the cgroups named, and
/// removes those.
const CLEANER: &str = r#"cat >/dev/null
for group; do
    for _ in $(seq 100); do
        [ -d "$group" ] || break
        rmdir "$group" || { kill -KILL $(cat "$group/cgroup.procs"); sleep 0.05; }
    done
done"#;

/// How many quotas this process has made, which keeps their names apart.
static MADE: AtomicU32 = AtomicU32::new(0);

/// A limit on the CPU of the processes put under it. They are killed when it goes.
pub struct CpuQuota {
    /// Under cgroup v1, one limits and another counts.
    folders: Vec<PathBuf>,
    cleaner: Child,
}

impl CpuQuota {
    /// It needs root, and the `cpu` controller under /sys/fs/cgroup.
    pub fn new(cores: f64) -> io::Result<Self> {
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let name = format!("convoy-{}-{number}", process::id());
        let cgroups = Path::new(CGROUPS);
        let is_v2 = cgroups.join("cgroup.controllers").exists();
        let folders = if is_v2 {
            vec![cgroups.join(&name)]
        } else {
            vec![
                cgroups.join("cpu").join(&name),
                cgroups.join("cpuacct").join(&name),
            ]
        };
        // The cleaner starts first, so that no cgroup is ever without one.
        let cleaner = spawn_cleaner(&folders)?;
        let quota = Self { folders, cleaner };
        for folder in &quota.folders {
            // The two v1 controllers often share a hierarchy.
            if !folder.is_dir() {
                fs::create_dir(folder)?;
            }
        }
        let set = |file, value: String| fs::write(quota.folders[0].join(file), value);
        let micros = cores * PERIOD_MICROS;
        if is_v2 {
            set("cpu.max", format!("{micros:.0} {PERIOD_MICROS}"))?;
        } else {
            set("cpu.cfs_period_us", PERIOD_MICROS.to_string())?;
            set("cpu.cfs_quota_us", format!("{micros:.0}"))?;
        }
        Ok(quota)
    }

    /// Puts a process, and all that it starts from now on, under the quota.
    pub fn adopt(&self, pid: u32) -> io::Result<()> {
        for folder in &self.folders {
            fs::write(folder.join("cgroup.procs"), pid.to_string())?;
        }
        Ok(())
    }
}

fn spawn_cleaner(folders: &[PathBuf]) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", CLEANER, "sh"])
        .args(folders)
        .env("PATH", "/usr/bin:/bin")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

impl Drop for CpuQuota {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.cleaner.wait();
    }
}
