//! What a release can do beyond the first, by name.
//!
//! Protobuf ignores fields that it does not know, so an old server would carry out a request
//! without its new options. Each server therefore lists its features, and a request names those
//! that it needs.

/// Programs' own sockets are scheduled.
pub const DIRECT: &str = "direct-flows";
/// Receivers pass a copy on to each other.
pub const RELAYS: &str = "relays";
/// Copies take the options of `convoy cp`.
pub const COPY_OPTIONS: &str = "copy-options";
/// Racks' uplinks are scheduled.
pub const RACKS: &str = "racks";
/// Coflows have tenants, priorities, limits and deadlines, and wait for each other.
pub const TENANTS: &str = "tenants";
/// A running coordinator gives a copy of its store.
pub const BACKUPS: &str = "backups";
/// Jobs' tasks have memory, resources and pins, and a word count has an input.
pub const JOB_RULES: &str = "job-rules";

/// Every feature of this release. Its coordinator and its daemons have them all.
pub const FEATURES: &[&str] = &[
    // Failures carry a code.
    "failure-codes",
    // A receiver sees every file's write, sync and close errors before the file takes its name.
    "file-checks",
    // Numbers that a restored store has forgotten are not given out again.
    "restore-checks",
    DIRECT,
    RELAYS,
    COPY_OPTIONS,
    RACKS,
    TENANTS,
    BACKUPS,
    JOB_RULES,
];

/// [`FEATURES`], as messages hold them.
pub fn all() -> Vec<String> {
    FEATURES.iter().map(|&name| name.to_owned()).collect()
}

/// The first of the `required` features that is not among those `offered`.
pub fn first_missing<'a>(required: &'a [String], offered: &[impl AsRef<str>]) -> Option<&'a str> {
    let is_offered = |name: &str| offered.iter().any(|feature| feature.as_ref() == name);
    required
        .iter()
        .map(String::as_str)
        .find(|name| !is_offered(name))
}

/// Says that `server`, such as "the coordinator", lacks a feature.
pub fn lacking(server: &str, feature: &str) -> String {
    format!("{server} lacks the feature {feature:?}, which this request needs; upgrade it")
}
