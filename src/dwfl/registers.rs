//! The registers of a thread's first frame. Each is numbered by its slot.

use core::ffi::c_int;
use libc::pid_t;
use object::elf;
use outwards::Registers;
use outwards::internals::arch::{Arch, Processor, slots_in, with_arch};
use outwards::internals::space::foreign::{Status, Thread};
use outwards::internals::sys::syscall::Errno;
use outwards::internals::unwind::Frame;

/// Stands for the instruction pointer, which has no DWARF number on some processors.
pub const PC: c_int = -1;
/// Stands for the bits of a return address that are a signature, on AArch64.
pub const SIGNATURE: c_int = -2;

/// How many DWARF register numbers libdwfl accepts. Those without a slot are never known.
pub fn count<A: Arch>() -> u32 {
    match A::MACHINE {
        elf::EM_386 => 9,
        elf::EM_ARM => 16,
        elf::EM_X86_64 => 17,
        elf::EM_S390 => 32,
        elf::EM_RISCV => 66,
        elf::EM_AARCH64 => 97,
        _ => 145,
    }
}

pub fn of_stopped(thread: pid_t) -> Result<(Processor, Registers), Errno> {
    let status = Status::of_stopped(thread)?;
    Ok(of(status.processor(), &status.thread(thread)))
}

pub fn of(processor: Processor, thread: &Thread) -> (Processor, Registers) {
    let mut all = Registers::default();
    with_arch!(processor, |A| {
        let registers = thread.registers::<A>();
        for slot in slots_in(registers.known()) {
            all.set(slot, registers.get(slot).unwrap_or(0));
        }
    });
    (processor, all)
}

/// Asks for each register by its DWARF number. `read` gives `None` if it cannot be asked at all.
pub fn gather<A: Arch>(ip: u64, read: &dyn Fn(u32) -> Option<Option<u64>>) -> Option<Registers> {
    let mut all = Registers::default();
    for number in 0..count::<A>() {
        if let Some(slot) = A::slot(number as u16)
            && let Some(value) = read(number)?
        {
            all.set(slot, value);
        }
    }
    Some(all.with(A::IP, ip))
}

/// Sets `length` registers by their DWARF numbers. `None` if some number is out of range.
pub fn set<A: Arch>(
    registers: &mut Registers,
    first: c_int,
    length: u32,
    value: impl Fn(u32) -> u64,
) -> Option<()> {
    if (first, length) == (PC, 1) {
        registers.set(A::IP, value(0));
        return Some(());
    }
    let Ok(first) = u32::try_from(first) else {
        // libdw passes over a block that runs up to 0 or beyond.
        return (length == 0 || length >= first.unsigned_abs()).then_some(());
    };
    let end = first.checked_add(length)?;
    for number in first..end.min(count::<A>()) {
        if let Some(slot) = A::slot(number as u16) {
            registers.set(slot, value(number - first));
        }
    }
    (end <= count::<A>()).then_some(())
}

/// Without an instruction pointer, the walk starts at the return address.
pub fn first_frame<A: Arch>(registers: &Registers) -> Option<Frame<A>> {
    let mut frame: outwards::internals::arch::Registers<A> = registers.iter().collect();
    let ip = frame.get(A::IP).or_else(|| frame.get(A::LINK?))?;
    frame.set(A::IP, Some(A::code_address(ip)));
    Some(Frame::new(frame, true))
}
