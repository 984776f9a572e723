//! The native interface. The comments on exported items become `include/outwards.h`.
#![allow(non_camel_case_types)]

mod arguments;
mod code;
mod cursor;
mod frame;
mod lookup;
mod registers;
mod space;
mod status;
mod trace;
