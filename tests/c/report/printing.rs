//! `outwards_print` and `backtrace_symbols`.

use super::{frames, functions, line_of, names_in_text, parse};
use crate::harness::{Artifact, Build};

const TEXT: &str = "0";
const JSON: &str = "1";
const VALGRIND: &str = "2";
const XML: &str = "3";

fn program() -> Artifact {
    Build::program("report/print.c")
        .flag("-Wl,--build-id")
        .build()
}

fn printed(program: &Artifact, mode: &str, format: &str) -> String {
    let stdout = program.run().arg(mode).env("FORMAT", format).succeeds();
    stdout.strip_suffix("finished\n").unwrap().to_owned()
}

#[test]
fn all_formats_have_the_same_calls() {
    let (program, line) = (program(), line_of("report/print.c", "the trace */"));
    let calls = ["print", "inlined", "plain", "main"];

    let text = printed(&program, "plain", TEXT);
    assert_eq!(names_in_text(&text), calls);
    let columns: Vec<_> = text.lines().map(|line| line.find(" at ")).collect();
    assert!(columns.iter().all(|&column| column == columns[0]), "{text}");
    assert!(
        text.contains(&format!("print.c:{line}:")) && text.contains("(inlined)"),
        "{text}"
    );

    let json = parse(&printed(&program, "plain", JSON));
    let thread = &json["threads"][0];
    assert_eq!(
        (&json["version"], functions(thread)),
        (&1.into(), calls.into())
    );
    assert_eq!(frames(thread)[0]["line"], line);
    assert_eq!(frames(thread)[1]["inlined"], true);
    assert!(
        frames(thread)
            .iter()
            .all(|frame| frame["build_id"].is_string() && frame["offset"].is_string())
    );

    let valgrind = printed(&program, "plain", VALGRIND);
    let words: Vec<Vec<_>> = valgrind
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        words.iter().map(|line| line[1]).collect::<Vec<_>>(),
        ["at", "by", "by", "by"]
    );
    assert_eq!(words.iter().map(|line| line[3]).collect::<Vec<_>>(), calls);
    assert_eq!(words[0][4], format!("(print.c:{line})"));

    let xml = printed(&program, "plain", XML);
    let names = xml
        .lines()
        .filter_map(|line| line.trim().strip_prefix("<fn>")?.strip_suffix("</fn>"));
    assert_eq!(names.collect::<Vec<_>>(), calls);
    assert!(
        xml.starts_with("<stack>\n  <frame>\n    <ip>0x")
            && xml.contains(&format!("<line>{line}<")),
        "{xml}"
    );
}

#[test]
fn printing_stops_where_the_programs_own_code_starts() {
    let program = program();
    assert_eq!(
        names_in_text(&printed(&program, "in_thread", TEXT)),
        ["print", "thread_function"]
    );
    assert_eq!(
        names_in_text(&printed(&program, "all_frames", TEXT)).last(),
        Some(&crate::harness::target::outermost_function())
    );
    assert!(printed(&program, "cut_short", TEXT).ends_with("no room for more frames\n"));
    let stripped = Build::program("report/print.c")
        .flag("-s")
        .name("stripped")
        .build();
    let text = printed(&stripped, "plain", TEXT);
    // RISC-V programs export `main`.
    let names = names_in_text(&text);
    assert!(matches!(names[..], ["??", "??", "??" | "main"]), "{text}");
    assert!(text.contains("note: debug information for "), "{text}");
}

#[test]
fn only_text_folds_recursion() {
    let program = program();
    let text = printed(&program, "recursive", TEXT);
    assert_eq!(
        names_in_text(&text),
        ["print", "ping", "pong", "ping", "recursive", "main"]
    );
    assert!(
        text.contains("frames #2 to #3 repeat 49 more times\n#102 "),
        "{text}"
    );
    assert_eq!(
        frames(&parse(&printed(&program, "recursive", JSON))["threads"][0]).len(),
        104
    );
}

#[test]
fn a_handler_can_print_on_little_stack() {
    let text = printed(&program(), "in_handler", TEXT);
    assert!(
        text.contains("<signal handler called>") && text.contains(" in_handler "),
        "{text}"
    );
}

#[test]
fn a_terminal_gets_colour_and_source() {
    let program = program();
    let run = || program.run().arg("on_terminal");
    assert!(
        run()
            .env_remove("NO_COLOR")
            .succeeds()
            .contains("\x1b[1mprint\x1b[0m")
    );
    let plain = run().env("NO_COLOR", "1").succeeds();
    let lines: Vec<_> = plain.lines().collect();
    assert!(!plain.contains('\x1b'), "{plain}");
    assert_eq!(
        lines[1].find("outwards_trace("),
        lines[2].find('^'),
        "{plain}"
    );
}

#[test]
fn odd_names_stay_text() {
    let program = program();
    let shown = r#"a"b\c<d>&--\x1b[31m\x0a\xff\xc2\x9b"#;
    assert!(printed(&program, "odd_name", TEXT).contains(shown));
    assert!(printed(&program, "odd_name", VALGRIND).contains(shown));
    let xml = r"<fn>a&quot;b\c&lt;d&gt;&amp;--\x1b[31m\x0a\xff\xc2\x9b\xef\xbf\xbfé</fn>";
    assert!(printed(&program, "odd_name", XML).contains(xml));
    let json = printed(&program, "odd_name", JSON);
    assert!(!json.trim_end().contains(char::is_control));
    assert_eq!(
        functions(&parse(&json)["threads"][0]),
        ["a\"b\\c<d>&--\x1b[31m\n\\xff\u{9b}\u{ffff}é"]
    );
}

#[test]
fn any_frames_print_and_bad_arguments_are_refused() {
    let program = program();
    for format in [TEXT, VALGRIND, XML] {
        assert!(printed(&program, "garbage", format).lines().count() >= 200);
    }
    assert!(frames(&parse(&printed(&program, "garbage", JSON))["threads"][0]).len() >= 200);
    assert_eq!(printed(&program, "refusals", TEXT), "");
}

#[test]
fn backtrace_symbols_says_what_glibc_says() {
    let plugin = Build::shared_object("report/hidden.c");
    plugin.flag("-Wl,--build-id=none").build();
    // Another C library has nothing to compare with.
    let is_glibc = crate::harness::target::triple().contains("gnu");
    let cases: &[_] = if is_glibc { &[] } else { &["names_are_full"] };
    for flags in [
        &["-pie"][..],
        &["-no-pie"],
        &["-rdynamic", "-Wl,--hash-style=sysv"],
    ] {
        let program = Build::program("report/symbols.c").flags(flags).build();
        program.run().args(cases).succeeds();
    }
}
