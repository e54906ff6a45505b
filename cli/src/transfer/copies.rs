//! The flows that the sources and the target of a copy stand for.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use convoy_control::limits::FLOWS_PER_COFLOW;

use super::location::Location;

/// One flow of files. A path on this machine is absolute.
pub(super) struct Copy {
    pub(super) source: String,
    pub(super) from: PathBuf,
    pub(super) destination: String,
    pub(super) to: PathBuf,
}

/// What one host sends to the destination in hand.
struct Transfer<'a> {
    sender: &'a str,
    from: PathBuf,
    to: PathBuf,
}

/// Adds a flow from each host of each source to each host of the target.
pub(super) fn add_copies(
    sources: &[Location],
    target: &Location,
    copies: &mut Vec<Copy>,
) -> Result<(), String> {
    let senders: usize = sources.iter().map(|source| source.hosts.len()).sum();
    if copies.len() + senders * target.hosts.len() > FLOWS_PER_COFLOW {
        return Err(format!(
            "that is past the limit of {FLOWS_PER_COFLOW} flows in a coflow"
        ));
    }
    for destination in &target.hosts {
        let transfers = transfers_to(destination, sources, target);
        let mut writers = HashMap::<&Path, usize>::new();
        for transfer in &transfers {
            *writers.entry(&transfer.to).or_default() += 1;
        }
        for Transfer { sender, from, to } in &transfers {
            let copy = |to| Copy {
                source: (*sender).into(),
                from: from.clone(),
                destination: destination.clone(),
                to,
            };
            if writers[to.as_path()] > 1 {
                // The trailing `/` makes a target that several sources share a directory.
                copies.push(copy(to.join("")));
            } else if sender != destination || target.is_local || !is_in_place(from, to) {
                copies.push(copy(to.clone()));
            } else if target.hosts.len() == 1 {
                let from = from.display();
                return Err(format!("{sender}:{from} would be copied onto itself"));
            }
        }
    }
    Ok(())
}

fn transfers_to<'a>(
    destination: &str,
    sources: &'a [Location],
    target: &Location,
) -> Vec<Transfer<'a>> {
    let mut transfers = Vec::new();
    for source in sources {
        for sender in &source.hosts {
            transfers.push(Transfer {
                sender,
                from: source.path(sender, destination),
                to: target.path(sender, destination),
            });
        }
    }
    transfers
}

/// Whether `to` names `from` or its directory, as when a broadcast's hosts include the sender.
fn is_in_place(from: &Path, to: &Path) -> bool {
    let plain = |path: &Path| -> PathBuf {
        path.components()
            .filter(|part| *part != Component::CurDir)
            .collect()
    };
    // `dir/.` is the contents of `dir`, which are not yet in its parent.
    let is_contents = from.as_os_str().as_encoded_bytes().ends_with(b"/.");
    let from = plain(from);
    let to = plain(to);
    from == to || (!is_contents && from.parent() == Some(&to))
}
