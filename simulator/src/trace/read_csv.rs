//! Reads a trace with a row per flow and names for hosts.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    io::Read,
    time::Duration,
};

use convoy_scheduler::{Bytes, HostId, Route};
use convoy_table::{Error, Row, Table};

use super::{
    Coflow, Format, Trace,
    coflow::Flows,
    limits,
    read_terms::{self, OPTIONAL, Written},
};

pub(super) const COLUMNS: [&str; 5] = ["coflow", "arrival_ms", "source", "destination", "bytes"];
const COFLOW: usize = 0;
const ARRIVAL_MS: usize = 1;
const SOURCE: usize = 2;
const DESTINATION: usize = 3;
const BYTES: usize = 4;

/// Whether a line near the start names two of the columns, so that a faulty header is reported as
/// CSV's.
pub(super) fn has_header(start: &[u8]) -> bool {
    let columns_in = |line: &str| COLUMNS.iter().filter(|name| line.contains(*name)).count();
    String::from_utf8_lossy(start)
        .to_lowercase()
        .split(['\r', '\n'])
        .filter(|line| !line.trim_start().starts_with('#'))
        .any(|line| columns_in(line) >= 2)
}

pub(super) fn read(text: impl Read) -> Result<Trace, Error> {
    let mut table = Table::with_optional(text, &COLUMNS, &OPTIONAL)?;
    let mut reader = Reader::default();
    while let Some(row) = table.next_row()? {
        reader.add_flow(&row)?;
    }
    reader.finish()
}

#[derive(Default)]
struct Reader {
    /// Numbered in the order in which they first appear.
    hosts: HashMap<String, HostId>,
    host_spellings: Spellings<String>,
    coflows: Vec<PartialCoflow>,
    coflows_by_id: HashMap<String, usize>,
    /// Ids that differ in case are taken for one only if they also arrive together.
    id_spellings: Spellings<(String, Duration)>,
    tenants: HashSet<String>,
    tenant_spellings: Spellings<String>,
    flows: u64,
}

struct PartialCoflow {
    id: String,
    arrival: Duration,
    first_line: u64,
    flows: Vec<(Route, Bytes)>,
    written: Option<Box<Written>>,
}

impl Reader {
    fn add_flow(&mut self, row: &Row) -> Result<(), Error> {
        let id = row.text(COFLOW)?;
        let arrival =
            limits::arrival(row.number(ARRIVAL_MS)?).map_err(|why| row.invalid(ARRIVAL_MS, why))?;
        let route = Route {
            source: self.host(row, SOURCE)?,
            destination: self.host(row, DESTINATION)?,
        };
        let size = limits::size(row.whole(BYTES)? as f64).map_err(|why| row.invalid(BYTES, why))?;

        if let Some((column, tenant)) = Written::tenant_in(row)
            && !self.tenants.contains(tenant)
        {
            self.tenant_spellings
                .add(tenant.to_lowercase(), row, column)?;
            self.tenants.insert(tenant.to_owned());
        }

        let index = self.coflow_index(row, id, arrival)?;
        let coflow = &mut self.coflows[index];
        if arrival != coflow.arrival {
            let line = coflow.first_line;
            let why = format!("differs from this coflow's arrival on line {line}");
            return Err(row.invalid(ARRIVAL_MS, why));
        }
        Written::add(&mut coflow.written, row)?;
        coflow.flows.push((route, size));
        self.flows += 1;
        limits::flows_in_coflow(coflow.flows.len() as u64).map_err(|why| row.error(why))?;
        limits::flows_in_trace(self.flows).map_err(|why| row.error(why))
    }

    /// The host that a column names, which is added if it is new.
    fn host(&mut self, row: &Row, column: usize) -> Result<HostId, Error> {
        let name = row.text(column)?;
        if let Some(&host) = self.hosts.get(name) {
            return Ok(host);
        }
        self.host_spellings.add(name.to_lowercase(), row, column)?;
        let host = HostId(self.hosts.len() as u32);
        self.hosts.insert(name.to_owned(), host);
        limits::hosts(self.hosts.len() as u64).map_err(|why| row.error(why))?;
        Ok(host)
    }

    /// The index of the coflow with this id, which is added if it is new.
    fn coflow_index(&mut self, row: &Row, id: &str, arrival: Duration) -> Result<usize, Error> {
        if let Some(&index) = self.coflows_by_id.get(id) {
            return Ok(index);
        }
        self.id_spellings
            .add((id.to_lowercase(), arrival), row, COFLOW)?;
        let index = self.coflows.len();
        self.coflows_by_id.insert(id.to_owned(), index);
        self.coflows.push(PartialCoflow {
            id: id.to_owned(),
            arrival,
            first_line: row.line(),
            // A trace may hold millions of coflows of one flow.
            flows: Vec::with_capacity(1),
            written: None,
        });
        Ok(index)
    }

    /// Sorts hosts and flows, so that the order of the rows cannot change a result.
    fn finish(mut self) -> Result<Trace, Error> {
        if self.coflows.is_empty() {
            return Err(Error::File("the trace has a header but no rows".to_owned()));
        }
        // Shorter names come first, so that h9 is before h10.
        let mut names: Vec<String> = self.hosts.keys().cloned().collect();
        names.sort_by(|a, b| a.len().cmp(&b.len()).then(a.cmp(b)));
        let mut new_ids = vec![HostId(0); names.len()];
        for (new, name) in (0..).zip(&names) {
            let HostId(old) = self.hosts[name];
            new_ids[old as usize] = HostId(new);
        }
        self.coflows.sort_by_key(|coflow| coflow.arrival);
        let written = self
            .coflows
            .iter_mut()
            .map(|coflow| coflow.written.take())
            .collect();
        let coflows = self.coflows.into_iter();
        let mut coflows: Vec<Coflow> = coflows.map(|coflow| coflow.finish(&new_ids)).collect();
        read_terms::apply(&mut coflows, written)?;
        Ok(Trace::new(Format::Csv, names, coflows))
    }
}

impl PartialCoflow {
    fn finish(self, new_ids: &[HostId]) -> Coflow {
        let mut flows = self.flows;
        for (route, _) in &mut flows {
            route.source = new_ids[route.source.0 as usize];
            route.destination = new_ids[route.destination.0 as usize];
        }
        flows.sort_unstable_by_key(|&(route, size)| (route.destination, route.source, size));
        flows.shrink_to_fit();
        Coflow::new(self.id, self.arrival, Flows::List(flows))
    }
}

/// The line on which each name first appears, by a key that ignores letter case.
#[derive(Default)]
struct Spellings<K>(HashMap<K, u64>);

impl<K: Hash + Eq> Spellings<K> {
    /// Refuses a new name that may well be an earlier one, as a spreadsheet's autocorrect leaves
    /// it.
    fn add(&mut self, key: K, row: &Row, column: usize) -> Result<(), Error> {
        if let Some(line) = self.0.get(&key) {
            let why = format!("differs only in letter case from a name on line {line}");
            return Err(row.invalid(column, why));
        }
        self.0.insert(key, row.line());
        Ok(())
    }
}
