//! `outwards symbolize`

use crate::harness::{Artifact, Run, command, library_dir, scratch};
use crate::{crash, json, refuses};
use object::{Object, ObjectSymbol};
use std::fs;

/// Every address of the program's own functions.
fn addresses(program: &Artifact) -> String {
    let bytes = fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let own = (file.symbols()).filter(|it| matches!(it.name(), Ok("main" | "by_mass")));
    let all = own.flat_map(|it| it.address()..it.address() + it.size());
    all.map(|address| format!("{address:#x}\n")).collect()
}

#[test]
fn addr2lines_flags_give_its_output() {
    let program = crash().build();
    let input = addresses(&program) + "0\n,\nffffffff\n";
    assert!(input.len() > 200);
    std::os::unix::fs::symlink(library_dir().join("outwards"), scratch().join("addr2line"))
        .unwrap();
    for flags in [
        "-e", "-ae", "-fe", "-ie", "-se", "-afiCe", "-afiCpse", "-pe",
    ] {
        let answer = |tool: Run| tool.arg(flags).arg(&program).stdin(&input).succeeds();
        let theirs = answer(Run::tool("addr2line"));
        if flags != "-e" {
            assert_eq!(answer(command().arg("symbolize")), theirs, "{flags}");
        }
        assert_eq!(answer(Run::tool("./addr2line")), theirs, "{flags}");
    }
}

#[test]
fn its_own_formats_have_inlined_calls() {
    let program = crash().build();
    let run = || command().args(["symbolize", "-e"]).arg(&program);
    let text = run().stdin(addresses(&program)).succeeds();
    assert!(
        text.contains("mass_of") && text.contains("inlined into by_mass"),
        "{text}"
    );
    let frames = json(&run().args(["--format=json", "main+1"]).succeeds());
    assert_eq!(frames[0]["function"], "main", "{frames}");
    refuses(run().arg("no_such_symbol"), "neither");
    refuses(command().args(["symbolize", "-e", "absent", "0"]), "absent");
}
