//! libgcc's backtrace family and its calls for generated code. Exceptions stay with the unwinder
//! that the program brought, so whatever concerns them is passed on to it.

mod accessors;
mod backtrace;
mod definitions;
mod frames;
mod unwinder;
