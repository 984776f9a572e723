//! The forms that debug information is shipped in.

use super::*;

#[track_caller]
fn everything_from(build: Build) {
    build.build();
    expect(tally_sample(), EVERYTHING, "");
}

fn build_id() -> String {
    let notes = binutil("readelf").args(["-n", "sample.so"]).succeeds();
    notes
        .split_once("Build ID: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn each_dwarf_version() {
    for flags in [
        "-gdwarf-2",
        "-gdwarf-3",
        "-gdwarf-4",
        "-gdwarf-5",
        "-g1",
        "-g3",
        "-O0",
        "-flto",
    ] {
        everything_from(sample(flags));
    }
}

#[test]
fn dwarf_with_64_bit_offsets() {
    everything_from(sample("-gdwarf-4 -gdwarf64"));
    everything_from(sample("-gdwarf-5 -gdwarf64"));
}

#[test]
fn zlib_sections() {
    for flags in [
        "-gdwarf-4 -gz=zlib",
        "-gdwarf-5 -gz=zlib",
        "-Wl,--compress-debug-sections=zlib-gnu",
    ] {
        everything_from(sample(flags));
    }
}

#[test]
fn no_address_ranges() {
    for flags in [
        "-gdwarf-5",
        "-gdwarf-4 -ffunction-sections",
        "-gdwarf-2 -gstrict-dwarf -ffunction-sections",
    ] {
        sample(flags).build();
        tools("objcopy -R .debug_aranges sample.so");
        let counts = tally_sample().succeeds();
        assert!(
            counts.starts_with("functions=6 lines=6"),
            "{flags}: {counts}"
        );
    }
}

#[test]
fn discarded_code() {
    // Without separate code, address 0 lies in the executable segment.
    everything_from(sample(
        "-DDEAD_CODE -ffunction-sections -Wl,--gc-sections,-z,noseparate-code",
    ));
}

#[test]
fn stripped() {
    sample("").build();
    tools("strip --strip-debug sample.so");
    expect(tally_sample(), FUNCTIONS_ONLY, "is missing");
    tools("strip sample.so");
    expect(tally_sample(), EXPORTED_ONLY, "is missing");
    sample("-s -Wl,--hash-style=sysv").build();
    expect(tally_sample(), EXPORTED_ONLY, "is missing");
}

#[test]
fn debug_link() {
    for flags in ["", "-Wl,--build-id=none"] {
        sample(flags).build();
        separate();
        expect(tally_sample(), EVERYTHING, "");
        move_to("sample.debug", ".debug/sample.debug");
        expect(tally_sample(), EVERYTHING, "");
        move_to(".debug/sample.debug", "extra/sample.debug");
        expect(
            tally_sample().env("OUTWARDS_DEBUG_PATH", "/absent:: extra/ "),
            EVERYTHING,
            "",
        );
    }
}

#[test]
fn debug_link_behind_a_symbolic_link() {
    sample("").build();
    separate();
    move_to("sample.so", "real/sample.so.1");
    move_to("sample.debug", "real/sample.debug");
    tools("ln -s real/sample.so.1 sample.so");
    expect(tally_sample(), EVERYTHING, "");
}

#[test]
fn debug_file_by_build_id() {
    sample("").build();
    separate();
    let id = build_id();
    let in_tree = format!("tree/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    move_to("sample.debug", &in_tree);
    expect(tally_sample(), EXPORTED_ONLY, "is missing");
    expect(
        tally_sample().env("OUTWARDS_DEBUG_PATH", scratch().join("tree")),
        EVERYTHING,
        "",
    );
    move_to(&in_tree, format!(".cache/debuginfod_client/{id}/debuginfo"));
    expect(tally_sample(), EVERYTHING, "");
    // The build id is in memory, so the file itself is not needed.
    expect(
        tally("load ./sample.so remove sample.so run"),
        EVERYTHING,
        "",
    );
}

#[test]
fn split_dwarf() {
    for flags in [
        "-gdwarf-4",
        "-gdwarf-5",
        "-gdwarf-5 -ffunction-sections -fdebug-types-section",
    ] {
        everything_from(sample(flags).flag("-gsplit-dwarf"));
    }
    tools("find . -name *.dwo -delete");
    expect(tally_sample(), NO_INLINED_CALLS, ".dwo is missing");
}

#[test]
fn relative_path_after_chdir() {
    sample("").build();
    expect(tally("load ./sample.so chdir / run"), EVERYTHING, "");
}

#[test]
fn program_deleted_or_replaced() {
    for flags in ["-pie -fPIE -Wl,--build-id", "-no-pie -Wl,--build-id=none"] {
        let program = Build::program("symbols/tally.c")
            .source("symbols/sample.c")
            .source("symbols/sample_other.c")
            .flags(flags.split(' '));
        program.build();
        expect(tally("remove tally run"), EVERYTHING, "");
        program.build();
        program.flag("-O0").name("newer").build();
        expect(tally("rename newer tally run"), EVERYTHING, "");
    }
}

#[test]
fn program_run_by_the_loader() {
    let program = Build::program("symbols/tally.c")
        .source("symbols/sample.c")
        .source("symbols/sample_other.c")
        .build();
    let headers = binutil("readelf").arg("-l").arg(&program).succeeds();
    let loader = headers
        .split_once("interpreter: ")
        .unwrap()
        .1
        .split_once(']')
        .unwrap()
        .0;
    // An emulator keeps the target's files under a root of their own.
    let root = crate::harness::target::runner().into_iter();
    let root = root.skip_while(|word| word != "-L").nth(1);
    expect(
        Run::program(root.unwrap_or_default() + loader).args(["./tally", "chdir", "/", "run"]),
        EVERYTHING,
        "",
    );
}

#[cfg(feature = "all-tests")]
mod with_more_tools {
    use super::*;

    #[test]
    fn clang_and_each_linker() {
        for linker in ["bfd", "gold", "lld", "mold"] {
            let flags =
                format!("-fuse-ld={linker} -DDEAD_CODE -ffunction-sections -Wl,--gc-sections");
            everything_from(sample(&flags).compiler("clang"));
            everything_from(sample(&flags).flag("-gz=zlib"));
        }
    }

    #[test]
    fn zstd_sections() {
        sample("").build();
        tools("objcopy --compress-debug-sections=zstd sample.so");
        expect(tally_sample(), EVERYTHING, "");
    }

    #[test]
    fn split_dwarf_packages() {
        for (compiler, version, packager) in [
            ("gcc", 4, "dwp"),
            ("clang", 4, "llvm-dwp"),
            ("clang", 5, "llvm-dwp"),
        ] {
            let flags = format!("-gdwarf-{version} -gsplit-dwarf -ffunction-sections");
            sample(&flags).compiler(compiler).build();
            expect(tally_sample(), EVERYTHING, "");
            tools(&format!(
                "{packager} -e sample.so -o sample.so.dwp\nfind . -name *.dwo -delete"
            ));
            expect(tally_sample(), EVERYTHING, "");
            tools("rm sample.so.dwp");
        }
    }

    #[test]
    fn dwz() {
        for (flags, options) in [
            ("-gdwarf-4", ""),
            ("-gdwarf-5", "-r"),
            ("-gdwarf-5", "--dwarf-5"),
        ] {
            sample(flags).build();
            tools(&format!(
                "cp sample.so twin.so\ndwz {options} -m common.debug sample.so twin.so"
            ));
            expect(tally_sample(), EVERYTHING, "");
        }
        tools("rm common.debug");
        expect(tally_sample(), NO_INLINED_CALLS, "common.debug is missing");
    }

    #[test]
    fn mini_debug_info() {
        sample("").build();
        tools(
            "objcopy --only-keep-debug sample.so mini
             objcopy --strip-all -K local -K sample_hidden mini
             xz mini
             objcopy --strip-all --add-section .gnu_debugdata=mini.xz sample.so",
        );
        expect(tally_sample(), FUNCTIONS_ONLY, "is missing");
        crate::symbols::bad_input::damage(".gnu_debugdata", |bytes| bytes[bytes.len() / 2] ^= 1);
        expect(tally_sample(), EXPORTED_ONLY, ".gnu_debugdata");
        tools("truncate -s 100 mini.xz\nobjcopy --update-section .gnu_debugdata=mini.xz sample.so");
        expect(tally_sample(), EXPORTED_ONLY, ".gnu_debugdata");
    }
}
