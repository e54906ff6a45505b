//! The paths that receivers have had to tell of. They are kept only in memory, and only the newest.

use std::{collections::BTreeMap, sync::Arc};

use convoy_scheduler::HostId;

use super::Cluster;
use crate::{
    CoflowId, Failure, FailureCode, FlowId, Refusal,
    copy::{Note, Notes},
};

/// The bytes of notes for one coflow, which fit in one message, and for all together.
const PER_COFLOW: usize = 2 << 20;
const IN_ALL: usize = 16 << 20;

/// A note, and the host that it is about.
type HostNote = (Arc<str>, Note);

#[derive(Default)]
pub(super) struct Notebook {
    pages: BTreeMap<CoflowId, Page>,
    bytes: usize,
}

#[derive(Default)]
struct Page {
    notes: Vec<HostNote>,
    bytes: usize,
}

impl Notebook {
    fn add(&mut self, id: CoflowId, host: &Arc<str>, note: Note) {
        let page = self.pages.entry(id).or_default();
        let size = note.size() + host.len();
        if page.bytes + size > PER_COFLOW {
            return;
        }
        page.bytes += size;
        page.notes.push((host.clone(), note));
        self.bytes += size;
        while self.bytes > IN_ALL
            && let Some((_, oldest)) = self.pages.pop_first()
        {
            self.bytes -= oldest.bytes;
        }
    }
}

impl Cluster {
    /// Takes what `receiver` has to tell of a flow that it is about to confirm.
    pub(super) fn take_notes(&mut self, receiver: HostId, id: FlowId, mut notes: Notes) {
        let Some(coflow) = self.running.get_mut(&id.coflow()) else {
            return;
        };
        let flow = coflow.flow(id);
        let Some(flow) =
            flow.filter(|flow| flow.is_running() && flow.route.destination == receiver)
        else {
            return;
        };
        if let Some(chain) = flow.chain() {
            let chain = &mut coflow.chains[chain];
            if chain.is_counted {
                notes.totals.leaving_links = 0;
            }
            chain.is_counted = true;
        }
        coflow.copy_totals.add(notes.totals);
        if notes.totals.omitted > 0 {
            let failure = Failure::new(FailureCode::Files, "some of its files could not be copied");
            coflow.last_failure.get_or_insert(failure);
        }
        for note in notes.paths {
            self.notebook
                .add(id.coflow(), &self.hosts[receiver].name, note);
        }
    }

    /// As many as are still kept of the paths that a coflow's totals count.
    #[doc(hidden)]
    pub fn notes(&self, id: CoflowId) -> Result<Vec<HostNote>, Refusal> {
        self.submitted(id)?;
        let page = self.notebook.pages.get(&id);
        Ok(page.map(|page| page.notes.clone()).unwrap_or_default())
    }
}
