//! Puts off the sorting of a large table until enough addresses have been asked for.

use super::access::Access;
use crate::elf::{Fault, Lazy};

/// Tables with fewer entries are sorted at once.
const SMALL_TABLE: usize = 4096;
/// About this many scans of a table cost as much as sorting it. A crash report seldom needs more.
const SCANS: usize = 32;

/// The answers for the first few addresses, each found by a scan of the whole table.
pub struct Scans<T>([Lazy<(u64, T)>; SCANS]);

impl<T> Default for Scans<T> {
    fn default() -> Self {
        Self(core::array::from_fn(|_| Lazy::default()))
    }
}

impl<T> Scans<T> {
    /// What `scan` finds for `address` in a table of so many `entries`, or `None` if it is time
    /// to sort the table.
    pub fn get(
        &self,
        entries: usize,
        address: u64,
        access: &Access,
        scan: impl Fn() -> Result<T, Fault>,
    ) -> Result<Option<&T>, Fault> {
        if entries >= SMALL_TABLE {
            for slot in &self.0 {
                let (held, answer) = access.get(slot, || Ok((address, scan()?)))?;
                if *held == address {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }
}
