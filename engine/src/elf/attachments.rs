//! A place for what the layers above learn about something.

use crate::sys::Chain;
use crate::sys::private::{Box, try_box};
use allocator_api2::unsize_box;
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
            let value: Box<dyn Any + Send + Sync> = unsize_box!(try_box(make()?)?);
            let new = (TypeId::of::<T>(), value);
            self.0.insert(new, usize::MAX, |old, new| old.0 == new.0)?;
            self.get()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::sync::Arc;

    #[test]
    fn each_type_has_one_value_which_goes_with_its_owner() {
        let (all, token) = (Attachments::default(), Arc::new(()));
        assert_eq!(all.get_or_make(|| None::<u8>), None);
        assert_eq!(all.get_or_make(|| Some(1u8)), Some(&1));
        assert_eq!(all.get_or_make(|| Some(())), Some(&()));
        // The inner call wins the race.
        let outer = || {
            all.get_or_make(|| Some((2, token.clone())))
                .map(|_| (3, token.clone()))
        };
        assert_eq!(all.get_or_make(outer).unwrap().0, 2);
        assert_eq!((all.get::<u8>(), all.get::<i8>()), (Some(&1), None));
        assert_eq!(Arc::strong_count(&token), 2);
        drop(all);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
