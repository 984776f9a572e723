//! A file is what it contains, wherever it was found, and goes with its session.

use crate::harness::{Build, NO_EH_FRAME, Run, scratch, target};
use std::fs;

fn plugin(file: &str, name: &str, line: u32) -> Build {
    Build::shared_object("identity/plugin.c")
        .flags([format!("-DNAME={name}"), format!("-DLINE={line}")])
        .name(file)
}

fn objcopy(arguments: &str) {
    let path = Run::tool(target::toolchain().get_compiler().path())
        .arg("-print-prog-name=objcopy")
        .succeeds();
    Run::tool(path.trim()).args(arguments.split(' ')).succeeds();
}

/// Runs a program on plugins with build ids, and on plugins without.
fn run_both_ways(source: &str) {
    let program = Build::program(format!("identity/{source}")).build();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        plugin("one.so", "one", 100).flag(build_id).build();
        plugin("two.so", "two", 200).flag(build_id).build();
        let far = plugin("far.so", "far", 300);
        far.flags([build_id, "-DVALUE=2"]).build();
        program.run().succeeds();
    }
}

#[test]
fn plugins_that_are_reloaded() {
    run_both_ways("loads.c");
}

#[test]
fn sessions() {
    run_both_ways("sessions.c");
}

#[test]
fn debug_files_of_twins() {
    let with_id = |file| plugin(file, "one", 100).flag("-Wl,--build-id");
    with_id("one.so").build();
    objcopy("--strip-all one.so stripped.so");
    with_id("bare.so").flags(NO_EH_FRAME).build();
    objcopy("--only-keep-debug bare.so bare.debug");
    objcopy("--strip-all bare.so");
    for name in ["two", "one"] {
        let unit = Build::object("identity/plugin.c").name("split.o");
        let unit = unit.flags([&format!("-DNAME={name}"), "-DLINE=100", "-gsplit-dwarf"]);
        let split = Build::shared_object(unit.build()).name("split.so");
        split.flag("-Wl,--build-id").build();
        let folder = scratch();
        fs::rename(folder.join("split.dwo"), folder.join(format!("{name}.dwo"))).unwrap();
    }
    let program = Build::program("identity/companions.c").build();
    program.run().succeeds();
}

mod unemulated {
    use super::*;

    #[test]
    fn warm_plugins() {
        run_both_ways("quiet.c");
    }

    #[test]
    fn traced_processes() {
        run_both_ways("traced.c");
    }
}
