//! Keeps the system calls of a lookup to one entry of the side stack and one check of each file.

use alloc::vec::Vec;
use core::cell::Cell;

use crate::elf::{ElfFile, Fault, Lazy};
use crate::sys::{Chain, side_stack};

/// What one attempt at a lookup may do. The first only consults what has been read already.
pub struct Access {
    may_read: bool,
    /// The addresses of the files that this attempt has last found unchanged.
    checked: Cell<[usize; 2]>,
    held: Chain<(usize, Vec<u8>)>,
}

impl Access {
    /// Fails with [`Fault::Exhausted`] wherever something has to be read.
    pub const fn known_only() -> Self {
        Self::new(false)
    }

    const fn new(may_read: bool) -> Self {
        Self {
            may_read,
            checked: Cell::new([0; 2]),
            held: Chain::new(),
        }
    }

    /// Runs `lookup` on the side stack, free to read.
    #[cold]
    #[inline(never)]
    pub fn reading<T>(lookup: impl FnOnce(&Self) -> T) -> Option<T> {
        side_stack::run(|| lookup(&Self::new(true)))
    }

    /// Runs `lookup` on what is known, and if that is not enough, again.
    #[inline]
    pub fn with<T>(lookup: impl Fn(&Self) -> Result<T, Fault>) -> Result<T, Fault> {
        match lookup(&Self::known_only()) {
            Err(Fault::Exhausted) => Self::reading(lookup).unwrap_or(Err(Fault::Exhausted)),
            known => known,
        }
    }

    pub fn may_read(&self) -> bool {
        self.may_read
    }

    /// One part of a lookup. If memory runs out in it, the other parts go on.
    #[inline]
    pub fn part<T>(&self, part: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        match self.may_read {
            true => side_stack::attempt(part).unwrap_or(Err(Fault::Exhausted)),
            false => part(),
        }
    }

    #[inline]
    pub fn get<'a, T>(
        &self,
        lazy: &'a Lazy<T>,
        make: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<&'a T, Fault> {
        match lazy.outcome() {
            Some(outcome) => outcome,
            None if self.may_read => lazy.get(make),
            None => Err(Fault::Exhausted),
        }
    }

    /// Keeps `bytes` until the attempt ends.
    pub fn hold(&self, key: usize, bytes: Vec<u8>) -> Result<&[u8], Fault> {
        let held = self.held.insert((key, bytes), 0, |_, _| false);
        Ok(&held.ok_or(Fault::Exhausted)?.1)
    }

    pub fn held(&self, key: usize) -> Option<&[u8]> {
        Some(&self.held.iter().find(|it| it.0 == key)?.1)
    }

    /// Must precede reading from `file`.
    pub fn check(&self, file: &ElfFile) -> Result<(), Fault> {
        let (address, checked) = (core::ptr::from_ref(file).addr(), self.checked.get());
        if !self.may_read {
            return Err(Fault::Exhausted);
        } else if !checked.contains(&address) {
            file.check_unchanged()?;
            self.checked.set([address, checked[0]]);
        }
        Ok(())
    }
}
