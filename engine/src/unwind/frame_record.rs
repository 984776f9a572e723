//! Steps by the frame pointer, through code that has no table.
//!
//! The frame pointer of a function that has set none is its caller's, and following it would leave
//! that caller out. So it is followed first only where the stack shows it to be the frame's own, or
//! an earlier walk has. Reading the instructions decides the rest.

use super::cache::verified::VerifiedKey;
use super::short::below;
use super::{Position, TraceEntry, plausible, reading};
use crate::arch::Arch;
use crate::space::{Space, read_word, return_address};
use crate::sys::probe;
use core::mem::MaybeUninit;

/// A larger frame is not searched for return addresses. The kernel's signal frames are all larger.
const LARGEST_SEARCHED: u64 = 1024;
/// A frame pointer that is further above the stack pointer is on another stack, or is none.
pub const LARGEST_FRAME: u64 = 1 << 20;
/// Code generators keep their code together, so that short calls reach all of it.
pub const GENERATED_REACH: u64 = 256 << 20;
/// Code generators seldom make a longer function.
const LARGEST_FUNCTION: u64 = 16 << 10;
/// No function aligns its frame to more.
const LARGEST_ALIGNMENT: u64 = 4096;
/// Linux maps nothing lower, and on x86 nothing higher unless a program asks for it.
const LOWEST_CODE: u64 = 4096;
pub const HIGHEST_CODE: u64 = 1 << 47;

/// The caller that the frame pointer leads to, wherever it points.
#[inline]
pub fn follow<A: Arch>(space: &mut (impl Space + ?Sized), from: Position) -> Option<Position> {
    let caller = follow_with::<A>(from, |address| read_word::<A>(space, address))?;
    Some(Position {
        ip: return_address::<A>(space, caller.ip),
        ..caller
    })
}

#[inline(always)]
fn follow_with<A: Arch>(
    from: Position,
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<Position> {
    let record = A::FRAME_RECORD?;
    let is_pointer = from.fp >= LOWEST_CODE && from.fp.is_multiple_of(A::WORD.into());
    let sp = from.fp.checked_add(record.size).filter(|_| is_pointer)?;
    Some(Position {
        ip: read(below(sp, record.return_depth))?,
        sp,
        fp: read(below(sp, record.fp_depth))?,
        is_exact: false,
    })
}

/// Whether the frame pointer points a little way up the frame's own stack.
#[inline]
pub fn is_near(at: Position) -> bool {
    at.fp.wrapping_sub(at.sp) < LARGEST_FRAME
}

/// Whether to try the shortcuts. They look at words that a frame may never have set, and Valgrind would
/// report each as the host's error.
#[inline]
pub fn may_try(at: Position) -> bool {
    is_near(at) && !probe::is_under_valgrind()
}

/// The caller, if the step to it through the frame's record was checked before.
#[inline]
pub fn verified<A: Arch>(space: &mut (impl Space + ?Sized), from: Position) -> Option<Position> {
    let caller = may_try(from).then(|| follow::<A>(space, from))??;
    VerifiedKey::frame_record(from, caller)
        .is_known()
        .then_some(caller)
}

/// Stores frames for as long as their steps are [`verified`], moves `position` past them, and
/// returns how many.
#[inline(never)]
pub fn run<A: Arch, T: TraceEntry>(
    space: &mut impl Space,
    position: &mut Position,
    into: &mut [MaybeUninit<T>],
) -> usize {
    space.enter_stack(position.sp);
    let (window, mut here, mut count) = (space.window(position.sp), *position, 0);
    while let Some(place) = into.get_mut(count)
        && may_try(here)
        && let Some(mut caller) = follow_with::<A>(here, |address| window.word::<A>(address))
    {
        caller.ip = return_address::<A>(space, caller.ip);
        if !VerifiedKey::frame_record(here, caller).is_known() {
            break;
        }
        place.write(T::of(here, false));
        (here, count) = (caller, count + 1);
    }
    *position = here;
    count
}

/// The caller, if the frame cannot return to any address that lies between the stack pointer and the
/// frame record. Where calls push theirs, the record's is then the frame's own.
#[inline(never)]
pub fn nearest<A: Arch>(space: &mut dyn Space, from: Position) -> Option<Position> {
    if A::LINK.is_some() || from.fp.wrapping_sub(from.sp) > LARGEST_SEARCHED || !may_try(from) {
        return None;
    }
    let caller = follow::<A>(space, from)?;
    let is_compiled = space.loaded_module(from.instruction()).is_some();
    for slot in (from.sp..from.fp).step_by(A::WORD.into()) {
        let word = read_word::<A>(space, slot)?;
        let is_on_top = from.is_exact && slot == from.sp;
        // After a call through a wild pointer, the frame's own address says nothing of its caller's.
        let is_suspect = is_on_top && !VerifiedKey::code_near(from.ip).is_known()
            || may_be_code(space, from, word)
                && (is_on_top
                    || is_compiled
                    || may_return_to_owner::<A>(space, from, caller, word));
        if is_suspect && follows_call::<A>(space, from, word) {
            return None;
        }
    }
    // A compiler may point that register at a local buffer, in which an old return address lies.
    let is_sound = !is_compiled
        || !may_be_copy::<A>(space, caller) && plausible::chain_goes_on::<A>(space, caller);
    is_sound.then_some(caller)
}

/// Had another frame made the record, some word would return into that frame's function. Compilers
/// scatter a function's parts, but a generated one runs on from its entry.
fn may_return_to_owner<A: Arch>(
    space: &mut dyn Space,
    frame: Position,
    caller: Position,
    word: u64,
) -> bool {
    reading::direct_callee::<A>(space, caller.ip).is_none_or(|entry| {
        let may_be_within = |address: u64| address.wrapping_sub(entry) < LARGEST_FUNCTION;
        !may_be_within(frame.ip) || may_be_within(word)
    })
}

fn may_be_code(space: &mut dyn Space, frame: Position, word: u64) -> bool {
    is_far_pointer(frame, word)
        && match space.loaded_module(word) {
            Some(module) => module.has_code_at(word),
            None => {
                word.abs_diff(frame.ip) < GENERATED_REACH
                    || VerifiedKey::return_address(word).is_known()
            }
        }
}

/// Whether a word on the stack of a frame points just past a call, or is a return address that was seen before.
pub fn follows_call<A: Arch>(space: &mut dyn Space, frame: Position, word: u64) -> bool {
    is_far_pointer(frame, word)
        && (VerifiedKey::return_address(word).is_known()
            || reading::follows_call::<A>(space, word) == Some(true))
}

/// Spares most words a look at what they point to.
fn is_far_pointer(frame: Position, word: u64) -> bool {
    (LOWEST_CODE..HIGHEST_CODE).contains(&word) && word.abs_diff(frame.sp) > LARGEST_SEARCHED
}

/// GCC aligns a frame by lowering the stack pointer and pushing the return address again. The
/// caller's stack pointer is then above the original.
fn may_be_copy<A: Arch>(space: &mut dyn Space, caller: Position) -> bool {
    let alignment = 1 << (caller.sp | LARGEST_ALIGNMENT).trailing_zeros();
    let above = caller.sp..=caller.sp.saturating_add(alignment);
    alignment > 2 * u64::from(A::WORD)
        && (above.step_by(A::WORD.into()))
            .any(|slot| read_word::<A>(space, slot) == Some(caller.ip))
}
