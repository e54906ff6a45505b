//! The limit on open files: high for Convoy, and as the user set it for other programs.
//!
//! The usual soft limit of 1,024 protects programs that call select(), which Convoy does not.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The limits that this process was started with.
static INHERITED: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Raises the soft limit to the hard one, or leaves it as it was.
pub(super) fn raise() {
    let raised = Rlimit {
        current: INHERITED.maximum,
        maximum: INHERITED.maximum,
    };
    let _ = setrlimit(Resource::Nofile, raised);
}

/// The soft limit that this process was started with.
pub(crate) fn inherited() -> Option<u64> {
    INHERITED.current
}

/// Calls `spawn` under the inherited limit, which its child then keeps.
///
/// The limit is the whole process's, so this suits only a process that has few files open.
pub(crate) fn with_inherited<T>(spawn: impl FnOnce() -> T) -> T {
    let _ = setrlimit(Resource::Nofile, *INHERITED);
    let child = spawn();
    raise();
    child
}
