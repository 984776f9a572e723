//! Every exported symbol, one module for each interface.
