//! The space that a call works in.
#![allow(dead_code, reason = "the architectures are named for clients")]

use super::arguments::{output, required, sized, string};
use super::session::outwards_session;
use super::status::{self, OUTWARDS_ERROR_ARCH, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK};
use crate::arch::Processor;
use crate::elf::Session;
use crate::space::Module;
use crate::space::foreign::{Core, Mappings, Memory, Root};
use crate::sys::heap::try_box;
use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

/// An architecture is `e_machine | EI_CLASS << 16 | EI_DATA << 24` of its ELF files.
pub const OUTWARDS_ARCH_X86_64: u32 = 0x0102003e;
pub const OUTWARDS_ARCH_I386: u32 = 0x01010003;
pub const OUTWARDS_ARCH_AARCH64: u32 = 0x010200b7;
pub const OUTWARDS_ARCH_ARM: u32 = 0x01010028;
pub const OUTWARDS_ARCH_PPC64LE: u32 = 0x01020015;
pub const OUTWARDS_ARCH_PPC64: u32 = 0x02020015;
pub const OUTWARDS_ARCH_PPC: u32 = 0x02010014;
pub const OUTWARDS_ARCH_S390X: u32 = 0x02020016;
pub const OUTWARDS_ARCH_RISCV64: u32 = 0x010200f3;

/// The address space of another process: one that was sampled, or one that dumped core. To look
/// up, to print and to walk from registers, NULL means this process. Any number of threads may make
/// the calls that take a `const` space at once, but none while it is being changed. No call is
/// async-signal-safe with a space that is not NULL.
pub struct outwards_space {
    pub(super) mappings: Mappings,
    pub(super) core: Option<Arc<Core>>,
}

impl outwards_space {
    #[inline]
    pub(super) fn memory(&self) -> Option<&dyn Memory> {
        self.core.as_deref().map(|core| core as &dyn Memory)
    }

    #[inline]
    pub(super) fn module(&self, address: u64) -> Option<&Module> {
        self.mappings.module(address, self.memory())
    }

    /// Gives a client the space that `make` makes, or NULL and the error.
    ///
    /// # Safety
    /// `place` must be null or writable.
    pub(super) unsafe fn hand_out(
        place: *mut *mut Self,
        make: impl FnOnce() -> Result<Self, c_int>,
    ) -> c_int {
        status::of(|| {
            // SAFETY: the caller's promise.
            let place = unsafe { output(place) }?.write(null_mut());
            *place = Box::into_raw(try_box(make()?).ok_or(OUTWARDS_ERROR_NO_MEMORY)?);
            Ok(OUTWARDS_OK)
        })
    }
}

/// Where a space's files are. NULL stands for all zeros.
#[repr(C)]
pub struct outwards_space_options {
    /// `sizeof(outwards_space_options)`
    pub size: usize,
    /// The folder that stands for the process's `/`, or NULL for our own.
    pub root: *const c_char,
    /// For a core file: where the program is now, or NULL. It is not under `root`.
    pub program: *const c_char,
    /// The session that keeps the files, or NULL for the one that lasts as long as the process.
    pub session: *const outwards_session,
}

impl outwards_space_options {
    /// The root and the program's path, which may be empty.
    ///
    /// # Safety
    /// `options` must be null or as large as it says, and its strings valid for `'a`.
    pub(super) unsafe fn read<'a>(options: *const Self) -> Result<(Root, &'a [u8]), c_int> {
        // SAFETY: the caller's promises; zeros are null pointers.
        let (root, program, session) = unsafe {
            let options = sized(options)?;
            (
                string(options.root),
                string(options.program),
                options.session.as_ref(),
            )
        };
        let session = session.map_or(Session::PROCESS, |session| session.0.clone());
        let root = Root::new(&session, root).map_err(status::of_fault)?;
        Ok((root, program.to_bytes()))
    }
}

/// Returns the architecture of a space (`OUTWARDS_ARCH_`), or for NULL that of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_arch(space: *const outwards_space) -> u32 {
    use crate::arch::{Arch, Host};
    // SAFETY: the client's promise.
    let space = unsafe { space.as_ref() };
    space
        .map_or(Host::PROCESSOR, |space| space.mappings.processor())
        .0
}

/// Makes a space without mappings for a process of `arch` (`OUTWARDS_ARCH_`), on any host. A 64-bit
/// architecture also serves the 32-bit programs that its kernel runs. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_create(
    arch: u32,
    options: *const outwards_space_options,
    space: *mut *mut outwards_space,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        outwards_space::hand_out(space, || {
            let (root, _) = outwards_space_options::read(options)?;
            let processor = Some(Processor(arch)).filter(|processor| processor.is_supported());
            Ok(outwards_space {
                mappings: Mappings::new(processor.ok_or(OUTWARDS_ERROR_ARCH)?, root),
                core: None,
            })
        })
    }
}

/// Makes a space that starts out as `original` is, as after `fork`, in the same session. Returns 0
/// or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_copy(
    original: *const outwards_space,
    space: *mut *mut outwards_space,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        outwards_space::hand_out(space, || {
            let original = required(original)?;
            Ok(outwards_space {
                mappings: original.mappings.copy().ok_or(OUTWARDS_ERROR_NO_MEMORY)?,
                core: original.core.clone(),
            })
        })
    }
}

/// Frees a space; NULL is ignored. Rules, symbols and the strings of lookups stay with its
/// session, for the next space that maps the same files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_destroy(space: *mut outwards_space) {
    if !space.is_null() {
        // SAFETY: it came from `hand_out`, and the client is done with it.
        drop(unsafe { Box::from_raw(space) });
    }
}
