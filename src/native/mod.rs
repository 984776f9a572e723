//! The native interface of outwards: stack traces for Linux.
//!
//! Calls return 0 or a reason for which a walk ended, or else a negative error. Later versions may
//! add reasons and errors. A struct that begins with `size` may grow: set that to its `sizeof`, and
//! zero the fields that you do not use. Any thread may make any call, unless its comment says more.
#![allow(non_camel_case_types)]

// The header follows this order.
mod status;

mod frame;

mod trace;

mod lookup;

mod print;

mod signals;

mod annotations;

mod cursor;

mod registers;

mod code;

mod interpreter;

mod refresh;

mod session;

mod space;

mod mapping;

mod space_code;

mod sample;

mod threads;

mod arguments;
