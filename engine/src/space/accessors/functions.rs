//! The functions that a client has described, kept until it says that its code has changed.

use crate::elf::Extent;
use crate::space::intervals::{Interval, Intervals};
use crate::space::{CopiedFde, Key, Module};
use crate::sys::published::Published;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A larger function is a damaged entry, which must not use up the keys.
const LARGEST_FUNCTION: u64 = 1 << 28;

#[derive(Clone)]
pub(super) enum Tables {
    Copied(Arc<CopiedFde>),
    Module(Module),
    Damaged,
}

#[derive(Clone)]
pub(super) struct Function {
    pub code: Extent,
    pub tables: Tables,
    first_key: Option<Key>,
}

impl Function {
    pub fn new(code: Extent, tables: Tables) -> Self {
        Self {
            code,
            tables,
            first_key: None,
        }
    }

    pub fn is_whole(&self) -> bool {
        !matches!(self.tables, Tables::Damaged) && self.code.size <= LARGEST_FUNCTION
    }

    pub fn key(&self, address: u64) -> Option<Key> {
        self.first_key
            .map(|Key(first)| Key(first + (address - self.code.address)))
    }
}

pub struct Functions {
    /// Counts the times that everything was forgotten, which so takes no lock.
    era: AtomicUsize,
    kept: Published<CachedFunctions>,
}

#[derive(Clone, Default)]
struct CachedFunctions {
    era: usize,
    functions: Intervals<Function>,
}

impl Default for Functions {
    fn default() -> Self {
        Self::new()
    }
}

impl Functions {
    pub const fn new() -> Self {
        Self {
            era: AtomicUsize::new(0),
            kept: Published::new(),
        }
    }

    /// Async-signal-safe.
    pub fn forget(&self) {
        self.era.fetch_add(1, SeqCst);
    }

    pub(super) fn era(&self) -> usize {
        self.era.load(SeqCst)
    }

    pub(super) fn find(&self, address: u64) -> Option<Function> {
        self.kept.read(|kept| {
            let entry = kept
                .functions
                .find(address)
                .filter(|_| kept.era == self.era())?;
            Some(entry.value.clone())
        })
    }

    /// Gives keys to a function that the client described during `era`. Takes a lock.
    pub(super) fn keep(&self, function: &mut Function, era: usize) {
        function.first_key = Key::issue(function.code.size);
        let Some(Key(serial)) = function.first_key else {
            return;
        };
        self.kept.update(|kept| {
            if kept.era != era {
                *kept = CachedFunctions {
                    era,
                    ..CachedFunctions::default()
                };
            }
            kept.functions.insert(Interval {
                extent: function.code,
                serial,
                value: function.clone(),
            });
        });
    }
}
