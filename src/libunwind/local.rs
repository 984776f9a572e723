//! The accessors of this process. Their argument is a context.

use super::abi::{
    AccessorTable, Accessors, Argument, BAD_REGISTER, Float, INVALID, NO_INFO, Outcome,
    ProcedureInfo, Space as Handle, UNSPECIFIED, Word,
};
use super::address_space::AddressSpace;
use super::cursor::UnwCursor;
use super::float_access::{access_home, serve};
use super::naming::naming_accessor;
use super::processor::float_homes::is_kernel_frame;
use super::target::Target;
use super::{dynamic, naming, procedures, processor, tables};
use crate::trampoline;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Arch, Host};
use outwards::internals::space::{Local, local, read_word};
use outwards::internals::symbols::Process;

pub const ACCESSORS: Accessors = Accessors {
    find_proc_info: Some(find_proc_info),
    put_unwind_info: Some(put_unwind_info),
    get_dyn_info_list_addr: Some(get_dyn_info_list_addr),
    access_mem: Some(access_mem),
    access_reg: Some(access_reg),
    access_fpreg: Some(access_fpreg),
    resume: Some(resume),
    get_proc_name: Some(get_proc_name),
};

pub static THIS_PROCESS: AddressSpace = AddressSpace::of_this_process(AccessorTable {
    common: ACCESSORS,
    get_elf_filename: Some(get_elf_filename),
    unused: [0; _],
});

#[unsafe(export_name = symbol!("_U", local_addr_space))]
static mut GENERIC_HANDLE: Handle = THIS_PROCESS.handle();
#[unsafe(export_name = symbol!("_UL", local_addr_space))]
static mut LOCAL_HANDLE: Handle = THIS_PROCESS.handle();

/// For the `.eh_frame_hdr` of the module around an address.
struct HeaderSearch {
    address: u64,
    header: Option<u64>,
}

unsafe extern "C" fn visit_module(
    module: &libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    if module.dlpi_phdr.is_null() {
        return 0;
    }
    // SAFETY: the client passes our argument on, with a module's program headers.
    let (search, headers) = unsafe {
        (
            &mut *search.cast::<HeaderSearch>(),
            core::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()),
        )
    };
    let segments = |kind| {
        let of_kind = headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(|header| {
            (
                module.dlpi_addr.wrapping_add(header.p_vaddr) as Word,
                header.p_memsz as Word,
            )
        })
    };
    let is_owner = segments(libc::PT_LOAD)
        .any(|(start, size)| (search.address as Word).wrapping_sub(start) < size);
    if is_owner {
        search.header = segments(libc::PT_GNU_EH_FRAME)
            .next()
            .map(|(start, _)| start as u64);
    }
    is_owner.into()
}

/// Looks among the modules that the client lists, which may come from a loader of its own.
#[inline(never)]
fn listed_procedure(target: &Target, address: u64, needs_rules: bool) -> Outcome<ProcedureInfo> {
    let iterate = target
        .space
        .iterate_modules()
        .or(THIS_PROCESS.iterate_modules());
    let mut search = HeaderSearch {
        address,
        header: None,
    };
    // SAFETY: the client gave this function for such calls.
    unsafe { iterate.ok_or(NO_INFO)?(visit_module, (&raw mut search).cast()) };
    tables::search_header(target, search.header.ok_or(NO_INFO)?, address, needs_rules)
}

unsafe extern "C" fn find_proc_info(
    space: Handle,
    ip: Word,
    info: *mut ProcedureInfo,
    needs_rules: c_int,
    context: Argument,
) -> c_int {
    let (address, needs_rules) = (ip as u64, needs_rules != 0);
    // SAFETY: the client's promises.
    unsafe {
        let found =
            procedures::describe(&mut Local::new(), address, needs_rules).or_else(|missing| {
                let target = Target::new(space, context).or(Err(missing))?;
                listed_procedure(&target, address, needs_rules)
            });
        procedures::deliver(found, info)
    }
}

/// A description owns nothing.
extern "C" fn put_unwind_info(_: Handle, _: *mut ProcedureInfo, _: Argument) {}

unsafe extern "C" fn get_dyn_info_list_addr(_: Handle, address: *mut Word, _: Argument) -> c_int {
    // SAFETY: the client's promise.
    unsafe { address.write(dynamic::_U_dyn_info_list_addr()) };
    0
}

unsafe extern "C" fn access_mem(
    _: Handle,
    address: Word,
    value: *mut Word,
    is_write: c_int,
    _: Argument,
) -> c_int {
    let Some(old) = read_word::<Host>(&mut Local::new(), address as u64) else {
        return UNSPECIFIED;
    };
    // SAFETY: the client gives a word, and asks to write only where it may.
    unsafe {
        match is_write {
            0 => value.write(old as Word),
            _ => (address as *mut Word).write_unaligned(value.read()),
        }
    }
    0
}

unsafe extern "C" fn access_reg(
    _: Handle,
    number: c_int,
    value: *mut Word,
    is_write: c_int,
    context: Argument,
) -> c_int {
    let slot = processor::slot(number).filter(|_| !context.is_null());
    // SAFETY: the client gives a word and a context.
    unsafe {
        match (
            slot.and_then(|slot| processor::context_place(context, slot)),
            is_write,
        ) {
            (None, _) => return BAD_REGISTER,
            (Some(register), 0) => value.write(register.read_unaligned()),
            (Some(register), _) => register.write_unaligned(value.read()),
        }
    }
    0
}

unsafe extern "C" fn access_fpreg(
    _: Handle,
    number: c_int,
    value: *mut c_void,
    is_write: c_int,
    context: Argument,
) -> c_int {
    // SAFETY: the client gives room for a value, and a context.
    unsafe { serve(value, is_write, |new| access_float(context, number, new)) }
}

/// A frame beyond a signal handler is resumed by the kernel, which also restores the signal mask
/// and the registers that no walk follows.
unsafe extern "C" fn resume(_: Handle, walk: *mut c_void, _: Argument) -> c_int {
    // SAFETY: the client gives a cursor or NULL.
    let Some(walk) = (unsafe { walk.cast::<UnwCursor>().as_mut() }) else {
        return INVALID;
    };
    let trampoline = walk
        .trampoline
        .filter(|&at| is_kernel_frame(&mut Local::new(), at));
    let frame = processor::ResumedFrame {
        position: walk.cursor.position(),
        registers: walk.resumed_registers(),
        written_floats: walk.written_floats(),
        #[cfg(target_arch = "arm")]
        ip_home: walk.with_space(|cursor, space| {
            cursor
                .frame(space)
                .home(<Host as outwards::internals::arch::Arch>::IP)
        }),
        #[cfg(target_arch = "arm")]
        context: walk.target.argument,
    };
    // SAFETY: the client asks to abandon the frames in between, and we hold nothing.
    unsafe { processor::resume(&frame, trampoline) }
}

naming_accessor! {
    fn get_proc_name(address, _) {
        naming::function(Process::This, local::module(address), address)
            .or_else(|| Some((trampoline::name(address)?, 0)))
    }
}

naming_accessor! {
    fn get_elf_filename(address, _) {
        local::module(address).and_then(|module| naming::file(module, address))
    }
}

/// Reads a register of a context of this process, or writes the value given.
///
/// # Safety
/// `context` must be null or a `unw_context_t`.
unsafe fn access_float(context: Argument, number: c_int, new: Option<Float>) -> Outcome<Float> {
    let register = processor::float_register(number).filter(|_| !context.is_null());
    let space = &mut Local::new();
    let home = register.and_then(|register| {
        // SAFETY: the caller's promise.
        let saved_sp = unsafe { processor::context_place(context, Host::SP) }?;
        processor::in_context(space, saved_sp as u64, register)
    });
    let target = Target {
        space: &THIS_PROCESS,
        argument: context,
    };
    access_home(space, &target, home.ok_or(BAD_REGISTER)?, new)
}
