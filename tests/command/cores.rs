//! `outwards core`

use crate::harness::{Run, command, scratch};
use crate::waiter::{Waiter, program};
use crate::{functions, json, refuses, stripped_crash};
use std::fs;

/// Leaves `core`, of the stripped program.
pub fn dump_crash() {
    stripped_crash();
    let gdb = Run::tool("gdb").args(["-nx", "-batch", "-ex", "run", "-ex", "gcore core"]);
    gdb.arg("./crash").env_remove("DEBUGINFOD_URLS").succeeds();
}

#[test]
fn it_gives_the_signal_and_names_from_a_flat_folder() {
    dump_crash();
    let run = command().args(["core", "core", "--format=json", "--debug-dir=symbols"]);
    let report = json(&run.succeeds());
    assert_eq!(report["signal"]["name"], "SIGSEGV", "{report}");
    assert_eq!(report["signal"]["address"], "0x0", "{report}");
    let names = functions(&report["threads"][0]);
    assert_eq!(names[..2], ["mass_of", "by_mass"]);
}

#[test]
fn it_is_the_same_compressed_and_through_a_pipe() {
    let waiter = Waiter::start(program("waiter.c").build(), &["5", "3"]);
    let plain = command().arg("core").arg(waiter.core()).succeeds();
    assert!(plain.contains("(4 with the same stack)"), "{plain}");
    for packer in ["cat", "gzip -1", "xz -0", "zstd", "lz4"] {
        let script = format!(r#"{packer} <"$0" | tee packed | "$@""#);
        let piped = Run::tool("sh").args(["-c", &script]).arg(waiter.core());
        assert_eq!(piped.running(&command().arg("core")).succeeds(), plain);
        assert_eq!(command().args(["core", "packed"]).succeeds(), plain);
    }
}

#[test]
fn what_is_wrong_is_named() {
    dump_crash();
    refuses(command().args(["core", "crash"]), "not a core file");
    let core = fs::read(scratch().join("core")).unwrap();
    fs::write(scratch().join("cut"), &core[..core.len() / 2]).unwrap();
    refuses(command().args(["core", "cut"]), "cut short");

    let other = crate::crash().flag("-O0").name("crash").build();
    let output = command().args(["core", "core"]).arg(&other).output();
    assert!(output.stderr.contains("another build"), "{output}");
    assert!(!output.stdout.contains("by_mass"), "{output}");
}
