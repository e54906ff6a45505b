//! Receiving a tree whose whole listing comes first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use convoy_control::copy::{Action, Options};

use super::Incoming;
use crate::cursor::{Cursor, Unlock};
use crate::durable;
use crate::error::Error;
use crate::format::{Entry, Kind, Needs};
use crate::paths::{below, note, parent};
use crate::pattern::Excludes;
use crate::prune::{Pruning, refuse_empty};
use crate::relay::Arrival;
use crate::survey::{Found, adjust, compare};
use crate::validate;

pub(super) struct Surveyed {
    listing: Vec<Entry>,
    needs: Needs,
    /// The indexes of the entries that something must make way for.
    blocked: BTreeSet<usize>,
    /// The directories in which files have had their mode or time changed.
    adjusted: BTreeSet<PathBuf>,
    excludes: Excludes,
    is_tidy: bool,
}

impl Surveyed {
    pub(super) fn new(options: &Options) -> Result<Self, Error> {
        Ok(Self {
            listing: Vec::new(),
            needs: Needs::default(),
            blocked: BTreeSet::new(),
            adjusted: BTreeSet::new(),
            excludes: Excludes::new(&options.exclude)?,
            is_tidy: false,
        })
    }
}

impl Incoming {
    /// Takes more of the listing. After the last of it, returns the answer for the reader.
    pub(crate) fn survey(&mut self, entries: Vec<Entry>) -> Result<Option<Vec<u8>>, Error> {
        let Some(mut survey) = self.survey.take() else {
            return Err(self.invalid("it has a survey that its header does not tell of"));
        };
        for entry in entries {
            let index = survey.listing.len();
            validate::listed(&entry, index, &self.header).map_err(|cause| self.invalid(cause))?;
            let is_needed = self.needs(&entry, index, &mut survey);
            survey.needs.push(index, is_needed);
            if let Some(relay) = &self.terms.relay {
                relay.list(&entry);
            }
            survey.listing.push(entry);
        }
        if (survey.listing.len() as u64) < self.header.entries {
            self.survey = Some(survey);
            return Ok(None);
        }
        if self.terms.options.delete {
            refuse_empty(&self.header, &survey.listing, &self.destination.top)?;
        }
        let answer = survey.needs.to_bytes();
        self.survey = Some(survey);
        // It has not unlocked the directories on its way.
        self.cursor = Cursor::default();
        self.pass_unneeded();
        Ok(Some(answer))
    }

    fn needs(&mut self, entry: &Entry, index: usize, survey: &mut Surveyed) -> bool {
        let options = &self.terms.options;
        let path = below(&self.destination.top, &entry.path);
        if entry.kind() == Kind::Omitted {
            self.notes.add(note(Action::Omit, &path, &entry.reason()));
            return false;
        }
        if (index as u64) < self.header.start.entries {
            return false;
        }
        if let Ok(dir) = self.cursor.holding(&self.root, &path, Unlock::Never) {
            match compare(dir, &path, entry, options) {
                Found::Same => return false,
                Found::SameContent if options.dry_run => return false,
                Found::SameContent if adjust(dir, &path, entry).is_ok() => {
                    survey.adjusted.insert(parent(&path).into());
                    return false;
                }
                Found::InTheWay if options.delete && index > 0 => {
                    survey.blocked.insert(index);
                }
                Found::SameContent | Found::InTheWay | Found::Other => {}
            }
        }
        if options.dry_run {
            self.notes.add(note(Action::Copy, &path, ""));
            let bytes = &mut self.notes.totals.bytes_to_copy;
            *bytes = bytes.saturating_add(entry.size);
        }
        !options.dry_run
    }

    /// Moves the position on to the next entry that will be sent.
    pub(super) fn pass_unneeded(&mut self) {
        let Some(survey) = self.survey.take() else {
            return;
        };
        while let index = self.position.entries as usize
            && let Some(entry) = survey.listing.get(index)
            && !survey.needs.has(index)
        {
            self.pass(entry, Arrival::Nothing);
            self.position.unsent = self.position.unsent.saturating_add(entry.size);
        }
        self.survey = Some(survey);
    }

    /// Gets ready for an entry that has come. Says whether it is to be created.
    pub(super) fn approach(&mut self, entry: &Entry) -> Result<bool, Error> {
        self.pass_unneeded();
        let index = self.position.entries as usize;
        let survey = self.survey.as_ref();
        let survey = survey.filter(|survey| survey.listing.len() as u64 == self.header.entries);
        let listed = survey.and_then(|survey| survey.listing.get(index));
        let is_omitted = entry.kind() == Kind::Omitted && self.terms.options.keep_going;
        if !listed.is_some_and(|listed| listed == entry || is_omitted && listed.path == entry.path)
        {
            return Err(self.invalid("an entry contradicts the survey"));
        }
        if is_omitted {
            self.omit(&entry.reason())?;
        } else if survey.is_some_and(|survey| survey.blocked.contains(&index)) {
            self.with_pruning(|pruning, _| pruning.make_way(entry))?;
        }
        Ok(!is_omitted)
    }

    /// Goes on without the entry that is next.
    pub(super) fn omit(&mut self, reason: &str) -> Result<(), Error> {
        let index = self.position.entries as usize;
        let survey = self.survey.as_mut();
        let Some(listed) = survey.and_then(|survey| survey.listing.get_mut(index)) else {
            return Err(self.invalid("it omits what it has not listed"));
        };
        listed.set_kind(Kind::Omitted);
        let entry = listed.clone();
        let path = below(&self.destination.top, &entry.path);
        self.notes.add(note(Action::Omit, &path, reason));
        self.pass(&entry, Arrival::Omitted(reason.into()));
        self.position.unsent = self.position.unsent.saturating_add(entry.size);
        // No reader will go on from here, so another attempt cannot take the file for copied.
        self.position.stamp = !self.position.stamp;
        Ok(())
    }

    /// Once every entry is committed, deletes what should go and syncs what was changed in place.
    pub(super) fn tidy(&mut self) -> Result<(), Error> {
        let Some(survey) = self.survey.as_mut().filter(|survey| !survey.is_tidy) else {
            return Ok(());
        };
        survey.is_tidy = true;
        let mut changed = std::mem::take(&mut survey.adjusted);
        if self.terms.options.delete {
            self.with_pruning(|pruning, survey| {
                if pruning.is_dry_run {
                    for &index in &survey.blocked {
                        pruning.make_way(&survey.listing[index])?;
                    }
                }
                pruning.prune(&survey.listing)
            })?;
        }
        if self.notes.totals.deleted > 0 && !self.terms.options.dry_run {
            changed.insert(self.destination.top.clone());
        }
        let changed: Vec<&Path> = changed.iter().map(PathBuf::as_path).collect();
        durable::sync_filesystems(&self.root, Unlock::Never, &changed)
    }

    fn with_pruning(
        &mut self,
        work: impl FnOnce(&mut Pruning, &Surveyed) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(survey) = &self.survey else {
            return Ok(());
        };
        let mut pruning = Pruning {
            root: &self.root,
            header: &self.header,
            destination: &self.destination,
            excludes: &survey.excludes,
            is_dry_run: self.terms.options.dry_run,
            notes: &mut self.notes,
            cursor: Cursor::default(),
        };
        work(&mut pruning, survey)
    }
}
