//! What a copy may be asked to do beyond `cp -r`, and what it has to tell afterwards.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FlowId, FlowSpec, Payload, Refusal, limits, spec::check_text};

/// The options of `convoy cp`. They hold for every flow of files in one request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Files of the same size and time are not sent.
    pub incremental: bool,
    /// Files of the same size and content are not sent, whatever their times.
    pub checksum: bool,
    pub delete: bool,
    pub dry_run: bool,
    pub follow_links: bool,
    pub keep_going: bool,
    pub growing: bool,
    pub exclude: Vec<String>,
    /// Absolute paths are a client's own. It attaches to the flow's host to read or write them.
    pub client_paths: bool,
}

impl Options {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the receiver is first shown the whole listing, and answers with what it needs.
    pub fn needs_survey(&self) -> bool {
        self.incremental || self.checksum || self.delete || self.dry_run || self.keep_going
    }

    /// Tells these options from others in an idempotency key's fingerprint, so it must not change.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let flags = [
            self.incremental,
            self.checksum,
            self.delete,
            self.dry_run,
            self.follow_links,
            self.keep_going,
            self.growing,
            self.client_paths,
        ];
        [&flags.map(u8::from), self.exclude.join("\0").as_bytes()].concat()
    }

    pub fn is_clients(&self, path: &[u8]) -> bool {
        self.client_paths && path.starts_with(b"/")
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.exclude.len() > limits::EXCLUDES {
            return Err(Refusal::Limit(format!(
                "that is past the limit of {} patterns to exclude",
                limits::EXCLUDES
            )));
        }
        for pattern in &self.exclude {
            check_text("a pattern to exclude", pattern)?;
        }
        Ok(())
    }
}

/// The flows of one request, if they have options or are relayed. The serde form is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The index of the first.
    pub first: u32,
    pub count: u32,
    pub options: Options,
}

/// What a host must know of a flow, beside its assignment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Role {
    pub options: Arc<Options>,
    /// The receiver may have to pass it on.
    pub is_passed_on: bool,
    /// The sender reads no source, and passes on what this other flow brings it.
    pub feed: Option<FlowId>,
    /// The flow reaches only the folder and the targets that this tenant is granted.
    pub tenant: Option<Arc<str>>,
}

/// Starts the stored source of a flow that has options, is confined to a tenant's folder or waits for
/// another coflow. An older release would not know of these, and would carry out a dry run for real.
/// It can read no such path, so it fails the copy instead.
const GUARD: &[u8] = b"\0(needs a later release) ";

pub(crate) fn guard(flow: &mut FlowSpec) {
    if let Payload::Files { from, .. } = &mut flow.payload {
        *from = [GUARD, from].concat().into();
    }
}

/// Turns a stored flow back into the one that was submitted.
pub fn unguard(flow: &mut FlowSpec) {
    if let Payload::Files { from, .. } = &mut flow.payload
        && let Some(path) = from.strip_prefix(GUARD)
    {
        *from = path.into();
    }
}

/// Whether a name or a path is a pattern, unless something has that very name.
pub fn has_wildcard(path: &[u8]) -> bool {
    path.iter().any(|byte| b"*?[".contains(byte))
}

/// What a receiver found worth telling of a flow, or the sum of that for a coflow.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Notes {
    pub totals: Totals,
    /// The first of the paths that the totals count, as far as [`limits::NOTES`] goes.
    pub paths: Vec<Note>,
    bytes: usize,
}

/// In a dry run, these count what would have been done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The entries that a dry run found to be missing or different, and their content bytes.
    pub to_copy: u64,
    pub bytes_to_copy: u64,
    pub deleted: u64,
    /// The entries that could not be copied.
    pub omitted: u64,
    /// The links that were copied as links, and point outside what was copied.
    pub leaving_links: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub action: Action,
    /// At the destination.
    pub path: String,
    /// Why it was omitted.
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Copy,
    Delete,
    Omit,
}

impl Note {
    /// Roughly, in memory and in any message.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.path.len() + self.reason.len()
    }
}

impl Notes {
    pub fn new(totals: Totals, paths: impl IntoIterator<Item = Note>) -> Self {
        let mut notes = Self {
            totals,
            ..Self::default()
        };
        for note in paths {
            notes.list(note);
        }
        notes
    }

    pub fn is_empty(&self) -> bool {
        self.totals == Totals::default()
    }

    /// Leaves only the totals.
    pub(crate) fn without_paths(&self) -> Self {
        Self::new(self.totals, [])
    }

    /// That of its paths.
    pub(crate) fn size(&self) -> usize {
        self.bytes
    }

    /// Counts a path, and lists it if there is room.
    pub fn add(&mut self, note: Note) {
        match note.action {
            Action::Copy => self.totals.to_copy += 1,
            Action::Delete => self.totals.deleted += 1,
            Action::Omit => self.totals.omitted += 1,
        }
        self.list(note);
    }

    /// Paths to copy come first, and must leave room for the others, which matter more.
    fn list(&mut self, note: Note) {
        let room = match note.action {
            Action::Copy => limits::NOTES / 2,
            Action::Delete | Action::Omit => limits::NOTES,
        };
        if self.bytes + note.size() <= room {
            self.bytes += note.size();
            self.paths.push(note);
        }
    }
}

impl Totals {
    pub(crate) fn add(&mut self, other: Self) {
        self.to_copy = self.to_copy.saturating_add(other.to_copy);
        self.bytes_to_copy = self.bytes_to_copy.saturating_add(other.bytes_to_copy);
        self.deleted = self.deleted.saturating_add(other.deleted);
        self.omitted = self.omitted.saturating_add(other.omitted);
        self.leaving_links = self.leaving_links.saturating_add(other.leaving_links);
    }
}
