//! Plain TCP. Daemons ignore these rates, which are those that TCP aims for.

pub(super) use super::fair::RULE;
