//! Every exported symbol, one module for each interface. These check and convert arguments, and
//! hold no algorithm.

mod flat;
mod libdw;
mod load;
mod native;
mod start;
