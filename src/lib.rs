//! Stack traces for Linux.
