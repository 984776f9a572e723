//! Finds out what explains a signal. Call all of it on a side stack.

use super::exception;
use crate::arch::fault::{Access, Context};
use crate::arch::{Arch, Host};
use crate::report::annotations;
use crate::report::crash::delivery::Delivery;
use crate::report::model::{Details, Mapping, SystemCall, Thread};
use crate::space::foreign::parse_mapping;
use crate::space::{Local, Module, Space, local};
use crate::symbols;
use crate::sys::side_stack::attempt;
use crate::sys::{probe, tasks};
use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::ffi::c_int;

const SEGV_MAPERR: c_int = 1;
const SEGV_ACCERR: c_int = 2;
const LONGEST_LINE: usize = 2 * libc::PATH_MAX as usize;

/// The module and the symbol of a frame.
pub type Function = (&'static Module, &'static [u8]);

/// All but the mapping. Each part that fails is left out.
pub fn gather(delivery: &Delivery, thread: &Thread, is_fatal: bool) -> Details<'static> {
    let mut details = Details {
        annotations: annotations::all(),
        ..Details::default()
    };
    if !is_fatal {
        return details;
    }
    attempt(|| add_context(delivery, &mut details));
    details.system_call = attempt(|| system_call(delivery)).flatten();
    let functions = attempt(|| innermost_functions(thread)).unwrap_or_default();
    details.message = attempt(|| message(&functions))
        .flatten()
        .unwrap_or_default();
    let is_abort = delivery.number() == libc::SIGABRT;
    details.exception = attempt(|| exception::uncaught(&functions, is_abort)).flatten();
    details
}

/// The address that an instruction could not reach.
fn accessed(delivery: &Delivery) -> Option<u64> {
    let is_access = matches!(delivery.number(), libc::SIGSEGV | libc::SIGBUS)
        && (1..libc::SI_KERNEL).contains(&delivery.info.si_code);
    // SAFETY: a signal with such a code has the field.
    is_access.then(|| unsafe { delivery.info.si_addr() }.addr() as u64)
}

fn has_code(delivery: &Delivery, code: c_int) -> bool {
    (delivery.number(), delivery.info.si_code) == (libc::SIGSEGV, code)
}

fn add_context(delivery: &Delivery, details: &mut Details) -> Option<()> {
    let context = Context {
        address: delivery.context?.addr() as u64,
        read: &|address, into| Local::new().read(address, into),
    };
    let registers = context.named_registers(&delivery.frame.registers);
    details.registers = (registers
        .into_iter()
        .map(|(name, value)| (name.into(), value)))
    .collect();
    let address = accessed(delivery)?;
    let access = match context.access() {
        Some(Access::Write) => Access::Write,
        // Without execute protection, x86 calls a fetch a read.
        _ if address == delivery.frame.position().ip => Access::Execute,
        Some(access) => access,
        None if has_code(delivery, SEGV_ACCERR) && probe::is_page_readable(address) => {
            Access::Write
        }
        None => return None,
    };
    details.access = Vec::from(match access {
        Access::Read => "read",
        Access::Write => "write",
        Access::Execute => "execute",
    });
    Some(())
}

/// The mapping that holds a fault's address, or else the nearest.
pub fn mapping(delivery: &Delivery) -> Option<Mapping> {
    /// A mapping that is further off is unlikely to be the one that was meant.
    const REACH: u64 = 64 << 10;
    let address = accessed(delivery)?;
    let (mut nearest, mut least) = (ArrayVec::<u8, LONGEST_LINE>::new(), REACH + 1);
    let consider = &mut |line: &[u8]| {
        let Some(extent) = parse_mapping(line).map(|mapped| mapped.extent) else {
            return false;
        };
        let before = extent.address.saturating_sub(address);
        let distance = before.max(address.saturating_sub(extent.end().wrapping_sub(1)));
        if distance < least {
            (nearest, least) = (line.try_into().unwrap_or_default(), distance);
        }
        extent.end() > address
    };
    tasks::find_line(tasks::own_maps(), &mut [0; LONGEST_LINE], consider).ok()?;
    // What has been mapped there since the fault had no part in it.
    let mapped =
        parse_mapping(&nearest).filter(|_| least > 0 || !has_code(delivery, SEGV_MAPERR))?;
    Some(Mapping {
        start: mapped.extent.address,
        end: mapped.extent.end(),
        permissions: nearest.split(|&byte| byte == b' ').nth(1)?.into(),
        path: mapped.path.into(),
        file_offset: mapped.file_offset,
    })
}

fn system_call(delivery: &Delivery) -> Option<SystemCall> {
    /// The start of a `siginfo_t` from seccomp or from system call user dispatch.
    #[repr(C)]
    struct Refusal {
        _head: [c_int; 3],
        _address: usize,
        number: c_int,
        /// An ELF machine, with flags above it.
        convention: u32,
    }
    if delivery.number() != libc::SIGSYS || !matches!(delivery.info.si_code, 1 | 2) {
        return None;
    }
    // SAFETY: the structure is smaller than a `siginfo_t`, as aligned, and any bytes are valid.
    let refusal = unsafe { &*(&raw const delivery.info).cast::<Refusal>() };
    let mut names = env!("OUTWARDS_SYSTEM_CALLS").split(',');
    let name = names.nth(refusal.number as usize);
    let name = name.filter(|_| refusal.convention as u16 == Host::MACHINE.0);
    Some(SystemCall {
        number: refusal.number,
        name: name.unwrap_or_default().into(),
    })
}

fn innermost_functions(thread: &Thread) -> Vec<Function> {
    /// Room for the program's own handlers of `SIGABRT` and of termination.
    const DEEPEST: usize = 48;
    let addresses = thread.frames.iter().map(|frame| frame.instruction());
    let function = |address| {
        let module = local::module(address)?;
        let symbol = symbols::function(module, address).map(|symbol| symbol.name);
        Some((module, symbol.unwrap_or_default().to_bytes()))
    };
    addresses.take(DEEPEST).filter_map(function).collect()
}

/// What the library that called `abort` has left for debuggers. That stays when a program survives
/// an assertion, so it counts only for that library's own call.
fn message(functions: &[Function]) -> Option<Vec<u8>> {
    /// Variables that point to a message, and how far behind that its text starts.
    const VARIABLES: [(&str, u64); 2] = [("__abort_msg", 4), ("__glib_assert_msg", 0)];
    let is_abort = |function: &Function| matches!(function.1, b"abort" | b"__GI_abort");
    let mut callers = functions.iter().skip_while(|function| !is_abort(function));
    let (caller, _) = callers.find(|function| !is_abort(function))?;
    VARIABLES.into_iter().find_map(|(variable, offset)| {
        let record = word(address_of(caller, variable)?).filter(|&record| record != 0)?;
        Some(text(record.wrapping_add(offset))?.trim_ascii().into())
    })
}

/// Where a module has defined a symbol, exported or not.
pub fn address_of(module: &Module, name: &str) -> Option<u64> {
    let find = |table: crate::elf::SymbolTable| {
        Some((table.defined(name.as_bytes())?.value).wrapping_add(module.bias()))
    };
    (module.dynamic_symbols().ok().and_then(find))
        .or_else(|| find(module.symbol_file().ok()?.symbols().ok()?))
}

pub fn word(address: u64) -> Option<u64> {
    let mut bytes = [0; size_of::<usize>()];
    (Local::new().read(address, &mut bytes)).then(|| Host::number(&bytes))
}

/// A terminated string of this process. One that is too long ends in three dots.
pub fn text(address: u64) -> Option<Vec<u8>> {
    const LONGEST: u64 = 16 << 10;
    let (mut space, mut text, mut byte) = (Local::new(), Vec::new(), [0]);
    for at in 0..LONGEST {
        space
            .read(address.wrapping_add(at), &mut byte)
            .then_some(())?;
        if byte == [0] {
            return Some(text);
        }
        text.extend(byte);
    }
    text.extend(b"...");
    Some(text)
}
