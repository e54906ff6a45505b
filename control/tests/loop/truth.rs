//! What has really happened, to hold the coordinator's word against.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use bytes::Bytes;
use convoy_control::{FlowId, FlowSpec, Payload, Token};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The longest file or stream.
pub(crate) const LONGEST: u64 = 700_000;
/// Tests of relays have files this long, which take seconds.
pub(crate) const LARGE: u64 = 20_000_000;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    (0..2 * LONGEST).map(|_| rng.random()).collect()
});

static LARGE_FILE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut bytes = NOISE.repeat(LARGE as usize / NOISE.len() + 1);
    bytes.truncate(LARGE as usize);
    bytes
});

/// The bytes of the file or stream that has that length. No two in a run have the same.
pub(crate) fn content(length: u64) -> Bytes {
    if length == LARGE {
        return Bytes::from_static(&LARGE_FILE);
    }
    let length = length as usize;
    Bytes::from_static(&NOISE[length..2 * length])
}

/// A file's path is its length.
pub(crate) fn file_of(length: u64) -> Payload {
    let path: Box<[u8]> = length.to_string().into_bytes().into();
    Payload::Files {
        from: path.clone(),
        to: path,
        into_directory: false,
    }
}

pub(crate) fn length_of(path: &[u8]) -> u64 {
    str::from_utf8(path).unwrap().parse().unwrap()
}

#[derive(Default)]
pub(crate) struct Truth {
    /// How far each flow has crossed the network with no gap.
    crossed: BTreeMap<([u8; 16], FlowId), u64>,
    /// The lengths of the flows that have crossed to their end, by receiving host.
    pub(crate) ended: BTreeSet<(usize, u64)>,
    /// The lengths of the files that are whole, by host, each with the tokens of the coflows that
    /// have put it there.
    pub(crate) files: BTreeMap<(usize, u64), BTreeSet<[u8; 16]>>,
    /// The lengths of the requests that their targets have had whole.
    pub(crate) requests: BTreeSet<u64>,
    /// The job's name and the task, for each task that has run to its end.
    pub(crate) tasks: BTreeSet<(String, String)>,
    /// Likewise how often each task of a batch has been started.
    pub(crate) starts: BTreeMap<(String, String), u32>,
    /// The hosts that have run more tasks that take a GPU than they have GPUs.
    pub(crate) overbooked: BTreeSet<String>,
    /// A word count's name, a host that has saved totals of it, and how many blocks they cover.
    pub(crate) totals: BTreeSet<(String, String, u64)>,
}

impl Truth {
    pub(crate) fn note_data(&mut self, token: Token, flow: FlowId, offset: u64, length: usize) {
        let crossed = self.crossed.entry((token.0, flow)).or_default();
        if offset <= *crossed {
            *crossed = (*crossed).max(offset + length as u64);
        }
    }

    pub(crate) fn note_end(&mut self, token: Token, flow: FlowId, host: usize, length: u64) {
        if self.crossed.get(&(token.0, flow)).copied().unwrap_or(0) >= length {
            self.ended.insert((host, length));
        }
    }

    /// Streams are checked by their readers, so this takes them on trust.
    pub(crate) fn has_arrived(&self, flow: &FlowSpec) -> bool {
        let host = flow.destination.parse().unwrap();
        match &flow.payload {
            Payload::Generated(size) => self.ended.contains(&(host, size.0)),
            Payload::Files { to, .. } => self.files.contains_key(&(host, length_of(to))),
            _ => true,
        }
    }
}
