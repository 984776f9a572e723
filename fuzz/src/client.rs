//! A client of the engine, and the made-up threads that it walks.

use outwards::internals::sys::signal_stack;
use outwards::{
    AddressSpace, Architecture, Backtrace, Error, Format, Frame, Mapping, Registers, Session,
    SpaceOptions, Start, Style, WalkOptions,
};
use std::path::Path;

const MOST_FRAMES: usize = 10;

pub fn style(choice: usize) -> Style {
    [Format::Text, Format::Json, Format::Valgrind, Format::Xml][choice % 4].into()
}

/// In a session of its own, so that nothing outlasts it.
pub struct Space(pub AddressSpace);

impl Space {
    pub fn new(arch: u32) -> Option<Self> {
        Self::made_by(|session, options| session.space(Architecture::from_elf(arch)?, options))
    }

    pub fn of_core(path: &str) -> Option<Self> {
        Self::made_by(|session, options| session.open_core(path, options))
    }

    fn made_by(
        make: impl FnOnce(Session, SpaceOptions) -> Result<AddressSpace, Error>,
    ) -> Option<Self> {
        // The fuzzer can report an overflow only from a signal stack.
        signal_stack::provide();
        let mut options = SpaceOptions::default();
        // Nothing lies beneath it, so results do not depend on the machine's files.
        options.root = Some(Path::new("/dev/null"));
        make(Session::new().unwrap(), options).ok().map(Self)
    }

    pub fn map(&mut self, start: u64, length: u64, file_offset: u64, file: &[u8]) {
        let mut mapping = Mapping::new(
            start..start.wrapping_add(length),
            file_offset,
            Path::new("/input"),
        );
        mapping.contents = file;
        let _ = self.0.add_mapping(&mapping);
    }

    /// Walks with empty caches, with full ones, and with a cursor that wants every register.
    pub fn walk(&self, registers: &Registers, stack: Option<&Stack>, flags: u8) -> Vec<Frame> {
        let mut options = WalkOptions::default();
        options.is_from_return_address = flags & 1 != 0;
        let start = stack.map_or(
            Start::Registers(registers),
            |&Stack { start, ref bytes }| {
                options.stack = start..start.saturating_add(bytes.len() as u64);
                Start::CopiedStack {
                    registers,
                    address: start,
                    bytes,
                }
            },
        );
        let (mut frames, mut count) = (vec![Frame::default(); MOST_FRAMES], 0);
        for _ in 0..2 {
            count = self
                .0
                .trace(start, &options, &mut frames)
                .map_or(0, |(count, _)| count);
        }
        if let Ok(mut cursor) = self.0.cursor(start, &options) {
            for index in 0..MOST_FRAMES {
                if cursor.next_frame().is_err() {
                    break;
                }
                if index % 3 == 2 {
                    cursor.registers();
                }
            }
        }
        frames.truncate(count);
        frames
    }

    /// Names the frames, in the format that `choice` picks.
    pub fn print(&self, frames: &[Frame], choice: usize) {
        Backtrace::of_frames(Some(&self.0), frames, None)
            .format(style(choice))
            .unwrap();
    }
}

/// What [`Architecture::from_elf`] takes.
#[derive(Clone, Copy)]
pub struct Arch(pub u32);

impl Arch {
    pub const fn new(machine: u16, class: u8, data: u8) -> Self {
        Self(machine as u32 | (class as u32) << 16 | (data as u32) << 24)
    }

    pub fn word_size(self) -> usize {
        if (self.0 >> 16) as u8 == 2 { 8 } else { 4 }
    }

    pub fn last_address(self) -> u64 {
        u64::MAX >> (64 - 8 * self.word_size())
    }

    /// Appends the low `size` bytes of a number.
    pub fn put(self, into: &mut Vec<u8>, number: u64, size: usize) {
        match self.0 >> 24 {
            2 => into.extend(&number.to_be_bytes()[8 - size..]),
            _ => into.extend(&number.to_le_bytes()[..size]),
        }
    }
}

pub struct Stack {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Stack {
    pub fn new(arch: Arch, start: u64, words: impl Iterator<Item = u64>) -> Self {
        let mut bytes = Vec::new();
        words.for_each(|word| arch.put(&mut bytes, word, arch.word_size()));
        Self { start, bytes }
    }

    /// A usual place for a stack of `size` bytes, or one at an end of the address space.
    pub fn place(arch: Arch, choice: u8, size: u64) -> u64 {
        match choice % 8 {
            0 => 0,
            1 => (arch.last_address() - size) & !7,
            _ => 0x7000_0000,
        }
    }

    /// Registers that stand at `ip` and at the start of the stack.
    pub fn registers(&self, ip: u64, mut next: impl FnMut() -> u64) -> Registers {
        let numbers = (0..32).chain([Registers::LINK, Registers::FP, Registers::SP, Registers::IP]);
        let registers = numbers.fold(Registers::default(), |all, number| all.with(number, next()));
        registers
            .with(Registers::IP, ip)
            .with(Registers::SP, self.start)
    }
}

/// Makes of two bytes a word such as stacks and registers hold.
pub fn word([kind, offset]: [u8; 2], code: u64, stack: u64) -> u64 {
    let far = u64::from(kind >> 3) << 8 | u64::from(offset);
    match kind % 8 {
        0..=2 => code.wrapping_add(far),
        3..=5 => stack.wrapping_add(8 * far),
        6 => far,
        _ => (offset as i8 as u64).rotate_left(2 * u32::from(kind >> 3)),
    }
}
