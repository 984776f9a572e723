//! The frames of code that Go compiled for x86-64.
//!
//! Go's `.debug_frame` says nothing of rbp, and is wrong where the runtime changes stacks: in
//! `asmcgocall`, `systemstack` and the calls of the vDSO. But every function that has a frame keeps a
//! frame record at its top. So the table gives a caller, and the chain of records has to agree.

use super::cache::verified::VerifiedKey;
use super::rule::{Rule, Source};
use super::{End, Position, dwarf, frame_record, general, procedure, reading};
use crate::arch::Arch;
use crate::arch::x86_64::X86_64;
use crate::space::{Space, read_word};

/// A saved rbp and a return address.
const RECORD: u64 = 16;
/// The runtime's functions that change stacks are called from frames no larger than this.
const LARGEST_OWNER: u64 = 1024;

pub fn is_supported<A: Arch>() -> bool {
    A::MACHINE == X86_64::MACHINE && A::WORD == X86_64::WORD
}

/// Whether Go wrote a table's entry. Other compilers count offsets in whole words.
pub fn has_written<A: Arch>(entry: &dwarf::FoundFde) -> bool {
    is_supported::<A>()
        && entry.source == Source::DebugFrame
        && entry.fde.cie().data_alignment_factor() == -4
}

/// Whether the frame is in `runtime.goexit`, which is `nop; call goexit1; nop`. Each goroutine
/// returns to its second instruction.
pub fn is_goroutine_end<A: Arch>(space: &mut dyn Space, at: Position) -> bool {
    let mut code = [0; 7];
    is_supported::<A>()
        && !at.is_exact
        && space.read_code(at.instruction(), &mut code) == code.len()
        && matches!(code, [0x90, 0xe8, .., 0x90])
        && reading::follows_call::<A>(space, at.ip) == Some(false)
}

/// The caller of a frame whose rule is Go's. Overwrites `rule`.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    at: Position,
    rule: &mut Rule,
) -> Result<Position, End> {
    let cfa = at.sp.wrapping_add_signed(rule.head.cfa.offset.into());
    let by_table = |space: &mut dyn Space, fp: Option<u64>| {
        Some(Position {
            ip: read_word::<A>(space, cfa.wrapping_sub(8))?,
            sp: cfa,
            fp: fp?,
            is_exact: false,
        })
    };
    if (at.sp..cfa).contains(&at.fp) {
        let fp = read_word::<A>(space, at.fp);
        let caller = by_table(space, fp).ok_or(End::Unreadable)?;
        if at.fp.wrapping_add(RECORD) == cfa {
            VerifiedKey::frame_record(at, caller).remember();
        }
        return Ok(caller);
    }

    let record = frame_record::follow::<A>(space, at)
        .filter(|record| frame_size::<A>(space, record.ip, rule).is_some());
    // Assembly that has a frame may use rbp for anything.
    let fp = match record {
        None if cfa.wrapping_sub(at.sp) >= RECORD => {
            read_word::<A>(space, cfa.wrapping_sub(RECORD))
        }
        _ => Some(at.fp),
    };
    let caller = by_table(space, fp);
    let confirmed = caller.filter(|&caller| {
        owns_record::<A>(space, caller, rule) || calls_directly::<A>(space, caller, at)
    });
    match (confirmed, record) {
        (Some(caller), _) => Ok(caller),
        (None, Some(record)) => Ok(owner_of_record::<A>(space, at.fp, rule).unwrap_or(record)),
        (None, None) => caller.ok_or(End::Unreadable),
    }
}

/// The size of the frame at a return address, if that is in Go's code.
fn frame_size<A: Arch>(space: &mut dyn Space, ip: u64, rule: &mut Rule) -> Option<u64> {
    let module = space.loaded_module(ip)?;
    module.has_code_at(ip).then_some(())?;
    let at = Position {
        ip,
        sp: 0,
        fp: 0,
        is_exact: false,
    };
    general::rule_at::<A>(space, at, rule)?;
    (rule.head.source == Source::Go).then_some(rule.head.cfa.offset as u64)
}

/// Whether the frame ends with the record that its frame pointer points to.
fn owns_record<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> bool {
    frame_size::<A>(space, at.ip, rule) == Some(at.fp.wrapping_add(RECORD).wrapping_sub(at.sp))
}

fn calls_directly<A: Arch>(space: &mut dyn Space, caller: Position, callee: Position) -> bool {
    procedure::start::<A>(&mut { &mut *space }, callee.instruction())
        .is_some_and(|start| reading::direct_callee::<A>(space, caller.ip) == Some(start))
}

/// The frame on the other stack that called a function which made no record of its own.
fn owner_of_record<A: Arch>(space: &mut dyn Space, fp: u64, rule: &mut Rule) -> Option<Position> {
    for depth in (0..LARGEST_OWNER).step_by(8) {
        let sp = fp.checked_sub(depth)?;
        let owner = Position {
            ip: read_word::<A>(space, sp.checked_sub(8)?)?,
            sp,
            fp,
            is_exact: false,
        };
        if owns_record::<A>(space, owner, rule)
            && reading::follows_call::<A>(space, owner.ip) == Some(true)
        {
            return Some(owner);
        }
    }
    None
}
