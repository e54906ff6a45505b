//! Writes a trace in any format that can hold it.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
};

use convoy_scheduler::{Bytes, HostId};
use convoy_table::guard;

use super::{Coflow, Format, Trace, read_csv::COLUMNS};
use crate::Error;

impl Trace {
    /// Says why `format` cannot hold this trace, if it cannot.
    pub fn check_format(&self, format: Format) -> Result<(), Error> {
        for coflow in self.coflows.iter().filter(|_| format != Format::Csv) {
            let id = coflow.id();
            if id.starts_with('#') || id.contains(|c: char| c.is_whitespace() || c == ':') {
                return Err(Error::Input(format!(
                    "the {format} format cannot hold the id {id:?}; use csv"
                )));
            }
            if format == Format::CoflowBenchmark && as_shuffle(coflow).is_none() {
                return Err(Error::Input(format!(
                    "the {format} format cannot hold coflow {id:?}, whose receivers do not each get equal parts \
                     from the same senders; use sincronia or csv"
                )));
            }
        }
        Ok(())
    }

    /// Writes the trace. The formats other than CSV number the hosts, and CSV leaves out idle ones.
    pub fn write(&self, format: Format, out: impl Write) -> Result<(), Error> {
        self.check_format(format)?;
        let written = if format == Format::Csv {
            self.write_csv(out)
        } else {
            self.write_text(format, out)
        };
        written.map_err(|cause| Error::Write {
            target: "the trace".to_owned(),
            cause,
        })
    }

    fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        let mut row = |cells: [&str; 5]| {
            out.write_record(cells)
                .map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(cause) => cause,
                    other => io::Error::other(format!("{other:?}")),
                })
        };
        row(COLUMNS)?;
        let hosts: Vec<_> = self.hosts.iter().map(|name| guard(name)).collect();
        for coflow in &self.coflows {
            let (id, arrival) = (guard(coflow.id()), arrival_ms(coflow).to_string());
            for (route, size) in coflow.flows() {
                let [source, destination] =
                    [route.source, route.destination].map(|host| &hosts[host.0 as usize]);
                row([&id, &arrival, source, destination, &size.0.to_string()])?;
            }
        }
        out.flush()
    }

    fn write_text(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "{} {}", self.hosts.len(), self.coflows.len())?;
        for coflow in &self.coflows {
            write!(out, "{} {}", coflow.id(), arrival_ms(coflow))?;
            match (format == Format::CoflowBenchmark)
                .then(|| as_shuffle(coflow))
                .flatten()
            {
                Some((mappers, reducers)) => {
                    write!(out, " {}", mappers.len())?;
                    mappers
                        .iter()
                        .try_for_each(|mapper| write!(out, " {}", mapper.0))?;
                    write!(out, " {}", reducers.len())?;
                    reducers.iter().try_for_each(|(host, size)| {
                        write!(out, " {}:{}", host.0, megabytes(*size))
                    })?;
                }
                None => {
                    let (senders, receivers): (BTreeSet<_>, BTreeSet<_>) = coflow
                        .flows()
                        .map(|(route, _)| (route.source, route.destination))
                        .unzip();
                    write!(
                        out,
                        " {} {} {}",
                        coflow.width(),
                        senders.len(),
                        receivers.len()
                    )?;
                    for (route, size) in coflow.flows() {
                        write!(
                            out,
                            " {} {} {}",
                            route.source.0,
                            route.destination.0,
                            megabytes(size)
                        )?;
                    }
                }
            }
            writeln!(out)?;
        }
        out.flush()
    }
}

type Shuffle = (Vec<HostId>, Vec<(HostId, Bytes)>);

/// The mappers and reducers, if every receiver gets equal parts, to the byte, from the same senders.
fn as_shuffle(coflow: &Coflow) -> Option<Shuffle> {
    if let super::coflow::Flows::Shuffle { mappers, reducers } = &coflow.flows {
        return Some((mappers.clone(), reducers.clone()));
    }
    let mut flows: Vec<_> = coflow
        .flows()
        .map(|(route, size)| (route.destination, route.source, size))
        .collect();
    flows.sort_unstable();
    let groups = || flows.chunk_by(|a, b| a.0 == b.0);
    let mappers: Vec<HostId> = groups().next()?.iter().map(|flow| flow.1).collect();
    let reducers = groups().map(|group| {
        let sizes = || group.iter().map(|flow| flow.2);
        let is_even = sizes().max()? - sizes().min()? <= Bytes(1);
        (is_even && group.iter().map(|flow| &flow.1).eq(&mappers))
            .then(|| (group[0].0, sizes().sum()))
    });
    let reducers = reducers.collect::<Option<_>>()?;
    Some((mappers, reducers))
}

fn arrival_ms(coflow: &Coflow) -> f64 {
    coflow.arrival.as_nanos() as f64 / 1e6
}

fn megabytes(size: Bytes) -> f64 {
    size.0 as f64 / 1e6
}
