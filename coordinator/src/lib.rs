//! The Convoy coordinator.
