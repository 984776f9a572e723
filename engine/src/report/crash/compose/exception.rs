//! The C++ exception for which a thread is terminating, by the layouts of the Itanium C++ ABI as
//! libstdc++ and libc++abi have them. Every read is checked.

use super::details::{Function, address_of, text, word};
use crate::report::crash::origins;
use crate::report::model::Exception;
use crate::space::{Local, Space};
use crate::symbols::demangle;
use crate::sys::side_stack::attempt;
use alloc::vec::Vec;

const WORD: u64 = size_of::<usize>() as u64;
const IS_ARM: bool = cfg!(target_arch = "arm");
/// An `_Unwind_Exception`, which the thrown object follows.
pub const UNWIND_SIZE: u64 = if IS_ARM { 88 } else { 32 };
/// From the `exceptionType` of a `__cxa_exception` to its `unwindHeader`.
const TYPE_TO_UNWIND: u64 = match (WORD, IS_ARM) {
    (8, _) => 80,
    (_, true) => 32,
    _ => 48,
};
/// What libc++abi has before `exceptionType`.
const LLVM_PREFIX: u64 = if WORD == 8 || IS_ARM { 2 * WORD } else { 0 };

/// `functions` are the calling thread's. An exception that is merely being handled does not count.
pub fn uncaught(functions: &[Function], is_abort: bool) -> Option<Exception<'static>> {
    let terminates = |&&(_, symbol): &&Function| {
        match symbol
            .split(|&byte| byte == b'.')
            .next()
            .unwrap_or_default()
        {
            b"_ZSt9terminatev"
            | b"_ZSt11__terminatePFvvE"
            | b"_ZN10__cxxabiv111__terminateEPFvvE" => true,
            // A stripped libc++abi shows nothing else on the way to `abort`.
            b"__cxa_throw"
            | b"__cxa_rethrow"
            | b"__cxa_rethrow_primary_exception"
            | b"__gxx_personality_v0" => is_abort,
            _ => false,
        }
    };
    let (runtime, _) = functions.iter().find(terminates)?;
    let get_globals = address_of(runtime, "__cxa_get_globals")?;
    // SAFETY: the function takes nothing. This thread has thrown, so its state exists already.
    let globals = unsafe { as_function(get_globals)(0) };
    let object = thrown_object(word(globals as u64)?)?;
    let class = word(object.checked_sub(UNWIND_SIZE + TYPE_TO_UNWIND)?)?;
    let name = name_of(class)?;
    let readable = demangle(&[b"_ZTS", &name[..]].concat());
    let readable = readable
        .as_ref()
        .and_then(|it| it.strip_prefix(b"typeinfo name for "));
    Some(Exception {
        kind: readable.unwrap_or(&name).into(),
        what: attempt(|| what(class, object))
            .flatten()
            .unwrap_or_default(),
        thrown_at: origins::of(object, &word),
    })
}

/// # Safety
/// There must be a function at `address` that takes a pointer or nothing, and returns a pointer.
unsafe fn as_function(address: u64) -> unsafe extern "C" fn(usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { core::mem::transmute(address as usize) }
}

/// From the newest of a thread's `caughtExceptions`, unless another language threw that.
fn thrown_object(header: u64) -> Option<u64> {
    [0, LLVM_PREFIX].into_iter().find_map(|prefix| {
        let (unwind, mut class) = (header.checked_add(prefix + TYPE_TO_UNWIND)?, [0; 8]);
        Local::new().read(unwind, &mut class).then_some(())?;
        object_of(unwind, class, &word)
    })
}

/// The C++ object that is thrown with the `_Unwind_Exception` at `unwind`, which begins with `class`.
pub fn object_of(unwind: u64, class: [u8; 8], word: &dyn Fn(u64) -> Option<u64>) -> Option<u64> {
    let type_at = unwind.checked_sub(TYPE_TO_UNWIND)?;
    // It is a number, except in GCC's runtime for Arm.
    let forms = [u64::from_ne_bytes(class).to_be_bytes(), class];
    // `std::rethrow_exception` throws a header that only points to the object.
    forms.into_iter().find_map(|form| match &form {
        b"GNUCC++\0" | b"CLNGC++\0" => Some(unwind + UNWIND_SIZE),
        b"GNUCC++\x01" => word(type_at),
        b"CLNGC++\x01" if LLVM_PREFIX == 0 => word(unwind - WORD),
        b"CLNGC++\x01" => word(type_at - WORD),
        _ => None,
    })
}

/// The mangled name in a `std::type_info`.
fn name_of(class: u64) -> Option<Vec<u8>> {
    let name = text(word(class.checked_add(WORD)?)?)?;
    Some(name.strip_prefix(b"*").unwrap_or(&name).into())
}

fn what(class: u64, object: u64) -> Option<Vec<u8>> {
    let base = standard_base(class, object, &mut 256)?;
    // It follows the two destructors.
    let method = word(word(base)?.checked_add(2 * WORD)?).filter(|&method| method != 0)?;
    // SAFETY: that is `what()`, of a live `std::exception`.
    text(unsafe { as_function(method)(base as usize) } as u64)
}

/// The `std::exception` within an object of a class, looking at no more than `budget` classes.
fn standard_base(class: u64, object: u64, budget: &mut u32) -> Option<u64> {
    const IS_VIRTUAL: isize = 1;
    *budget = budget.checked_sub(1)?;
    if name_of(class)? == b"St9exception" {
        return Some(object);
    }
    // A `type_info` has a class of its own, which tells how it lists the bases.
    match &name_of(word(word(class)?.checked_sub(WORD)?)?)?[..] {
        b"N10__cxxabiv120__si_class_type_infoE" | b"St19__iosfail_type_info" => {
            standard_base(word(class + 2 * WORD)?, object, budget)
        }
        b"N10__cxxabiv121__vmi_class_type_infoE" => {
            let mut count = [0; 4];
            Local::new()
                .read(class + 2 * WORD + 4, &mut count)
                .then_some(())?;
            (0..u32::from_ne_bytes(count).min(*budget)).find_map(|index| {
                let entry = class + 2 * WORD + 8 + u64::from(index) * 2 * WORD;
                let moved = |from: u64, by: isize| (from as usize).wrapping_add_signed(by) as u64;
                let place = word(entry + WORD)? as isize;
                let offset = match place & IS_VIRTUAL {
                    0 => place >> 8,
                    _ => word(moved(word(object)?, place >> 8))? as isize,
                };
                standard_base(word(entry)?, moved(object, offset), budget)
            })
        }
        _ => None,
    }
}
