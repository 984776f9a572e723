//! Lines and chains of inlined calls, compared with llvm-symbolizer's.

use super::*;
use crate::harness::source;
use std::path::{Component, PathBuf};

/// A position without `.`.
fn plain(position: &str) -> PathBuf {
    let parts = Path::new(position).components();
    parts.filter(|part| *part != Component::CurDir).collect()
}

/// Compares a few thousand addresses spread over the functions of `object`.
#[track_caller]
fn agrees(object: &Path) {
    let functions = functions_of(object);
    let all: Vec<u64> = functions
        .iter()
        .flat_map(|&(start, size, _)| start..start + size)
        .collect();
    let addresses: Vec<u64> = all.iter().copied().step_by(all.len() / 4000 + 1).collect();
    let input: String = addresses
        .iter()
        .map(|address| format!("{address:#x}\n"))
        .collect();
    let theirs = Run::tool("llvm-symbolizer")
        .args(["--no-demangle", "--obj"])
        .arg(object)
        .stdin(input)
        .succeeds();
    let theirs: Vec<Vec<&str>> = theirs
        .split_terminator("\n\n")
        .map(|calls| calls.lines().collect())
        .collect();
    let ours = probe(object, &addresses);
    assert_eq!(ours.len(), theirs.len());
    assert!(
        ours.iter().any(|calls| calls.len() > 4),
        "too little was inlined"
    );

    let start_of = |name: &str| {
        functions
            .iter()
            .find(|function| function.2 == name)
            .map(|function| function.0)
    };
    for ((ours, theirs), address) in ours.iter().zip(&theirs).zip(addresses) {
        let same_call = |([symbol, _, position], call): (&[String; 3], &[&str])| {
            let same_function = symbol == call[0]
                || start_of(symbol).is_some_and(|start| start_of(call[0]) == Some(start));
            // For code without a row, llvm-symbolizer gives the name of the object file.
            let has_no_row = position == "??:0:0" && !call[1].contains('/');
            same_function && (has_no_row || plain(position) == plain(call[1]))
        };
        let same =
            2 * ours.len() == theirs.len() && ours.iter().zip(theirs.chunks(2)).all(same_call);
        assert!(
            same,
            "{address:#x} in {object:?}: {ours:#?} against {theirs:#?}"
        );
    }
}

#[test]
fn optimised_cpp() {
    for (compiler, flags) in [
        ("g++", "-gz=zlib"),
        ("g++", "-O3 -gdwarf-4 -flto"),
        ("clang++", "-O2"),
        ("clang++", "-gsplit-dwarf"),
    ] {
        agrees(
            &Build::shared_object("symbols/inlined.cc")
                .compiler(compiler)
                .flags(flags.split(' '))
                .build(),
        );
    }
}

#[test]
fn optimised_rust() {
    for option in ["-Ccodegen-units=4", "-Clto"] {
        let options = [
            "--edition=2024",
            "--crate-type=cdylib",
            "-O",
            "-g",
            option,
            "-o",
            "inlined.so",
        ];
        Run::tool("rustc")
            .args(options)
            .arg(source("symbols/inlined.rs"))
            .timeout(600)
            .succeeds();
        agrees(&scratch().join("inlined.so"));
    }
}
