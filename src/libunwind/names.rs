//! The calls that ask an accessor for the name of a procedure or of its file.

use super::abi::{Argument, GetName, NO_INFO, NO_MEMORY, Space as Handle, Word};
use super::cursor::{CursorPointer, UnwCursor};
use super::naming::deliver;
use super::target::Target;
use super::{coredump, local, ptrace};
use core::ffi::{CStr, c_char, c_int};

/// A client's wish for a name. The pointers are as for [`deliver`].
struct NameRequest {
    accessor: fn(&Target) -> Option<GetName>,
    /// What a signal trampoline goes by if the accessor has no name for it.
    trampoline: Option<&'static CStr>,
    text: *mut c_char,
    size: usize,
    offset: *mut Word,
}

fn function_accessor(target: &Target) -> Option<GetName> {
    target.accessors().get_proc_name
}

/// A table of release 1.6 has none, but ours goes with our accessor for functions.
fn file_accessor(target: &Target) -> Option<GetName> {
    if let Some(accessor) = target.space.file_accessor() {
        return Some(accessor);
    }
    let accessor = target.accessors().get_proc_name? as usize;
    let ours: [(GetName, GetName); 3] = [
        (local::get_proc_name, local::get_elf_filename),
        (ptrace::_UPT_get_proc_name, ptrace::_UPT_get_elf_filename),
        (
            coredump::_UCD_get_proc_name,
            coredump::_UCD_get_elf_filename,
        ),
    ];
    let found = ours.iter().find(|pair| pair.0 as usize == accessor);
    found.map(|pair| pair.1)
}

impl NameRequest {
    unsafe fn at(&self, target: Option<Target>, address: u64) -> c_int {
        let &Self {
            text, size, offset, ..
        } = self;
        // A client's accessor need not terminate the text when it fails, nor accept a null offset.
        let mut unwanted = 0;
        let offset = if offset.is_null() {
            &raw mut unwanted
        } else {
            offset
        };
        // SAFETY: the client's promises.
        unsafe {
            let unnamed = deliver(None, text, size, offset);
            match target.and_then(|target| Some((target, (self.accessor)(&target)?))) {
                Some((target, get)) => get(
                    target.space.handle(),
                    address as Word,
                    text,
                    size,
                    offset,
                    target.argument,
                ),
                None => unnamed,
            }
        }
    }

    unsafe fn of_address(&self, space: Handle, ip: Word, argument: Argument) -> c_int {
        // SAFETY: the client's promises.
        unsafe { self.at(Target::new(space, argument).ok(), ip as u64) }
    }

    /// A return address is looked up within its call, but the offset is its own. No call comes
    /// before a signal trampoline.
    unsafe fn of_frame(&self, walk: &mut UnwCursor) -> c_int {
        let position = walk.cursor.position();
        let is_trampoline = !walk.has_ended
            && walk.with_space(|cursor, mut space| cursor.is_at_signal_trampoline(&mut space));
        let is_exact = position.is_exact || is_trampoline;
        let address = position.ip.wrapping_sub((!is_exact).into());
        // SAFETY: the client's promises.
        unsafe {
            let code = walk.consult(|target| self.at((!walk.has_ended).then_some(target), address));
            if let (NO_INFO, true, Some(name)) = (code, is_trampoline, self.trampoline) {
                return deliver(Some((name, 0)), self.text, self.size, self.offset);
            }
            if !is_exact && matches!(code, 0 | NO_MEMORY) && !self.offset.is_null() {
                self.offset.write(self.offset.read().wrapping_add(1));
            }
            code
        }
    }
}

macro_rules! export_names {
    ($of_frame:ident, $of_address:ident, $accessor:ident, $trampoline:expr) => {
        export! {
            ["_U", "_UL"] fn $of_frame(cursor: CursorPointer, text: *mut c_char, size: usize, offset: *mut Word) -> c_int {
                let request = NameRequest { accessor: $accessor, trampoline: $trampoline, text, size, offset };
                // SAFETY: the client's promise.
                cursor.with(|walk| unsafe { request.of_frame(walk) })
            }
        }
        export! {
            ["_U", "_UL"] fn $of_address(
                space: Handle, ip: Word, text: *mut c_char, size: usize, offset: *mut Word, argument: Argument,
            ) -> c_int {
                // SAFETY: the client's promise.
                unsafe { NameRequest { accessor: $accessor, trampoline: $trampoline, text, size, offset }.of_address(space, ip, argument) }
            }
        }
    };
}

export_names!(
    get_proc_name,
    get_proc_name_by_ip,
    function_accessor,
    Some(outwards::internals::symbols::SIGNAL_TRAMPOLINE)
);
export_names!(
    get_elf_filename,
    get_elf_filename_by_ip,
    file_accessor,
    None
);
