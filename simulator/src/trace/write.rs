//! Writes a trace in any format that can hold it.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
};

use convoy_scheduler::{Bytes, Priority};
use convoy_table::guard;

use super::{
    Coflow, Format, Terms, Trace,
    coflow::Shuffle,
    read_csv::COLUMNS,
    read_terms::{OPTIONAL, WRITTEN},
};
use crate::{
    Error,
    units::{BYTES_PER_MB, to_ms},
};

impl Trace {
    /// Says why `format` cannot hold this trace, if it cannot.
    pub fn check_format(&self, format: Format) -> Result<(), Error> {
        if format == Format::Csv {
            return Ok(());
        }
        if self.has_terms() {
            return Err(Error::Input(format!(
                "the {format} format cannot hold names, tenants, deadlines or dependencies; use csv"
            )));
        }
        for coflow in &self.coflows {
            let id = coflow.id();
            let is_one_field = !id.contains(|char: char| char.is_whitespace() || char == ':');
            if !is_one_field || id.starts_with('#') {
                return Err(Error::Input(format!(
                    "the {format} format cannot hold the id {id:?}; use csv"
                )));
            }
            if format == Format::CoflowBenchmark && coflow.to_shuffle().is_none() {
                return Err(Error::Input(format!(
                    "the {format} format cannot hold coflow {id:?}, whose receivers do not each \
                     get equal parts from the same senders; use sincronia or csv"
                )));
            }
        }
        Ok(())
    }

    /// Writes the trace. The formats other than CSV number the hosts, and CSV leaves out idle ones.
    pub fn write(&self, format: Format, out: impl Write) -> Result<(), Error> {
        self.check_format(format)?;
        let written = if format == Format::Csv {
            self.write_csv(out).map_err(into_io_error)
        } else {
            self.write_text(format, out)
        };
        written.map_err(|cause| Error::Write {
            target: "the trace".to_owned(),
            cause,
        })
    }

    fn write_csv(&self, out: impl Write) -> csv::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        let optional = if self.has_terms() { WRITTEN } else { 0 };
        out.write_record(COLUMNS.iter().chain(&OPTIONAL[..optional]))?;
        let hosts: Vec<_> = self.hosts.iter().map(|name| guard(name)).collect();
        for coflow in &self.coflows {
            let id = guard(coflow.id());
            let arrival = to_ms(coflow.arrival).to_string();
            let terms = self
                .term_cells(coflow)
                .map(|cell| guard(&cell).into_owned());
            for (route, Bytes(size)) in coflow.flows() {
                let source = &hosts[route.source.0 as usize];
                let destination = &hosts[route.destination.0 as usize];
                let size = size.to_string();
                let required = [&*id, &arrival, source, destination, &size];
                let terms = terms[..optional].iter().map(String::as_str);
                out.write_record(required.into_iter().chain(terms))?;
            }
        }
        Ok(out.flush()?)
    }

    fn has_terms(&self) -> bool {
        let plain = Terms::default();
        self.coflows.iter().any(|coflow| *coflow.terms() != plain)
    }

    /// In the order of the optional columns.
    pub(super) fn term_cells(&self, coflow: &Coflow) -> [String; WRITTEN] {
        let terms = coflow.terms();
        let awaited = terms.after.iter().map(|&place| self.coflows[place].id());
        let mut awaited = Vec::from_iter(awaited);
        awaited.sort_unstable();
        [
            terms.name.clone(),
            terms.tenant.clone(),
            (terms.priority != Priority::Normal).then(|| terms.priority.to_string()),
            terms.limit.map(|limit| format!("{}bit", limit.0 * 8.0)),
            terms.deadline.map(|deadline| to_ms(deadline).to_string()),
            Some(awaited.join(";")),
        ]
        .map(Option::unwrap_or_default)
    }

    fn write_text(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "{} {}", self.hosts.len(), self.coflows.len())?;
        for coflow in &self.coflows {
            write!(out, "{} {}", coflow.id(), to_ms(coflow.arrival))?;
            if format == Format::CoflowBenchmark
                && let Some(shuffle) = coflow.to_shuffle()
            {
                write_shuffle(&mut out, &shuffle)?;
            } else {
                write_flow_list(&mut out, coflow)?;
            }
            writeln!(out)?;
        }
        out.flush()
    }
}

/// The rest of a Coflow-Benchmark row.
fn write_shuffle(out: &mut impl Write, shuffle: &Shuffle) -> io::Result<()> {
    write!(out, " {}", shuffle.mappers.len())?;
    for mapper in &shuffle.mappers {
        write!(out, " {}", mapper.0)?;
    }
    write!(out, " {}", shuffle.reducers.len())?;
    for &(reducer, size) in &shuffle.reducers {
        write!(out, " {}:{}", reducer.0, megabytes(size))?;
    }
    Ok(())
}

/// The rest of a Sincronia row.
fn write_flow_list(out: &mut impl Write, coflow: &Coflow) -> io::Result<()> {
    let routes = || coflow.flows().map(|(route, _)| route);
    let senders = BTreeSet::from_iter(routes().map(|route| route.source)).len();
    let receivers = BTreeSet::from_iter(routes().map(|route| route.destination)).len();
    write!(out, " {} {senders} {receivers}", coflow.width())?;
    for (route, size) in coflow.flows() {
        let size = megabytes(size);
        write!(out, " {} {} {size}", route.source.0, route.destination.0)?;
    }
    Ok(())
}

fn megabytes(size: Bytes) -> f64 {
    size.0 as f64 / BYTES_PER_MB
}

/// Unlike the conversion that `csv` offers, this keeps the kind, which tells of a closed pipe.
fn into_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
