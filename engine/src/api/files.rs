//! Programs, libraries and debug files on their own, outside any process.

use super::session::{bytes, with_c_path};
use super::std::ffi::OsStr;
use super::std::os::unix::ffi::{OsStrExt, OsStringExt};
use super::std::path::{Path, PathBuf};
use super::{Architecture, Frame, Locations, Session};
use crate::elf::{self, ElfFile, Fault, Layout};
use crate::error::Error;
use crate::space::Module;
use crate::space::foreign::{Root, module_of_file};
use crate::symbols;
use crate::sys::side_stack;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::fmt;

pub use crate::elf::search::FileKind;

/// What an ELF file has itself, without any debug file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSummary {
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    /// `None` for one that cannot be unwound.
    pub architecture: Option<Architecture>,
    /// The loader of a program that is dynamically linked.
    pub interpreter: Option<PathBuf>,
    /// False for a separate debug file.
    pub has_code: bool,
    /// Whether it has `.debug_info`.
    pub has_dwarf: bool,
    /// Whether it has `.symtab`.
    pub has_symbols: bool,
}

impl FileSummary {
    /// Reads only the headers, and keeps nothing open.
    ///
    /// # Errors
    /// What is wrong with the file.
    pub fn of(path: impl AsRef<Path>) -> Result<Self, Error> {
        let session = elf::Session::new().ok_or(Error::OutOfMemory)?;
        with_c_path(bytes(Some(path.as_ref())), |path| {
            let read = || session.open(path, |_| Ok(())).map(|it| Self::new(&it.file));
            Ok(side_stack::run(read).ok_or(Fault::Exhausted)??)
        })
    }

    fn new(file: &ElfFile) -> Self {
        let processor = Layout::of_file(file.bytes()).map(|layout| layout.processor());
        let interpreter = file.plain_section(".interp").unwrap_or_default();
        let interpreter = CStr::from_bytes_until_nul(interpreter).ok();
        Self {
            build_id: file.build_id().unwrap_or_default().into(),
            architecture: processor.filter(|it| it.is_supported()).map(Architecture),
            interpreter: interpreter.map(|path| OsStr::from_bytes(path.to_bytes()).into()),
            has_code: file.has_code(),
            has_dwarf: file.has_section(".debug_info"),
            has_symbols: file.has_section(".symtab"),
        }
    }
}

/// A program, a library or a debug file at its link-time addresses.
///
/// ```
/// let file = outwards::Session::new()?.open_file("/proc/self/exe")?;
/// let main = file.symbol_address(b"main").unwrap();
/// assert_eq!(file.lookup(main).last().unwrap().symbol, Some(c"main"));
/// # Ok::<(), outwards::Error>(())
/// ```
pub struct ObjectFile(Module);

impl Session {
    /// A session that asks `find` for the path of a file with a build id, when the usual places have
    /// none. The file is checked like any other.
    ///
    /// `find` runs within the call that needs the file, with signals blocked, on a stack of 1 MiB. It
    /// must not use this session. What it does not find is not asked for again in the same space.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]
    pub fn with_finder(
        find: impl Fn(&[u8], FileKind) -> Option<PathBuf> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let finder = move |id: &[u8], kind| Some(find(id, kind)?.into_os_string().into_vec());
        (elf::Session::with_finder(Box::new(finder)).map(Self)).ok_or(Error::OutOfMemory)
    }

    /// Opens a file for its names. Its debug file is looked for as usual.
    ///
    /// # Errors
    /// What is wrong with the file.
    pub fn open_file(&self, path: impl AsRef<Path>) -> Result<ObjectFile, Error> {
        let (path, root) = (bytes(Some(path.as_ref())), Root::new(&self.0, c"")?);
        Ok(ObjectFile(module_of_file(path, b"", &root)?))
    }
}

impl ObjectFile {
    /// Whether its addresses have 64 bits.
    pub fn is_64_bit(&self) -> bool {
        self.0.layout().is_64
    }

    /// The functions that are active at exactly this address.
    pub fn lookup(&self, address: u64) -> Locations<'_> {
        Locations::of_calls(Frame::at(address), symbols::calls(&self.0, address))
    }

    /// What DWARF calls the function that holds `address`: as it is there, and demangled. Unlike the
    /// symbol, which lookups prefer, it has no suffix such as `.cold`.
    pub fn declared_name(&self, address: u64) -> Option<(&CStr, &CStr)> {
        symbols::calls(&self.0, address).declared_name()
    }

    /// Where a section starts.
    pub fn section_address(&self, name: &str) -> Option<u64> {
        side_stack::run(|| self.0.own_file().ok()?.file.section_address(name))?
    }

    /// The address of a symbol in `.symtab`, by the name that the linker knows.
    pub fn symbol_address(&self, name: &[u8]) -> Option<u64> {
        side_stack::run(|| {
            let table = self.0.symbol_file().ok()?.symbols().ok()?;
            self.0.code_of(table.defined(name)?.value)
        })?
    }
}

impl fmt::Debug for ObjectFile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("ObjectFile").field(&self.0.path()).finish()
    }
}
