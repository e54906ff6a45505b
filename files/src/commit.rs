//! Commits batches in order, and keeps the saved position in step with them.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::batch::Batch;
use crate::cursor::Unlock;
use crate::error::Error;
use crate::format::Position;
use crate::root::Root;
use crate::staging::Staging;

pub(crate) struct Commits {
    root: Root,
    unlock: Unlock,
    /// A batch may be committed on a thread of its own, while the next one fills.
    pub(crate) may_overlap: bool,
    /// That thread, and the position at the end of its batch.
    running: Option<(JoinHandle<Result<(), Error>>, Position)>,
}

impl Commits {
    pub(crate) fn new(root: &Root, unlock: Unlock) -> Self {
        Self {
            root: root.clone(),
            unlock,
            may_overlap: false,
            running: None,
        }
    }

    /// Commits a batch that ends at `position`, or starts to.
    pub(crate) fn start(
        &mut self,
        batch: Batch,
        position: Position,
        staging: &Staging,
    ) -> Result<(), Error> {
        self.wait(staging)?;
        let batch = Arc::new(batch);
        if self.may_overlap {
            let batch = batch.clone();
            let root = self.root.clone();
            let unlock = self.unlock;
            // A limit on threads costs only time.
            if let Ok(thread) = thread::Builder::new().spawn(move || batch.commit(&root, unlock)) {
                self.running = Some((thread, position));
                return Ok(());
            }
        }
        batch.commit(&self.root, self.unlock)?;
        staging.save(position)
    }

    /// Whether every batch that was started is committed.
    pub(crate) fn are_done(&mut self, staging: &Staging) -> Result<bool, Error> {
        if let Some((thread, _)) = &self.running
            && thread.is_finished()
        {
            self.wait(staging)?;
        }
        Ok(self.running.is_none())
    }

    pub(crate) fn wait(&mut self, staging: &Staging) -> Result<(), Error> {
        let Some((thread, position)) = self.running.take() else {
            return Ok(());
        };
        let outcome = thread.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        staging.save(position)
    }
}

impl Drop for Commits {
    /// The next attempt stages files under the same names, so this one must have let go of them.
    fn drop(&mut self) {
        if let Some((thread, _)) = self.running.take() {
            // Its position is not saved, so its batch will be sent again whatever came of it.
            let _ = thread.join();
        }
    }
}
