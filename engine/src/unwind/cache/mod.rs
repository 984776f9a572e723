//! Rules by key, in bounded memory that all threads and spaces share without a lock.

pub mod rules;
pub mod starts;
pub mod verified;
pub mod words;

/// Forgets every rule. Keys make that needless unless the tables for permanent code change.
pub fn flush() {
    words::flush();
    rules::flush();
    starts::flush();
    verified::flush();
}
