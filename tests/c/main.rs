//! Tests through the C ABI. Each module builds and runs the programs of one folder of `c-tests/`.

pub mod harness;

mod harness_test;
mod libunwind;
mod stepping;
