//! Registers and removes generated code, keeping the caches right.

use super::{cache, memo};
use crate::space::generated::{Code, OWN};
use crate::space::{Local, Space};

/// See [`crate::space::generated::Registry::register`].
pub fn register(handle: u64, code: &Code) -> bool {
    let is_done = OWN.registry.register(handle, code);
    flush_if_in_module(code.functions().map(|function| function.address));
    is_done
}

/// Removes the newest registration with this handle, and returns whether there was one.
pub fn remove(handle: u64) -> bool {
    OWN.registry
        .remove(handle)
        .map(flush_if_in_module)
        .is_some()
}

/// Registered code has keys of its own, but code inside a module is also found by the module's.
fn flush_if_in_module(mut starts: impl Iterator<Item = u64>) {
    let mut process = Local::new();
    if starts.any(|start| {
        process
            .loaded_module(start)
            .is_some_and(|module| module.has_code_at(start))
    }) {
        cache::flush();
        memo::flush();
    }
}
