//! The part of elfutils' libdwfl that backtrace code uses. Only `liboutwards-dwfl.so` exports it.
#![allow(clippy::vec_box, reason = "clients keep the addresses of modules")]
#![allow(
    clippy::unused_unit,
    reason = "`export!` takes a result for every function"
)]

mod attachment;
mod cache;
mod elfutils;
mod error;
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
