//! Lets the copies that are busy keep their files open, as far as a limit goes.

use std::{pin::pin, sync::Arc, time::Duration};

use convoy_files::TreeReader;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::Files;

/// So many readers and writers may hold their two or three descriptors. Others open them for each
/// piece.
pub(super) const HOLDERS: usize = 32;
/// One that has had nothing to do for this long gives its place up.
const IDLE: Duration = Duration::from_millis(100);

/// One reader's or writer's place among the holders, if it has one.
pub(super) struct Hold {
    places: Arc<Semaphore>,
    place: Option<OwnedSemaphorePermit>,
}

impl Hold {
    pub(super) fn new(files: &Files) -> Self {
        Self {
            places: files.holders.clone(),
            place: None,
        }
    }

    /// Takes a place if one is free, and says whether it has one.
    pub(super) fn acquire(&mut self) -> bool {
        if self.place.is_none() {
            self.place = self.places.clone().try_acquire_owned().ok();
        }
        self.is_held()
    }

    pub(super) fn is_held(&self) -> bool {
        self.place.is_some()
    }

    /// Waits for `event`. Gives nothing if that has cost it its place, and its files must be closed.
    pub(super) async fn unless_idle<T>(&mut self, event: impl Future<Output = T>) -> Option<T> {
        if !self.is_held() {
            return Some(event.await);
        }
        let outcome = timeout(IDLE, event).await;
        if outcome.is_err() {
            self.place = None;
        }
        outcome.ok()
    }

    /// Waits for `event`, and closes the reader's files if that takes long.
    pub(super) async fn wait<T>(
        &mut self,
        event: impl Future<Output = T>,
        reader: &mut TreeReader,
    ) -> T {
        let mut event = pin!(event);
        if let Some(outcome) = self.unless_idle(&mut event).await {
            return outcome;
        }
        reader.close();
        event.await
    }
}
