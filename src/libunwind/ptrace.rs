//! `_UPT_*`: the accessors of a thread that the client has stopped with ptrace.

use super::abi::{
    Accessors, Argument, BAD_REGISTER, Float, INVALID, NO_INFO, Outcome, ProcedureInfo,
    Space as Handle, Word, code, exported_accessors,
};
use super::float_access::serve;
use super::naming::naming_accessor;
use super::{naming, procedures, processor};
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use outwards::internals::arch::{Arch, Host, Registers};
use outwards::internals::elf::Session;
use outwards::internals::space::Module;
use outwards::internals::space::foreign::{Process, Remote, Root};
use outwards::internals::symbols;
use outwards::internals::sys::heap::try_box;
use outwards::internals::sys::ptrace;

pub const ACCESSORS: Accessors = Accessors {
    find_proc_info: Some(_UPT_find_proc_info),
    put_unwind_info: Some(_UPT_put_unwind_info),
    get_dyn_info_list_addr: Some(_UPT_get_dyn_info_list_addr),
    access_mem: Some(_UPT_access_mem),
    access_reg: Some(_UPT_access_reg),
    access_fpreg: Some(_UPT_access_fpreg),
    resume: Some(_UPT_resume),
    get_proc_name: Some(_UPT_get_proc_name),
};

exported_accessors!(_UPT_accessors, _UPT_get_elf_filename);

/// An `elf_gregset_t`.
type GeneralRegisters = [Word; Host::STATUS_REGISTERS.len()];

/// The argument of the accessors.
pub struct Tracee {
    process: Process,
    /// The registers with which the latest walk began, and by which its stop is recognised.
    stop: Option<GeneralRegisters>,
    /// Whether the call in progress is known to be made during that stop.
    is_same_stop: bool,
}

impl Tracee {
    /// # Safety
    /// `argument` must be null or from `_UPT_create`, and not otherwise in use.
    pub unsafe fn of<'a>(argument: Argument) -> Outcome<&'a mut Self> {
        // SAFETY: the caller's promise.
        unsafe { argument.cast::<Self>().as_mut() }.ok_or(INVALID)
    }

    /// Fails unless the thread is stopped, and of the host's processor.
    fn status(&self) -> Outcome<GeneralRegisters> {
        let mut buffer = [0; _];
        let bytes = ptrace::general_registers(self.process.pid(), &mut buffer).ok();
        let bytes = bytes.filter(|bytes| bytes.len() == size_of::<GeneralRegisters>());
        let (words, _) = bytes.ok_or(BAD_REGISTER)?.as_chunks();
        Ok(core::array::from_fn(|index| {
            Word::from_ne_bytes(words[index])
        }))
    }

    /// Forgets the memory of earlier stops, and gives the registers of this one.
    pub fn begin_walk(&mut self) -> Outcome<Registers<Host>> {
        self.process.has_run();
        let status = *self.stop.insert(self.status()?);
        let values = status.map(|word| word as u64);
        Ok(Host::STATUS_REGISTERS.iter().copied().zip(values).collect())
    }

    /// The process as the latest walk sees it.
    pub fn space(&mut self) -> Remote<'_> {
        self.process.space()
    }

    pub fn is_stopped(&self) -> bool {
        self.status().is_ok()
    }

    /// Lets the accessors trust what the latest walk has seen, if the thread has not moved since.
    pub fn trust_walk(&mut self) {
        self.is_same_stop = self.status().is_ok_and(|status| self.stop == Some(status));
    }

    pub fn distrust_walk(&mut self) {
        self.is_same_stop = false;
    }

    /// The process as it is now. A client can call an accessor at any stop.
    fn fresh_space(&mut self) -> Remote<'_> {
        if !self.is_same_stop {
            self.process.has_run();
        }
        self.process.space()
    }

    fn access_register(&self, number: c_int, value: &mut Word, is_write: bool) -> Outcome {
        let slot = processor::slot(number).ok_or(BAD_REGISTER)?;
        let index = Host::STATUS_REGISTERS.iter().position(|&each| each == slot);
        let mut status = self.status()?;
        let register = &mut status[index.ok_or(BAD_REGISTER)?];
        if !is_write {
            *value = *register;
            return Ok(());
        }
        *register = *value;
        let (kind, bytes) = (libc::NT_PRSTATUS as u32, status.map(Word::to_ne_bytes));
        ptrace::set_register_set(self.process.pid(), kind, bytes.as_flattened())
            .or(Err(BAD_REGISTER))
    }

    fn access_float(&self, number: c_int, new: Option<Float>) -> Outcome<Float> {
        let set = processor::float_register(number).and_then(processor::in_register_set);
        let ((kind, place), thread) = (set.ok_or(BAD_REGISTER)?, self.process.pid());
        let mut buffer = [0; 1024];
        let size = ptrace::register_set(thread, kind, &mut buffer).map_or(0, <[u8]>::len);
        let bytes = &mut buffer[..size];
        let register = bytes.get_mut(place.address as usize..place.end() as usize);
        let register = register.ok_or(BAD_REGISTER)?;
        let Some(new) = new else {
            return Ok(Float::of(register));
        };
        register.copy_from_slice(&new.0[..place.size as usize]);
        ptrace::set_register_set(thread, kind, bytes).or(Err(BAD_REGISTER))?;
        Ok(new)
    }

    fn access_memory(&mut self, address: Word, value: &mut Word, is_write: bool) -> Outcome {
        let thread = self.process.pid();
        if is_write {
            self.process.has_run();
            return ptrace::poke(thread, address, *value).or(Err(INVALID));
        }
        *value = Word::from_ne_bytes(ptrace::peek(thread, address as u64).or(Err(INVALID))?);
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn _UPT_create(thread: libc::pid_t) -> *mut Tracee {
    let Some(root) = Session::pooled().and_then(|session| Root::new(&session, c"").ok()) else {
        return null_mut();
    };
    let traced = Tracee {
        process: Process::new(thread, root),
        stop: None,
        is_same_stop: false,
    };
    try_box(traced).map_or(null_mut(), Box::into_raw)
}

#[unsafe(no_mangle)]
pub extern "C" fn _UPT_destroy(traced: Option<Box<Tracee>>) {
    drop(traced);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _UPT_find_proc_info(
    _: Handle,
    ip: Word,
    info: *mut ProcedureInfo,
    needs_rules: c_int,
    traced: Argument,
) -> c_int {
    let describe = |traced: &mut Tracee| {
        procedures::describe(&mut traced.fresh_space(), ip as u64, needs_rules != 0)
    };
    // SAFETY: the client's promises.
    unsafe { procedures::deliver(Tracee::of(traced).and_then(describe), info) }
}

/// A description owns nothing.
#[unsafe(no_mangle)]
pub extern "C" fn _UPT_put_unwind_info(_: Handle, _: *mut ProcedureInfo, _: Argument) {}

/// As in libunwind, which finds the list only on Itanium.
#[unsafe(no_mangle)]
pub extern "C" fn _UPT_get_dyn_info_list_addr(_: Handle, _: *mut Word, _: Argument) -> c_int {
    NO_INFO
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _UPT_access_mem(
    _: Handle,
    address: Word,
    value: *mut Word,
    is_write: c_int,
    traced: Argument,
) -> c_int {
    // SAFETY: the client's promises.
    code(unsafe {
        Tracee::of(traced)
            .and_then(|traced| traced.access_memory(address, &mut *value, is_write != 0))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _UPT_access_reg(
    _: Handle,
    number: c_int,
    value: *mut Word,
    is_write: c_int,
    traced: Argument,
) -> c_int {
    // SAFETY: the client's promises.
    code(unsafe {
        Tracee::of(traced)
            .and_then(|traced| traced.access_register(number, &mut *value, is_write != 0))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _UPT_access_fpreg(
    _: Handle,
    number: c_int,
    value: *mut c_void,
    is_write: c_int,
    traced: Argument,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        serve(value, is_write, |new| {
            Tracee::of(traced)?.access_float(number, new)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _UPT_resume(_: Handle, _: *mut c_void, traced: Argument) -> c_int {
    // SAFETY: the client's promise.
    code(unsafe { Tracee::of(traced) }.and_then(|traced| {
        traced.process.has_run();
        ptrace::resume(traced.process.pid()).or(Err(INVALID))
    }))
}

/// # Safety
/// As for [`Tracee::of`].
unsafe fn module<'a>(traced: Argument, address: u64) -> Option<&'a Module> {
    // SAFETY: the caller's promise.
    let traced = unsafe { Tracee::of(traced) }.ok()?;
    traced.fresh_space().into_module(address)
}

naming_accessor! {
    #[unsafe(no_mangle)]
    fn _UPT_get_proc_name(address, traced) {
        // SAFETY: the client's promise.
        unsafe { module(traced, address) }.and_then(|module| naming::function(symbols::Process::Other, Some(module), address))
    }
}

naming_accessor! {
    #[unsafe(no_mangle)]
    fn _UPT_get_elf_filename(address, traced) {
        // SAFETY: the client's promise.
        unsafe { module(traced, address) }.and_then(|module| naming::file(module, address))
    }
}

/// The bits of a return address that hold its signature.
#[cfg(target_arch = "aarch64")]
#[unsafe(no_mangle)]
unsafe extern "C" fn _UPT_ptrauth_insn_mask(_space: *const c_void, traced: Argument) -> usize {
    // SAFETY: the client's promise.
    let traced = unsafe { Tracee::of(traced) }.ok();
    traced
        .and_then(|it| ptrace::signature_mask(it.process.pid()).ok())
        .unwrap_or(0)
}
