//! What a report says besides the stack.

use super::{namer, parse};
use crate::harness::{Artifact, Build, Link, Output, Run, scratch, target};
use serde_json::{Value, json};
use std::fs;

fn program() -> Artifact {
    Build::program("report/explained.c").build()
}

fn report_of(run: Run, format: &str) -> (String, Output) {
    let run = run
        .env("OUTWARDS_SIGNALS", "fatal")
        .env("OUTWARDS_OUTPUT", "report");
    let output = run.env("OUTWARDS_FORMAT", format).output();
    let path = scratch().join("report");
    let report = fs::read_to_string(&path).unwrap_or_else(|_| panic!("{output}"));
    fs::remove_file(path).unwrap();
    (report, output)
}

fn json_of(program: &Artifact, mode: &str) -> (Value, Output) {
    let (report, output) = report_of(program.run().arg(mode), "json");
    (parse(&report), output)
}

/// musl keeps no message.
#[test]
fn the_message_is_the_one_that_the_c_library_printed() {
    let program = program();
    for mode in ["asserts", "frees_twice"] {
        let (report, output) = json_of(&program, mode);
        let printed = output
            .stderr
            .lines()
            .next()
            .filter(|_| target::triple().contains("gnu"));
        assert_eq!(report["message"].as_str(), printed, "{output}");
    }
    let (report, _) = json_of(&program, "aborts_after_an_assertion");
    assert_eq!(
        (&report["signal"]["name"], report.get("message")),
        (&json!("SIGABRT"), None)
    );
}

#[test]
fn a_fault_has_its_access_and_its_mapping() {
    let program = program();
    // The emulator tells less than a kernel, and that of IBM Z nothing.
    let is_told = target::runner().is_empty() && target::arch() != "s390x";
    for (mode, access, permissions, words) in [
        ("writes_constant", "write", "r--s", "16 bytes into"),
        ("reads_past_the_end", "read", "r--s", "8 bytes after"),
        ("writes_before_the_start", "write", "rw-s", "1 byte before"),
        (
            "reads_truncated_file",
            "read",
            "r--s",
            "mapped data, file offset 0x10010",
        ),
        ("executes_data", "execute", "---s", "0 bytes into"),
    ] {
        let (report, output) = json_of(&program, mode);
        let found = report["signal"].get("access");
        assert!(
            found.map_or(!is_told, |found| found == access),
            "{mode}: {report}"
        );
        let (start, end) = output.stdout.trim().split_once(' ').unwrap();
        let path = scratch().canonicalize().unwrap().join("mapped data");
        let expected = json!({"start": start, "end": end, "offset": "0x10000", "permissions": permissions, "path": path});
        assert_eq!(report["mapping"], expected, "{mode}");
        let (text, _) = report_of(program.run().arg(mode), "text");
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(json_of(&program, "fault").0.get("mapping"), None);
}

#[test]
fn the_registers_are_those_of_the_fault() {
    let (report, _) = json_of(&program(), "has_known_registers");
    let (ip, arguments) = match target::arch() {
        "x86_64" => ("rip", Some(["rdi", "rsi"])),
        "aarch64" => ("pc", Some(["x0", "x1"])),
        "riscv64" | "riscv64gc" => ("pc", Some(["a0", "a1"])),
        "s390x" => ("pswa", Some(["r2", "r3"])),
        arch if arch.starts_with("arm") => ("pc", Some(["r0", "r1"])),
        arch if arch.starts_with("powerpc") => ("nip", Some(["r3", "r4"])),
        _ => ("eip", None),
    };
    let registers = &report["registers"];
    assert_eq!(registers[ip], report["threads"][0]["frames"][0]["address"]);
    match arguments {
        Some(names) => assert_eq!(names.map(|it| &registers[it]), ["0x1badcafe", "0x2badcafe"]),
        None => assert_eq!(registers.as_object().unwrap().len(), 10),
    }
}

const SETTING: &str = " version = the setting's , regions=north, south,";

#[test]
fn annotations_come_from_the_program_and_the_setting() {
    let program = program();
    let run = |mode, setting| program.run().arg(mode).env("OUTWARDS_ANNOTATIONS", setting);
    let expected = json!({
        "odd <key>": "\u{1b}[2J\n\"\\xff&",
        "regions": "north, south",
        "request": "10000",
        "version": "the program's",
    });
    assert_eq!(
        parse(&report_of(run("annotates", SETTING), "json").0)["annotations"],
        expected
    );
    for format in ["text", "valgrind", "xml"] {
        let (report, _) = report_of(run("annotates", SETTING), format);
        assert!(
            report.contains("\\x1b[2J\\x0a") && !report.contains('\u{1b}'),
            "{report}"
        );
        assert_eq!(
            report.contains("<key>odd &lt;key&gt;</key>"),
            format == "xml"
        );
    }
    let (report, output) = report_of(run("fault", "1.2,a=b"), "json");
    assert_eq!(parse(&report)["annotations"], json!({"a": "b"}));
    assert!(
        output.stderr.contains("\"1.2\", which is not KEY=VALUE"),
        "{output}"
    );
}

#[test]
fn a_stored_report_says_what_a_live_one_does() {
    let (program, namer, thrower) = (program(), namer(), thrower().build());
    // Addresses and times differ from run to run.
    let outline = |text: &str| -> Vec<String> {
        let is_constant = |word: &&str| !word.contains(|it: char| it.is_ascii_digit());
        let words = |line: &str| line.split_whitespace().filter(is_constant).collect();
        text.lines()
            .filter(|line| !line.starts_with("note"))
            .map(words)
            .collect()
    };
    for (program, mode) in [
        (&program, "asserts"),
        (&program, "annotates"),
        (&program, "reads_truncated_file"),
        (&thrower, "virtual_base"),
    ] {
        let [live, stored] = ["text", "json"].map(|it| report_of(program.run().arg(mode), it).0);
        assert_eq!(
            outline(&namer.run().stdin(stored).succeeds()),
            outline(&live)
        );
    }
}

#[test]
fn a_stripped_programs_text_has_its_build_id() {
    let build = Build::program("report/explained.c");
    let program = build
        .flags(["-s", "-Wl,--build-id=0x0123456789abcdef"])
        .build();
    for format in ["text", "valgrind", "xml"] {
        let (report, _) = report_of(program.run().arg("fault"), format);
        assert_eq!(report.matches("0123456789abcdef").count(), 1, "{report}");
        assert!(
            report.contains("Time: 2") || report.contains("<time>2"),
            "{report}"
        );
    }
}

fn thrower() -> Build {
    Build::program("report/uncaught.cc").link(Link::Preload)
}

fn check_exceptions(program: &Artifact) {
    let plain = json!({"type": "std::runtime_error", "what": "order 42 has no customer"});
    for (mode, expected) in [
        ("in_main", &plain),
        ("in_thread", &plain),
        ("noexcept", &plain),
        ("own_handler", &plain),
        (
            "rethrown",
            &json!({"type": "std::out_of_range", "what": "kept"}),
        ),
        (
            "virtual_base",
            &json!({"type": "shop::Refused<int>", "what": "no stock\nof <that>"}),
        ),
        ("number", &json!({"type": "int"})),
        ("broken", &json!({"type": "shop::Broken"})),
        ("caught", &Value::Null),
        ("no_exception", &Value::Null),
    ] {
        let (report, output) = json_of(program, mode);
        assert_eq!(&report["exception"], expected, "{mode}: {report}");
        assert_eq!(output.signal(), Some(libc::SIGABRT), "{output}");
    }
}

#[test]
fn an_uncaught_exception_has_its_type_and_text() {
    check_exceptions(&thrower().build());
    check_exceptions(
        &thrower()
            .flags(["-static-libstdc++", "-Wl,--gc-sections"])
            .build(),
    );
}

mod unemulated {
    use super::*;

    #[test]
    fn a_forbidden_system_call_is_named() {
        let (report, output) = json_of(&program(), "makes_forbidden_call");
        let number: u32 = output.stdout.trim().parse().unwrap();
        assert_eq!(
            report["system_call"],
            json!({"number": number, "name": "getpriority"})
        );
    }
}
