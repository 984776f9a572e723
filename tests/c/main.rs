//! Tests through the C ABI. Each module builds and runs the programs of one folder of `c-tests/`.

pub mod harness;

mod abi;
#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod clients;
mod dwfl;
mod engine;
mod examples;
#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod go;
mod hardening;
mod harness_test;
#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod haskell;
mod identity;
mod install;
mod libgcc;
mod libunwind;
mod offline;
mod ports;
mod report;
mod runtimes;
mod stepping;
mod symbols;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod throw;
