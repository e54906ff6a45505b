//! The keys under a cluster's prefix. They are a part of the stored format.

use std::{ops::Range, sync::Arc};

#[derive(Clone)]
pub(crate) struct Keys {
    prefix: Arc<str>,
}

impl Keys {
    /// The prefix gets a last slash, so that `convoy` and `convoy2` share no key.
    pub(crate) fn under(prefix: &str) -> Self {
        let prefix = format!("{}/", prefix.trim_end_matches('/')).into();
        Self { prefix }
    }

    /// The leader, the fence and the members, which one read gets together.
    pub(super) fn election(&self) -> Range<String> {
        self.folder("election")
    }

    /// It is there while a coordinator leads.
    pub(super) fn leader(&self) -> String {
        format!("{}election/leader", self.prefix)
    }

    /// The term, and how many writes its leader has made.
    pub(super) fn fence(&self) -> String {
        format!("{}election/fence", self.prefix)
    }

    /// It is there while a coordinator runs.
    pub(super) fn member(&self, id: &str) -> String {
        format!("{}election/members/{id}", self.prefix)
    }

    /// The format, and which snapshot the log follows.
    pub(crate) fn root(&self) -> String {
        format!("{}root", self.prefix)
    }

    /// Numbers are padded, so that keys sort as they do.
    pub(crate) fn numbered(&self, folder: &str, number: u64) -> String {
        format!("{}{folder}/{number:020}", self.prefix)
    }

    pub(crate) fn part(&self, folder: &str, number: u64, part: u32) -> String {
        format!("{}/{part:010}", self.numbered(folder, number))
    }

    /// `0` is the character after `/`.
    pub(crate) fn folder(&self, folder: &str) -> Range<String> {
        format!("{}{folder}/", self.prefix)..format!("{}{folder}0", self.prefix)
    }

    pub(crate) fn below(&self, folder: &str, number: u64) -> Range<String> {
        self.folder(folder).start..self.numbered(folder, number)
    }

    pub(crate) fn from(&self, folder: &str, number: u64) -> Range<String> {
        self.numbered(folder, number)..self.folder(folder).end
    }
}
