//! Programs on their own sockets, under daemons that shape an interface of an emulated network.

#![allow(clippy::unwrap_used)]

mod interface;
mod joining;
mod release;
mod rules;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod watching;
