//! libunwind's interface, by its own header.

use crate::harness::Build;

#[test]
fn generic_names_walk_this_process() {
    Build::program("libunwind/local.c").build().run().succeeds();
}

#[test]
fn local_names_walk_this_process() {
    let build = Build::program("libunwind/local.c").flag("-DUNW_LOCAL_ONLY");
    build.build().run().succeeds();
}
