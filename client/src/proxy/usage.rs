//! Whether a proxy was used, for a command that warns when it was not.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// For Convoy's own command line.
#[doc(hidden)]
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ProxyUsage {
    had_client: AtomicBool,
    reached_target: AtomicBool,
}

impl ProxyUsage {
    /// Whether anything connected to the proxy.
    pub fn had_client(&self) -> bool {
        self.had_client.load(Relaxed)
    }

    /// Whether any target that a SOCKS5 or HTTP client named accepted its connection.
    pub fn reached_target(&self) -> bool {
        self.reached_target.load(Relaxed)
    }

    pub(super) fn note_client(&self) {
        self.had_client.store(true, Relaxed);
    }

    pub(super) fn note_reached_target(&self) {
        self.reached_target.store(true, Relaxed);
    }
}
