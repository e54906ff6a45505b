//! The machine that the figures belong to.

use std::{fmt, io, num::NonZero, thread};

use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hardware {
    pub cpu: String,
    /// The logical CPUs that this process may use.
    pub cpus: usize,
    pub memory_bytes: u64,
    pub kernel: String,
}

impl Hardware {
    pub fn of_this_machine() -> io::Result<Self> {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).map_err(io::Error::other)?;
        let brand = system.cpus().first().map(|cpu| cpu.brand().trim());
        Ok(Self {
            cpu: brand.unwrap_or("unknown CPU").to_owned(),
            cpus: thread::available_parallelism().map_or(1, NonZero::get),
            memory_bytes: system.total_memory(),
            kernel: System::kernel_long_version().map_err(io::Error::other)?,
        })
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gigabytes = self.memory_bytes as f64 / 1e9;
        write!(
            f,
            "{} CPUs ({}), {gigabytes:.1} GB, {}",
            self.cpus, self.cpu, self.kernel
        )
    }
}
