//! Turns registers and a space into frames.

pub mod rule;
