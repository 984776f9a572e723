//! GHC's Libdw interface, with the same names and layouts as in its runtime system.
#![allow(non_snake_case)]

mod location;
mod session;
mod trace;
