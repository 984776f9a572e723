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
        .filter(|word| word.starts_with("dwfl_") || word.starts_with("dwarf_"))
        .collect();
    documented.sort_unstable();
    let mut exported = exports(dwfl_library());
    exported.sort_unstable();
    assert_eq!(exported, documented);

    let main = exports(&shared_library());
    assert!(main.iter().any(|name| name == "backtrace"));
    assert!(!main.iter().any(|name| name.starts_with("dw")));
}

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
#[path = "dwfl_waiter.rs"]
mod waiter;

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod x86_64 {
    use super::waiter::{Waiter, program};
    use crate::harness::{Build, Link, Run, dwfl_library, root, scratch};
    use std::fs;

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
            let client = linked(program("session.c").flags(flags));
            client.build().run().succeeds();
        }
    }

    #[test]
    fn cores() {
        let waiter = Waiter::start(program("waiter.c").build(), &["3", "5"]);
        let print = |client: Build| {
            let client = client.flag("-lelf").build();
            let run = client.run().args([waiter.core(), waiter.program()]);
            run.env_remove("DEBUGINFOD_URLS").succeeds()
        };
        let theirs = print(program("core.c").flag("-ldw"));
        assert_eq!(theirs.matches(" descend:").count(), 4 * 6, "{theirs}");
        assert_eq!(print(linked(program("core.c"))), theirs);
    }

    #[test]
    fn beside_the_real_libdw() {
        let plugin = Build::shared_object("dwfl/plugin.c");
        plugin.build();
        let other = "-Din_plugin=in_other";
        plugin.flag(other).name("other.so").build();
        let client = program("beside_libdw.c");
        let run = |client: Build| {
            client
                .flags(["-ldw", "-lelf"])
                .build()
                .run()
                .env_remove("DEBUGINFOD_URLS")
        };
        run(linked(client.clone())).succeeds();
        for linker in ["bfd", "gold", "lld", "mold"] {
            let client = client.clone().flag(format!("-fuse-ld={linker}"));
            run(client).preload_only(dwfl_library()).succeeds();
        }
    }

    #[test]
    fn exceptions_pass_through() {
        let client = program("throwing.cc");
        linked(client.clone()).build().run().succeeds();
        let preloaded = client.flag("-ldw").build();
        preloaded.run().preload_only(dwfl_library()).succeeds();
    }

    #[test]
    fn plugins_with_copies_of_libdw() {
        let real = Run::tool("cc")
            .arg("-print-file-name=libdw.so.1")
            .succeeds();
        let mut bytes = fs::read(real.trim()).unwrap();
        let soname = bytes.windows(11).position(|it| it == b"libdw.so.1\0");
        for letter in ['a', 'b'] {
            bytes[soname.unwrap() + 4] = letter as u8;
            let copy = scratch().join(format!("libd{letter}.so.1"));
            fs::write(&copy, &bytes).unwrap();
            let plugin = Build::shared_object("dwfl/private_libdw.c").link(Link::None);
            let plugin = plugin
                .flag(copy)
                .flags(["-foptimize-sibling-calls", "-Wl,-rpath,$ORIGIN"]);
            plugin.name(format!("{letter}.so")).build();
        }
        let host = program("two_libdws.c").build();
        host.run().succeeds();
        host.run().preload_only(dwfl_library()).succeeds();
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
            let client = client.build();
            let run = || {
                let run = client.run().env_remove("DEBUGINFOD_URLS");
                run.env("OURS", dwfl_library()).env("THEIRS", "libdw.so.1")
            };
            run().env("ALONE", "1").succeeds();
            if flags == ["-O2"] {
                run().succeeds();
            }
        }
    }
}
