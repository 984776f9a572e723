//! Reading and writing a frame's registers, and resuming it.

use super::abi::{BAD_REGISTER, INVALID, Outcome, READ_ONLY_REGISTER, Word, code, outcome};
use super::cursor::{CursorPointer, UnwCursor};
use super::processor;
use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use outwards::internals::arch::{Arch, Host, Registers, Slot, slots_in};
use outwards::internals::space::Space;
use outwards::internals::unwind::rule::Rule;
use outwards::internals::unwind::{Position, RegisterLocation, procedure, rule_at};

/// `unw_save_loc_t` without its last member, which some releases lack.
#[repr(C)]
struct SaveLocation {
    kind: c_int,
    place: SavePlace,
}

#[repr(C)]
union SavePlace {
    address: Word,
    register: c_int,
}

const SAVED_NOWHERE: c_int = 0;
const SAVED_IN_MEMORY: c_int = 1;
const SAVED_IN_REGISTER: c_int = 2;

impl UnwCursor {
    fn store_register(&mut self, number: c_int, value: &mut MaybeUninit<Word>) -> c_int {
        let found = match processor::cursor_slot(number) {
            None if cfg!(target_arch = "riscv64") && number == 0 => Ok(0),
            None => Err(BAD_REGISTER),
            Some(Host::IP) if self.has_ended => Ok(0),
            Some(Host::IP) => Ok(self.cursor.position().ip as Word),
            Some(Host::SP) => Ok(self.cursor.position().sp as Word),
            Some(slot) => match self.value_and_home(slot) {
                (Some(value), _) => Ok(value as Word),
                (None, RegisterLocation::Register(original)) => {
                    self.target.access_register(original, None)
                }
                (None, _) => Err(BAD_REGISTER),
            },
        };
        code(found.map(|found| _ = value.write(found)))
    }

    fn value_and_home(&mut self, slot: Slot) -> (Option<u64>, RegisterLocation) {
        self.with_space(|cursor, space| {
            let frame = cursor.frame(space);
            (frame.registers.get(slot), frame.home(slot))
        })
    }

    /// Also writes the register's home, so that the frame sees the value when its callee returns.
    fn set_register(&mut self, number: c_int, value: Word) -> Outcome {
        let slot = processor::cursor_slot(number).ok_or(BAD_REGISTER)?;
        if processor::READ_ONLY_SLOTS >> slot & 1 != 0 {
            return Err(READ_ONLY_REGISTER);
        }
        let (_, home) = self.value_and_home(slot);
        match home {
            _ if processor::EXCEPTION_SLOTS >> slot & 1 != 0 => value,
            RegisterLocation::Memory(address) => self.target.access_memory(address, Some(value))?,
            RegisterLocation::Register(original) => {
                self.target.access_register(original, Some(value))?
            }
            RegisterLocation::Nowhere => value,
        };
        let mut is_exact = self.cursor.position().is_exact;
        if slot == Host::IP {
            is_exact |= self.prepare_for_address(value as u64, home);
        }
        self.with_space(|cursor, space| {
            cursor.edit(space, |frame| {
                // On aarch64 one number stands for both the address and the link register.
                for slot in processor::slot(number).into_iter().chain([slot]) {
                    frame.registers.set(slot, Some(value as u64));
                }
                frame.is_exact = is_exact;
            })
        });
        Ok(())
    }

    /// Notes what the frame leaves behind when it moves to `address`. Returns whether that is the
    /// start of a function which a client picks with a fresh cursor, and so no return address.
    fn prepare_for_address(&mut self, address: u64, home: RegisterLocation) -> bool {
        let from = self.cursor.position();
        self.has_ended = false;
        if home == RegisterLocation::Register(Host::IP) {
            return self.with_space(|_, mut space| procedure::start::<Host>(&mut space, address))
                == Some(address);
        }
        if address != from.ip && self.abandoned_arguments == 0 {
            self.abandoned_arguments = self.with_space(|_, space| arguments_size(space, from));
        }
        false
    }

    /// A register that is still where the walk began is, to a client of the local names, in the
    /// context.
    fn store_location(
        &mut self,
        number: c_int,
        shows_context: bool,
        into: &mut MaybeUninit<SaveLocation>,
    ) -> c_int {
        let home = processor::cursor_slot(number).map_or(RegisterLocation::Nowhere, |slot| {
            self.value_and_home(slot).1
        });
        let mut place = SavePlace { address: 0 };
        let kind = match home {
            RegisterLocation::Memory(address) => {
                place.address = address as Word;
                Some(SAVED_IN_MEMORY)
            }
            RegisterLocation::Register(slot)
                if shows_context && self.target.space.is_this_process() =>
            {
                // SAFETY: in this process the argument is a context.
                unsafe { processor::context_place(self.target.argument, slot) }.map(|register| {
                    place.address = register as Word;
                    SAVED_IN_MEMORY
                })
            }
            RegisterLocation::Register(slot) => processor::number(slot).map(|number| {
                place.register = number;
                SAVED_IN_REGISTER
            }),
            RegisterLocation::Nowhere => None,
        };
        let kind = kind.unwrap_or(SAVED_NOWHERE);
        into.write(SaveLocation { kind, place });
        0
    }

    /// The registers with which the frame goes on.
    pub fn resumed_registers(&mut self) -> Registers<Host> {
        self.fetch_registers();
        let mut registers = self.with_space(|cursor, space| cursor.frame(space).registers);
        let sp = self.cursor.position().sp;
        registers.set(Host::SP, sp.checked_add(self.abandoned_arguments.into()));
        registers
    }

    fn resume(&mut self) -> Outcome {
        let target = self.target;
        let resume = target.accessors().resume.ok_or(INVALID)?;
        if self.has_ended {
            return Err(INVALID);
        }
        if !target.space.is_this_process() {
            self.establish_floats();
            let registers = self.resumed_registers();
            for slot in
                slots_in(registers.known()).filter(|&slot| processor::number(slot).is_some())
            {
                target.access_register(slot, registers.get(slot).map(|value| value as Word))?;
            }
        }
        // SAFETY: the client's promise when it set the cursor up.
        outcome(unsafe {
            resume(
                target.space.handle(),
                core::ptr::from_mut(self).cast(),
                target.argument,
            )
        })
    }
}

#[inline(never)]
pub fn arguments_size(space: &mut dyn Space, at: Position) -> u32 {
    let mut rule = Rule::blank();
    rule_at::<Host>(space, at, &mut rule).map_or(0, |()| rule.head.arguments_size)
}

/// Apart, and with the same convention, so that the common case needs no frame.
#[inline(never)]
extern "C" fn get_any_register(
    cursor: CursorPointer,
    number: c_int,
    value: &mut MaybeUninit<Word>,
) -> c_int {
    cursor.with(|walk| walk.store_register(number, value))
}

export! {
    ["_U", "_UL"] fn get_reg(cursor: CursorPointer, number: c_int, value: &mut MaybeUninit<Word>) -> c_int {
        // Nearly every call is for the instruction pointer.
        if processor::cursor_slot(number) == Some(Host::IP)
            && let Some(walk) = cursor.local().filter(|walk| !walk.has_ended)
        {
            value.write(walk.cursor.position().ip as Word);
            return 0;
        }
        get_any_register(cursor, number, value)
    }
}

export! {
    ["_U", "_UL"] fn set_reg(cursor: CursorPointer, number: c_int, value: Word) -> c_int {
        cursor.with(|walk| code(walk.set_register(number, value)))
    }
}

export! {
    ["_U"] fn get_save_loc(cursor: CursorPointer, number: c_int, into: &mut MaybeUninit<SaveLocation>) -> c_int {
        cursor.with(|walk| walk.store_location(number, false, into))
    }
}

export! {
    ["_UL"] fn get_save_loc(cursor: CursorPointer, number: c_int, into: &mut MaybeUninit<SaveLocation>) -> c_int {
        cursor.with(|walk| walk.store_location(number, true, into))
    }
}

export! {
    ["_U", "_UL"] fn resume(cursor: CursorPointer) -> c_int {
        cursor.with(|walk| code(walk.resume()))
    }
}

export! {
    ["_U"] fn is_fpreg(number: c_int) -> c_int {
        processor::is_floating_point(number).into()
    }
}

export! {
    ["_U"] fn regname(number: c_int) -> *const c_char {
        let name = usize::try_from(number)
            .ok()
            .and_then(|index| processor::REGISTER_NAMES.get(index));
        name.unwrap_or(&c"???").as_ptr()
    }
}
