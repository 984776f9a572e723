//! libunwind's interface. `include/libunwind.h` declares it and `docs/libunwind.md` lists where it
//! differs.
//!
//! A cursor belongs to a `Target`: an address space and the argument for its accessors. Names,
//! procedure information and writes always go through the accessors, which a client may replace.
//! Walking bypasses them when they are known to be ours.

/// Exports a function under each of the given prefixes: `"_U"` for libunwind's generic names and
/// `"_UL"` for those of `UNW_LOCAL_ONLY`.
macro_rules! export {
    ($(#[doc = $doc:literal])* [] $($function:tt)*) => {};
    ($(#[doc = $doc:literal])* [$prefix:literal $(, $more:literal)?]
     fn $name:ident $parameters:tt $(-> $result:ty)? $body:block) => {
        const _: () = {
            $(#[doc = $doc])*
            #[unsafe(export_name = symbol!($prefix, $name))]
            unsafe extern "C" fn $name $parameters $(-> $result)? $body
        };
        export!([$($more)?] fn $name $parameters $(-> $result)? $body);
    };
}

macro_rules! symbol {
    ($prefix:literal, $name:ident) => {
        concat!(
            $prefix,
            crate::libunwind::processor::name!(),
            "_",
            stringify!($name)
        )
    };
}

mod abi;
mod address_space;
mod client;
mod coredump;
mod cursor;
mod dynamic;
mod float_access;
mod floats;
mod init;
#[cfg(all(feature = "libgcc", target_arch = "x86_64"))]
mod llvm;
mod local;
mod names;
mod naming;
mod procedures;
mod processor;
mod ptrace;
mod queries;
mod registers;
mod states;
mod tables;
mod target;
