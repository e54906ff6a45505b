//! A noisy neighbour: busy processes under a host's quota.

use std::{io, process::Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::{CpuQuota, process::Process};

/// It waits for a line, so that it never spins unless the quota would end it with this process.
const SPINNER: &str = "read -r _ && while :; do :; done";

/// Processes that burn CPU when told to.
pub struct Noise(Vec<Process>);

impl Noise {
    /// Starts `most` processes, all at rest.
    pub fn new(quota: &CpuQuota, most: usize) -> io::Result<Self> {
        let start = |_| {
            let mut spinner = Process::spawn(Command::new("/bin/sh").args(["-c", SPINNER]))?;
            quota.adopt(spinner.id())?;
            spinner.tell("go")?;
            Ok(spinner)
        };
        let noise = Self((0..most).map(start).collect::<io::Result<_>>()?);
        noise.set(0)?;
        Ok(noise)
    }

    /// Lets `busy` of them run, and stops the rest.
    pub fn set(&self, busy: usize) -> io::Result<()> {
        for (index, spinner) in self.0.iter().enumerate() {
            let pid = Pid::from_raw(spinner.id().cast_signed()).ok_or(io::ErrorKind::NotFound)?;
            kill_process(
                pid,
                if index < busy {
                    Signal::CONT
                } else {
                    Signal::STOP
                },
            )?;
        }
        Ok(())
    }
}
