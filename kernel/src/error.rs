//! Why an interface cannot be shaped.

use std::{fmt::Display, io};

use rustix::io::Errno;

use crate::netlink::Refusal;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Gives a refusal by the kernel its likeliest cause.
pub(crate) trait Explain<T> {
    /// `action` is what was tried, and `feature` what of the kernel's it needs.
    fn explain(self, action: impl Display, feature: &str) -> Result<T, Error>;
}

impl<T> Explain<T> for Result<T, Refusal> {
    fn explain(self, action: impl Display, feature: &str) -> Result<T, Error> {
        self.map_err(|refusal| {
            let remedy = match refusal.errno() {
                Some(Errno::PERM) => "; --shape needs root or CAP_NET_ADMIN".to_owned(),
                Some(Errno::NOENT | Errno::OPNOTSUPP | Errno::PROTONOSUPPORT | Errno::INVAL) => {
                    format!("; the kernel may lack {feature}")
                }
                _ => String::new(),
            };
            Error(format!("cannot {action}: {refusal}{remedy}"))
        })
    }
}

impl Error {
    pub(crate) fn io(action: impl Display, cause: &io::Error) -> Self {
        Self(format!("cannot {action}: {cause}"))
    }
}
