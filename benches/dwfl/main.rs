//! Times `liboutwards-dwfl.so` beside elfutils' libdw, on x86-64.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;

use harness::{Build, Link, dwfl_library, root};

fn main() {
    let program = Build::program(root().join("benches/dwfl/measure.c"))
        .link(Link::None)
        .name("dwfl")
        .build();
    print!("{}", program.run().arg(dwfl_library()).succeeds());
}
