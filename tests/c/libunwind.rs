//! libunwind's interface, by its own header.

use crate::harness::Build;

#[test]
fn generic_names_walk_this_process() {
    Build::program("libunwind/local.c").build().run().succeeds();
}

#[test]
fn local_names_walk_this_process() {
    let build = Build::program("libunwind/local.c").flag("-DUNW_LOCAL_ONLY");
    build.build().run().succeeds();
}

#[test]
fn stored_states_step_like_unw_step() {
    Build::program("libunwind/states.c")
        .build()
        .run()
        .succeeds();
}

#[test]
fn accessors_present_a_copied_stack() {
    Build::program("libunwind/remote.c")
        .build()
        .run()
        .succeeds();
}

#[test]
fn tables_of_accessors_may_have_either_length() {
    let program = Build::program("libunwind/releases.c").build();
    program.run().succeeds();
}

#[test]
fn the_signal_trampoline_has_a_name() {
    let program = Build::program("libunwind/trampoline.c").build();
    program.run().succeeds();
}

#[test]
fn cursors_give_floating_point_registers() {
    let program = Build::program("libunwind/floats.c").build();
    program.run().succeeds();
}

mod unemulated {
    use super::Build;

    #[test]
    fn traced_threads_are_walked_at_each_stop() {
        let program = Build::program("libunwind/traced.c").build();
        for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
            for (name, slots) in [("first", 2), ("second", 20)] {
                Build::shared_object("libunwind/relay.c")
                    .flags([format!("-DNAME={name}"), format!("-DSLOTS={slots}")])
                    .flag(build_id)
                    .name(format!("{name}.so"))
                    .build();
            }
            program.run().succeeds();
        }
    }
}

mod x86_64 {
    use super::Build;

    #[test]
    fn resuming_suits_a_shadow_stack() {
        let program = Build::program("libunwind/shadow_stack.c");
        let program = program.source("libunwind/shadow_tracer.c").build();
        program.run().succeeds();
    }

    #[test]
    fn generated_code_and_live_registers() {
        let build = Build::program("libunwind/x86_64.c").flag("-lm");
        build.build().run().succeeds();
    }
}

#[cfg(feature = "all-tests")]
mod with_gdb {
    use crate::harness::{Build, Link, Run, scratch};
    use std::fs;

    #[test]
    fn core_files_are_walked() {
        let crasher = Build::program("offline/crash.c").link(Link::None);
        let program = crasher.clone().flags(["-O1", "-g0"]).build();
        let commands = [
            "handle SIGUSR1 nostop",
            "run",
            "generate-core-file core",
            "set backtrace past-main",
            "set backtrace past-entry",
            r#"thread apply all -ascending frame apply all -q printf "0x%lx\n", $pc"#,
        ];
        // Without debug information, gdb makes up no frames for inlined calls and tail calls.
        let gdb = Run::tool("gdb").args(["-nx", "-batch", "-iex", "set debug-file-directory"]);
        let gdb = gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
        let theirs = gdb.arg(&program).succeeds();
        let reader = Build::program("libunwind/core_stacks.c").build();
        let ours = reader.run().arg("core").succeeds();
        let addresses = |text: &str| -> Vec<String> {
            let lines = text
                .lines()
                .filter(|it| it.starts_with("0x") && !it.contains(' '));
            lines.map(str::to_owned).collect()
        };
        assert!(addresses(&ours).len() > 20, "{ours}");
        assert_eq!(addresses(&ours), addresses(&theirs), "{ours}\n{theirs}");

        fs::rename(&program, scratch().join("moved")).unwrap();
        crasher.flag("-O0").name("other").build();
        let test = Build::program("libunwind/coredump.c").build();
        test.run().env("CORE", "core").succeeds();
    }
}

#[cfg(feature = "all-tests")]
mod beside_the_systems {
    use crate::harness::{Build, Run, root, source};

    #[test]
    fn walks_agree() {
        for (names, peer) in [
            ("-DUNW_LOCAL_ONLY", "libunwind.so.8"),
            ("-UUNW_LOCAL_ONLY", "libunwind-x86_64.so.8"),
        ] {
            let flags = [names, &format!("-DPEER=\"{peer}\"")];
            let build = Build::program("libunwind/differential.cc").flags(flags);
            build.build().run().succeeds();
        }
    }

    #[test]
    fn headers_agree() {
        for names in ["-DUNW_LOCAL_ONLY", "-UUNW_LOCAL_ONLY"] {
            let [ours, theirs] = [Some(root().join("include")), None].map(|folder| {
                Run::tool("cc")
                    .args(["-Wall", "-Wextra", "-Werror", names, "-o", "layout"])
                    .args(folder.map(|folder| format!("-I{}", folder.display())))
                    .arg(source("libunwind/layout.c"))
                    .succeeds();
                Run::tool("./layout").succeeds()
            });
            assert_eq!(ours, theirs);
        }
    }
}
