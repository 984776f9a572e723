//! Traces that are replayed from earlier ones.

use super::{build_relays_of_two_sizes, program, run_with_each_tracer};

#[test]
fn repeated_stacks() {
    build_relays_of_two_sizes(&["-Wl,--build-id"]);
    run_with_each_tracer(&program("repeated.c").build());
    let framed = ["-fno-omit-frame-pointer", "-DFRAME_POINTERS"];
    program("repeated.c").flags(framed).build().run().succeeds();
}
