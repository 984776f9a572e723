//! The step from the runtime's functions whose frame size does not lead to the caller.
//!
//! Most of them change stacks, and each keeps the old stack pointer in a way of its own, which
//! differs between processors and versions. So every place where it may be is tried, and a frame
//! counts if its return address follows a call of the function.

use super::runtime::Goroutine;
use super::{Role, Site, goroutine_register, with_function};
use crate::arch::{Arch, slots_in};
use crate::space::{Space, read_word};
use crate::unwind::frame::RegisterLocation;
use crate::unwind::rule::Rule;
use crate::unwind::{End, Frame, Position, reading};
use arrayvec::ArrayVec;
use object::elf;

/// `asmcgocall` keeps what it needs in this many words above the area that C's callees may use.
const SAVED_WORDS: u64 = 12;

/// Writes the caller of a frame for which the table has given `rule`.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
    rule: &Rule,
) -> Result<(), End> {
    let here = frame.position();
    let site = Site::at(space, here.instruction()).ok_or(End::NoRule)?;
    if site.role == Role::Injected {
        frame.unwind(rule, space, caller)?;
        return resume_interrupted(space, caller);
    }
    match own_sp(space, frame, site) {
        Some(sp) => {
            unwind_from(space, frame, sp, rule, caller)?;
            // Beyond a call of C, the records are those of a later callback.
            if let Some(register) = goroutine_register::<A>().filter(|_| site.role != Role::System)
            {
                caller.set(register, None, RegisterLocation::Nowhere);
            }
            Ok(())
        }
        // The goroutine's stack goes on where it last called C, or ends, at a made-up address.
        None if site.role == Role::Callback => {
            frame.unwind(rule, space, caller)?;
            caller.is_exact = true;
            let ip = caller.position().ip;
            Site::at(space, ip).map(drop).ok_or(End::NoRule)
        }
        None if site.role == Role::Switch => Err(End::Unreadable),
        // Go's own traces of the thread's stack end here too.
        None => Err(End::Outermost),
    }
}

/// Apart, so that its copy of the frame is off the stack during the search.
#[inline(never)]
fn unwind_from<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    sp: u64,
    rule: &Rule,
    caller: &mut Frame<A>,
) -> Result<(), End> {
    let mut moved = *frame;
    moved.set(A::SP, Some(sp), RegisterLocation::Nowhere);
    moved.unwind(rule, space, caller)
}

/// Where there is a link register, the handler has pushed it before it put the interrupted address there.
fn resume_interrupted<A: Arch>(space: &mut dyn Space, caller: &mut Frame<A>) -> Result<(), End> {
    let Position { ip, sp, .. } = caller.position();
    caller.is_exact = true;
    if let Some(link) = A::LINK {
        let pushed = match A::MACHINE {
            elf::EM_AARCH64 => 16,
            elf::EM_PPC64 => 32,
            _ => A::WORD.into(),
        };
        let saved = read_word::<A>(space, sp).ok_or(End::Unreadable)?;
        caller.set(link, Some(saved), RegisterLocation::Memory(sp));
        let sp = A::wrap(sp.wrapping_add(pushed));
        caller.set(A::SP, Some(sp), RegisterLocation::Nowhere);
    }
    Site::at(space, ip).map(drop).ok_or(End::NoRule)
}

/// The stack pointer that the frame had before the function set another.
#[inline(never)]
fn own_sp<A: Arch>(space: &mut dyn Space, frame: &Frame<A>, site: Site) -> Option<u64> {
    let mut doubtful = None;
    let mut judge = |space: &mut dyn Space, sp: Option<u64>, may_be_indirect: bool| {
        match call_of::<A>(space, frame, site, sp?)? {
            Call::Direct => return sp,
            Call::Indirect if may_be_indirect => doubtful = doubtful.or(sp),
            Call::Indirect => {}
        }
        None
    };
    let (here, word) = (frame.position(), u64::from(A::WORD));
    // What lies above a stack pointer that has been set may be left over from an earlier call.
    if here.is_exact && judge(space, Some(here.sp), false).is_some() {
        return Some(here.sp);
    }
    let goroutine = goroutine_register::<A>()
        .and_then(|register| Goroutine::at::<A>(space, frame.registers.get(register)?));
    let by_fp = match A::MACHINE {
        _ if site.frame_size == 0 => None,
        elf::EM_X86_64 => Some(
            here.fp
                .wrapping_add(word)
                .wrapping_sub(site.frame_size.into()),
        ),
        elf::EM_AARCH64 => Some(here.fp.wrapping_add(word)),
        _ => None,
    };
    let mut places = ArrayVec::<Option<u64>, 3>::new();
    match site.role {
        Role::Scheduler => {}
        Role::System => {
            let saved = goroutine.and_then(|it| it.running::<A>(space)?.saved_sp::<A>(space));
            // `morestack` saves its caller's.
            places.extend([saved, saved.map(|sp| sp.wrapping_sub(word)), by_fp]);
        }
        Role::Callback => {
            let saved = goroutine.and_then(|it| it.system::<A>(space)?.saved_sp::<A>(space));
            places.extend([by_fp, saved]);
        }
        _ => {
            let start = here.sp.wrapping_add(A::CFA_BIAS.into());
            for slot in (0..SAVED_WORDS).map(|index| start.wrapping_add(index * word)) {
                let sp = by_saved_goroutine::<A>(space, slot);
                if let found @ Some(_) = judge(space, sp, true) {
                    return found;
                }
            }
            let registers = slots_in(A::PRESERVED).map(|slot| frame.registers.get(slot));
            for sp in [by_fp].into_iter().chain(registers) {
                if let found @ Some(_) = judge(space, sp, true) {
                    return found;
                }
            }
            for slot in (0..SAVED_WORDS).map(|index| start.wrapping_add(index * word)) {
                let sp = read_word::<A>(space, slot);
                if let found @ Some(_) = judge(space, sp, true) {
                    return found;
                }
            }
        }
    }
    // These call nothing from the stack that they were called on, but to save their state.
    let has_left = matches!(site.role, Role::Scheduler | Role::System) && !here.is_exact;
    let found = places.into_iter().find_map(|sp| judge(space, sp, true));
    let found = found.or_else(|| judge(space, Some(here.sp), !has_left));
    found.or(doubtful)
}

/// A callback may move the goroutine's stack, so `asmcgocall` saves the goroutine, and beside it how
/// far from the stack's top it was.
fn by_saved_goroutine<A: Arch>(space: &mut dyn Space, slot: u64) -> Option<u64> {
    let address = read_word::<A>(space, slot)?;
    let stack = Goroutine::at::<A>(space, address)?.stack::<A>(space)?;
    let word = u64::from(A::WORD);
    let neighbour = match A::MACHINE {
        elf::EM_AARCH64 | elf::EM_RISCV => slot.wrapping_add(word),
        _ => slot.wrapping_sub(word),
    };
    let sp = stack.end.checked_sub(read_word::<A>(space, neighbour)?)?;
    stack.contains(&sp).then_some(sp)
}

enum Call {
    Direct,
    /// Through a register, or a stub of the linker's.
    Indirect,
}

/// How Go's code called the function, if that has a frame at `sp`.
#[inline(never)]
fn call_of<A: Arch>(space: &mut dyn Space, frame: &Frame<A>, site: Site, sp: u64) -> Option<Call> {
    (sp >= 4096 && sp.is_multiple_of(A::WORD.into())).then_some(())?;
    let address = match A::LINK {
        None => read_word::<A>(space, sp.checked_add(site.frame_size.into())?)?,
        Some(_) if site.frame_size > 0 => read_word::<A>(space, sp)?,
        Some(link) => {
            let is_unchanged = frame.is_exact && sp == frame.position().sp;
            frame.registers.get(link).filter(|_| is_unchanged)?
        }
    };
    Site::at(space, address.wrapping_sub(1))?;
    reading::follows_call::<A>(space, address)?.then_some(())?;
    let target = reading::direct_callee::<A>(space, address);
    let Some((target, callee)) = target.and_then(|it| Some((it, Site::at(space, it)?))) else {
        return Some(Call::Indirect);
    };
    // `morestack_noctxt` goes on into `morestack`.
    let mut is_stub = || {
        with_function(space, target, |function, _| {
            Ok(function.name()?.ends_with(b"_noctxt"))
        })
    };
    (callee.entry == site.entry || site.role == Role::System && is_stub()?).then_some(Call::Direct)
}
