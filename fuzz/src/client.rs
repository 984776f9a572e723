//! A client of the C interface, and the made-up threads that it walks.

use crate::header::*;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

const MOST_FRAMES: usize = 10;

/// A descriptor that swallows what is printed.
pub fn sink() -> c_int {
    static SINK: LazyLock<File> = LazyLock::new(|| File::create("/dev/null").unwrap());
    SINK.as_raw_fd()
}

pub fn print_options(choice: usize) -> PrintOptions {
    PrintOptions {
        size: size_of::<PrintOptions>(),
        format: choice as u32 % FORMAT_COUNT,
        flags: 0,
    }
}

/// In a session of its own, so that nothing outlasts it.
pub struct Space(Handle);

impl Space {
    pub fn new(arch: u32) -> Option<Self> {
        // SAFETY: the options are valid.
        Self::made_by(|options, space| unsafe { outwards_space_create(arch, options, space) })
    }

    pub fn of_core(path: &CStr) -> Option<Self> {
        // SAFETY: the path and the options are valid.
        Self::made_by(|options, space| unsafe {
            outwards_space_open_core(path.as_ptr(), options, space)
        })
    }

    fn made_by(make: impl FnOnce(&SpaceOptions, &mut Handle) -> c_int) -> Option<Self> {
        // The fuzzer can report an overflow only from a signal stack.
        outwards_prepare_thread();
        let mut space = Self(null_mut());
        let mut options = SpaceOptions {
            size: size_of::<SpaceOptions>(),
            // Nothing lies beneath it, so results do not depend on the machine's files.
            root: c"/dev/null".as_ptr(),
            program: null(),
            session: null_mut(),
        };
        // SAFETY: the session is released once, and the space keeps it alive.
        let status = unsafe {
            assert_eq!(outwards_session_create(&mut options.session), 0);
            let status = make(&options, &mut space.0);
            outwards_session_release(options.session);
            status
        };
        (status == 0).then_some(space)
    }

    pub fn map(&self, start: u64, length: u64, file_offset: u64, file: &[u8]) {
        let mapping = Mapping {
            size: size_of::<Mapping>(),
            start,
            length,
            file_offset,
            path: c"/input".as_ptr(),
            contents: file.as_ptr(),
            contents_size: file.len(),
            ..Mapping::default()
        };
        // SAFETY: the pointers are valid.
        unsafe { outwards_space_add_mapping(self.0, &mapping) };
    }

    pub fn thread(&self, index: usize) -> Option<Registers> {
        let mut thread = Thread {
            size: size_of::<Thread>(),
            id_and_signal: [0; 2],
            registers: no_registers(),
        };
        // SAFETY: the space is valid.
        (unsafe { outwards_space_thread(self.0, index, &mut thread) } == 0)
            .then_some(thread.registers)
    }

    /// Walks with empty caches, with full ones, and with a cursor that wants every register.
    pub fn walk(&self, registers: &Registers, stack: Option<&Stack>, flags: u64) -> Vec<Frame> {
        let mut options = WalkOptions {
            size: size_of::<WalkOptions>(),
            flags,
            ..WalkOptions::default()
        };
        if let Some(Stack { start, bytes }) = stack {
            options.stack_start = *start;
            options.stack_end = start.saturating_add(bytes.len() as u64);
            options.stack_copy = bytes.as_ptr();
        }
        let (mut frames, mut count) = (vec![Frame::default(); MOST_FRAMES], 0);
        let (mut cursor, mut frame) = ([0; _], Frame::default());
        // SAFETY: the buffer has that capacity, and the stack outlasts the cursor.
        unsafe {
            for _ in 0..2 {
                let into = frames.as_mut_ptr();
                outwards_trace_registers(
                    self.0,
                    registers,
                    &options,
                    into,
                    MOST_FRAMES,
                    &mut count,
                );
            }
            outwards_cursor_init_registers(&mut cursor, self.0, registers, &options);
            for index in 0..MOST_FRAMES {
                if outwards_cursor_next(&mut cursor, &mut frame) != 0 {
                    break;
                }
                if index % 3 == 2 {
                    outwards_cursor_registers(&mut cursor, &mut no_registers());
                }
            }
        }
        frames.truncate(count);
        frames
    }

    /// Names the frames, in the format that `choice` picks.
    pub fn print(&self, frames: &[Frame], choice: usize) {
        let options = print_options(choice);
        // SAFETY: there are that many frames.
        unsafe { outwards_print(self.0, frames.as_ptr(), frames.len(), 0, &options, sink()) };
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        // SAFETY: nothing that came from the space is kept.
        unsafe { outwards_space_destroy(self.0) };
    }
}

fn no_registers() -> Registers {
    Registers {
        mask: 0,
        values: [0; _],
    }
}

/// An `OUTWARDS_ARCH_` value.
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
        let mut registers = no_registers();
        for number in (0..32).chain([LINK, FP, SP, IP]) {
            registers.values[number] = next();
            registers.mask |= 1 << number;
        }
        (registers.values[IP], registers.values[SP]) = (ip, self.start);
        registers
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
