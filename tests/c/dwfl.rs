//! `liboutwards-dwfl.so`.

use crate::harness::{Run, dwfl_library, shared_library};
use std::path::Path;

fn exports(library: &Path) -> Vec<String> {
    let listing = Run::tool("readelf")
        .args(["--dyn-syms", "--wide"])
        .arg(library)
        .succeeds();
    let defined = listing
        .lines()
        .filter(|line| line.contains(" GLOBAL ") && !line.contains(" UND "));
    let names = defined.filter_map(|line| line.split_whitespace().last());
    names.map(str::to_owned).collect()
}

#[test]
fn exports_are_those_of_the_manual() {
    let manual = include_str!("../../docs/libdwfl.md");
    let rows = manual.lines().filter(|line| line.starts_with('|'));
    let mut documented: Vec<_> = rows
        .flat_map(|row| row.split('`'))
        .filter(|word| word.starts_with("dwfl_"))
        .collect();
    documented.sort_unstable();
    let mut exported = exports(dwfl_library());
    exported.sort_unstable();
    assert_eq!(exported, documented);

    let main = exports(&shared_library());
    assert!(main.iter().any(|name| name == "backtrace"));
    assert!(!main.iter().any(|name| name.starts_with("dwfl_")));
}

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod x86_64 {
    use crate::harness::{Build, Link, Run, dwfl_library, root};

    fn program(name: &str) -> Build {
        Build::program(format!("dwfl/{name}")).link(Link::None)
    }

    fn linked(program: Build) -> Build {
        program
            .flag(dwfl_library())
            .flags(["-Xlinker", "-rpath", "-Xlinker"])
            .flag(dwfl_library().parent().unwrap())
    }

    #[test]
    fn sessions() {
        Build::shared_object("dwfl/plugin.c").build();
        for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
            let client = program("session.c").flags(flags);
            linked(client.clone()).build().run().succeeds();
            let preloaded = client.flag("-ldw").build();
            preloaded.run().preload_only(dwfl_library()).succeeds();
        }
    }

    #[test]
    fn handles_of_the_real_libdw() {
        linked(program("beside_libdw.c")).build().run().succeeds();
        for flags in [&["-ldw"][..], &["-ldw", "-DNEEDS_MORE"]] {
            let client = program("beside_libdw.c").flags(flags).build();
            client.run().preload_only(dwfl_library()).succeeds();
        }
    }

    #[test]
    fn same_answers_as_libdw() {
        let relative = format!("-fdebug-prefix-map={}/=", root().display());
        for (compiler, flags) in [
            ("gcc", &["-O2"][..]),
            ("gcc", &["-O0", "-gdwarf-4", "-no-pie", &relative]),
            (
                "clang",
                &["-O2", "-gdwarf-aranges", "-fuse-ld=lld", &relative],
            ),
        ] {
            let client = program("differential.c").compiler(compiler).flags(flags);
            client.build().run().env("OURS", dwfl_library()).succeeds();
        }
    }

    #[test]
    fn eu_addr2line_still_works() {
        let object = Build::shared_object("dwfl/plugin.c").build();
        let tool = || {
            Run::tool("eu-addr2line")
                .args(["-f", "in_plugin", "-e"])
                .arg(&object)
        };
        let stock = tool().succeeds();
        assert!(stock.contains("plugin.c:"), "{stock}");
        assert_eq!(tool().preload_only(dwfl_library()).succeeds(), stock);
    }
}
