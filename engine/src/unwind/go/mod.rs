//! The frames of code that Go compiled, by the frame sizes in Go's own table.
//!
//! On x86 the return address lies above the frame. Elsewhere it is at the bottom, or in the link
//! register while there is no frame. Go preserves no register but the frame pointer, on the two
//! processors that have one, and the one that points to the goroutine.

mod runtime;
mod switches;

pub use switches::step;

use super::Position;
use super::rule::{Base, Kind, RegisterRule, Rule, Source};
use crate::arch::{Arch, Slot, slots_in};
use crate::elf::Fault;
use crate::elf::pclntab::Function;
use crate::space::Space;
use object::elf;

/// What the runtime uses a function for, as far as a walk is concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    /// It begins a goroutine or a thread.
    Outermost,
    /// C or the kernel calls it. It saves their registers, in a frame that is not laid out like Go's.
    Foreign,
    /// A signal handler has made it look as if the interrupted instruction had called it.
    Injected,
    /// It leaves a goroutine for good.
    Scheduler,
    /// It has the runtime work for a goroutine, on the thread's own stack.
    System,
    /// It takes a call from C on the thread's stack, and makes it on the goroutine's.
    Callback,
    /// It may call C on another stack, or realign its own.
    Switch,
}

impl Role {
    fn of(function: &Function) -> Result<Self, Fault> {
        let traits = function.traits()?;
        if !traits.is_special && !traits.is_assembly {
            return Ok(Self::Ordinary);
        }
        let name = function.name()?;
        Ok(match name.strip_prefix(b"runtime.").unwrap_or(name) {
            b"crosscall2" | b"sigtramp" | b"cgoSigtramp" => Self::Foreign,
            name if name.starts_with(b"_rt0_") && name.ends_with(b"_lib") => Self::Foreign,
            _ if traits.is_top_frame => Self::Outermost,
            b"sigpanic" | b"asyncPreempt" | b"debugCallV2" => Self::Injected,
            _ if !traits.writes_sp => Self::Ordinary,
            b"mcall" | b"gogo" | b"clone" => Self::Scheduler,
            b"systemstack" | b"morestack" | b"switchToCrashStack0" => Self::System,
            b"cgocallback" => Self::Callback,
            _ => Self::Switch,
        })
    }
}

/// What the table says of an instruction.
#[derive(Clone, Copy)]
struct Site {
    /// The run-time address of the function.
    entry: u64,
    frame_size: u32,
    role: Role,
}

impl Site {
    #[inline(never)]
    fn at(space: &mut dyn Space, address: u64) -> Option<Self> {
        with_function(space, address, |function, distance| {
            Ok(Self {
                entry: address.wrapping_sub(distance.into()),
                frame_size: function.frame_size(distance)?,
                role: Role::of(function)?,
            })
        })
    }

    /// Writes the rule that holds unless the function has set the stack pointer.
    fn describe<A: Arch>(self, space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
        let (kind, source) = match self.role {
            Role::Foreign => return None,
            Role::Ordinary => (Kind::Call, Source::Go),
            Role::Outermost => (Kind::Outermost, Source::Go),
            _ => (Kind::Call, Source::GoRuntime),
        };
        let (word, bias) = (i32::from(A::WORD), i32::from(A::CFA_BIAS));
        let size = i32::try_from(self.frame_size).ok()?;
        let height = size.checked_add(if A::LINK.is_some() { bias } else { word })?;
        rule.reset(kind, source, A::IP);
        rule.head.cfa = RegisterRule::value(0, Base::Register(A::SP), height);
        rule.set(match A::LINK {
            None => RegisterRule::stored(A::IP, Base::Cfa, -word),
            Some(link) if size == 0 => RegisterRule::value(A::IP, Base::Register(link), 0),
            Some(_) => RegisterRule::stored(A::IP, Base::Cfa, -height),
        })?;
        for slot in slots_in(A::PRESERVED | A::PRESERVED_FLOATS) {
            if slot != A::SP && Some(slot) != goroutine_register::<A>() {
                rule.set(RegisterRule::unknown(slot))?;
            }
        }
        // The instruction that saves the frame pointer may follow the one that makes the frame.
        let (offset, saves): (_, &[&[u8]]) = match A::MACHINE {
            elf::EM_X86_64 => (-2 * word, &[b"\x48\x89\x6c\x24", b"\x48\x89\xac\x24"]),
            elf::EM_AARCH64 => (-height - word, &[b"\xfd\x83\x1f\xf8"]),
            _ => return Some(()),
        };
        let mut code = [0; 4];
        if at.is_exact {
            space.read_code(at.ip, &mut code);
        }
        if size == 0 || saves.contains(&&code[..]) {
            rule.keep(A::FP);
            return Some(());
        }
        rule.set(RegisterRule::stored(A::FP, Base::Cfa, offset))
    }
}

/// The register that points to the running goroutine. i386 has none.
fn goroutine_register<A: Arch>() -> Option<Slot> {
    Some(match A::MACHINE {
        elf::EM_X86_64 => 14,
        elf::EM_AARCH64 => 28,
        elf::EM_ARM => 10,
        elf::EM_PPC64 => 30,
        elf::EM_RISCV => 27,
        elf::EM_S390 => 13,
        _ => return None,
    })
}

/// Gives `read` the function at `address`, and the distance from its entry.
#[inline]
fn with_function<R>(
    space: &mut dyn Space,
    address: u64,
    read: impl FnOnce(&Function, u32) -> Result<R, Fault>,
) -> Option<R> {
    let mut module = space.loaded_module(address)?;
    if module.known_go_table().is_none() {
        module = space.module(address).filter(|_| space.may_allocate())?;
    }
    let table = module.go_table().ok()?;
    let offset = table.offset_of(module.link_address(address))?;
    let function = table.in_module(&module).function_at(offset);
    let result = function.and_then(|function| read(&function, offset - function.entry));
    result.map_err(|fault| module.note_in_go_table(fault)).ok()
}

#[inline(never)]
pub fn rule_at<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    Site::at(space, at.instruction())?.describe::<A>(space, at, rule)
}

/// Whether Go's table has the instruction. Its `.debug_frame` says less, and some of that is wrong.
pub fn covers(space: &mut dyn Space, address: u64) -> bool {
    Site::at(space, address).is_some()
}
