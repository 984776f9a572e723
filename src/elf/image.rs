//! The identity of an ELF file, and a place for everything that is learnt about it.

use super::Layout;
use crate::sys::Chain;
use crate::sys::heap::{try_box, try_copy};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::{Any, TypeId};
use core::ffi::CStr;

static IMAGES: Chain<Image> = Chain::new();

/// One ELF file, wherever and however often it is loaded. Images last as long as the process, so
/// that a signal handler can use one without holding anything; loading a file again reuses its image.
pub struct Image {
    path: Vec<u8>,
    build_id: Vec<u8>,
    pub layout: Layout,
    pub origin: Origin,
    attachments: Chain<(TypeId, Box<dyn Any + Send + Sync>)>,
}

/// How an image came to be known, which decides where its bytes are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The loader mapped it into this process.
    Loaded {
        is_program: bool,
        /// Tells apart files without a build id that were at one path at different times.
        fingerprint: u64,
    },
    /// Another process mapped it. Whoever makes the image gives it its file.
    Foreign {
        /// Tells apart the files that have gone by one path.
        fingerprint: u64,
        /// The folder that stands for `/` in that process.
        root: &'static [u8],
    },
}

impl Image {
    /// The image with this description, made if it is new. `None` if memory is exhausted.
    pub fn intern(
        path: &CStr,
        build_id: &[u8],
        layout: Layout,
        origin: Origin,
    ) -> Option<&'static Self> {
        let image = Self {
            path: try_copy(path.to_bytes_with_nul())?,
            build_id: try_copy(build_id)?,
            layout,
            origin,
            attachments: Chain::new(),
        };
        IMAGES.insert(image, |old, new| {
            (&old.build_id, &old.path, old.origin, &old.layout)
                == (&new.build_id, &new.path, new.origin, &new.layout)
        })
    }

    /// Every image, newest first.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        IMAGES.iter()
    }

    /// Frees what was learnt of other processes' files, of which a fuzzer makes millions.
    ///
    /// # Safety
    /// No space may be left, nor anything that a lookup in one gave.
    #[cfg(fuzzing)]
    pub unsafe fn discard_foreign() {
        // SAFETY: the caller's promise.
        unsafe { IMAGES.discard_while(|image| matches!(image.origin, Origin::Foreign { .. })) }
    }

    /// The name under which the file was loaded. Another file may be there by now.
    #[inline]
    pub fn path(&self) -> &CStr {
        // SAFETY: the bytes were copied from a `CStr`.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.path) }
    }

    #[inline]
    pub fn build_id(&self) -> Option<&[u8]> {
        (!self.build_id.is_empty()).then_some(&self.build_id)
    }

    /// The image's value of type `T`, if it has one yet.
    #[inline]
    pub fn attachment<T: Any>(&self) -> Option<&'static T> {
        let (_, value) = self
            .attachments
            .iter()
            .find(|(kind, _)| *kind == TypeId::of::<T>())?;
        // SAFETY: `attached` stores each value beside its own type's id.
        Some(unsafe { &*(&raw const **value).cast() })
    }

    /// The image's one value of type `T`, made on first use. Threads may race to make it, and the
    /// losers drop theirs. If `make` fails, or memory is exhausted, the next call tries again.
    pub fn attached<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&'static T> {
        self.attachment().or_else(|| {
            self.attachments
                .insert((TypeId::of::<T>(), try_box(make()?)?), |old, new| {
                    old.0 == new.0
                })?;
            self.attachment()
        })
    }
}
