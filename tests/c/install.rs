//! The archive and `make install`, used as a program outside the checkout would.

use crate::harness::{Build, Link, Run, make, scratch, source};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

fn with_archive() -> Build {
    Build::program("install/archive.cc").link(Link::Archive)
}

#[test]
fn the_archive_links_into_programs_that_throw() {
    for flags in [
        &[][..],
        &["-static", "-Wl,--eh-frame-hdr"],
        &["-Wl,--gc-sections"],
    ] {
        with_archive().flags(flags).build().run().succeeds();
    }
    // With a private libgcc, `pthread_exit` aborts in any C++ program.
    let private = with_archive().flags(["-static-libgcc", "-static-libstdc++"]);
    private
        .build()
        .run()
        .args(["exception", "names"])
        .succeeds();
}

mod unemulated {
    use super::*;

    #[test]
    fn the_archive_links_beside_another_rust_archive() {
        Run::tool("rustc")
            .args(["--edition=2024", "--crate-type=staticlib"])
            .arg(source("install/other.rs"))
            .succeeds();
        let other = scratch().join("libother.a");
        let build = with_archive().flag("-DRUST");
        build.clone().flag(&other).build().run().succeeds();
        build.source(&other).build().run().succeeds();
    }

    #[test]
    fn a_staged_installation_keeps_to_its_folders() {
        let stage = scratch().join("stage");
        for _ in 0..2 {
            make()
                .args(["all", "install", "PREFIX=/usr", "LIBDIR=/usr/lib64"])
                .arg(setting("DESTDIR", &stage))
                .succeeds();
        }
        let usr = stage.join("usr");
        for file in [
            "bin/outwards",
            "include/outwards.h",
            "include/outwards/libdw.h",
            "include/outwards/libunwind/libunwind.h",
            "lib64/cmake/outwards/outwardsConfig.cmake",
            "lib64/liboutwards-dwfl.so",
            "lib64/liboutwards-dwfl.so.0",
            "lib64/liboutwards-dwfl/libdw.so.1",
            "lib64/liboutwards.a",
            "lib64/liboutwards.so",
            "lib64/liboutwards.so.0",
            "lib64/outwards/include/libunwind.h",
            "lib64/outwards/lib/libunwind-coredump.so.0",
            "lib64/outwards/lib/libunwind-generic.a",
            "lib64/outwards/lib/pkgconfig/libunwind-coredump.pc",
            "lib64/outwards/libunwind.so.8",
            "lib64/outwards/pkgconfig/libunwind.pc",
            "share/bash-completion/completions/outwards",
            "share/man/man1/outwards-record.1",
            "share/man/man3/outwards.3",
        ] {
            let metadata = fs::metadata(usr.join(file)).expect(file);
            assert_eq!(metadata.permissions().mode() & 0o666, 0o644, "{file}");
        }
        for searched in ["include", "lib64", "lib64/pkgconfig"] {
            for entry in fs::read_dir(usr.join(searched)).unwrap() {
                let name = entry.unwrap().file_name().into_string().unwrap();
                assert!(!name.contains("unwind"), "{name} shadows the system's");
            }
        }
        let pc = fs::read_to_string(usr.join("lib64/pkgconfig/outwards.pc")).unwrap();
        assert!(
            pc.starts_with("prefix=/usr\nlibdir=${prefix}/lib64\n"),
            "{pc}"
        );

        let libdir = usr.join("lib64");
        let run = Run::tool(usr.join("bin/outwards")).args(["run", "cat", "/proc/self/maps"]);
        assert!(
            run.succeeds()
                .contains(libdir.join("liboutwards.so").to_str().unwrap())
        );
        let client = Run::tool("cc")
            .args(["-o", "client", "-I"])
            .arg(usr.join("include"))
            .arg(source("install/client.c"))
            .arg("-L")
            .arg(&libdir);
        client.arg("-loutwards").succeeds();
        check_client("./client", &libdir);
    }

    fn setting(name: &str, path: &Path) -> String {
        format!("{name}={}", path.display())
    }

    fn check_client(program: &str, libdir: &Path) {
        assert_eq!(prints(program, libdir), "main\n");
    }

    fn prints(program: &str, libdir: &Path) -> String {
        let run = Run::program(scratch().join(program));
        run.env("LD_LIBRARY_PATH", libdir).succeeds()
    }

    #[cfg(feature = "all-tests")]
    mod tools {
        use super::*;
        use crate::harness::root;
        use std::path::PathBuf;

        fn install(make: Run) -> PathBuf {
            let prefix = scratch().join("the prefix");
            let make = make.args(["all", "install"]);
            make.arg(setting("PREFIX", &prefix)).succeeds();
            prefix
        }

        /// `eval` reads pkg-config's quoting, as the shell of a Makefile does.
        fn build_with_pkg_config(pc_dir: &Path, file: &str, flags: &str) {
            Run::tool("sh")
                .args(["-c", &format!(r#"eval "cc -o client \"\$0\" {flags}""#)])
                .arg(source(file))
                .env("PKG_CONFIG_PATH", pc_dir)
                .succeeds();
        }

        fn check_with_pkg_config(prefix: &Path) {
            let libdir = prefix.join("lib");
            for flags in [
                "$(pkg-config --cflags --libs outwards)",
                "-static $(pkg-config --static --cflags --libs outwards)",
            ] {
                build_with_pkg_config(&libdir.join("pkgconfig"), "install/client.c", flags);
                check_client("client", &libdir);
            }
        }

        #[test]
        fn pkg_config_finds_it() {
            check_with_pkg_config(&install(make()));
        }

        #[test]
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        fn a_program_that_calls_nothing_keeps_the_throw_library() {
            let libdir = install(make()).join("lib");
            let flags = "-Wl,--as-needed $(pkg-config --libs outwards-throw)";
            build_with_pkg_config(&libdir.join("pkgconfig"), "install/silent.c", flags);
            check_report("client", &libdir);
        }

        fn check_report(program: &str, libdir: &Path) {
            let run = Run::program(scratch().join(program)).env("LD_LIBRARY_PATH", libdir);
            let said = run.env("OUTWARDS_SIGNALS", "fatal").output().stderr;
            assert!(said.contains("SIGABRT") && said.contains("main"), "{said}");
        }

        #[test]
        fn a_program_that_calls_nothing_keeps_the_library() {
            let libdir = install(make()).join("lib");
            for linker in ["bfd", "gold", "lld", "mold"] {
                for kind in [
                    "$(pkg-config --libs outwards)",
                    "-static $(pkg-config --static --libs outwards)",
                ] {
                    let flags = format!("-fuse-ld={linker} -Wl,--as-needed,--gc-sections {kind}");
                    build_with_pkg_config(&libdir.join("pkgconfig"), "install/silent.c", &flags);
                    check_report("client", &libdir);
                }
            }
        }

        #[test]
        fn pkg_config_finds_the_libdwfl_calls() {
            let libdir = install(make()).join("lib");
            let flags = "$(pkg-config --cflags --libs outwards-dwfl libdw)";
            build_with_pkg_config(&libdir.join("pkgconfig"), "install/session.c", flags);
            assert_eq!(prints("client", &libdir), "liboutwards-dwfl.so.0\n");
        }

        #[test]
        fn autoconf_and_static_links_take_the_libunwind_prefix() {
            let prefix = scratch().join("prefix");
            let make = make().args(["all", "install"]);
            make.arg(setting("PREFIX", &prefix)).succeeds();
            let prefix = prefix.join("lib/outwards");
            fs::copy(
                source("install/configure.ac"),
                scratch().join("configure.ac"),
            )
            .unwrap();
            Run::tool("autoconf").succeeds();
            let configure = Run::tool("./configure").arg(setting("--with-libunwind", &prefix));
            configure.succeeds();
            for flags in ["$(cat flags)", "-static $(cat flags)"] {
                build_with_pkg_config(Path::new(""), "install/unwinder.c", flags);
                assert_eq!(prints("client", &prefix), "main on outwards\n");
            }
            assert_eq!(prints("client", Path::new("")), "main on outwards\n");
        }

        #[test]
        fn ldconfig_files_it_under_libunwinds_sonames() {
            let folder = scratch().join("lib/outwards");
            // Installing replaces links of these names, and does not write through them.
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::symlink("../liboutwards.so.0", folder.join("libunwind.so.8"))
                .unwrap();
            let make = make().args(["all", "install"]);
            make.arg(setting("PREFIX", &scratch())).succeeds();
            // It changes no link and no cache but the one that is named.
            let ldconfig = || Run::tool("/sbin/ldconfig").args(["-X", "-i", "-C", "./cache"]);
            ldconfig().args(["-f", "/dev/null"]).arg(&folder).succeeds();
            let cache = ldconfig().arg("-p").succeeds();
            for soname in [".so.8", "-x86_64.so.8", "-ptrace.so.0", "-coredump.so.0"] {
                let soname = format!("libunwind{soname}");
                let first = cache.lines().find(|line| line.contains(&soname)).unwrap();
                assert!(
                    first.ends_with(folder.join(soname).to_str().unwrap()),
                    "{first}"
                );
            }

            let flags = "-fexceptions -static-libgcc -Wl,-z,now -lunwind";
            build_with_pkg_config(Path::new(""), "install/swapped.c", flags);
            let headers = Run::tool("readelf").args(["-Wds", "client"]).succeeds();
            assert!(headers.contains("_Unwind_Resume") && !headers.contains("libgcc_s"));
            assert_eq!(prints("client", &folder), "libunwind.so.8\n");
        }

        #[test]
        fn libunwind_programs_get_it_when_they_ask() {
            let folder = install(make()).join("lib/outwards");
            let flags = "$(pkg-config --cflags --libs libunwind-generic)";
            for (pc_dir, library_dir, expected) in [
                (&*folder.join("pkgconfig"), &*folder, "main on outwards\n"),
                (Path::new(""), &folder, "main on outwards\n"),
                (Path::new(""), Path::new(""), "main on libunwind\n"),
            ] {
                build_with_pkg_config(pc_dir, "install/unwinder.c", flags);
                assert_eq!(prints("client", library_dir), expected);
            }
        }

        #[test]
        fn cmake_finds_it_after_a_move() {
            let moved = scratch().join("moved");
            fs::rename(install(make()), &moved).unwrap();
            Run::tool("cmake")
                .args(["-B", ".", "-S"])
                .arg(source("install"))
                .arg(format!(
                    "-DCMAKE_PREFIX_PATH={0};{0}/lib/outwards",
                    moved.display()
                ))
                .succeeds();
            Run::tool("cmake").args(["--build", "."]).succeeds();
            check_client("shared", Path::new(""));
            check_report("silent-shared", Path::new(""));
            assert_eq!(prints("session", Path::new("")), "liboutwards-dwfl.so.0\n");
            assert_eq!(prints("unwinder", Path::new("")), "main on outwards\n");
            fs::remove_dir_all(moved).unwrap();
            check_report("silent-static", Path::new(""));
            check_client("static", Path::new(""));
        }

        /// What is tested is that the tree is complete, so the time to optimise it is saved.
        fn install_from(tree: &Path) -> PathBuf {
            let make = make().current_dir(tree).env_remove("CARGO_TARGET_DIR");
            let make = make.env("CARGO_BUILD_BUILD_DIR", unoptimised_crates());
            install(make.arg("PROFILE=dev"))
        }

        /// Other people's crates are compiled once for all trees.
        fn unoptimised_crates() -> PathBuf {
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("unoptimised")
        }

        /// There is no library beside it, so it watches the program from outside.
        #[test]
        fn cargo_installs_the_command_from_a_git_url() {
            let url = format!("file://{}", root().display());
            let install =
                cargo().args(["install", "--debug", "--locked", "--root=.", "--git", &url]);
            let install = install.env("CARGO_BUILD_BUILD_DIR", unoptimised_crates());
            install.arg("outwards-cli").timeout(1800).succeeds();
            let crash = Build::program(root().join("examples/crash.c")).link(Link::None);
            let output = Run::tool("bin/outwards")
                .arg("run")
                .arg(crash.build())
                .output();
            assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
            assert!(output.stderr.contains("by_mass"), "{output}");
        }

        /// Builds and runs a program whose manifest has `dependency`, with the workspace's other crates.
        fn check_rust_program(dependency: &str) {
            let manifest = format!(
                "[package]\nname = 'dependent'\nedition = '2024'\n[workspace]\n\
                 [[bin]]\nname = 'dependent'\npath = {:?}\n\
                 [dependencies]\noutwards = {{ {dependency} }}\n",
                source("install/dependent.rs"),
            );
            fs::write(scratch().join("Cargo.toml"), manifest).unwrap();
            fs::copy(root().join("Cargo.lock"), scratch().join("Cargo.lock")).unwrap();
            let trace = cargo().args(["run", "--quiet"]).succeeds();
            let first = trace.lines().next().unwrap();
            assert!(
                first.contains("dependent::where_am_i") && first.contains("dependent.rs:8"),
                "{trace}"
            );
            assert!(trace.contains("dependent::main"), "{trace}");

            let program = scratch().join("target/debug/dependent");
            let symbols = Run::tool("nm")
                .args(["--defined-only", "-j"])
                .arg(program)
                .succeeds();
            let is_c_name = |name: &&str| {
                [
                    "outwards_",
                    "unw_",
                    "_UL",
                    "_Unwind_",
                    "backtrace",
                    "libdw",
                    "dwfl_",
                    "__register_frame",
                    "getcwd",
                ]
                .iter()
                .any(|start| name.starts_with(start))
            };
            assert_eq!(symbols.lines().find(is_c_name), None);
        }

        fn cargo() -> Run {
            Run::tool(env!("CARGO"))
                .env("CARGO_TARGET_DIR", scratch().join("target"))
                .timeout(900)
        }

        #[test]
        fn rust_programs_depend_on_it_by_git_url_or_from_its_package() {
            check_rust_program(&format!("git = 'file://{}'", root().display()));
            let package = cargo().args([
                "package",
                "--package=outwards",
                "--no-verify",
                "--allow-dirty",
            ]);
            package.current_dir(root()).succeeds();
            let name = concat!("outwards-", env!("CARGO_PKG_VERSION"));
            Run::tool("tar")
                .args(["xf", &format!("target/package/{name}.crate")])
                .succeeds();
            check_rust_program(&format!("path = '{name}'"));
        }

        #[test]
        fn it_installs_from_a_clone() {
            let url = format!("file://{}", root().display());
            let clone = Run::tool("git").args(["clone", "--depth=1", &url, "clone"]);
            clone.succeeds();
            check_with_pkg_config(&install_from(&scratch().join("clone")));
        }

        #[test]
        fn it_installs_from_the_source_archive() {
            let dist = make().arg("dist").env("CARGO_TARGET_DIR", scratch());
            dist.succeeds();
            let name = concat!("outwards-", env!("CARGO_PKG_VERSION"));
            let unpack = Run::tool("tar").args(["xf", &format!("dist/{name}.tar.gz")]);
            unpack.succeeds();
            check_with_pkg_config(&install_from(&scratch().join(name)));
        }
    }
}
