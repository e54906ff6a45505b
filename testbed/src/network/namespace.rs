//! A network namespace with no name, which the kernel removes with its last process.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    process::{Command, Stdio},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{Error, process::Process};

const NEEDS: &str = "an emulated network needs root (CAP_SYS_ADMIN and CAP_NET_ADMIN), unshare and nsenter from \
                     util-linux, ip and tc from iproute2, and nft from nftables to cut links";

pub(super) struct Namespace {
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

    fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.id())
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).arg(program);
        command
    }

    /// Runs `program` inside, with `script` as its input.
    pub(super) fn configure(&self, program: &str, flag: &str, script: &str) -> Result<(), Error> {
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
        // If it stops reading, its exit status says why.
        let _ = child
            .stdin
            .take()
            .map(|mut stdin| stdin.write_all(script.as_bytes()));
        let output = child.wait_with_output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(failed(String::from_utf8_lossy(&output.stderr).trim()))
        }
    }

    /// A function that moves the thread that calls it inside.
    pub(super) fn door(&self) -> io::Result<impl FnOnce() -> io::Result<()> + Send + use<>> {
        let namespace = File::open(self.path())?;
        Ok(move || {
            Ok(move_into_link_name_space(
                namespace.as_fd(),
                Some(LinkNameSpaceType::Network),
            )?)
        })
    }

    /// The kernel's table of interface counters.
    pub(super) fn interfaces(&self) -> io::Result<String> {
        fs::read_to_string(format!("/proc/{}/net/dev", self.id()))
    }
}
