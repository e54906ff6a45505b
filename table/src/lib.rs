//! Reads text and CSV files as people and spreadsheets save them.
//!
//! ```
//! let file = "Link rates\n\nRate ; Host\n2,5 ; a\n";
//! let mut table = convoy_table::Table::open(file.as_bytes(), &["host", "rate"])?;
//! while let Some(row) = table.next_row()? {
//!     assert_eq!((row.line(), row.text(0)?, row.number(1)?), (4, "a", 2.5));
//! }
//! # Ok::<(), convoy_table::Error>(())
//! ```

mod error;
mod formula;
mod header;
mod number;
mod records;
mod row;
mod table;
mod text;

pub use error::Error;
pub use formula::{guard, unguard};
pub use row::Row;
pub use table::Table;
pub use text::{decode, read_text};
