//! What a signal's context tells a person: the registers by name, and the kind of a failed access.

use super::{Arch, Block, Host, Registers, host};
use alloc::vec::Vec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

const X86_64: &str = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags";
const I386: &str = "eax ebx ecx edx esi edi ebp esp eip eflags";
const AARCH64: &str = "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 \
                       x21 x22 x23 x24 x25 x26 x27 x28 x29 x30 sp pc pstate";
const ARM: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc cpsr";
const POWERPC: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 \
                       r21 r22 r23 r24 r25 r26 r27 r28 r29 r30 r31 nip lr ctr xer cr";
const RISCV64: &str = "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 \
                       s9 s10 s11 t3 t4 t5 t6";
const S390X: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 pswa pswm";

/// Each processor's registers, in the order in which they are shown.
pub const REGISTER_NAMES: [&str; 7] = [X86_64, I386, AARCH64, ARM, POWERPC, RISCV64, S390X];

/// The host's names, the slots of the first ones, and for the rest their words in a context's block.
const SHOWN: (&str, &[u8], &[u64]) = cfg_select! {
    target_arch = "x86_64" => (X86_64, &[0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16], &[22]),
    target_arch = "x86" => (I386, &[0, 3, 1, 2, 6, 7, 5, 4, 8], &[16]),
    target_arch = "aarch64" => (AARCH64, &super::runs::<33>(&[(0, 0..33)]), &[33]),
    target_arch = "arm" => (ARM, &super::runs::<16>(&[(0, 0..16)]), &[16]),
    target_arch = "riscv64" => (RISCV64, &super::runs::<32>(&[(0, 0..32)]), &[]),
    target_arch = "s390x" => (S390X, &super::runs::<17>(&[(0, 0..16), (16, 24..25)]), &[0]),
    _ => (POWERPC, &super::runs::<34>(&[(0, 0..34)]), &[35, 37, 38]),
};

/// A `ucontext_t` of this process.
pub struct Context<'a> {
    pub address: u64,
    /// Fills a buffer from an address, if all of that can be read.
    pub read: &'a dyn Fn(u64, &mut [u8]) -> bool,
}

impl Context<'_> {
    fn number(&self, address: u64, size: usize) -> Option<u64> {
        let bytes = &mut [0; 8][..size];
        (self.read)(address, bytes).then(|| Host::number(bytes))
    }

    /// A word that is counted from the start of the block of registers.
    fn word(&self, index: i64) -> Option<u64> {
        let size = usize::from(Host::WORD);
        let block = match host::CONTEXT_REGISTERS {
            Block::At(offset) => self.address + u64::from(offset),
            Block::Behind(offset) => self.number(self.address + u64::from(offset), size)?,
        };
        self.number(block.wrapping_add_signed(index * size as i64), size)
    }

    /// `general` are the context's own.
    pub fn named_registers(&self, general: &Registers<Host>) -> Vec<(&'static str, u64)> {
        let (names, slots, words) = SHOWN;
        let values = slots.iter().map(|&slot| general.get(slot));
        let values = values.chain(words.iter().map(|&index| self.word(index as i64)));
        let named = names.split(' ').zip(values);
        (named.filter_map(|(name, value)| Some((name, value?)))).collect()
    }

    /// For the context of a page fault, unless the kernel keeps the access to itself.
    pub fn access(&self) -> Option<Access> {
        const PAGE_FAULT: u64 = 14;
        let (is_fetch, is_write) = match Host::MACHINE {
            object::elf::EM_X86_64 | object::elf::EM_386 => {
                let (trap, error) = if Host::WORD == 8 { (25, 24) } else { (12, 13) };
                self.word(trap).filter(|&trap| trap == PAGE_FAULT)?;
                let error = self.word(error)?;
                (error & 1 << 4 != 0, error & 1 << 1 != 0)
            }
            object::elf::EM_ARM => {
                self.word(-3).filter(|&trap| trap == PAGE_FAULT)?;
                let status = self.word(-2)?;
                (status & 1 << 31 != 0, status & 1 << 11 != 0)
            }
            object::elf::EM_AARCH64 => {
                let syndrome = self.syndrome()?;
                match syndrome >> 26 & 0x3f {
                    0x20 => (true, false),
                    // Cache maintenance is marked as a write, and needs only to read.
                    0x24 => (false, syndrome & (1 << 8 | 1 << 6) == 1 << 6),
                    _ => return None,
                }
            }
            object::elf::EM_RISCV => (false, is_riscv_store(self.number(self.word(0)?, 2)?)?),
            object::elf::EM_S390 => return None,
            _ => match self.word(40)? & !0xf {
                0x400 => (true, false),
                // The bit of a store, on server processors and on embedded ones.
                0x300 => (false, self.word(42)? & (1 << 25 | 1 << 23) != 0),
                _ => return None,
            },
        };
        Some(match (is_fetch, is_write) {
            (true, _) => Access::Execute,
            (_, true) => Access::Write,
            _ => Access::Read,
        })
    }

    /// aarch64's ESR, which is in one of the records that follow the registers.
    fn syndrome(&self) -> Option<u64> {
        const ESR_MAGIC: u32 = 0x4553_5201;
        let mut record = self.address + super::aarch64::RECORDS;
        for _ in 0..8 {
            let header = self.number(record, 8).filter(|header| header >> 32 != 0)?;
            if header as u32 == ESR_MAGIC {
                return self.number(record + 8, 8);
            }
            record += header >> 32;
        }
        None
    }
}

/// By an instruction's first two bytes. `None` for one that may both load and store, or do neither.
fn is_riscv_store(instruction: u64) -> Option<bool> {
    match (instruction & 3, instruction & 0x7f, instruction >> 13) {
        (3, 0x03 | 0x07, _) | (0 | 2, _, 1..=3) => Some(false),
        (3, 0x23 | 0x27, _) | (0 | 2, _, 5..=7) => Some(true),
        _ => None,
    }
}
