//! The space that a call works in.

use super::arguments::{output, path, sized};
use super::session::outwards_session;
use super::status::{self, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK};
use alloc::boxed::Box;
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use outwards::internals::arch::{self, Arch};
use outwards::internals::sys::heap::try_box;
use outwards::{AddressSpace, Architecture, Error, Session, SpaceOptions};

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

const _: () = {
    assert!(OUTWARDS_ARCH_X86_64 == arch::X86_64::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_I386 == arch::I386::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_AARCH64 == arch::Aarch64::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_ARM == arch::Arm::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_PPC64LE == arch::Ppc64le::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_PPC64 == arch::Ppc64::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_PPC == arch::Ppc::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_S390X == arch::S390x::PROCESSOR.0);
    assert!(OUTWARDS_ARCH_RISCV64 == arch::Riscv64::PROCESSOR.0);
};

/// The address space of another process: one that was sampled, one that dumped core, or a live one. To
/// look up, to print and to walk from registers, NULL means this process. Any number of threads may make
/// the calls that take a `const` space at once, but none while it is being changed. No call is
/// async-signal-safe with a space that is not NULL.
pub struct outwards_space(pub(super) AddressSpace);

impl outwards_space {
    /// Gives a client the space that `make` makes, or NULL and the error.
    ///
    /// # Safety
    /// `place` must be null or writable, and `options` null or as large as it says.
    pub(super) unsafe fn hand_out(
        place: *mut *mut Self,
        options: *const outwards_space_options,
        make: impl FnOnce(&Session, SpaceOptions) -> Result<AddressSpace, Error>,
    ) -> c_int {
        status::of(|| {
            let mut converted = SpaceOptions::default();
            // SAFETY: the caller's promises; zeros are null pointers.
            let (place, session) = unsafe {
                let place = output(place)?.write(null_mut());
                let options = sized(options)?;
                (converted.root, converted.program) = (path(options.root), path(options.program));
                (place, options.session.as_ref())
            };
            let session = session.map_or(Session::PROCESS, |session| session.0.clone());
            let space = make(&session, converted).map_err(status::of_error)?;
            *place = Box::into_raw(try_box(Self(space)).ok_or(OUTWARDS_ERROR_NO_MEMORY)?);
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

/// Returns the architecture of a space (`OUTWARDS_ARCH_`), or for NULL that of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_arch(space: *const outwards_space) -> u32 {
    // SAFETY: the client's promise.
    let space = unsafe { space.as_ref() };
    space
        .map_or(Architecture::HOST, |space| space.0.architecture())
        .to_elf()
}

/// Makes a space without mappings for a process of `arch` (`OUTWARDS_ARCH_`), on any host. A 64-bit
/// architecture also serves the 32-bit programs that its kernel runs. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_create(
    arch: u32,
    options: *const outwards_space_options,
    space: *mut *mut outwards_space,
) -> c_int {
    let make = |session: &Session, options: SpaceOptions| {
        session.space(Architecture::from_elf(arch)?, options)
    };
    // SAFETY: the client's promises.
    unsafe { outwards_space::hand_out(space, options, make) }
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
        outwards_space::hand_out(space, core::ptr::null(), |_, _| {
            original.as_ref().ok_or(Error::Argument)?.0.try_clone()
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
