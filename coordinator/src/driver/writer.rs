//! The thread that writes the log to the store.

use std::{
    io,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use convoy_control::log::Transaction;

use super::Input;
use crate::{StoreError, store::Store};

pub(super) struct Writer {
    transactions: mpsc::Sender<Transaction>,
    thread: JoinHandle<Result<(), StoreError>>,
}

impl Writer {
    /// Each write is confirmed through `inputs`. One that fails stops the state's thread.
    pub(super) fn start(store: Arc<dyn Store>, inputs: mpsc::Sender<Input>) -> io::Result<Self> {
        let (transactions, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            let outcome = write_all(&*store, &queue, &inputs);
            // The state's thread may have stopped first.
            let _ = inputs.send(Input::Stop);
            outcome
        })?;
        Ok(Self {
            transactions,
            thread,
        })
    }

    pub(super) fn write(&self, transaction: Transaction) {
        // The thread ends early only on an error, which `finish` returns.
        let _ = self.transactions.send(transaction);
    }

    /// Waits for every write so far.
    pub(super) fn finish(self) -> Result<(), StoreError> {
        drop(self.transactions);
        self.thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// All that has gathered during one write goes into the next, and shares its sync.
fn write_all(
    store: &dyn Store,
    queue: &mpsc::Receiver<Transaction>,
    inputs: &mpsc::Sender<Input>,
) -> Result<(), StoreError> {
    for mut merged in queue {
        for next in queue.try_iter() {
            merged.entries.extend(next.entries);
            merged.end = next.end;
        }
        store.write(merged.entries)?;
        // The last writes are made after the state's thread has stopped listening.
        let _ = inputs.send(Input::Written(merged.end));
    }
    Ok(())
}
