//! Why the coordinator says no.

/// A request that was not carried out. Nothing changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// A host that the request names is not there to carry it out.
    #[error("{0}")]
    HostAbsent(String),
    /// The request does not suit the coflow's state.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NameTaken(String),
    #[error("{0}")]
    Limit(String),
}
