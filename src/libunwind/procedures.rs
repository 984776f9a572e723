//! `unw_proc_info_t`, which also carries the way to a procedure's rules from one of our searches,
//! through a client's `find_proc_info`, to the engine.

use super::abi::{
    Argument, FORMAT_TABLE, INVALID, NO_INFO, Outcome, ProcedureInfo, Space as Handle, Word, code,
};
use super::processor;
use super::target::Target;
use super::walk::{Given, Walk};
use crate::arch::Host;
use crate::space::accessors::RuleLocation;
use crate::space::{Module, Space};
use crate::unwind::procedure;
use core::ffi::c_int;
use core::mem::MaybeUninit;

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
pub unsafe fn place(info: &ProcedureInfo) -> Option<RuleLocation> {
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

impl Walk {
    fn procedure(&mut self) -> Outcome<ProcedureInfo> {
        let position = self.cursor.position();
        // From here to the next step, libunwind's answer is about the trampoline itself.
        self.is_signal_frame = !self.has_ended
            && self.with_space(|cursor, mut space| cursor.is_at_signal_trampoline(&mut space));
        let (ip, found) = if self.has_ended {
            (0, Err(NO_INFO))
        } else {
            (
                position.ip as Word,
                self.consult(|target| target.procedure(position.instruction(), false)),
            )
        };
        match found {
            Err(_) if processor::INVENTS_PROCEDURES => Ok(ProcedureInfo {
                start: ip,
                end: ip.wrapping_add(1),
                ..ProcedureInfo::default()
            }),
            found => found,
        }
    }

    fn is_at_plt_entry(&mut self) -> bool {
        let mut code = [0; 16];
        let count =
            self.with_space(|cursor, space| space.read_code(cursor.position().ip, &mut code));
        processor::is_plt_entry(&code[..count])
    }
}

export! {
    ["_U", "_UL"] fn get_proc_info(cursor: Given, info: *mut ProcedureInfo) -> c_int {
        // SAFETY: the client's promise.
        cursor.with(|walk| unsafe { deliver(walk.procedure(), info) })
    }
}

export! {
    ["_U", "_UL"] fn get_proc_info_by_ip(
        space: Handle,
        ip: Word,
        info: *mut ProcedureInfo,
        argument: Argument,
    ) -> c_int {
        // SAFETY: the client's promise.
        unsafe {
            let target = Target::new(space, argument);
            deliver(
                target.and_then(|target| target.procedure(ip as u64, false)),
                info,
            )
        }
    }
}

export! {
    ["_U", "_UL"] fn is_plt_entry(cursor: Given) -> c_int {
        cursor.with(|walk| walk.is_at_plt_entry().into())
    }
}
