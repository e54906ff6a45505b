//! What every policy must do with one set of active coflows.

mod generate;
mod policies;
mod properties;
mod support;
mod tenants;
