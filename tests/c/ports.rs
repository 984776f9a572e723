//! What differs between processors and C libraries. `make test-cross` runs these on each.

use crate::harness::{Build, Link, NO_TABLES, target};

fn processors() -> Build {
    Build::program("ports/processors.c")
}

#[test]
fn with_tables() {
    for level in ["-O0", "-O2"] {
        processors().flag(level).build().run().succeeds();
    }
}

/// Without `-g` there is no `.debug_frame`, so on Arm only `.ARM.exidx` is left.
#[test]
fn each_kind_of_code() {
    let kinds: &[&[&str]] = match target::arch() {
        "aarch64" => &[
            &["-mbranch-protection=standard"],
            &["-mbranch-protection=pac-ret+leaf+b-key"],
        ],
        "armv7" => &[
            &["-marm"],
            &["-marm", "-O0"],
            &["-mthumb"],
            &["-mthumb", "-O0"],
        ],
        "s390x" => &[&["-mbackchain"], &["-mpacked-stack", "-march=z13"]],
        _ => &[&["-fno-omit-frame-pointer"]],
    };
    for flags in kinds {
        processors()
            .flag("-g0")
            .flags(*flags)
            .build()
            .run()
            .succeeds();
    }
}

/// Only `make test-cross` has these processors.
#[test]
#[ignore = "needs aarch64 or RISC-V"]
fn scalable_vectors() {
    let cpu = match target::arch() {
        "aarch64" => "max",
        _ => "rv64,v=true,vext_spec=v1.0,vlen=256",
    };
    let program = Build::program("ports/vectors.c").build();
    program.run().env("QEMU_CPU", cpu).succeeds();
}

#[test]
fn without_tables() {
    processors().flags(NO_TABLES).build().run().succeeds();
}

fn sample_ladder(flags: &[&str], least_whole: u32) {
    let signing = (target::arch() == "aarch64").then_some("-mbranch-protection=standard");
    for level in ["-O0", "-O2"] {
        let ladder = Build::object("ports/ladder.c").flag(level);
        let program = Build::program("ports/sampled.c")
            .source(ladder.flags(flags).flags(signing).build())
            .flag(format!("-DLEAST_WHOLE={least_whole}"));
        // Otherwise qemu delivers signals only at branches.
        program.build().run().env("QEMU_SINGLESTEP", "1").succeeds();
    }
}

#[test]
fn any_instruction_with_tables() {
    sample_ladder(&[], 100);
}

#[test]
fn any_instruction_without_tables() {
    sample_ladder(&NO_TABLES, 99);
}

#[test]
fn late_modules() {
    let program = Build::program("ports/late_modules.c").flags(["-rdynamic", "-ldl"]);
    let program = program.build();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let plugin = || Build::shared_object("ports/plugin.c").flag(build_id);
        plugin().build();
        for (name, flag) in [
            ("second.so", "-Dcall_back=ring_back"),
            ("placed.so", "-Wl,-Ttext-segment=0x20000000"),
            ("unbound.so", "-DUNBOUND"),
        ] {
            plugin().name(name).flag(flag).build();
        }
        program.run().succeeds();
    }
}

mod libunwind {
    use super::*;

    #[test]
    fn resuming_restores_floating_point_registers() {
        Build::program("ports/resume_floats.c")
            .build()
            .run()
            .succeeds();
    }

    /// `scripts/test-cross` unpacks Debian's headers for the target, and says where.
    #[test]
    #[ignore = "needs the target's libunwind-dev"]
    fn debians_headers_agree_and_serve() {
        let theirs = std::env::var("OUTWARDS_TEST_LIBUNWIND_HEADERS").unwrap();
        let layout = Build::program("ports/libunwind_layout.c").link(Link::None);
        // Quoted names are looked up beside the file that names them, and the guard is the same.
        let include = ["-include".into(), format!("{theirs}/libunwind.h")];
        let their_layout = layout.clone().flags(["-w", "-I", &theirs]).flags(&include);
        assert_eq!(
            layout.build().run().succeeds(),
            their_layout.build().run().succeeds()
        );

        let client = Build::program("ports/libunwind_client.c").flags(["-w", "-I", &theirs]);
        client
            .flag("-DUNW_LOCAL_ONLY")
            .flags(&include)
            .build()
            .run()
            .succeeds();
    }
}
