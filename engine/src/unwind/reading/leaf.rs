//! Tells the table of a true leaf function from one whose author left the pushes out.

use crate::arch::Arch;
use crate::elf::Extent;
use crate::space::Space;
use crate::unwind::cache::verified::VerifiedKey;

/// A longer function is left to the reader, which looks only at the way to a return.
const LONGEST: u64 = 8192;
/// No instruction or signal trampoline is longer.
const LOOKAHEAD: usize = 16;

/// Whether no instruction of a function can move the stack pointer, or is a signal trampoline. That is found out once.
#[inline(never)]
pub fn is_leaf<A: Arch>(space: &mut dyn Space, function: Extent) -> bool {
    if function.size > LONGEST {
        return false;
    }
    let fact = space.key(function.address).map(VerifiedKey::leaf);
    if fact.is_some_and(VerifiedKey::is_known) {
        return true;
    }
    let (mut at, mut buffer) = (function.address, [0; 256]);
    while at < function.end() {
        let size = buffer.len().min((function.end() - at) as usize);
        if space.read_code(at, &mut buffer[..size]) < size {
            return false;
        }
        // What may go on beyond the buffer is left for the next turn.
        let is_last = at + size as u64 == function.end();
        let (mut rest, kept) = (&buffer[..size], if is_last { 0 } else { LOOKAHEAD });
        while rest.len() > kept {
            let is_trampoline = (A::SIGNAL_FRAMES.iter()).any(|it| rest.starts_with(it.code));
            match A::leaf_instruction(rest) {
                Some(length) if !is_trampoline => rest = &rest[length..],
                _ => return false,
            }
        }
        at += (size - rest.len()) as u64;
    }
    fact.inspect(|fact| fact.remember());
    true
}
