//! Reads a trace with a row per flow and names for hosts.

use std::{collections::HashMap, hash::Hash, io::Read};

use convoy_scheduler::{HostId, Route};
use convoy_table::{Error, Row, Table};

use super::{Coflow, Format, Trace, coflow::Flows, limits};

pub(super) const COLUMNS: [&str; 5] = ["coflow", "arrival_ms", "source", "destination", "bytes"];

/// Whether a line near the start names two of the columns, so that a faulty header is reported as CSV's.
pub(super) fn has_header(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start).to_lowercase();
    let mut lines = start
        .split(['\r', '\n'])
        .filter(|line| !line.trim_start().starts_with('#'));
    lines.any(|line| {
        COLUMNS
            .iter()
            .filter(|column| line.contains(*column))
            .count()
            >= 2
    })
}

pub(super) fn read(text: impl Read) -> Result<Trace, Error> {
    let mut table = Table::open(text, &COLUMNS)?;
    let (mut hosts, mut places) = (HashMap::new(), HashMap::<String, usize>::new());
    let (mut host_spellings, mut id_spellings) = (HashMap::new(), HashMap::new());
    let (mut coflows, mut total) = (Vec::new(), 0);
    while let Some(row) = table.next_row()? {
        let id = row.text(0)?;
        let arrival = limits::arrival(row.number(1)?).map_err(|why| row.invalid(1, why))?;
        let mut host = |column| host(&mut hosts, &mut host_spellings, &row, column);
        let route = Route {
            source: host(2)?,
            destination: host(3)?,
        };
        let size = limits::size(row.whole(4)? as f64).map_err(|why| row.invalid(4, why))?;
        let place = if let Some(&place) = places.get(id) {
            place
        } else {
            check_spelling(&mut id_spellings, (id.to_lowercase(), arrival), &row, 0)?;
            places.insert(id.to_owned(), coflows.len());
            coflows.push((id.to_owned(), arrival, row.line(), Vec::with_capacity(1)));
            coflows.len() - 1
        };
        let (_, first_arrival, first_line, flows) = &mut coflows[place];
        if arrival != *first_arrival {
            return Err(row.invalid(
                1,
                format_args!("differs from this coflow's arrival on line {first_line}"),
            ));
        }
        total += 1;
        limits::flows(flows.len() as u64 + 1, total).map_err(|why| row.error(why))?;
        flows.push((route, size));
    }
    if coflows.is_empty() {
        return Err(Error::File("the trace has a header but no rows".to_owned()));
    }
    // Hosts and flows are sorted so that the order of the rows cannot change a result.
    let mut hosts: Vec<(String, HostId)> = hosts.into_iter().collect();
    hosts.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    let mut sorted = vec![HostId(0); hosts.len()];
    hosts
        .iter()
        .zip(0..)
        .for_each(|((_, seen), place)| sorted[seen.0 as usize] = HostId(place));
    let coflows = coflows.into_iter().map(|(id, arrival, _, mut flows)| {
        for (
            Route {
                source,
                destination,
            },
            _,
        ) in &mut flows
        {
            (*source, *destination) = (sorted[source.0 as usize], sorted[destination.0 as usize]);
        }
        flows.sort_unstable_by_key(|&(route, size)| (route.destination, route.source, size));
        flows.shrink_to_fit();
        Coflow {
            id,
            arrival,
            flows: Flows::List(flows),
        }
    });
    Ok(Trace::new(
        Format::Csv,
        hosts.into_iter().map(|(name, _)| name).collect(),
        coflows.collect(),
    ))
}

fn host(
    hosts: &mut HashMap<String, HostId>,
    spellings: &mut HashMap<String, u64>,
    row: &Row,
    column: usize,
) -> Result<HostId, Error> {
    let name = row.text(column)?;
    if let Some(&host) = hosts.get(name) {
        return Ok(host);
    }
    check_spelling(spellings, name.to_lowercase(), row, column)?;
    let count = limits::hosts(hosts.len() as u64 + 1).map_err(|why| row.error(why))?;
    Ok(*hosts
        .entry(name.to_owned())
        .or_insert(HostId(count as u32 - 1)))
}

/// Refuses a new name that may well be an earlier one, as a spreadsheet's autocorrect leaves it.
fn check_spelling<K: Hash + Eq>(
    lines: &mut HashMap<K, u64>,
    folded: K,
    row: &Row,
    column: usize,
) -> Result<(), Error> {
    match lines.insert(folded, row.line()) {
        Some(line) => Err(row.invalid(
            column,
            format_args!("differs only in letter case from a name on line {line}"),
        )),
        None => Ok(()),
    }
}
