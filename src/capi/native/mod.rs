//! The native interface of outwards: stack traces for Linux.
//!
//! Calls return 0 or a reason for which a walk ended, or else a negative error. A struct that
//! begins with `size` may grow: set that to its `sizeof`, and zero the fields that you do not use.
#![allow(non_camel_case_types)]

mod arguments;
mod code;
mod core_file;
mod cursor;
mod frame;
mod lookup;
mod mapping;
mod print;
mod refresh;
mod registers;
mod sample;
mod signals;
mod space;
mod status;
mod trace;
mod walk;
