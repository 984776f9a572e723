//! Instructions and constants, fetched from memory that may be unreadable.

use crate::arch::effect::{
    Effect, Flow, Instruction, InstructionSet, LONGEST_INSTRUCTION, Reg, Sum, Target, Width,
};

const WINDOW: usize = 512;
/// Searching this many bytes takes as long as decoding one instruction.
const BYTES_A_UNIT: usize = 256;
/// Nothing is read from here on, so that the address after what was read never overflows.
const TOP: u64 = u64::MAX - 4095;

/// Fills the buffer from an address as far as it can, and says how far.
pub type ReadBytes<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> usize;

/// A window on memory. It is refilled in blocks, because a read may cost a system call.
pub struct Code<'a> {
    pub set: &'static InstructionSet,
    /// How many more instructions may be decoded. After that no memory seems readable.
    pub allowance: u32,
    read: ReadBytes<'a>,
    start: u64,
    length: usize,
    window: [u8; WINDOW],
}

impl<'a> Code<'a> {
    pub fn new(set: &'static InstructionSet, read: ReadBytes<'a>) -> Self {
        Self {
            set,
            allowance: u32::MAX,
            read,
            start: 0,
            length: 0,
            window: [0; _],
        }
    }

    pub fn instruction(&mut self, address: u64) -> Option<Instruction> {
        let decode = self.set.decode;
        if !address.is_multiple_of(self.set.alignment.into()) {
            return None;
        }
        self.allowance = self.allowance.checked_sub(1)?;
        let mut instruction = decode(self.bytes(address), address)?;
        if let Flow::Call(Target::Address(callee)) = instruction.flow
            && let Some(to) = self.address_thunk(callee)
        {
            let value = Sum::number(address.wrapping_add(instruction.length.into()) as i64);
            instruction.effects = [Effect::Set { to, value }].into_iter().collect();
            instruction.flow = Flow::Next;
        }
        Some(instruction)
    }

    /// The register in which a function hands back its own return address, if that is all it
    /// does. That is how position-independent code finds itself on i386.
    fn address_thunk(&mut self, callee: u64) -> Option<Reg> {
        let set = self.set;
        let mut bytes = [0; 4];
        if set.word != 4 || set.link.is_some() || self.copy(callee, &mut bytes) != bytes.len() {
            return None;
        }
        let load = (set.decode)(&bytes, callee)?;
        let then = (set.decode)(bytes.get(load.length.into()..)?, callee)?;
        match (&load.effects[..], then.flow) {
            (&[Effect::Load { to, from, .. }], Flow::Return { .. }) => {
                (from == Sum::of(set.stack_pointer, 0)).then_some(to)
            }
            _ => None,
        }
    }

    /// Fills the buffer as far as memory can be read, and says how far.
    pub fn copy(&mut self, address: u64, into: &mut [u8]) -> usize {
        if self.allowance == 0 {
            return 0;
        }
        self.allowance = (self.allowance).saturating_sub(1 + (into.len() / BYTES_A_UNIT) as u32);
        read_below_top(self.read, address, into)
    }

    /// The little-endian number at `address`.
    pub fn number(&mut self, address: u64, width: Width) -> Option<i64> {
        let mut bytes = [0; 8];
        let used = bytes
            .get_mut(..width.bytes.into())
            .filter(|used| !used.is_empty())?;
        if self.copy(address, used) != used.len() {
            return None;
        }
        let (number, spare) = (i64::from_le_bytes(bytes), 64 - 8 * width.bytes);
        Some(if width.signed {
            number << spare >> spare
        } else {
            number
        })
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.number(
            address,
            Width {
                bytes: self.set.word,
                signed: false,
            },
        )
        .map(|word| word as u64)
    }

    /// The lowest address, at most `distance` before `end`, at which readable memory is found.
    pub(crate) fn readable_before(&mut self, end: u64, distance: u64) -> u64 {
        let (mut low, mut high) = (end.saturating_sub(distance), end);
        let mut guess = low;
        while low < high {
            if self.bytes(guess).is_empty() {
                low = guess + 1;
            } else {
                high = guess;
            }
            guess = low.midpoint(high);
        }
        high
    }

    /// Drops the bits that an address does not have.
    pub fn address(&self, number: i64) -> u64 {
        number as u64 & (u64::MAX >> (64 - 8 * self.set.word))
    }

    /// The bytes from `address` on: enough for any instruction, if that many can be read.
    fn bytes(&mut self, address: u64) -> &[u8] {
        let offset = address.wrapping_sub(self.start);
        // A window that is not full holds all that can be read.
        let needed = if self.length == WINDOW {
            LONGEST_INSTRUCTION
        } else {
            1
        };
        if offset.saturating_add(needed as u64) <= self.length as u64 {
            return &self.window[offset as usize..self.length];
        }
        self.start = address;
        self.length = read_below_top(self.read, address, &mut self.window);
        &self.window[..self.length]
    }
}

fn read_below_top(read: ReadBytes, address: u64, into: &mut [u8]) -> usize {
    let length = TOP.saturating_sub(address).min(into.len() as u64) as usize;
    read(address, &mut into[..length]).min(length)
}
