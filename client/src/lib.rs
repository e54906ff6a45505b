//! Client library for a Convoy cluster.
