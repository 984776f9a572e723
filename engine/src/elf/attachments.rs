//! A place for what the layers above learn about something.

use crate::sys::Chain;
use crate::sys::heap::try_box;
use alloc::boxed::Box;
use core::any::{Any, TypeId};

/// At most one value of each type. They are freed with their owner.
#[derive(Default)]
pub struct Attachments(Chain<(TypeId, Box<dyn Any + Send + Sync>)>);

impl Attachments {
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let (_, value) = self.0.iter().find(|(kind, _)| *kind == TypeId::of::<T>())?;
        // SAFETY: each value is stored beside its own type's id.
        Some(unsafe { &*(&raw const **value).cast() })
    }

    /// Threads may race to make the value, and the losers drop theirs. If `make` fails, or memory
    /// is exhausted, the next call tries again.
    #[inline]
    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&T> {
        self.get().or_else(|| {
            let new = (TypeId::of::<T>(), try_box(make()?)? as _);
            self.0.insert(new, usize::MAX, |old, new| old.0 == new.0)?;
            self.get()
        })
    }
}
