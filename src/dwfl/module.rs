//! A `Dwfl_Module`: a run of mappings of one file. The file is looked at when it is first needed.

use super::cache::LookupCache;
use super::dump::Dump;
use super::error::Error;
use super::export::export;
use super::handle::{Handle, Kind, Pointer, give};
use super::inferior::Inferior;
use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::{null, null_mut};
use libc::pid_t;
use outwards::internals::elf::Extent;
use outwards::internals::space::Module;
use outwards::internals::space::foreign::Mapped;
use outwards::internals::sys::File;

const VDSO: &[u8] = b"[vdso]";

pub struct ReportedModule {
    inferior: *const Inferior,
    pub name: CString,
    pub extent: Extent,
    /// 0 if it is unknown.
    inode: u64,
    /// Where its first executable mapping starts.
    code: Option<u64>,
    pub user_data: Cell<Pointer>,
    module: RefCell<Option<Module>>,
    pub answers: RefCell<LookupCache>,
}

impl Kind for ReportedModule {
    /// libdw's module starts with its session. The word is only ever compared with sessions.
    unsafe fn session_of(real: Pointer) -> Pointer {
        // SAFETY: the caller's promise.
        unsafe { *real.cast() }
    }
}

impl ReportedModule {
    /// The modules of a dumped process. Call it on a side stack.
    pub fn list_dumped(inferior: &Inferior, dump: &Dump) -> Vec<Box<Handle<Self>>> {
        let pid = dump.core.process_id().unwrap_or(0);
        let files = dump.mappings.mapped().filter(|it| !it.path.is_empty());
        let mut all = Self::list_files(inferior, pid, files);
        all.retain(|it| {
            let module = dump.mappings.module(it.extent.address, Some(&dump.core));
            it.module.replace(module.cloned());
            module.is_some()
        });
        all
    }

    /// The modules among a live process's mappings. Call it on a side stack.
    pub fn list<'a>(
        inferior: &Inferior,
        pid: pid_t,
        mappings: impl Iterator<Item = Mapped<'a>>,
    ) -> Vec<Box<Handle<Self>>> {
        let is_file = |it: &Mapped| it.inode != 0 && it.path.starts_with(b"/");
        Self::list_files(
            inferior,
            pid,
            mappings.filter(|it| is_file(it) || it.path == VDSO),
        )
    }

    fn list_files<'a>(
        inferior: &Inferior,
        pid: pid_t,
        files: impl Iterator<Item = Mapped<'a>>,
    ) -> Vec<Box<Handle<Self>>> {
        let files: Vec<_> = files.collect();
        let runs = files.chunk_by(|a, b| (a.inode, a.path) == (b.inode, b.path));
        let module = |run: &[Mapped]| {
            let (first, last) = (run.first()?, run.last()?);
            let name = match first.path {
                VDSO => format!("[vdso: {pid}]").into_bytes(),
                path => path.into(),
            };
            let code = run.iter().find(|it| it.executable == Some(true));
            Some(Box::new(Handle::new(Self {
                inferior,
                name: CString::new(name).ok()?,
                extent: Extent {
                    size: last.extent.end().checked_sub(first.extent.address)?,
                    ..first.extent
                },
                inode: first.inode,
                code: code.map(|it| it.extent.address),
                user_data: Cell::new(null_mut()),
                module: RefCell::new(None),
                answers: RefCell::default(),
            })))
        };
        runs.filter_map(module).collect()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.extent, self.inode, &self.name) == (other.extent, other.inode, &other.name)
    }

    /// The path of its file. The vDSO has none.
    fn path(&self) -> Option<&CStr> {
        Some(&*self.name).filter(|name| !name.to_bytes().starts_with(b"[vdso: "))
    }

    /// Takes on what a later report says. A file may have been rewritten and loaded again in its
    /// old place.
    pub fn renew(&self, later: &Self) {
        self.module.swap(&later.module);
        if let Ok(mut answers) = self.answers.try_borrow_mut() {
            answers.forget();
        }
    }

    pub fn has_code(&self) -> bool {
        self.code.is_some()
    }

    /// The engine's module. If there is none, the error is set.
    #[inline]
    pub fn module(&self) -> Option<Module> {
        let known = self.module.borrow().clone();
        known.or_else(|| self.find())
    }

    pub fn inferior(&self) -> &Inferior {
        // SAFETY: a session is boxed, and owns its modules.
        unsafe { &*self.inferior }
    }

    #[cold]
    fn find(&self) -> Option<Module> {
        let address = self.code.unwrap_or(self.extent.address);
        let found = self
            .inferior()
            .with_process(|process| process.module_mapped_at(address));
        self.module.replace(found.clone());
        found.or_else(|| Error::NoFile.set())
    }

    /// Where the file of the right build has been found.
    fn found_file(&self) -> Option<&CStr> {
        let module = self.module()?;
        let path = module.file().and(module.file_path().ok())?;
        self.inferior().keep(&CString::new(path).ok()?)
    }

    /// The separate file that has the module's debug information.
    fn debug_file(&self) -> Option<&CStr> {
        let module = self.module()?;
        let path = &module.dwarf_file().ok()?.path;
        let path = Some(path).filter(|path| Ok(path.to_bytes()) != module.file_path())?;
        self.inferior().keep(path)
    }
}

export!(fn dwfl_module_info(
    module: ReportedModule,
    user_data: *mut *mut Pointer,
    start: *mut u64,
    end: *mut u64,
    dwarf_bias: *mut u64,
    symbol_bias: *mut u64,
    main_file: *mut *const c_char,
    debug_file: *mut *const c_char,
) -> *const c_char, or null(), {
    let bias = || module.module().map_or(u64::MAX, |module| module.bias());
    // SAFETY: the client gives a place for each result, or null.
    unsafe {
        give(user_data, || module.user_data.as_ptr());
        give(start, || module.extent.address);
        give(end, || module.extent.end());
        give(dwarf_bias, bias);
        give(symbol_bias, bias);
        give(main_file, || module.path().map_or(null(), CStr::as_ptr));
        give(debug_file, || module.debug_file().map_or(null(), CStr::as_ptr));
    }
    module.name.as_ptr()
});

export!(fn dwfl_module_build_id(module: ReportedModule, bytes: *mut *const u8, address: *mut u64) -> c_int, or -1, {
    let Some(found) = module.module() else { return 0 };
    let Some(id) = found.build_id().and_then(|id| module.inferior().keep_bytes(id)) else { return 0 };
    let place = found.layout().build_id;
    // SAFETY: the client gives a place for each result, or null.
    unsafe {
        give(bytes, || id.as_ptr());
        give(address, || place.map_or(0, |place| place.address.wrapping_add(found.bias())));
    }
    id.len() as c_int
});

/// Opens a file for the client, and gives it a copy of the name from `malloc`.
///
/// # Safety
/// `copy` must be null or writable.
unsafe fn open_for_client(path: Option<&CStr>, copy: *mut *mut c_char) -> c_int {
    let opened = path.and_then(|path| Some((path, File::open(path).ok()?)));
    opened.map_or(-1, |(path, file)| {
        // SAFETY: the caller's promise; the path is terminated.
        unsafe { give(copy, || libc::strdup(path.as_ptr())) };
        core::mem::ManuallyDrop::new(file).descriptor()
    })
}

export!(fn dwfl_linux_proc_find_elf(
    module: ReportedModule,
    _user_data: *mut Pointer,
    _name: *const c_char,
    _start: u64,
    file_name: *mut *mut c_char,
    _elf: *mut Pointer,
) -> c_int, or -1, {
    // SAFETY: the client gives a place for the name.
    unsafe { open_for_client(module.path(), file_name) }
});

export!(fn dwfl_build_id_find_elf(
    module: ReportedModule,
    _user_data: *mut Pointer,
    _name: *const c_char,
    _start: u64,
    file_name: *mut *mut c_char,
    _elf: *mut Pointer,
) -> c_int, or -1, {
    // SAFETY: the client gives a place for the name.
    unsafe { open_for_client(module.found_file(), file_name) }
});

export!(fn dwfl_standard_find_debuginfo(
    module: ReportedModule,
    _user_data: *mut Pointer,
    _name: *const c_char,
    _start: u64,
    _main_file: *const c_char,
    _link: *const c_char,
    _checksum: u32,
    file_name: *mut *mut c_char,
) -> c_int, or -1, {
    // SAFETY: the client gives a place for the name.
    unsafe { open_for_client(module.debug_file(), file_name) }
});
