//! The real libdw and libelf, if the process has them.

use super::copies::{Copies, Loaded, Marker};
use super::handle::Pointer;
use crate::loader::first_definition;
use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use object::elf::{self, Machine};
use outwards::internals::arch::Processor;
use outwards::internals::elf::Extent;

struct Libelf;
impl Marker for Libelf {
    const NAME: &CStr = c"elf_rawfile";
}

pub fn libelf() -> Option<&'static Loaded> {
    static COPIES: Copies<Libelf> = Copies::new();
    COPIES.choose(|| None)
}

/// Where the first few copies have one function.
pub type Addresses = [AtomicUsize; 4];

#[inline]
pub fn function(copy: &Loaded, name: &str, known: &Addresses) -> Option<usize> {
    #[cold]
    fn find(copy: &Loaded, name: &str, known: Option<&AtomicUsize>) -> Option<usize> {
        // libdw's own calls of libelf go to a global copy first.
        let is_of_libelf = !name.starts_with("dw");
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        let global = is_of_libelf.then(|| first_definition(name)).flatten();
        let address = global.or_else(|| copy.library.find(name))?;
        known.inspect(|known| known.store(address, Relaxed));
        Some(address)
    }
    let known = known.get(copy.number);
    match known.map_or(0, |known| known.load(Relaxed)) {
        0 => find(copy, name, known),
        address => Some(address),
    }
}

/// Calls a function of elfutils with arguments of exactly its types. `None` if the copy lacks it.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($copy:expr, $name:ident($($argument:expr),*) -> $result:ty) => {{
        use $crate::dwfl::elfutils::{Addresses, function};
        static KNOWN: Addresses = [const { core::sync::atomic::AtomicUsize::new(0) }; _];
        function($copy, concat!(stringify!($name), "\0"), &KNOWN).map(|address| {
            #[allow(clippy::macro_metavars_in_unsafe, reason = "the arguments are plain values")]
            // SAFETY: the types are those of elfutils' header, the handles are that copy's own, and
            // the client's promises hold.
            unsafe {
                let function: unsafe extern "C" fn($($crate::dwfl::elfutils::call!(@inferred $argument)),*) -> $result =
                    core::mem::transmute(address);
                function($($argument),*)
            }
        })
    }};
}
pub(super) use call;

/// A live handle of elfutils, and the copy that made it.
#[derive(Clone, Copy)]
pub struct Real {
    pub copy: &'static Loaded,
    pub pointer: Pointer,
}

impl Real {
    /// Another handle of the same copy, unless it is null.
    pub fn sibling(self, pointer: Pointer) -> Option<Self> {
        (!pointer.is_null()).then_some(Self { pointer, ..self })
    }

    /// Forgets the error of a call that the client did not make.
    pub fn forget_error(self) {
        call!(self.copy, dwfl_errno() -> c_int);
    }
}

/// An `Elf`.
#[derive(Clone, Copy)]
pub struct Elf(pub Real);

/// `GElf_Phdr`
pub type ProgramHeader = libc::Elf64_Phdr;

impl Elf {
    pub fn header(self) -> Option<libc::Elf64_Ehdr> {
        let Real { copy, pointer } = self.0;
        let mut room = core::mem::MaybeUninit::<libc::Elf64_Ehdr>::uninit();
        let header =
            call!(copy, gelf_getehdr(pointer, room.as_mut_ptr()) -> *const libc::Elf64_Ehdr)?;
        // SAFETY: libelf has filled the room, or gives null.
        unsafe { header.as_ref() }.copied()
    }

    pub fn processor(self) -> Option<Processor> {
        let header = self.header()?;
        Some(Processor::new(
            Machine(header.e_machine),
            header.e_ident[libc::EI_CLASS] == libc::ELFCLASS64,
            header.e_ident[libc::EI_DATA] == libc::ELFDATA2MSB,
        ))
    }

    /// The headers of its loadable segments.
    pub fn segments(self) -> impl Iterator<Item = ProgramHeader> {
        let Real { copy, pointer } = self.0;
        let mut count = 0_usize;
        call!(copy, elf_getphdrnum(pointer, &raw mut count) -> c_int);
        let header = move |index: usize| {
            let mut room = core::mem::MaybeUninit::<ProgramHeader>::uninit();
            let header = call!(copy, gelf_getphdr(pointer, index as c_int, room.as_mut_ptr()) -> *const ProgramHeader)?;
            // SAFETY: libelf has filled the room, or gives null.
            unsafe { header.as_ref() }.copied()
        };
        ((0..count).map_while(header)).filter(|header| header.p_type == elf::PT_LOAD.0)
    }

    /// The whole file, which libelf reads now unless it has mapped it.
    ///
    /// # Safety
    /// The bytes go with the `Elf`.
    pub unsafe fn bytes(self) -> Option<&'static [u8]> {
        let (Real { copy, pointer }, mut size) = (self.0, 0_usize);
        let start = call!(copy, elf_rawfile(pointer, &raw mut size) -> *const u8)?;
        // SAFETY: libelf has that many bytes there.
        (!start.is_null()).then(|| unsafe { core::slice::from_raw_parts(start, size) })
    }

    /// The bytes at some offsets of the file.
    ///
    /// # Safety
    /// They go with the `Elf`.
    pub unsafe fn part(self, offsets: Extent) -> Option<&'static [u8]> {
        const ELF_T_BYTE: c_int = 0;
        let Real { copy, pointer } = self.0;
        let (offset, size) = (offsets.address as i64, usize::try_from(offsets.size).ok()?);
        let data = call!(copy, elf_getdata_rawchunk(pointer, offset, size, ELF_T_BYTE) -> *const *const u8)?;
        // SAFETY: an `Elf_Data` starts with the address of its bytes.
        unsafe { Some(core::slice::from_raw_parts(*data.as_ref()?, size)) }
    }
}
