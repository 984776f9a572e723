//! The calls that ask about the procedure of a frame or of an address.

use super::abi::{Argument, NO_INFO, Outcome, ProcedureInfo, Space as Handle, Word};
use super::cursor::{CursorPointer, UnwCursor};
use super::procedures::deliver;
use super::processor;
use super::target::Target;
use core::ffi::c_int;

impl UnwCursor {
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
    ["_U", "_UL"] fn get_proc_info(cursor: CursorPointer, info: *mut ProcedureInfo) -> c_int {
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
    ["_U", "_UL"] fn is_plt_entry(cursor: CursorPointer) -> c_int {
        cursor.with(|walk| walk.is_at_plt_entry().into())
    }
}
