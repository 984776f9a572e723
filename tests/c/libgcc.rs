//! libgcc's backtrace family, and exceptions in the programs that it is preloaded into.

use crate::harness::{Artifact, Build, Link, Run, shared_library, target};

/// Without the C library's part, which needs libgcc's own unwinder.
fn exception_scenarios() -> Vec<&'static str> {
    let generated = (target::arch() == "x86_64").then_some("generated");
    ["throw", "walk", "trace"]
        .into_iter()
        .chain(generated)
        .collect()
}

pub fn all_scenarios() -> Vec<&'static str> {
    [exception_scenarios(), vec!["exit", "cancel", "once"]].concat()
}

pub fn program() -> Build {
    Build::program("libgcc/unwinds.cc").flag("-DPROGRAM")
}

pub fn plugin(name: &str) -> Build {
    Build::shared_object("libgcc/unwinds.cc").name(name)
}

fn host() -> Artifact {
    Build::program("libgcc/host.c").link(Link::Preload).build()
}

#[test]
fn needs_only_the_c_library() {
    let dynamic = Run::tool("readelf").arg("-d").arg(shared_library());
    let dynamic = dynamic.succeeds();
    // The loader, and what glibc kept apart before 2.34.
    let is_part = |line: &str| {
        ["[ld", "[libpthread.", "[libdl.", "[librt."]
            .iter()
            .any(|part| line.contains(part))
    };
    let is_needed = |line: &&str| line.contains("NEEDED") && !is_part(line);
    let needed: Vec<_> = dynamic.lines().filter(is_needed).collect();
    assert!(
        matches!(needed[..], [only] if only.contains("[libc.")),
        "{needed:?}"
    );
}

#[test]
fn same_values_as_libgcc() {
    for flag in ["-O0", "-O2"] {
        let program = Build::program("libgcc/differential.cc").flag(flag);
        program.build().run().succeeds();
    }
}

#[test]
fn exceptions_in_a_program() {
    for link in [Link::Shared, Link::Preload] {
        let program = program().link(link).build();
        program.run().args(all_scenarios()).succeeds();
    }
}

#[test]
fn exceptions_beside_the_archive() {
    for flags in [
        &["-static"][..],
        &["-static-libgcc", "-static-libstdc++"],
        &[],
    ] {
        let program = program().link(Link::Archive).flags(flags);
        let program = program.flag("-Wl,--eh-frame-hdr,-u,outwards_trace").build();
        let scenarios = ["throw", "walk"];
        program.run().args(scenarios).succeeds();
    }
}

#[test]
fn exceptions_in_a_plugin() {
    let (host, plugin) = (host(), plugin("plugin.so").build());
    for first in all_scenarios() {
        let run = host.run().arg(&plugin).arg(first).args(all_scenarios());
        run.arg("close").arg(&plugin).arg("throw").succeeds();
    }
    let run = host.run().arg(&plugin).arg("throw");
    run.env("THROW_WHILE_LOADING", "1").timeout(30).succeeds();
}

/// Its private unwinder makes contexts that the shared libstdc++ hands to us.
#[test]
fn a_plugin_with_its_own_libgcc() {
    let plugin = plugin("plugin.so").flag("-static-libgcc").build();
    host().run().arg(&plugin).arg("throw").succeeds();
}

/// Another plugin, or the same with its unwinder elsewhere, may come to the same address.
#[test]
fn exceptions_in_plugins_that_unload() {
    let own_runtime = |name, build_id| {
        let flags = ["-static-libstdc++", "-Wl,--exclude-libs,ALL", build_id];
        plugin(name).flags(flags).build()
    };
    let first = own_runtime("first.so", "-Wl,--build-id");
    let second = own_runtime("second.so", "-Wl,--build-id=none");
    let mut run = host().run();
    for plugin in [&first, &second, &first] {
        run = run.arg(plugin).args(["throw", "walk", "close", "displace"]);
    }
    run.succeeds();
}

#[test]
fn exceptions_with_a_static_libgcc() {
    for link in [Link::Shared, Link::Preload] {
        let program = program()
            .link(link)
            .flags(["-static-libgcc", "-static-libstdc++"]);
        program
            .build()
            .run()
            .args(["throw", "walk", "trace"])
            .succeeds();
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    #[test]
    fn each_form_of_registration() {
        plugin("unwinds.so").build();
        let program = Build::program("libgcc/registration.c").build();
        program.run().succeeds();
    }
}

mod unemulated {
    use super::*;
    use crate::harness::source;

    #[test]
    fn rusts_standard_library() {
        let compiler = Run::tool(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        let compiler = compiler.args(["--edition=2024", "-O", "-g"]);
        compiler.arg(source("libgcc/standard.rs")).succeeds();
        let run = || Run::tool("./standard").env("RUST_BACKTRACE", "1");
        let stock = run().succeeds();
        assert_eq!(stock.matches("standard::descend").count(), 20, "{stock}");

        let ours = run().preload().env("LD_DEBUG", "bindings").output();
        assert!(ours.status.success(), "{ours}");
        assert_eq!(ours.stdout, stock);
        let is_ours =
            |line: &str| line.contains("liboutwards") && line.contains("_Unwind_Backtrace");
        assert!(ours.stderr.lines().any(is_ours));
    }
}

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod llvm {
    use super::*;
    use crate::harness::llvm_runtimes;
    use std::path::PathBuf;
    use std::sync::LazyLock;

    static LIBUNWIND: LazyLock<PathBuf> =
        LazyLock::new(|| llvm_runtimes().join("lib/libunwind.so.1"));

    fn on_llvm(build: Build) -> Artifact {
        let build = build.flags(["-DONE_FDE", "-Wl,--no-as-needed"]);
        let build = build
            .flag(&*LIBUNWIND)
            .flags(["-Xlinker", "-rpath", "-Xlinker"]);
        build.flag(LIBUNWIND.parent().unwrap()).build()
    }

    #[test]
    fn in_a_program() {
        let program = on_llvm(program().link(Link::Preload));
        program.run().args(exception_scenarios()).succeeds();
    }

    #[test]
    fn its_unprefixed_names_walk_on_the_library() {
        let folder = LIBUNWIND.ancestors().nth(4).unwrap();
        let headers = folder.join("include/libunwind");
        let old = Build::shared_object("libunwind/old_llvm.c").link(Link::None);
        old.name("old_llvm.so").build();
        let client = Build::program("libunwind/llvm.c").link(Link::Preload);
        let header = format!("-DLLVM_HEADER=\"{}/libunwind.h\"", headers.display());
        let client = client.flags([header, format!("-idirafter{}", headers.display())]);
        on_llvm(client).run().succeeds();
    }

    /// After the library, the archive supplies only some of the accessors.
    #[test]
    fn archive_or_library_in_either_order() {
        let (ours, archive) = (shared_library(), LIBUNWIND.with_file_name("libunwind.a"));
        let ours = ours.as_path();
        for theirs in [&archive, &*LIBUNWIND] {
            for order in [[ours, theirs], [theirs, ours]] {
                for runtime in ["-shared-libgcc", "-static-libstdc++"] {
                    let mut build = program()
                        .link(Link::None)
                        .flags([runtime, "-Wl,--no-as-needed"]);
                    for library in order {
                        let folder = library.parent().unwrap().display();
                        build = build.flag(library).flag(format!("-Wl,-rpath,{folder}"));
                    }
                    build
                        .build()
                        .run()
                        .args(["throw", "walk", "trace"])
                        .succeeds();
                }
            }
        }
    }

    /// The shared libstdc++ binds to it, though libgcc is among its own dependencies.
    #[test]
    fn in_a_plugin() {
        let (host, plugin) = (host(), on_llvm(plugin("llvm.so")));
        host.run()
            .arg(&plugin)
            .args(exception_scenarios())
            .succeeds();
    }

    #[test]
    fn beside_a_plugin_on_libgcc() {
        let own_runtime =
            |name| plugin(name).flags(["-static-libstdc++", "-Wl,--exclude-libs,ALL"]);
        let (host, llvm) = (
            host(),
            on_llvm(own_runtime("llvm.so").flag("-static-libgcc")),
        );
        let gcc = own_runtime("gcc.so").build();
        for [first, second] in [[&llvm, &gcc], [&gcc, &llvm]] {
            let mut run = host.run().arg(first).arg("throw");
            for plugin in [second, first, second] {
                run = run.arg(plugin).args(exception_scenarios());
            }
            run.arg("global")
                .arg(first)
                .args(exception_scenarios())
                .succeeds();
        }
    }
}
