//! What a check found.

use convoy_client::Host;
use serde::Serialize;

/// The most names in one finding.
const MAX_NAMES: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Skipped,
    /// The cluster works, but not as well as it could.
    Warning,
    Problem,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub level: Level,
    pub check: &'static str,
    /// What was seen.
    pub detail: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub(super) fn new(level: Level, check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            level,
            check,
            detail: detail.into(),
            remedy: None,
        }
    }

    pub(super) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }
}

/// A list that stays short, however many names there are.
pub(super) fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    match names.len() {
        0 => "none".into(),
        1..=MAX_NAMES => names.join(", "),
        all => format!(
            "{} and {} more",
            names[..MAX_NAMES].join(", "),
            all - MAX_NAMES
        ),
    }
}

pub(super) fn host_names<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> String {
    names(hosts.into_iter().map(|host| host.name.as_str()))
}
