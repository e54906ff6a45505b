//! Where a trace is written, and in which format.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use convoy_simulator::{Error, Format, Trace};

use crate::{
    output,
    simulate::{cannot_make, failure},
};

#[derive(clap::Args)]
pub(super) struct Destination {
    /// File to write [default: stdout]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// coflow-benchmark, sincronia or csv [default: csv for a .csv file, else the trace's own]
    #[arg(long, visible_alias = "to")]
    format: Option<Format>,
}

impl Destination {
    pub(super) fn write(&self, trace: &Trace) -> anyhow::Result<()> {
        let format = self.format_for(trace);
        // A file that is there is not emptied for a trace that cannot be written.
        trace.check_format(format).map_err(failure)?;
        let Some(path) = &self.out else {
            return print(trace, format);
        };
        let file = File::create(path).map_err(|cause| cannot_make(path, &cause))?;
        trace.write(format, file).map_err(failure)
    }

    fn format_for(&self, trace: &Trace) -> Format {
        let extension = self.out.as_deref().and_then(Path::extension);
        let is_csv_file = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        match self.format {
            Some(format) => format,
            None if is_csv_file => Format::Csv,
            None => trace.format(),
        }
    }
}

fn print(trace: &Trace, format: Format) -> anyhow::Result<()> {
    match trace.write(format, io::stdout().lock()) {
        Err(Error::Write { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => {
            Err(output::Closed.into())
        }
        written => written.map_err(failure),
    }
}
