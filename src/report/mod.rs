//! Traces as text, and the crash handler.

pub mod escape;
