//! Copies' options, and what their receivers have to tell.

use std::sync::Arc;

use convoy_control::{
    FlowId,
    copy::{Action, Note, Notes, Options, Role, Totals},
};

use super::each;
use crate::v1::{self, copy_notes, schedule::CopyRole};

impl From<Options> for v1::CopyOptions {
    fn from(options: Options) -> Self {
        Self {
            incremental: options.incremental,
            checksum: options.checksum,
            delete: options.delete,
            dry_run: options.dry_run,
            follow_links: options.follow_links,
            keep_going: options.keep_going,
            growing: options.growing,
            exclude: options.exclude,
            client_paths: options.client_paths,
        }
    }
}

impl From<v1::CopyOptions> for Options {
    fn from(options: v1::CopyOptions) -> Self {
        Self {
            incremental: options.incremental,
            checksum: options.checksum,
            delete: options.delete,
            dry_run: options.dry_run,
            follow_links: options.follow_links,
            keep_going: options.keep_going,
            growing: options.growing,
            exclude: options.exclude,
            client_paths: options.client_paths,
        }
    }
}

impl From<Totals> for v1::CopyTotals {
    fn from(totals: Totals) -> Self {
        Self {
            to_copy: totals.to_copy,
            bytes_to_copy: totals.bytes_to_copy,
            deleted: totals.deleted,
            omitted: totals.omitted,
            leaving_links: totals.leaving_links,
        }
    }
}

impl From<v1::CopyTotals> for Totals {
    fn from(totals: v1::CopyTotals) -> Self {
        Self {
            to_copy: totals.to_copy,
            bytes_to_copy: totals.bytes_to_copy,
            deleted: totals.deleted,
            omitted: totals.omitted,
            leaving_links: totals.leaving_links,
        }
    }
}

impl From<Note> for copy_notes::Note {
    fn from(note: Note) -> Self {
        let action = match note.action {
            Action::Copy => copy_notes::Action::Copy,
            Action::Delete => copy_notes::Action::Delete,
            Action::Omit => copy_notes::Action::Omit,
        };
        Self {
            action: action.into(),
            host: String::new(),
            path: note.path,
            reason: note.reason,
        }
    }
}

/// Nothing for a later release's kind of note.
fn read_note(note: copy_notes::Note) -> Option<Note> {
    let action = match note.action() {
        copy_notes::Action::Copy => Action::Copy,
        copy_notes::Action::Delete => Action::Delete,
        copy_notes::Action::Omit => Action::Omit,
        copy_notes::Action::Unspecified => return None,
    };
    Some(Note {
        action,
        path: note.path,
        reason: note.reason,
    })
}

impl From<Notes> for v1::CopyNotes {
    fn from(notes: Notes) -> Self {
        Self {
            totals: Some(notes.totals.into()),
            notes: each(notes.paths, Into::into),
        }
    }
}

impl From<v1::CopyNotes> for Notes {
    fn from(notes: v1::CopyNotes) -> Self {
        let paths = notes.notes.into_iter().filter_map(read_note);
        Self::new(notes.totals.unwrap_or_default().into(), paths)
    }
}

pub(super) fn write_role((flow, role): (FlowId, Role)) -> CopyRole {
    CopyRole {
        flow: flow.0,
        options: Some(Arc::unwrap_or_clone(role.options).into()),
        passed_on: role.is_passed_on,
        feed: role.feed.map(|feed| feed.0),
        tenant: role.tenant.as_deref().map(Into::into),
    }
}

pub(super) fn read_role(role: CopyRole) -> (FlowId, Role) {
    let read = Role {
        options: Arc::new(role.options.unwrap_or_default().into()),
        is_passed_on: role.passed_on,
        feed: role.feed.map(FlowId),
        tenant: role.tenant.map(Into::into),
    };
    (FlowId(role.flow), read)
}
