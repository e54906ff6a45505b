//! Coflow traces, a fluid simulator and experiment reports.
