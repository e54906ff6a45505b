//! The state machines of Convoy's coordinator and daemon, free of I/O and clocks.
