//! `unw_proc_info_t`, which also carries the way to a procedure's rules from one of our searches,
//! through a client's `find_proc_info`, to the engine.

use super::abi::{FORMAT_TABLE, INVALID, NO_INFO, Outcome, ProcedureInfo, Word, code};
use core::ffi::c_int;
use core::mem::MaybeUninit;
use outwards::internals::arch::Host;
use outwards::internals::space::accessors::RuleLocation;
use outwards::internals::space::{Module, Space};
use outwards::internals::unwind::procedure;

// Values of `unwind_info_size` that say what `unwind_info` is. No real size is negative. Nothing
// is owned, so nothing has to be put back.
/// The address of an FDE in the target.
const FDE: c_int = -0x6f75_7401;
/// The token of a module's file, with its bias in `gp`.
const MODULE: c_int = FDE - 1;

/// Describes the procedure at `address`, as `find_proc_info` does.
pub fn describe(space: &mut dyn Space, address: u64, needs_rules: bool) -> Outcome<ProcedureInfo> {
    let found = procedure::at::<Host>(space, address).ok_or(NO_INFO)?;
    let mut info = ProcedureInfo {
        start: found.code.address as Word,
        end: found.code.end() as Word,
        lsda: found.lsda.unwrap_or(0) as Word,
        handler: found.personality.unwrap_or(0) as Word,
        format: FORMAT_TABLE,
        ..ProcedureInfo::default()
    };
    if !needs_rules {
        let table = space
            .loaded_module(address)
            .and_then(|module| module.global_offset_table());
        info.gp = table.unwrap_or(0) as Word;
    } else if let Some(copied) = space.copied_fde(address) {
        (info.unwind_info_size, info.unwind_info) = (FDE, copied.fde.address as Word);
    } else if let Some(module) = space.module(address) {
        (info.unwind_info_size, info.unwind_info) = (MODULE, module.file_token() as Word);
        info.gp = module.bias() as Word;
    }
    Ok(info)
}

/// Where the rules of a procedure are, if [`describe`] said so.
///
/// # Safety
/// Only `describe` may have written one of its marks, for a target that still exists.
pub unsafe fn rule_location(info: &ProcedureInfo) -> Option<RuleLocation> {
    match info.unwind_info_size {
        FDE => Some(RuleLocation::Fde(info.unwind_info as u64)),
        // SAFETY: the caller's promise.
        MODULE => Some(RuleLocation::Module(unsafe {
            Module::of_file_token(info.unwind_info, info.gp as u64)
        })),
        _ => None,
    }
}

/// Stores a procedure's description for a client, and returns the code for it.
///
/// # Safety
/// `info` must be null or writable.
pub unsafe fn deliver(found: Outcome<ProcedureInfo>, info: *mut ProcedureInfo) -> c_int {
    // SAFETY: the caller's promise.
    let info = unsafe { info.cast::<MaybeUninit<ProcedureInfo>>().as_mut() };
    code(found.and_then(|found| info.map(|info| _ = info.write(found)).ok_or(INVALID)))
}
