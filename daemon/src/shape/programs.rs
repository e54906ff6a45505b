//! The programs whose traffic is scheduled: those that rules name, and those that asked.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use convoy_control::{limits, shaper::ProgramId};
use convoy_kernel::{Cgroup, Cgroups, Error, Selector};

use super::joining::Applicant;
use crate::rule::{ShapeRule, Subject};

/// A cgroup is kept for this long after it was asked for, so that its process can be moved in.
const MOVING_IN: Duration = Duration::from_secs(3);

pub(super) struct Programs {
    /// Without them, only rules for ports, users and sources work.
    cgroups: Result<Cgroups, Error>,
    /// In the order that they were given, which is that of their numbers.
    rules: Vec<Ruled>,
    joined: BTreeMap<ProgramId, Joined>,
    /// Numbers go round, so that the kernel has long forgotten one before it is used again.
    last_id: ProgramId,
    has_changed: bool,
}

/// A program that a rule names.
struct Ruled {
    name: Arc<str>,
    /// Present if the rule names a cgroup.
    path: Option<PathBuf>,
    /// Nothing while that cgroup does not exist.
    selector: Option<Selector>,
}

/// A program that `convoy run --direct` started.
struct Joined {
    name: Arc<str>,
    cgroup: Cgroup,
    kept_until: Instant,
}

impl Programs {
    /// Takes over the programs of an earlier daemon that are still running.
    pub(super) fn new(cgroups: Result<Cgroups, Error>, rules: &[ShapeRule]) -> Result<Self, Error> {
        let rules = rules.iter().map(|rule| Ruled::new(rule, cgroups.as_ref()));
        let mut programs = Self {
            rules: rules.collect::<Result<_, _>>()?,
            cgroups,
            joined: BTreeMap::new(),
            last_id: ProgramId(0),
            has_changed: true,
        };
        if let Err(error) = &programs.cgroups {
            tracing::warn!("`convoy run --direct` will be refused: {error}");
        }
        let left_over = programs.cgroups.as_ref().map(Cgroups::left_over);
        for (cgroup, name) in left_over.unwrap_or_default() {
            if programs.has_room() {
                programs.add(cgroup, &name, Instant::now());
            }
        }
        Ok(programs)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.joined.is_empty() && self.rules.iter().all(|rule| rule.selector.is_none())
    }

    pub(super) fn name_of(&self, id: ProgramId) -> Option<Arc<str>> {
        match self.rules.get(usize::from(id.0)) {
            Some(rule) => Some(rule.name.clone()),
            None => Some(self.joined.get(&id)?.name.clone()),
        }
    }

    /// The cgroup that the applicant is to be moved into.
    pub(super) fn admit(&mut self, applicant: &Applicant) -> Result<Cgroup, String> {
        let Applicant {
            pid, user, name, ..
        } = applicant;
        let cgroups = self.cgroups.as_ref().map_err(Error::to_string)?;
        let cgroup = cgroups.for_process(*pid, *user, name);
        let cgroup = cgroup.map_err(|error| error.to_string())?;
        let kept_until = Instant::now() + MOVING_IN;
        let mut joined = self.joined.values_mut();
        if let Some(known) = joined.find(|known| known.cgroup == cgroup) {
            known.kept_until = kept_until;
        } else if self.has_room() {
            self.add(cgroup.clone(), name, kept_until);
        } else {
            cgroup.remove_if_empty();
            return Err(format!(
                "this host is at its limit of {} programs and rules",
                limits::PROGRAMS
            ));
        }
        Ok(cgroup)
    }

    fn has_room(&self) -> bool {
        self.rules.len() + self.joined.len() < limits::PROGRAMS
    }

    fn add(&mut self, cgroup: Cgroup, name: &str, kept_until: Instant) {
        self.last_id.0 = self.last_id.0.wrapping_add(1);
        while self.name_of(self.last_id).is_some() {
            self.last_id.0 = self.last_id.0.wrapping_add(1);
        }
        let joined = Joined {
            name: name.into(),
            cgroup,
            kept_until,
        };
        self.joined.insert(self.last_id, joined);
        self.has_changed = true;
    }

    /// Follows units that have started or stopped, and returns the programs that have ended. One
    /// that is `busy` stays, since its closed sockets still have bytes to send.
    pub(super) fn refresh(&mut self, busy: &BTreeSet<ProgramId>) -> Vec<ProgramId> {
        for rule in &mut self.rules {
            if let (Some(path), Ok(cgroups)) = (&rule.path, &self.cgroups) {
                let selector = cgroups.get(path).map(|cgroup| cgroup.selector());
                self.has_changed |= selector != rule.selector;
                rule.selector = selector;
            }
        }
        let now = Instant::now();
        let ended = self.joined.extract_if(.., |id, joined| {
            now >= joined.kept_until && !busy.contains(id) && joined.cgroup.remove_if_empty()
        });
        let ended: Vec<ProgramId> = ended.map(|(id, _)| id).collect();
        self.has_changed |= !ended.is_empty();
        ended
    }

    /// Leaves only the cgroups of programs that still run, for the next daemon to take over.
    pub(super) fn remove_empty(&self) {
        for (_, joined) in self.innermost_first() {
            joined.cgroup.remove_if_empty();
        }
    }

    pub(super) fn mark_changed(&mut self) {
        self.has_changed = true;
    }

    /// Every program in order of precedence, unless the kernel has them already.
    pub(super) fn take_if_changed(&mut self) -> Option<Vec<(ProgramId, Selector)>> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        let joined = self.innermost_first().into_iter();
        let joined = joined.map(|(&id, joined)| (id, joined.cgroup.selector()));
        let rules = (0..).map(ProgramId).zip(&self.rules);
        let rules = rules.filter_map(|(id, rule)| Some((id, rule.selector.clone()?)));
        Some(joined.chain(rules).collect())
    }

    fn innermost_first(&self) -> Vec<(&ProgramId, &Joined)> {
        let mut joined: Vec<_> = self.joined.iter().collect();
        joined.sort_by_key(|(_, joined)| Reverse(joined.cgroup.level()));
        joined
    }
}

impl Ruled {
    fn new(rule: &ShapeRule, cgroups: Result<&Cgroups, &Error>) -> Result<Self, Error> {
        let name = &rule.name;
        let (path, selector) = match &rule.subject {
            Subject::Fixed(selector) => (None, Some(selector.clone())),
            Subject::Cgroup(path) => {
                let cgroup = cgroups.map_err(Error::clone)?.get(path);
                if cgroup.is_none() {
                    let path = path.display();
                    tracing::warn!("there is no cgroup {path}; the rule for {name:?} waits for it");
                }
                (Some(path.clone()), cgroup.map(|cgroup| cgroup.selector()))
            }
        };
        Ok(Self {
            name: name.as_str().into(),
            path,
            selector,
        })
    }
}
