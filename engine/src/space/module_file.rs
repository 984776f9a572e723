//! A file as one process knows it. Its name, and where its debug files are looked for, are its
//! own; what it contains is shared with its twins.

use crate::elf::{Attachments, Fault, FoundFile, Image, Problems, Renewable, Session};
use crate::sys::Stamp;
use crate::sys::private;
use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub struct ModuleFile {
    id: usize,
    /// With its terminator.
    path: private::Vec<u8>,
    pub(super) origin: Origin,
    /// Without a build id, what tells the file from another build at its path.
    pub(super) stamp: Option<Stamp>,
    pub(super) own: Renewable<FoundFile>,
    pub(super) debug: Renewable<FoundFile>,
    pub(super) problems: Problems,
    attachments: Attachments,
}

pub(super) enum Origin {
    /// The loader mapped it into this process.
    Loaded {
        image: &'static Image,
        is_program: bool,
        /// Of the loaded bytes, if there is no build id.
        fingerprint: u64,
        /// Set when the file proves lost, or not to be the one of `stamp`. It is another matter
        /// then what a later load finds.
        is_retired: AtomicBool,
    },
    /// Another process mapped it.
    Foreign {
        image: Arc<Image>,
        session: Session,
        /// The folder that stands for `/` in that process.
        root: Vec<u8>,
        /// The path by which the file was opened; empty if it did not come from disk.
        source: CString,
        /// Why there is no file, for a stand-in.
        fault: Option<Fault>,
    },
}

impl ModuleFile {
    /// `None` if memory is exhausted.
    pub(super) fn new(path: &CStr, origin: Origin, stamp: Option<Stamp>) -> Option<Self> {
        static IDS: AtomicUsize = AtomicUsize::new(1);
        Some(Self {
            id: IDS.fetch_add(1, Relaxed),
            path: private::try_copy(path.to_bytes_with_nul())?,
            origin,
            stamp,
            own: Renewable::default(),
            debug: Renewable::default(),
            problems: Problems::default(),
            attachments: Attachments::default(),
        })
    }

    /// Never 0, and not used again when this is freed, so a cache may go by it.
    #[inline]
    pub fn id(&self) -> usize {
        self.id
    }

    #[inline]
    pub(super) fn path(&self) -> &CStr {
        // SAFETY: the bytes were copied from a `CStr`.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.path) }
    }

    #[inline]
    pub(super) fn image(&self) -> &Image {
        match &self.origin {
            Origin::Loaded { image, .. } => image,
            Origin::Foreign { image, .. } => image,
        }
    }

    #[inline]
    pub(super) fn is_program(&self) -> bool {
        matches!(self.origin, Origin::Loaded { is_program, .. } if is_program)
    }

    /// Why there are no bytes, if this is a stand-in for a file that cannot be had.
    #[inline]
    pub fn fault(&self) -> Option<Fault> {
        match self.origin {
            Origin::Loaded { .. } => None,
            Origin::Foreign { fault, .. } => fault,
        }
    }

    /// Notes what is wrong with the outcome of a search for the file itself, and hands that back.
    pub(super) fn note_own(&self, own: Result<FoundFile, Fault>) -> Result<FoundFile, Fault> {
        let own = own.map_err(|fault| self.problems.note(fault, "file", self.path().to_bytes()))?;
        if let Err(fault) = own.file.check_sections() {
            (self.problems).note(fault, "the section table of", own.path.to_bytes());
        }
        Ok(own)
    }

    pub fn session(&self) -> &Session {
        static PROCESS: Session = Session::PROCESS;
        match &self.origin {
            Origin::Loaded { .. } => &PROCESS,
            Origin::Foreign { session, .. } => session,
        }
    }

    /// The folder that stands for `/` in the file's process; empty if that is our own.
    pub fn root(&self) -> &[u8] {
        match &self.origin {
            Origin::Loaded { .. } => b"",
            Origin::Foreign { root, .. } => root,
        }
    }

    /// For what depends on the files that this one's searches have found.
    #[inline]
    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }
}
