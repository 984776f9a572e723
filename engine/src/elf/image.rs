//! What is loaded of an ELF file.

use super::{Attachments, Layout};
use crate::sys::private::{Vec, try_copy};
use core::any::Any;

/// The loaded contents of one build, under whatever names and wherever it is loaded.
pub struct Image {
    build_id: Vec<u8>,
    layout: Layout,
    attachments: Attachments,
}

impl Image {
    /// `None` if memory is exhausted.
    pub fn new(build_id: &[u8], layout: Layout) -> Option<Self> {
        Some(Self {
            build_id: try_copy(build_id)?,
            layout,
            attachments: Attachments::default(),
        })
    }

    #[inline]
    pub fn build_id(&self) -> Option<&[u8]> {
        (!self.build_id.is_empty()).then_some(&self.build_id)
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The image's value of type `T`, if it has one yet.
    #[inline]
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.attachments.get()
    }

    /// See [`Attachments::get_or_make`].
    #[inline]
    pub fn attached<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Option<T>) -> Option<&T> {
        self.attachments.get_or_make(make)
    }
}
