//! Tests through the C ABI. Each module builds and runs the programs of one folder of `c-tests/`.

pub mod harness;

mod abi;
mod engine;
mod examples;
mod harness_test;
mod install;
mod libunwind;
mod stepping;
