//! Removes what unfinished transfers have left under a root.

use std::path::Path;

use crate::attempt::Attempt;
use crate::error::{Context, Error, if_present};
use crate::paths::RESERVED;
use crate::root::Root;
use crate::staging::Staging;

impl Root {
    /// Discards every transfer with something staged here for which `keep` returns false.
    ///
    /// A failure does not stop the sweep; the first one is returned.
    pub fn sweep(&self, keep: impl Fn(&str) -> bool) -> Result<(), Error> {
        let root = self.current();
        let mut outcome = Ok(());
        for transfer in transfers(&root)? {
            if !keep(&transfer) {
                let discarded = discard(&root, &transfer);
                outcome = outcome.and(discarded);
            }
        }
        outcome
    }
}

/// The transfers that have something on disk.
fn transfers(root: &Root) -> Result<Vec<String>, Error> {
    let path = Path::new(RESERVED);
    let Some(entries) = if_present(root.dir.read_dir(path).cannot("list", path))? else {
        return Ok(Vec::new());
    };
    let mut transfers = Vec::new();
    for entry in entries {
        let name = entry.cannot("list", path)?.file_name();
        transfers.push(name.to_string_lossy().into_owned());
    }
    Ok(transfers)
}

/// Ends any writer of `transfer`, and removes what it staged.
pub(crate) fn discard(root: &Root, transfer: &str) -> Result<(), Error> {
    let staging = Staging::of(root, transfer)?;
    let attempt = Attempt::begin(&root.attempts, transfer);
    let _turn = attempt.turn.lock();
    staging.remove_all()
}
