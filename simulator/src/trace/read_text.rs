//! Reads the Coflow-Benchmark and Sincronia formats.

use std::{
    fmt::Display,
    io::{self, BufRead},
    str::SplitWhitespace,
};

use convoy_scheduler::{Bytes, HostId, Route};
use convoy_table::Error;
use rustc_hash::FxHashMap;

use super::{Coflow, Format, Trace, coflow::Flows, limits, numbered_hosts};

/// Room for a row with the most flows allowed.
const MAX_LINE_BYTES: usize = 48 << 20;
const HEADERS: &str = "a trace starts with `ports coflows`, such as `150 526`, or with the CSV header \
                       coflow,arrival_ms,source,destination,bytes";

pub(super) fn read(text: impl BufRead) -> Result<Trace, Error> {
    let mut lines = Lines {
        text,
        number: 0,
        bytes: Vec::new(),
        after_cr: false,
    };
    let mut header = lines
        .next()?
        .ok_or_else(|| Error::File(format!("the file is empty; {HEADERS}")))?;
    let header_line = header.line;
    let (hosts, promised) = header.header()?;
    let (mut coflows, mut ids, mut format, mut total) = (Vec::new(), FxHashMap::default(), None, 0);
    while let Some(mut row) = lines.next()? {
        if coflows.len() as u64 == promised {
            return Err(row.error(format_args!(
                "more rows than the {promised} that line {header_line} gives"
            )));
        }
        let by_colon = if row.text.contains(':') {
            Format::CoflowBenchmark
        } else {
            Format::Sincronia
        };
        let coflow = row.coflow(*format.get_or_insert(by_colon), hosts, total)?;
        if let Some(first) = ids.insert(coflow.id.clone(), row.line) {
            return Err(row.error(format_args!(
                "the id {} is already used on line {first}",
                quoted(&coflow.id)
            )));
        }
        total += coflow.width() as u64;
        coflows.push(coflow);
    }
    match format {
        Some(format) if coflows.len() as u64 == promised => {
            Ok(Trace::new(format, numbered_hosts(hosts), coflows))
        }
        _ => Err(Error::Line {
            line: header_line,
            message: format!(
                "the header gives {promised} coflows, but the file ends at line {} after {}",
                lines.number,
                coflows.len()
            ),
        }),
    }
}

struct Lines<R> {
    text: R,
    number: u64,
    bytes: Vec<u8>,
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is neither blank nor a `#` comment.
    fn next(&mut self) -> Result<Option<Row<'_>>, Error> {
        while self.advance()? {
            let fault = |message: &str| Error::Line {
                line: self.number,
                message: message.to_owned(),
            };
            if self.bytes.len() > MAX_LINE_BYTES {
                return Err(fault(
                    "the line is past the limit of 48 MiB, enough for 1,000,000 flows in a coflow",
                ));
            }
            if !matches!(
                String::from_utf8_lossy(&self.bytes)
                    .trim_start()
                    .chars()
                    .next(),
                None | Some('#')
            ) {
                let text =
                    str::from_utf8(&self.bytes).map_err(|_| fault("this is not UTF-8 text"))?;
                return Ok(Some(Row {
                    line: self.number,
                    text,
                    fields: text.split_whitespace(),
                }));
            }
        }
        Ok(None)
    }

    /// Reads up to an LF, a CRLF or a CR.
    fn advance(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        if std::mem::take(&mut self.after_cr) && self.text.fill_buf()?.first() == Some(&b'\n') {
            self.text.consume(1);
        }
        if self.text.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        while self.bytes.len() <= MAX_LINE_BYTES {
            let chunk = self.text.fill_buf()?;
            let end = chunk.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let (length, is_last) = (
                end.unwrap_or(chunk.len()),
                end.is_some() || chunk.is_empty(),
            );
            self.bytes.extend_from_slice(&chunk[..length]);
            self.after_cr = chunk.get(length) == Some(&b'\r');
            self.text.consume(length + usize::from(end.is_some()));
            if is_last {
                break;
            }
        }
        Ok(true)
    }
}

struct Row<'a> {
    line: u64,
    text: &'a str,
    fields: SplitWhitespace<'a>,
}

impl<'a> Row<'a> {
    fn header(&mut self) -> Result<(usize, u64), Error> {
        let numbers: Vec<_> = self
            .fields
            .by_ref()
            .take(3)
            .map(str::parse::<u64>)
            .collect();
        let [Ok(ports), Ok(coflows)] = numbers[..] else {
            return Err(self.error(format_args!(
                "found {}, but {HEADERS}",
                quoted(self.text.trim())
            )));
        };
        if coflows == 0 {
            return Err(self.error("the trace has no coflows"));
        }
        limits::flows(0, coflows).map_err(|why| self.error(why))?;
        Ok((
            limits::hosts(ports).map_err(|why| self.error(why))?,
            coflows,
        ))
    }

    fn coflow(
        &mut self,
        format: Format,
        hosts: usize,
        earlier_flows: u64,
    ) -> Result<Coflow, Error> {
        let id = self.field("the id")?.to_owned();
        let field = self.field("the arrival time")?;
        let arrival = limits::arrival(number(field))
            .map_err(|why| self.invalid("the arrival time", field, why))?;
        let flows = match format {
            Format::CoflowBenchmark => self.shuffle(hosts, earlier_flows)?,
            _ => self.list(hosts, earlier_flows)?,
        };
        Ok(Coflow { id, arrival, flows })
    }

    fn shuffle(&mut self, hosts: usize, earlier_flows: u64) -> Result<Flows, Error> {
        let count = self.count("the mapper count")?;
        self.check_width(count, 0)?;
        let mappers = (0..count)
            .map(|_| self.port("a mapper", hosts))
            .collect::<Result<Vec<_>, _>>()?;
        let count = self.count("the reducer count")?;
        self.check_width(count.saturating_mul(mappers.len() as u64), earlier_flows)?;
        self.expect_fields(count, format_args!("{count} reducers, each PORT:MB,"))?;
        let reducers = self.fields.clone().map(|field| {
            let (port, size) = field
                .split_once(':')
                .filter(|(_, size)| !size.is_empty())
                .ok_or_else(|| {
                    self.invalid(
                        "the reducer",
                        field,
                        "has no size; write PORT:MB, such as 12:48.0",
                    )
                })?;
            Ok((
                self.parse_port("a reducer", port, hosts)?,
                self.megabytes(size)?,
            ))
        });
        Ok(Flows::Shuffle {
            mappers,
            reducers: reducers.collect::<Result<_, Error>>()?,
        })
    }

    fn list(&mut self, hosts: usize, earlier_flows: u64) -> Result<Flows, Error> {
        if self.text.contains(':') {
            return Err(self.error(
                "this row has PORT:MB reducers, but the first row is in the Sincronia format",
            ));
        }
        let count = self.count("the flow count")?;
        self.check_width(count, earlier_flows)?;
        self.count("the sender count")?;
        self.count("the receiver count")?;
        self.expect_fields(
            3 * count,
            format_args!("{count} Sincronia flows, each `source destination MB`,"),
        )?;
        let flows = (0..count).map(|_| {
            let route = Route {
                source: self.port("a source", hosts)?,
                destination: self.port("a destination", hosts)?,
            };
            let size = self.field("a size")?;
            Ok((route, self.megabytes(size)?))
        });
        flows.collect::<Result<_, _>>().map(Flows::List)
    }

    fn check_width(&self, flows: u64, earlier_flows: u64) -> Result<(), Error> {
        if flows == 0 {
            return Err(self.error("the coflow has no flows"));
        }
        limits::flows(flows, flows.saturating_add(earlier_flows)).map_err(|why| self.error(why))
    }

    fn expect_fields(&self, expected: u64, what: impl Display) -> Result<(), Error> {
        match self.fields.clone().count() as u64 {
            found if found == expected => Ok(()),
            found => Err(self.error(format_args!(
                "{what} take {expected} more fields, but the row has {found}"
            ))),
        }
    }

    fn field(&mut self, what: &str) -> Result<&'a str, Error> {
        self.fields
            .next()
            .ok_or_else(|| self.error(format_args!("the row ends where {what} should be")))
    }

    fn count(&mut self, what: &str) -> Result<u64, Error> {
        let field = self.field(what)?;
        field
            .parse()
            .map_err(|_| self.invalid(what, field, "is not a count"))
    }

    fn port(&mut self, what: &str, hosts: usize) -> Result<HostId, Error> {
        let field = self.field(what)?;
        self.parse_port(what, field, hosts)
    }

    fn parse_port(&self, what: &str, field: &str, hosts: usize) -> Result<HostId, Error> {
        let port = field
            .parse()
            .ok()
            .filter(|&port: &u32| (port as usize) < hosts);
        port.map(HostId).ok_or_else(|| {
            self.error(format_args!(
                "{what} is {}, but ports run from 0 to {}",
                quoted(field),
                hosts - 1
            ))
        })
    }

    fn megabytes(&self, field: &str) -> Result<Bytes, Error> {
        limits::size(number(field) * 1e6).map_err(|why| self.invalid("the size", field, why))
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

fn number(field: &str) -> f64 {
    field.parse().unwrap_or(f64::NAN)
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}
