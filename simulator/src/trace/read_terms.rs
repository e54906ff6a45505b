//! Reads the optional columns of a CSV trace.

use std::collections::HashMap;

use convoy_table::{Error, Row};

use super::{Coflow, DEFAULT_TENANT, Terms, limits, read_csv::COLUMNS};

/// The last three are other titles for the two before them.
pub(super) const OPTIONAL: [&str; 9] = [
    "name",
    "tenant",
    "priority",
    "limit",
    "deadline_ms",
    "after",
    "deadline",
    "depends_on",
    "dependencies",
];
const NAME: usize = COLUMNS.len();
const TENANT: usize = NAME + 1;
const PRIORITY: usize = NAME + 2;
const LIMIT: usize = NAME + 3;
const DEADLINE_MS: usize = NAME + 4;
const AFTER: usize = NAME + 5;
/// How many of the titles are written.
pub(super) const WRITTEN: usize = 6;
/// Each other title, and the column that it stands for.
const ALIASES: [(usize, usize); 3] = [
    (NAME + 6, DEADLINE_MS),
    (NAME + 7, AFTER),
    (NAME + 8, AFTER),
];
/// How many coflows of a cycle an error names.
const CYCLE_NAMED: usize = 10;

/// A coflow's terms as its rows give them. A cell may be left empty in all rows but one.
#[derive(Default)]
pub(super) struct Written {
    /// By column, the text and the line that it is first on.
    cells: HashMap<usize, (String, u64)>,
    terms: Terms,
}

impl Written {
    pub(super) fn add(written: &mut Option<Box<Self>>, row: &Row) -> Result<(), Error> {
        let own_titles = (NAME..NAME + WRITTEN).map(|column| (column, column));
        for (title, column) in own_titles.chain(ALIASES) {
            let Some(text) = row.get(title) else {
                continue;
            };
            let written = written.get_or_insert_default();
            match written.cells.get(&column) {
                Some((first, _)) if first == text => {}
                Some((_, line)) => {
                    let why = format!("differs from this coflow's on line {line}");
                    return Err(row.invalid(title, why));
                }
                None => {
                    written.read(row, title, column, text)?;
                    written.cells.insert(column, (text.to_owned(), row.line()));
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, row: &Row, title: usize, column: usize, text: &str) -> Result<(), Error> {
        let terms = &mut self.terms;
        match column {
            NAME => terms.name = Some(text.to_owned()),
            TENANT if text.eq_ignore_ascii_case(DEFAULT_TENANT) => {}
            TENANT => terms.tenant = Some(text.to_owned()),
            PRIORITY => terms.priority = text.parse().map_err(|why| row.error(why))?,
            LIMIT => terms.limit = Some(text.parse().map_err(|why| row.error(why))?),
            DEADLINE_MS => {
                let deadline = limits::arrival(row.number(title)?);
                terms.deadline = Some(deadline.map_err(|why| row.invalid(title, why))?);
            }
            _ => {}
        }
        Ok(())
    }

    /// The column of the row's tenant, and its name.
    pub(super) fn tenant_in<'a>(row: &Row<'a>) -> Option<(usize, &'a str)> {
        Some((TENANT, row.get(TENANT)?))
    }
}

/// Gives the coflows, which are in their final order, the terms that were written for each.
pub(super) fn apply(
    coflows: &mut [Coflow],
    written: Vec<Option<Box<Written>>>,
) -> Result<(), Error> {
    if written.iter().all(Option::is_none) {
        return Ok(());
    }
    let places: HashMap<String, usize> = coflows
        .iter()
        .map(|coflow| coflow.id.clone())
        .zip(0..)
        .collect();
    let mut lines = HashMap::new();
    for (place, written) in written.into_iter().enumerate() {
        let Some(mut written) = written else {
            continue;
        };
        if let Some((text, line)) = written.cells.remove(&AFTER) {
            written.terms.after = find_all(&text, &places).map_err(|why| at(line, why))?;
            lines.insert(place, line);
        }
        coflows[place].terms = Some(Box::new(written.terms));
    }
    for (place, coflow) in coflows.iter().enumerate() {
        let mut awaited = coflow.terms().after.iter().map(|&other| &coflows[other]);
        if let Some(other) = awaited.find(|other| other.tenant() != coflow.tenant()) {
            let why = format!(
                "coflow {:?} waits for {:?}, which is another tenant's",
                coflow.id, other.id
            );
            return Err(at(lines[&place], why));
        }
    }
    match find_cycle(coflows) {
        Some(cycle) => Err(at(lines[&cycle[0]], describe_cycle(&cycle, coflows))),
        None => Ok(()),
    }
}

fn at(line: u64, message: String) -> Error {
    Error::Line { line, message }
}

/// The coflows that a cell names: one, or several with spaces or punctuation between them.
fn find_all(text: &str, places: &HashMap<String, usize>) -> Result<Vec<usize>, String> {
    if let Some(&place) = places.get(text) {
        return Ok(vec![place]);
    }
    let mut found = Vec::new();
    for part in text.split([',', ';', '|']).map(str::trim) {
        if let Some(&place) = places.get(part) {
            found.push(place);
            continue;
        }
        for id in part.split_whitespace() {
            let unknown = || format!("it waits for {id:?}, but the trace has no such coflow");
            found.push(*places.get(id).ok_or_else(unknown)?);
        }
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

/// Coflows of which each waits for the next, and the last for the first.
fn find_cycle(coflows: &[Coflow]) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        NotYet,
        OnPath,
        Done,
    }
    let mut visits = vec![Visit::NotYet; coflows.len()];
    let awaited_by = |place: usize| (place, coflows[place].terms().after.iter());
    for first in 0..coflows.len() {
        let mut path = vec![awaited_by(first)];
        while let Some((place, awaited)) = path.last_mut() {
            visits[*place] = Visit::OnPath;
            match awaited.next().map(|&next| (next, visits[next])) {
                Some((next, Visit::OnPath)) => {
                    let places = path.iter().map(|&(place, _)| place);
                    return Some(places.skip_while(|&place| place != next).collect());
                }
                Some((next, Visit::NotYet)) => path.push(awaited_by(next)),
                Some((_, Visit::Done)) => {}
                None => {
                    visits[*place] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
    None
}

fn describe_cycle(cycle: &[usize], coflows: &[Coflow]) -> String {
    let id = |&place: &usize| format!("{:?}", coflows[place].id);
    let mut ids: Vec<String> = cycle.iter().take(CYCLE_NAMED).map(id).collect();
    if cycle.len() > CYCLE_NAMED {
        ids.push("…".to_owned());
    }
    ids.push(id(&cycle[0]));
    format!(
        "coflows wait for each other in a cycle: {}",
        ids.join(" after ")
    )
}
