//! Every form in which a module can keep its unwind rules.

use super::{program, relay, tracers};
use crate::harness::{Artifact, Build, Link, NO_EH_FRAME, Run, scratch, target};
use object::{Object, ObjectSection};
use std::fs;
use std::path::Path;

const EH_FRAME: &str = ".eh_frame";
const DEBUG_FRAME: &str = ".debug_frame";

/// The relay lands in an executable segment of its own, far from the rest.
const FAR_SEGMENT: [&str; 2] = ["-DSECTION=\".far\"", "-Wl,--section-start=.far=0x10000000"];

fn check(program: &Artifact, library: &Path, source: &str) {
    let source = match (source, target::arch()) {
        (EH_FRAME, "armv7") => ".ARM.exidx",
        _ => source,
    };
    for tracer in tracers() {
        let run = program.run().env("TRACER", tracer);
        run.env("LIBRARY", library).env("SOURCE", source).succeeds();
    }
}

fn check_libraries(source: &str, libraries: impl IntoIterator<Item = Artifact>) {
    let program = program("tables.c").build();
    for library in libraries {
        check(&program, &library, source);
    }
}

/// Without `-g`, which on Arm would bring a `.debug_frame`.
fn with_eh_frame(build: Build) -> Build {
    build.flag("-g0")
}

fn relay_in_program() -> Build {
    program("tables.c")
        .source("engine/fixtures/relay.c")
        .flag("-DRELAY_IN_PROGRAM")
}

fn check_program(build: Build, source: &str) {
    check(&build.build(), Path::new(""), source);
}

#[test]
fn eh_frame_in_libraries() {
    let libraries = [
        relay("plain.so").flag("-s"),
        relay("no_header.so").flag("-Wl,--no-eh-frame-hdr"),
        relay("no_header_or_end.so").flags(["-Wl,--no-eh-frame-hdr", "-nostartfiles"]),
        relay("two_segments.so").flags(FAR_SEGMENT),
        relay("one_segment.so").flag("-Wl,-z,noseparate-code"),
        relay("huge_pages.so").flag("-Wl,-z,max-page-size=0x200000"),
        relay("based.so").flag("-Wl,-Ttext-segment=0x20000000"),
    ];
    check_libraries(EH_FRAME, libraries.map(|it| with_eh_frame(it).build()));
}

/// GNU ld writes such a header when it cannot parse some input's table.
#[test]
fn eh_frame_header_without_a_search_table() {
    const COUNT_AND_TABLE_ENCODINGS: usize = 2;
    let library = relay("unsearchable.so").flag("-Wl,--eh-frame-hdr").build();
    let mut image = fs::read(&library).unwrap();
    let file = object::File::parse(&*image).unwrap();
    let header = file.section_by_name(".eh_frame_hdr").unwrap();
    let start = header.file_range().unwrap().0 as usize;
    image[start + COUNT_AND_TABLE_ENCODINGS..][..2].fill(gimli::DW_EH_PE_omit.0);
    fs::write(&library, image).unwrap();
    check_libraries(EH_FRAME, [library]);
}

#[test]
fn eh_frame_in_programs() {
    for flags in [
        &["-fno-pie", "-no-pie"][..],
        &["-Wl,--no-eh-frame-hdr"],
        &FAR_SEGMENT,
    ] {
        check_program(with_eh_frame(relay_in_program()).flags(flags), EH_FRAME);
    }
}

#[test]
fn eh_frame_in_static_programs() {
    for flags in [
        &["-static"][..],
        &["-static", "-s", "-Wl,--eh-frame-hdr"],
        &["-static-pie"],
    ] {
        check_program(
            with_eh_frame(relay_in_program().link(Link::Archive).flags(flags)),
            EH_FRAME,
        );
    }
}

#[test]
fn debug_frame() {
    let libraries = [
        relay("plain.so"),
        relay("compressed.so").flag("-gz"),
        relay("dwarf2.so").flag("-gdwarf-2"),
        relay("no_build_id.so").flag("-Wl,--build-id=none"),
    ];
    let libraries = libraries.map(|library| library.flags(NO_EH_FRAME).build());
    check_libraries(DEBUG_FRAME, libraries);
    check_program(relay_in_program().flags(NO_EH_FRAME), DEBUG_FRAME);
}

#[test]
fn debug_frame_in_a_separate_file() {
    let library = relay("split.so").flags(NO_EH_FRAME).build();
    let objcopy = Run::tool(target::toolchain().get_compiler().path())
        .arg("-print-prog-name=objcopy")
        .succeeds();
    for arguments in [
        [
            "--only-keep-debug",
            "--compress-debug-sections",
            "split.debug",
        ],
        ["--strip-all", "--add-gnu-debuglink=split.debug", "split.so"],
    ] {
        let objcopy = Run::tool(objcopy.trim()).arg(&library);
        objcopy.args(arguments).succeeds();
    }
    let program = program("tables.c").build();
    check(&program, &library, DEBUG_FRAME);
    fs::remove_file(scratch().join("split.debug")).unwrap();
    check(&program, &library, "instructions");
}

#[test]
fn no_table() {
    let libraries = [
        relay("no_frame_pointer.so").flags(NO_EH_FRAME),
        relay("frame_pointer.so")
            .flags(NO_EH_FRAME)
            .flag("-fno-omit-frame-pointer"),
    ];
    check_libraries("instructions", libraries.map(|l| l.flag("-g0").build()));
}

#[cfg(feature = "all-tests")]
mod unemulated {
    use super::*;

    #[test]
    fn other_compilers_and_linkers() {
        for linker in ["-fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=gold"] {
            let build = |name| relay(name).compiler("clang").flag(linker);
            let with_eh_frame = [build("plain.so"), build("far.so").flags(FAR_SEGMENT)];
            check_libraries(EH_FRAME, with_eh_frame.iter().map(Build::build));
            check_libraries(DEBUG_FRAME, [build("debug.so").flags(NO_EH_FRAME).build()]);
            let program = relay_in_program().compiler("clang").flag(linker);
            check_program(program.clone(), EH_FRAME);
            check_program(program.link(Link::Archive).flag("-static"), EH_FRAME);
        }
    }
}
