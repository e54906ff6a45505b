//! The list of copies that `convoy cp --manifest` reads.

use std::{fs::File, path::Path};

use convoy_table::{Error, Table};

use super::{
    copies::{Copy, add_copies},
    location::Location,
};

const COLUMNS: [&str; 4] = ["source", "source_path", "destination", "destination_path"];
const SOURCE: usize = 0;
const DESTINATION: usize = 2;

/// Each row is read as the arguments of one `convoy cp`.
pub(super) fn read(file: &Path, copies: &mut Vec<Copy>) -> Result<(), Error> {
    let mut table = Table::open(File::open(file)?, &COLUMNS)?;
    while let Some(row) = table.next_row()? {
        // Each column of hosts is followed by its column of paths.
        let location = |column| {
            let hosts = row.text(column)?;
            let path = row.text(column + 1)?;
            Location::new(hosts, path.as_ref()).map_err(|why| row.error(why))
        };
        let source = location(SOURCE)?;
        let target = location(DESTINATION)?;
        add_copies(&[source], &target, copies).map_err(|why| row.error(why))?;
    }
    if copies.is_empty() {
        return Err(Error::File("the manifest has a header but no rows".into()));
    }
    Ok(())
}
