//! The list of copies that `convoy cp --manifest` reads.

use std::{fs::File, path::Path};

use convoy_client::Flow;
use convoy_table::{Error, Table};

use super::{cp::add_flows, location::Location};

const COLUMNS: [&str; 4] = ["source", "source_path", "destination", "destination_path"];

/// Each row is read as the arguments of one `convoy cp`.
pub(super) fn read(file: &Path, flows: &mut Vec<Flow>) -> Result<(), Error> {
    let mut table = Table::open(File::open(file)?, &COLUMNS)?;
    while let Some(row) = table.next_row()? {
        let location = |column| {
            Location::new(row.text(column)?, row.text(column + 1)?.as_ref())
                .map_err(|why| row.error(why))
        };
        add_flows(&[location(0)?], &location(2)?, flows).map_err(|why| row.error(why))?;
    }
    if flows.is_empty() {
        return Err(Error::File("the manifest has a header but no rows".into()));
    }
    Ok(())
}
