//! Turns registers and a space into frames.

mod reading;
pub mod rule;
