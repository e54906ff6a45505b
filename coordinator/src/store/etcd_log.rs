//! The store in etcd: a log of records, which a snapshot replaces each time it has grown.
//!
//! All that has gathered during one write is one record, whatever the number of its rows. The leader
//! keeps the rows in memory, and reads etcd only when it is elected.

mod layout;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use convoy_control::{CoflowId, log::Entry};
use convoy_scheduler::Settings;
use parking_lot::{Mutex, RwLock};
use prost::Message;
use serde::Deserialize;
use tokio::task::{JoinHandle, spawn_blocking};

use self::layout::{LOG, PARTS, Replayed, Root, SNAPSHOT};
use super::{
    Contents, FlowPage, Store, StoreError, Usage,
    image::{Image, Record},
    rows::{self, Change, FORMAT},
};
use crate::etcd::{EtcdConfig, EtcdError, Fence, delete};

/// Keys read at a time, which come to 8 MiB at most.
const HEADS_PER_PAGE: i64 = 512;
const PARTS_PER_PAGE: i64 = 64;
/// A log this short is not worth a snapshot, however small the state.
const SHORT_LOG: u64 = 4 << 20;
/// The state may take one part in this many of the quota. etcd holds two snapshots and a log between
/// them, and needs slack until it has compacted.
const QUOTA_PARTS: u64 = 6;

/// What is under one prefix, for the holder of its fence.
#[derive(Clone)]
pub(super) struct Prefix {
    pub(super) fence: Fence,
    pub(super) config: Arc<EtcdConfig>,
}

impl From<EtcdError> for StoreError {
    fn from(error: EtcdError) -> Self {
        Self::Etcd(error.to_string())
    }
}

impl Prefix {
    /// The rows, and where the log goes on.
    async fn load(&self) -> Result<Replayed, StoreError> {
        let etcd = self.fence.etcd();
        let keys = etcd.keys.clone();
        let stored_root = self.root().await?;
        let is_new = stored_root.is_none();
        let root = stored_root.unwrap_or_else(|| Root::of(0, &[]));
        if let Some(destination) = root.moved_to {
            return Err(StoreError::Moved {
                store: self.config.to_string(),
                destination,
            });
        }
        let mut values = BTreeMap::new();
        for (folder, page) in [
            (SNAPSHOT, PARTS_PER_PAGE),
            (LOG, HEADS_PER_PAGE),
            (PARTS, PARTS_PER_PAGE),
        ] {
            values.append(&mut etcd.list(keys.from(folder, root.base), page).await?);
        }
        if is_new && values.range(keys.folder(LOG)).next().is_some() {
            return Err(self.damaged(format!("{} is missing", keys.root())));
        }
        // This drops a snapshot that an earlier leader did not finish. It also shows that no later
        // leader changed the keys while they were being read.
        let unfinished = delete(keys.from(SNAPSHOT, root.base.saturating_add(1)));
        self.fence.write(vec![unfinished, root.put(&keys)]).await?;

        let replayed = spawn_blocking(move || layout::replay(&keys, &root, values)).await;
        let replayed = replayed.map_err(|error| self.damaged(error))?;
        replayed.map_err(|error| self.damaged(error))
    }

    async fn root(&self) -> Result<Option<Root>, StoreError> {
        /// All that a root of a later format is sure to have.
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }

        let etcd = self.fence.etcd();
        let Some(json) = etcd.get(&etcd.keys.root()).await? else {
            return Ok(None);
        };
        let Versioned { format } =
            serde_json::from_slice(&json).map_err(|error| self.damaged(error))?;
        if format > FORMAT {
            return Err(StoreError::Newer {
                path: self.config.to_string().into(),
                found: format,
            });
        }
        serde_json::from_slice(&json).map_err(|error| self.damaged(error))
    }

    pub(super) async fn image(&self) -> Result<Image, StoreError> {
        Ok(self.load().await?.image)
    }

    /// Puts `image` in the place of all that is there, even if that is damaged.
    pub(super) async fn replace(&self, image: &Image) -> Result<(), StoreError> {
        let most = self.most_bytes();
        if image.bytes() > most {
            return Err(StoreError::Etcd(format!(
                "the state takes {} bytes, and a quota of {} leaves room for {most}; raise etcd's \
                 quota and --etcd-quota",
                image.bytes(),
                self.config.quota
            )));
        }
        let old_base = match self.root().await {
            Ok(root) => root.map_or(0, |root| root.base),
            Err(StoreError::DamagedInEtcd { .. }) => 0,
            Err(error) => return Err(error),
        };
        let base = old_base.saturating_add(1);
        self.write_snapshot(base, &image.encode(), u64::MAX).await
    }

    /// Leaves word of where the state has gone, so that no coordinator starts from it here.
    pub(super) async fn mark_moved(&self, destination: String) -> Result<(), StoreError> {
        let mut root = self.root().await?.unwrap_or_else(|| Root::of(0, &[]));
        root.moved_to = Some(destination);
        let keys = &self.fence.etcd().keys;
        self.fence.write(vec![root.put(keys)]).await?;
        Ok(())
    }

    /// The snapshot takes the place of the last one, and of the records numbered below `log_end`.
    async fn write_snapshot(
        &self,
        base: u64,
        snapshot: &[u8],
        log_end: u64,
    ) -> Result<(), StoreError> {
        let etcd = self.fence.etcd();
        let keys = &etcd.keys;
        for part in layout::parts(keys, SNAPSHOT, base, snapshot) {
            self.fence.write(vec![part]).await?;
        }
        let switch = vec![
            Root::of(base, snapshot).put(keys),
            delete(keys.below(SNAPSHOT, base)),
            delete(keys.below(LOG, log_end)),
            delete(keys.below(PARTS, log_end)),
        ];
        let revision = self.fence.write(switch).await?;
        if self.config.compacts
            && let Err(error) = etcd.compact(revision).await
            && !error.to_string().contains("has been compacted")
        {
            tracing::warn!("old revisions were not dropped, and etcd may fill: {error}");
        }
        Ok(())
    }

    fn most_bytes(&self) -> u64 {
        self.config.quota.0 / QUOTA_PARTS
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        StoreError::DamagedInEtcd {
            store: self.config.to_string(),
            cause: cause.to_string(),
        }
    }
}

pub(crate) struct EtcdLog {
    prefix: Prefix,
    /// The settings that this coordinator was started with.
    launch_settings: Settings,
    image: RwLock<Image>,
    tail: Mutex<Tail>,
}

struct Tail {
    next_record: u64,
    /// Since the last snapshot was begun.
    log_bytes: u64,
    snapshot: Option<JoinHandle<()>>,
}

impl EtcdLog {
    /// Opens the store for a leader that has just been elected, and makes one if there is none.
    pub(crate) async fn open(
        fence: Fence,
        config: Arc<EtcdConfig>,
        launch_settings: Settings,
    ) -> Result<(Self, Contents), StoreError> {
        let prefix = Prefix { fence, config };
        let replayed = prefix.load().await?;
        let store = Self {
            prefix,
            launch_settings,
            image: RwLock::new(replayed.image),
            tail: Mutex::new(Tail {
                next_record: replayed.next_record,
                log_bytes: replayed.log_bytes,
                snapshot: None,
            }),
        };
        let opened = spawn_blocking(move || {
            let contents = rows::contents(&*store.image.read(), &store.launch_settings);
            let contents = contents.map_err(|error| store.prefix.damaged(error))?;
            if contents.has_outdated_settings {
                store.append(rows::forgetting_settings())?;
            }
            Ok((store, contents))
        });
        let opened = opened.await;
        opened.map_err(|error| StoreError::Etcd(error.to_string()))?
    }

    fn append(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        let fence = &self.prefix.fence;
        let etcd = fence.etcd();
        let record = Record::of(changes);
        let encoded = record.encode_to_vec();
        let mut tail = self.tail.lock();
        for operations in layout::appending(&etcd.keys, tail.next_record, &encoded) {
            etcd.runtime.block_on(fence.write(operations))?;
        }
        tail.next_record += 1;
        tail.log_bytes += layout::footprint(&encoded);
        let applied = self.image.write().apply(record);
        applied.map_err(|error| self.prefix.damaged(error))?;

        let is_idle = tail.snapshot.as_ref().is_none_or(JoinHandle::is_finished);
        if is_idle && tail.log_bytes > self.longest_log() {
            tail.snapshot = Some(self.begin_snapshot(tail.next_record));
            tail.log_bytes = 0;
        }
        Ok(())
    }

    /// It grows with the state, so that snapshots cost a fixed share of what is written.
    fn longest_log(&self) -> u64 {
        let short = SHORT_LOG.min(self.prefix.most_bytes() / 2);
        short.max(self.image.read().bytes() / 2)
    }

    /// Records go on being written meanwhile.
    fn begin_snapshot(&self, base: u64) -> JoinHandle<()> {
        let image = self.image.read().clone();
        let prefix = self.prefix.clone();
        self.prefix.fence.etcd().runtime.spawn(async move {
            if let Ok(snapshot) = spawn_blocking(move || image.encode()).await
                && let Err(error) = prefix.write_snapshot(base, &snapshot, base).await
            {
                tracing::warn!("a snapshot was not finished: {error}");
            }
        })
    }
}

impl Store for EtcdLog {
    fn write(&self, entries: Vec<Entry>) -> Result<(), StoreError> {
        let changes = rows::changes(entries, &self.launch_settings);
        self.append(changes.map_err(|error| StoreError::Etcd(error.to_string()))?)
    }

    fn flows(&self, id: CoflowId, indexes: RangeInclusive<u32>) -> Result<FlowPage, StoreError> {
        let page = rows::flow_page(&*self.image.read(), id, indexes);
        page.map_err(|error| self.prefix.damaged(error))
    }

    fn image(&self) -> Result<Image, StoreError> {
        Ok(self.image.read().clone())
    }

    fn usage(&self) -> Option<Usage> {
        Some(Usage {
            bytes: self.image.read().bytes(),
            most_bytes: self.prefix.most_bytes(),
        })
    }
}
