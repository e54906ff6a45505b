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
/// When its stdin closes, it ends the members of the cgroups named, and removes those.
const JANITOR: &str = r#"cat >/dev/null
for group; do
    for _ in $(seq 100); do
        [ -d "$group" ] || break
        rmdir "$group" || { kill -KILL $(cat "$group/cgroup.procs"); sleep 0.05; }
    done
done"#;

static MADE: AtomicU32 = AtomicU32::new(0);

/// A limit on the CPU of the processes put under it. They are killed when it goes.
pub struct CpuQuota {
    /// Under cgroup v1, one limits and another counts.
    folders: Vec<PathBuf>,
    janitor: Child,
}

impl CpuQuota {
    /// It needs root, and the `cpu` controller under /sys/fs/cgroup.
    pub fn new(cores: f64) -> io::Result<Self> {
        let name = format!(
            "convoy-{}-{}",
            process::id(),
            MADE.fetch_add(1, Ordering::Relaxed)
        );
        let unified = Path::new(CGROUPS).join("cgroup.controllers").exists();
        let hierarchies: &[&str] = if unified { &[""] } else { &["cpu", "cpuacct"] };
        let folders: Vec<_> = hierarchies
            .iter()
            .map(|kind| Path::new(CGROUPS).join(kind).join(&name))
            .collect();

        let mut janitor = Command::new("/bin/sh");
        janitor
            .args(["-c", JANITOR, "sh"])
            .args(&folders)
            .env("PATH", "/usr/bin:/bin")
            .process_group(0);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let quota = Self { folders, janitor };
        for folder in &quota.folders {
            // The two v1 controllers often share a hierarchy.
            if !folder.is_dir() {
                fs::create_dir(folder)?;
            }
        }
        let set = |file, value: String| fs::write(quota.folders[0].join(file), value);
        let micros = cores * PERIOD_MICROS;
        if unified {
            set("cpu.max", format!("{micros:.0} {PERIOD_MICROS}"))?;
        } else {
            set("cpu.cfs_period_us", PERIOD_MICROS.to_string())?;
            set("cpu.cfs_quota_us", format!("{micros:.0}"))?;
        }
        Ok(quota)
    }

    /// Puts a process, and all that it starts from now on, under the quota.
    pub fn adopt(&self, pid: u32) -> io::Result<()> {
        self.folders
            .iter()
            .try_for_each(|folder| fs::write(folder.join("cgroup.procs"), pid.to_string()))
    }
}

impl Drop for CpuQuota {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.janitor.wait();
    }
}
