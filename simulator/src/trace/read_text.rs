//! Reads the Coflow-Benchmark and Sincronia formats.
//!
//! Both start with the line `PORTS COFLOWS`, and have a line for each coflow:
//!
//! ```text
//! Coflow-Benchmark:  ID ARRIVAL_MS MAPPERS PORT... REDUCERS PORT:MB...
//! Sincronia:         ID ARRIVAL_MS FLOWS SENDERS RECEIVERS (SOURCE DESTINATION MB)...
//! ```
//!
//! What these formats call a port is a host.

use std::{fmt::Display, io::BufRead, str::SplitWhitespace};

use convoy_scheduler::{Bytes, HostId, Route};
use convoy_table::Error;
use rustc_hash::FxHashMap;

use super::{
    Coflow, Format, Trace,
    coflow::{Flows, Shuffle},
    limits,
    lines::{Line, Lines},
    numbered_hosts,
};
use crate::units::BYTES_PER_MB;

const HEADERS: &str = "a trace starts with `ports coflows`, such as `150 526`, or with the CSV \
                       header coflow,arrival_ms,source,destination,bytes";
/// How much of a field an error quotes.
const MAX_QUOTED_CHARS: usize = 60;

pub(super) fn read(text: impl BufRead) -> Result<Trace, Error> {
    let mut lines = Lines::new(text);
    let Some(first_line) = lines.next()? else {
        return Err(Error::File(format!("the file is empty; {HEADERS}")));
    };
    let header = Header::parse(&first_line)?;

    let mut coflows = Vec::new();
    let mut lines_by_id = FxHashMap::default();
    let mut first_format = None;
    let mut flows = 0;
    while let Some(line) = lines.next()? {
        let mut row = Row::new(&line, header.hosts, flows);
        if coflows.len() as u64 == header.coflows {
            return Err(row.error(format_args!(
                "more rows than the {} that line {} gives",
                header.coflows, header.line
            )));
        }
        let format = *first_format.get_or_insert(row.format());
        let coflow = row.coflow(format);
        let coflow = coflow.map_err(|error| row.with_hint(error, format))?;
        let earlier = lines_by_id.insert(coflow.id.clone(), line.number);
        if let Some(earlier) = earlier {
            let id = quoted(&coflow.id);
            return Err(row.error(format_args!(
                "the id {id} is already used on line {earlier}"
            )));
        }
        flows += coflow.width() as u64;
        coflows.push(coflow);
    }
    match first_format {
        Some(format) if coflows.len() as u64 == header.coflows => {
            Ok(Trace::new(format, numbered_hosts(header.hosts), coflows))
        }
        _ => Err(header.ends_early(lines.count(), coflows.len())),
    }
}

struct Header {
    line: u64,
    hosts: usize,
    coflows: u64,
}

impl Header {
    fn parse(line: &Line) -> Result<Self, Error> {
        let error = |message: String| Error::Line {
            line: line.number,
            message,
        };
        // A third field is enough to tell that there are too many.
        let fields = line.text.split_whitespace().take(3);
        let numbers: Vec<_> = fields.map(str::parse::<u64>).collect();
        let [Ok(ports), Ok(coflows)] = numbers[..] else {
            let found = quoted(line.text.trim());
            return Err(error(format!("found {found}, but {HEADERS}")));
        };
        if coflows == 0 {
            return Err(error("the trace has no coflows".into()));
        }
        limits::flows_in_trace(coflows).map_err(|why| error(why.into()))?;
        Ok(Self {
            line: line.number,
            hosts: limits::hosts(ports).map_err(error)?,
            coflows,
        })
    }

    fn ends_early(&self, last_line: u64, found: usize) -> Error {
        Error::Line {
            line: self.line,
            message: format!(
                "the header gives {} coflows, but the file ends at line {last_line} after {found}",
                self.coflows
            ),
        }
    }
}

/// One coflow's line, read field by field.
struct Row<'a> {
    line: u64,
    text: &'a str,
    /// The fields that have not been read.
    fields: SplitWhitespace<'a>,
    hosts: usize,
    /// The flows of the rows above.
    earlier_flows: u64,
}

impl<'a> Row<'a> {
    fn new(line: &Line<'a>, hosts: usize, earlier_flows: u64) -> Self {
        Self {
            line: line.number,
            text: line.text,
            fields: line.text.split_whitespace(),
            hosts,
            earlier_flows,
        }
    }

    /// Only Coflow-Benchmark has colons.
    fn format(&self) -> Format {
        if self.text.contains(':') {
            Format::CoflowBenchmark
        } else {
            Format::Sincronia
        }
    }

    fn coflow(&mut self, format: Format) -> Result<Coflow, Error> {
        let id = self.next_field("the id")?.to_owned();
        let field = self.next_field("the arrival time")?;
        let arrival = limits::arrival(number(field))
            .map_err(|why| self.invalid("the arrival time", field, why))?;
        let flows = if format == Format::CoflowBenchmark {
            Flows::Shuffle(self.shuffle()?)
        } else {
            Flows::List(self.flow_list()?)
        };
        Ok(Coflow::new(id, arrival, flows))
    }

    /// Some traces add a column, such as a weight. What it then makes of the row is a poor clue.
    fn with_hint(&self, error: Error, format: Format) -> Error {
        let fields: Vec<&str> = self.text.split_whitespace().collect();
        let reads_without = |column: usize| {
            let text = [&fields[..column], &fields[column + 1..]]
                .concat()
                .join(" ");
            let line = Line {
                number: self.line,
                text: &text,
            };
            let mut row = Row::new(&line, self.hosts, self.earlier_flows);
            row.coflow(format).is_ok()
        };
        // It may stand before the arrival time, or after it.
        let mut suspects = (1..fields.len()).take(2);
        match (error, suspects.any(reads_without)) {
            (Error::Line { message, .. }, true) => self.error(format_args!(
                "{message}; the row seems to have an extra column, such as a weight, beside its id \
                 and arrival time"
            )),
            (error, _) => error,
        }
    }

    fn shuffle(&mut self) -> Result<Shuffle, Error> {
        let mapper_count = self.next_count("the mapper count")?;
        self.check_width(mapper_count)?;
        let mappers = (0..mapper_count)
            .map(|_| self.next_host("a mapper"))
            .collect::<Result<_, _>>()?;

        let count = self.next_count("the reducer count")?;
        self.check_flows(count.saturating_mul(mapper_count))?;
        self.expect_fields(count, format_args!("{count} reducers, each PORT:MB,"))?;
        let reducers = self.fields.clone().map(|field| self.reducer(field));
        Ok(Shuffle {
            mappers,
            reducers: reducers.collect::<Result<_, _>>()?,
        })
    }

    fn reducer(&self, field: &str) -> Result<(HostId, Bytes), Error> {
        match field.split_once(':') {
            Some((port, size)) if !size.is_empty() => {
                Ok((self.host("a reducer", port)?, self.size(size)?))
            }
            _ => {
                let why = "has no size; write PORT:MB, such as 12:48.0";
                Err(self.invalid("the reducer", field, why))
            }
        }
    }

    fn flow_list(&mut self) -> Result<Vec<(Route, Bytes)>, Error> {
        if self.format() != Format::Sincronia {
            return Err(self.error(
                "this row has PORT:MB reducers, but the first row is in the Sincronia format",
            ));
        }
        let count = self.next_count("the flow count")?;
        self.check_flows(count)?;
        // These two follow from the flows.
        self.next_count("the sender count")?;
        self.next_count("the receiver count")?;
        self.expect_fields(
            3 * count,
            format_args!("{count} Sincronia flows, each `source destination MB`,"),
        )?;
        (0..count).map(|_| self.next_flow()).collect()
    }

    fn next_flow(&mut self) -> Result<(Route, Bytes), Error> {
        let route = Route {
            source: self.next_host("a source")?,
            destination: self.next_host("a destination")?,
        };
        let size = self.next_field("a size")?;
        Ok((route, self.size(size)?))
    }

    /// Refuses a number of flows that no coflow may have.
    fn check_width(&self, flows: u64) -> Result<(), Error> {
        if flows == 0 {
            return Err(self.error("the coflow has no flows"));
        }
        limits::flows_in_coflow(flows).map_err(|why| self.error(why))
    }

    /// Also refuses a number that would take the trace past its limit.
    fn check_flows(&self, flows: u64) -> Result<(), Error> {
        self.check_width(flows)?;
        limits::flows_in_trace(self.earlier_flows + flows).map_err(|why| self.error(why))
    }

    fn expect_fields(&self, expected: u64, what: impl Display) -> Result<(), Error> {
        let found = self.fields.clone().count() as u64;
        if found != expected {
            return Err(self.error(format_args!(
                "{what} take {expected} more fields, but the row has {found}"
            )));
        }
        Ok(())
    }

    fn next_field(&mut self, what: &str) -> Result<&'a str, Error> {
        self.fields
            .next()
            .ok_or_else(|| self.error(format_args!("the row ends where {what} should be")))
    }

    fn next_count(&mut self, what: &str) -> Result<u64, Error> {
        let field = self.next_field(what)?;
        field
            .parse()
            .map_err(|_| self.invalid(what, field, "is not a count"))
    }

    fn next_host(&mut self, what: &str) -> Result<HostId, Error> {
        let field = self.next_field(what)?;
        self.host(what, field)
    }

    fn host(&self, what: &str, field: &str) -> Result<HostId, Error> {
        match field.parse::<u32>() {
            Ok(host) if (host as usize) < self.hosts => Ok(HostId(host)),
            _ => Err(self.error(format_args!(
                "{what} is {}, but ports run from 0 to {}",
                quoted(field),
                self.hosts - 1
            ))),
        }
    }

    fn size(&self, megabytes: &str) -> Result<Bytes, Error> {
        limits::size(number(megabytes) * BYTES_PER_MB)
            .map_err(|why| self.invalid("the size", megabytes, why))
    }

    fn invalid(&self, what: &str, field: &str, why: &str) -> Error {
        self.error(format_args!("{what} {} {why}", quoted(field)))
    }

    fn error(&self, message: impl Display) -> Error {
        Error::Line {
            line: self.line,
            message: message.to_string(),
        }
    }
}

/// NaN for anything else, which the checks of [`limits`] report as not a number.
fn number(field: &str) -> f64 {
    field.parse().unwrap_or(f64::NAN)
}

fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}")
}
