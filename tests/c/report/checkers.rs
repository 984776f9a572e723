//! Programs under tools that change how calls are bound: the sanitizers, Valgrind and the loader's settings.

use crate::harness::{Build, Link, Run, shared_library, throw_library};
use crate::throw::preloads;

const PRINTED: &str =
    "handled\nown action\nhandled\nwaited\ntraced\nclean\ntraced\n768\nfinished\n";

fn program() -> Build {
    Build::program("report/checked.cc").link(Link::None)
}

#[track_caller]
fn assert_unchanged(run: Run) {
    let output = run.output();
    assert!(output.status.success(), "{output}");
    assert_eq!(
        (&*output.stdout, &*output.stderr),
        (PRINTED, ""),
        "{output}"
    );
}

/// With reports off and on, and then with a crash.
fn check(run: &dyn Fn() -> Run) {
    let reporting = || run().env("OUTWARDS_SIGNALS", "fatal");
    assert_unchanged(run());
    assert_unchanged(reporting());
    let output = reporting().arg("abort").output();
    assert_eq!(output.signal(), Some(libc::SIGABRT), "{output}");
    assert_eq!(output.stderr.matches(" gives_up ").count(), 1, "{output}");
}

/// The loader searches a sanitizer's library after one that is preloaded, and before one that is linked.
#[test]
fn sanitizers_and_either_library_leave_each_other_alone() {
    for flags in [
        &["-fsanitize=address"][..],
        &["-fsanitize=address", "-static-libasan"],
        &["-fsanitize=thread"],
        &["-fsanitize=leak"],
    ] {
        let alone = program().flags(flags).build();
        assert_unchanged(alone.run());
        check(&|| alone.run().preload());
        for libraries in preloads() {
            check(&|| alone.run().preload_only(&libraries));
        }
        for library in [&*shared_library(), throw_library()] {
            let path = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
            let linked = program().flags(flags).name("linked").flag(path);
            let linked = linked.flag("-Wl,--no-as-needed").flag(library).build();
            check(&|| linked.run());
        }
    }
}

#[test]
fn memcheck_finds_no_error_of_ours() {
    let program = program().build();
    for library in [&*shared_library(), throw_library()] {
        let valgrind = || Run::tool("valgrind").args(["--quiet", "--vgdb=no"]);
        check(&|| valgrind().arg(&program).preload_only(library));
    }
}

#[test]
fn the_loaders_settings_change_nothing() {
    let program = program().build();
    let auditor = Build::shared_object("report/auditor.c")
        .link(Link::None)
        .build();
    for library in [&*shared_library(), throw_library()] {
        let run = || program.run().preload_only(library);
        check(&|| run().env("LD_AUDIT", &auditor));
        for name in ["LD_BIND_NOW", "LD_BIND_NOT", "LD_DYNAMIC_WEAK"] {
            check(&|| run().env(name, "1"));
        }
    }
}
