//! GHC's Libdw interface. The comments on exported items become `include/outwards/libdw.h`.
#![allow(non_snake_case)]

mod location;
mod session;
mod trace;
