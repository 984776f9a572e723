//! The part of elfutils' libdwfl that backtrace code uses. Only `liboutwards-dwfl.so` exports it.
//!
//! In a process without libdw the handles are ours. In any other they are all libdw's, and
//! [`beside`] only speeds up some calls on them.
#![allow(clippy::vec_box, reason = "clients keep the addresses of modules")]
#![allow(
    clippy::unused_unit,
    reason = "`export!` takes a result for every function"
)]

mod attachment;
mod beside;
mod cache;
mod copies;
mod dump;
mod elfutils;
mod error;
mod export;
mod frame_calls;
mod frames;
mod handle;
mod inferior;
mod lookup;
mod messages;
mod module;
mod registers;
mod session;
mod spaces;
mod threads;

/// `DWARF_CB_OK`: a callback wants the next item.
const GO_ON: core::ffi::c_int = 0;
