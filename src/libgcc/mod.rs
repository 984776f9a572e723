//! libgcc's backtrace family and its calls for generated code. Exceptions stay with the unwinder
//! that the program brought, so whatever concerns them is passed on to it.

#[macro_use]
mod accessors;
mod backtrace;
mod call_sites;
mod context;
mod definitions;
mod frames;
mod llvm;
mod llvm_methods;
mod unwinder;
#[cfg(target_arch = "arm")]
mod virtual_registers;
