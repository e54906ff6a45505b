//! A noisy neighbour: busy processes under a host's quota.

use std::{io, process::Command};

use rustix::process::{Signal, kill_process};

use crate::{
    CpuQuota,
    process::{Process, to_pid},
};

/// It waits for a line, so that it never spins unless the quota would end it with this process.
const SPINNER: &str = "read -r _ && while :; do :; done";

/// Processes that burn CPU when told to.
pub struct Noise(Vec<Process>);

impl Noise {
    /// Starts `most` processes, all at rest.
    pub fn new(quota: &CpuQuota, most: usize) -> io::Result<Self> {
        let mut noise = Self(Vec::new());
        for _ in 0..most {
            let mut spinner = Process::spawn(Command::new("/bin/sh").args(["-c", SPINNER]))?;
            quota.adopt(spinner.id())?;
            spinner.write_line("go")?;
            noise.0.push(spinner);
        }
        noise.set(0)?;
        Ok(noise)
    }

    /// Lets `busy` of them run, and stops the rest.
    pub fn set(&self, busy: usize) -> io::Result<()> {
        for (index, spinner) in self.0.iter().enumerate() {
            let signal = if index < busy {
                Signal::CONT
            } else {
                Signal::STOP
            };
            kill_process(to_pid(spinner.id())?, signal)?;
        }
        Ok(())
    }
}
