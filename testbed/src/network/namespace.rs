//! A network namespace with no name, which the kernel removes with its last process.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    process::{Command, Stdio},
};

use procfs::{
    FromRead,
    net::{DeviceStatus, InterfaceDeviceStatus},
};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{Error, process::Process};

const NEEDS: &str = "an emulated network needs root (CAP_SYS_ADMIN and CAP_NET_ADMIN), unshare and \
                     nsenter from util-linux, ip and tc from iproute2, and nft from nftables to \
                     cut links";

pub(super) struct Namespace {
    /// Does nothing but be inside.
    holder: Process,
}

impl Namespace {
    pub(super) fn new() -> Result<Self, Error> {
        let mut command = Command::new("unshare");
        command
            .args(["--net", "sh", "-c", "echo inside; exec cat"])
            .stderr(Stdio::null());
        let mut holder = Process::spawn(&mut command)
            .map_err(|cause| Error::Invalid(format!("cannot run unshare ({cause}); {NEEDS}")))?;
        // Until it says so, the holder may still be in the machine's own namespace.
        if holder.first_line()? != "inside" {
            return Err(Error::Invalid(format!(
                "cannot make a network namespace; {NEEDS}"
            )));
        }
        Ok(Self { holder })
    }

    /// The number by which `ip link` knows it.
    pub(super) fn id(&self) -> u32 {
        self.holder.id()
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.id())
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).arg(program);
        command
    }

    /// Runs a script of `ip` commands inside, as the next two methods do for `tc` and `nft`.
    pub(super) fn ip(&self, script: &str) -> Result<(), Error> {
        self.run_script("ip", "-batch", script)
    }

    pub(super) fn tc(&self, script: &str) -> Result<(), Error> {
        self.run_script("tc", "-batch", script)
    }

    pub(super) fn nft(&self, script: &str) -> Result<(), Error> {
        self.run_script("nft", "-f", script)
    }

    /// `flag` is the one by which `program` takes a file of commands.
    fn run_script(&self, program: &str, flag: &str, script: &str) -> Result<(), Error> {
        let failed = |cause: &str| Error::Invalid(format!("{program} failed ({cause}); {NEEDS}"));
        let mut command = self.command(program);
        command
            .args([flag, "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|cause| failed(&format!("nsenter: {cause}")))?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it stops reading, its exit status says why.
            let _ = stdin.write_all(script.as_bytes());
        }
        let output = child.wait_with_output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(failed(String::from_utf8_lossy(&output.stderr).trim()))
        }
    }

    pub(super) fn open(&self) -> io::Result<Handle> {
        File::open(self.path()).map(Handle)
    }

    /// The counters of its interfaces, by name.
    pub(super) fn interfaces(&self) -> io::Result<HashMap<String, DeviceStatus>> {
        let path = format!("/proc/{}/net/dev", self.id());
        let table = InterfaceDeviceStatus::from_file(path).map_err(io::Error::other)?;
        Ok(table.0)
    }
}

/// An open namespace, which another thread can enter.
pub(super) struct Handle(File);

impl Handle {
    /// Moves the calling thread inside.
    pub(super) fn enter(self) -> io::Result<()> {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?;
        Ok(())
    }
}
