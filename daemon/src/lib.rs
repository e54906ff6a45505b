//! The Convoy daemon: paces and carries one host's flows.
