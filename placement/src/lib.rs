//! Task placement, entropy ranking and stability analysis, free of I/O and clocks.
