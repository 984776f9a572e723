//! `_UCD_*`: the accessors of a core file.

use super::abi::{
    Accessors, Argument, INVALID, NO_INFO, Outcome, ProcedureInfo, Space as Handle, Word, code,
    exported_accessors,
};
use super::naming::naming_accessor;
use super::{naming, procedures, processor};
use alloc::boxed::Box;
use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::ptr::null_mut;
use outwards::internals::arch::{Arch, Host, Registers};
use outwards::internals::elf::Session;
use outwards::internals::space::foreign::{Bytes, Core, Mapped, Mappings, Root, Snapshot, Thread};
use outwards::internals::space::{Module, read_word};
use outwards::internals::symbols::Process;
use outwards::internals::sys::heap::try_box;

pub const ACCESSORS: Accessors = Accessors {
    find_proc_info: Some(_UCD_find_proc_info),
    put_unwind_info: Some(_UCD_put_unwind_info),
    get_dyn_info_list_addr: Some(_UCD_get_dyn_info_list_addr),
    access_mem: Some(_UCD_access_mem),
    access_reg: Some(_UCD_access_reg),
    access_fpreg: Some(_UCD_access_fpreg),
    resume: Some(_UCD_resume),
    get_proc_name: Some(_UCD_get_proc_name),
};

exported_accessors!(_UCD_accessors, _UCD_get_elf_filename);

/// `struct UCD_info`, the argument of the accessors.
pub struct Dump {
    core: Core,
    mappings: Mappings,
    selected: usize,
}

impl Dump {
    /// # Safety
    /// `argument` must be null or from `_UCD_create`.
    pub unsafe fn of<'a>(argument: Argument) -> Outcome<&'a Self> {
        // SAFETY: the caller's promise.
        unsafe { argument.cast::<Self>().as_ref() }.ok_or(INVALID)
    }

    fn open(path: &CStr) -> Option<Box<Self>> {
        let root = Root::new(&Session::pooled()?, c"").ok()?;
        let (core, mappings) = Core::open(path, root, b"").ok()?;
        (core.processor() == Host::PROCESSOR).then_some(())?;
        try_box(Self {
            core,
            mappings,
            selected: 0,
        })
    }

    fn thread(&self) -> Option<Thread<'_>> {
        self.core.thread(self.selected)
    }

    pub fn registers(&self) -> Outcome<Registers<Host>> {
        Ok(self.thread().ok_or(INVALID)?.registers())
    }

    pub fn space(&self) -> Snapshot<'_> {
        let no_copy = Bytes::default();
        Snapshot::new(&self.mappings, Host::PROCESSOR, no_copy, Some(&self.core))
    }

    fn module(&self, address: u64) -> Option<&Module> {
        self.mappings.module(address, Some(&self.core))
    }

    /// Gives a new path to every mapping of the file at `address`. Nothing changes if that fails.
    fn move_file(&mut self, address: u64, path: &CStr) -> Option<()> {
        let old = (self.mappings.mapped()).find(|mapped| mapped.extent.contains(address))?;
        let is_same_file = |mapped: &Mapped| match old.path {
            b"" => mapped.extent.contains(address),
            path => mapped.path == path,
        };
        let (mut mappings, path) = (self.mappings.copy()?, path.to_bytes());
        for mapped in self.mappings.mapped().filter(is_same_file) {
            mappings.replace(&Mapped { path, ..mapped }).ok()?;
        }
        let is_usable = !path.is_empty() && mappings.fault(address, Some(&self.core)).is_none();
        is_usable.then(|| self.mappings = mappings)
    }
}

/// # Safety
/// `path` must be null or terminated.
unsafe fn text<'a>(path: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_create(path: *const c_char) -> *mut Dump {
    // SAFETY: the client's promise.
    (unsafe { text(path) }.and_then(Dump::open)).map_or(null_mut(), Box::into_raw)
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_destroy(dump: Option<Box<Dump>>) {
    drop(dump);
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_get_num_threads(dump: Option<&Dump>) -> c_int {
    dump.map_or(0, |dump| dump.core.thread_count() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_select_thread(dump: Option<&mut Dump>, index: c_int) {
    if let (Some(dump), Ok(index)) = (dump, usize::try_from(index))
        && index < dump.core.thread_count()
    {
        dump.selected = index;
    }
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_get_pid(dump: Option<&Dump>) -> libc::pid_t {
    dump.and_then(Dump::thread).map_or(0, |thread| thread.id)
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_get_cursig(dump: Option<&Dump>) -> c_int {
    (dump.and_then(Dump::thread)).map_or(0, |thread| thread.signal)
}

/// # Safety
/// As for [`text`].
unsafe fn add_file(dump: Option<&mut Dump>, address: Option<u64>, path: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let add = || dump?.move_file(address?, unsafe { text(path) }?);
    add().map_or(-1, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_add_backing_file_at_vaddr(
    dump: Option<&mut Dump>,
    address: c_ulong,
    path: *const c_char,
) -> c_int {
    // SAFETY: the client's promise.
    unsafe { add_file(dump, Some(address as Word as u64), path) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_add_backing_file_at_segment(
    dump: Option<&mut Dump>,
    index: c_int,
    path: *const c_char,
) -> c_int {
    let address = (dump.as_ref()).and_then(|it| it.core.segment_address(index.try_into().ok()?));
    // SAFETY: the client's promise.
    unsafe { add_file(dump, address, path) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_find_proc_info(
    _: Handle,
    ip: Word,
    info: *mut ProcedureInfo,
    needs_rules: c_int,
    dump: Argument,
) -> c_int {
    let describe =
        |dump: &Dump| procedures::describe(&mut dump.space(), ip as u64, needs_rules != 0);
    // SAFETY: the client's promises.
    unsafe { procedures::deliver(Dump::of(dump).and_then(describe), info) }
}

/// A description owns nothing.
#[unsafe(no_mangle)]
extern "C" fn _UCD_put_unwind_info(_: Handle, _: *mut ProcedureInfo, _: Argument) {}

/// As in libunwind, which finds the list only on Itanium.
#[unsafe(no_mangle)]
extern "C" fn _UCD_get_dyn_info_list_addr(_: Handle, _: *mut Word, _: Argument) -> c_int {
    NO_INFO
}

/// Every failure of an access has the same code, as in libunwind.
///
/// # Safety
/// As for [`Dump::of`], and `value` must be writable.
unsafe fn access(
    dump: Argument,
    value: *mut Word,
    is_write: c_int,
    read: impl FnOnce(&Dump) -> Option<u64>,
) -> c_int {
    // SAFETY: the caller's promises.
    unsafe {
        let found = Dump::of(dump).ok().filter(|_| is_write == 0).and_then(read);
        code(found.map(|found| value.write(found as Word)).ok_or(INVALID))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_access_mem(
    _: Handle,
    address: Word,
    value: *mut Word,
    is_write: c_int,
    dump: Argument,
) -> c_int {
    let read = |dump: &Dump| read_word::<Host>(&mut dump.space(), address as u64);
    // SAFETY: the client's promises.
    unsafe { access(dump, value, is_write, read) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _UCD_access_reg(
    _: Handle,
    number: c_int,
    value: *mut Word,
    is_write: c_int,
    dump: Argument,
) -> c_int {
    let read = |dump: &Dump| dump.registers().ok()?.get(processor::slot(number)?);
    // SAFETY: the client's promises.
    unsafe { access(dump, value, is_write, read) }
}

/// As in libunwind, a thread of a core file has only its general registers.
#[unsafe(no_mangle)]
extern "C" fn _UCD_access_fpreg(
    _: Handle,
    _: c_int,
    _: *mut c_void,
    _: c_int,
    _: Argument,
) -> c_int {
    INVALID
}

#[unsafe(no_mangle)]
extern "C" fn _UCD_resume(_: Handle, _: *mut c_void, _: Argument) -> c_int {
    INVALID
}

/// # Safety
/// As for [`Dump::of`].
unsafe fn module<'a>(dump: Argument, address: u64) -> Option<&'a Module> {
    // SAFETY: the caller's promise.
    unsafe { Dump::of(dump) }.ok()?.module(address)
}

naming_accessor! {
    #[unsafe(no_mangle)]
    fn _UCD_get_proc_name(address, dump) {
        // SAFETY: the client's promise.
        naming::function(Process::Other, unsafe { module(dump, address) }, address)
    }
}

naming_accessor! {
    #[unsafe(no_mangle)]
    fn _UCD_get_elf_filename(address, dump) {
        // SAFETY: the client's promise.
        unsafe { module(dump, address) }.and_then(|module| naming::file(module, address))
    }
}
