//! libgcc's backtrace family and its calls for generated code. Exceptions stay with the unwinder
//! that the program brought, so whatever concerns them is passed on to it, unless the throw library
//! leads them to `throw`.

mod accessible;
#[macro_use]
mod accessors;
mod backtrace;
mod call_sites;
mod context;
mod definitions;
mod frames;
mod llvm;
mod llvm_methods;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod throw;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod throw_context;
mod unwinder;
#[cfg(target_arch = "arm")]
mod virtual_registers;
