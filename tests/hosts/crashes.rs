//! Real programs crash as they do without the library, and each gives one report.

use crate::harness::{Build, Link, Output, Run, Running, scratch, shared_library, source};
use crate::programs::{PYTHON, build_go};
use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread::sleep;
use std::time::{Duration, Instant};

const TIMEOUT_SECONDS: u64 = 90;
const FAULTING: &str = "faulting_function";

fn fixture(name: &str) -> PathBuf {
    source("hosts/crashes").join(name)
}

/// One run of a host, in a new folder that any user can reach and whose path suits a socket.
struct Scene {
    folder: tempfile::TempDir,
    preloads: Vec<PathBuf>,
}

impl Scene {
    fn new(libraries: &[&Path]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        fs::write(folder.path().join("tripwire"), "").unwrap();
        let copy = |library: &&Path| {
            let copy = folder.path().join(library.file_name().unwrap());
            fs::copy(library, &copy).unwrap();
            copy
        };
        let preloads = libraries.iter().map(copy).collect();
        Self { folder, preloads }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command in the folder, without the libraries.
    fn tool(&self, run: Run) -> Run {
        run.current_dir(&self.folder).timeout(TIMEOUT_SECONDS)
    }

    fn host(&self, run: Run) -> Run {
        let run = self.tool(run).env("OUTWARDS_SIGNALS", "fatal");
        let run = run.env("OUTWARDS_FORMAT", "json");
        run.preload_only(std::env::join_paths(&self.preloads).unwrap())
    }

    fn start(&self, server: Run, is_ready: impl Fn() -> bool) -> Running {
        let (mut running, start) = (self.host(server).start(), Instant::now());
        while !is_ready() {
            if running.has_ended() || start.elapsed().as_secs() > TIMEOUT_SECONDS {
                panic!("the server did not start: {}", running.output());
            }
            sleep(Duration::from_millis(10));
        }
        running
    }

    fn has(&self, file: &str, text: &str) -> bool {
        fs::read_to_string(self.path(file)).is_ok_and(|all| all.contains(text))
    }
}

/// What a host said and how it ended, apart from reports.
#[derive(Debug, PartialEq)]
struct Ending {
    status: ExitStatus,
    lines: Vec<String>,
}

/// Words with a digit vary between runs: they are times, addresses and ids.
fn steady(line: &str) -> String {
    let words = line.split(|it: char| !it.is_ascii_alphanumeric() && !"./_".contains(it));
    let is_steady = |word: &&str| !word.is_empty() && !word.contains(char::is_numeric);
    let words = words
        .filter(is_steady)
        .filter(|word| !word.contains("/.tmp"));
    Vec::from_iter(words).join(" ")
}

/// Runs `crash` alone and with reports. Its own output must have `last_words`, and is compared up
/// to the first line with `noise`.
#[track_caller]
fn check(function: &str, last_words: &str, noise: Option<&str>, crash: &dyn Fn(&Scene) -> Output) {
    let tripwire = Build::shared_object(fixture("tripwire.c"));
    let tripwire = tripwire.source(fixture("fault.c")).link(Link::None).build();
    check_with(&[tripwire.as_ref()], function, last_words, noise, crash);
}

#[track_caller]
fn check_with(
    others: &[&Path],
    function: &str,
    last_words: &str,
    noise: Option<&str>,
    crash: &dyn Fn(&Scene) -> Output,
) {
    let run = |libraries: &[&Path], reports: usize| {
        let output = crash(&Scene::new(libraries));
        let text = [&*output.stdout, &output.stderr].concat();
        assert!(text.contains(last_words), "{output}");
        let (ours, theirs): (Vec<_>, _) = text.lines().partition(|it| it.starts_with("{\""));
        assert_eq!(ours.len(), reports, "{output}");
        for report in ours {
            let report: Value = serde_json::from_str(report).unwrap();
            let innermost = report["threads"][0]["frames"][0].to_string();
            assert!(innermost.contains(function), "{report}");
            assert_eq!(report["signal"]["name"], "SIGSEGV", "{report}");
            assert!(report["signal"]["address"].is_string(), "{report}");
        }
        let is_quiet = |line: &&str| noise.is_none_or(|noise| !line.contains(noise));
        Ending {
            status: output.status,
            lines: theirs
                .into_iter()
                .take_while(is_quiet)
                .map(steady)
                .collect(),
        }
    };
    let ours = shared_library();
    assert_eq!(run(&[&[&*ours], others].concat(), 1), run(others, 0));
}

fn is_root() -> bool {
    // SAFETY: takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn postgresql() {
    let versions = fs::read_dir("/usr/lib/postgresql").unwrap();
    let programs = versions.map(|it| it.unwrap().path().join("bin")).max();
    let programs = programs.unwrap();
    // It refuses to run as root.
    let tool = |name: &str| match is_root() {
        true => Run::tool("setpriv")
            .args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"])
            .arg(programs.join(name)),
        false => Run::tool(programs.join(name)),
    };
    check(FAULTING, "terminated by signal 11", None, &|scene| {
        let options = ["--no-sync", "--no-locale", "-Atrust", "-Utest", "data"];
        scene.tool(tool("initdb").args(options)).succeeds();
        let server = tool("postgres").args(["-D", "data", "-h", "", "-k"]);
        let settings = ["--restart_after_crash=off", "--fsync=off", "--jit=off"];
        let server = server.arg(scene.path("")).args(settings);
        let running = scene.start(server, || scene.has("data/postmaster.pid", "ready"));
        let client = tool("psql").args(["-X", "-Utest", "-dpostgres", "-h"]);
        let client = client.arg(scene.path(""));
        let query = ["-c", "select lo_import('../tripwire')"];
        scene.tool(client.args(query)).output();
        running.output()
    });
}

/// As root, its worker becomes another user. The report goes where its standard error does.
#[test]
#[ignore = "`make test-hosts` runs it"]
fn nginx() {
    check(FAULTING, "exited on signal 11", None, &|scene| {
        let server = Run::tool("/usr/sbin/nginx").args(["-p", ".", "-e", "log", "-c"]);
        let server = server.arg(fixture("nginx.conf"));
        let mut running = scene.start(server, || scene.has("ready", "\n"));
        let client = Run::tool("curl").args(["-qs", "--noproxy", "*", "--unix-socket", "socket"]);
        // The second is answered once the master has replaced its worker.
        let pages = ["http://localhost/tripwire", "http://localhost/ready"];
        scene.tool(client.args(pages)).output();
        running.signal(libc::SIGQUIT);
        let mut output = running.output();
        output.stderr += &fs::read_to_string(scene.path("log")).unwrap();
        output
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn redis() {
    let noise = Some("INFO OUTPUT");
    check("debugCommand", "REDIS BUG REPORT END", noise, &|scene| {
        let server = Run::tool("redis-server").args(["--port", "0", "--unixsocket", "socket"]);
        let server = server.args(["--pidfile", "ready", "--enable-debug-command", "local"]);
        let running = scene.start(server, || scene.path("ready").exists());
        let client = Run::tool("redis-cli").args(["-s", "socket", "debug", "segfault"]);
        scene.tool(client).output();
        running.output()
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn mariadb() {
    check(FAULTING, "got signal 11", None, &|scene| {
        let query = format!("select load_file({:?});\n", scene.path("tripwire"));
        fs::write(scene.path("start.sql"), query).unwrap();
        let at = |option: &str, name: &str| format!("--{option}={}", scene.path(name).display());
        let server = Run::tool("/usr/sbin/mariadbd")
            .args(["--no-defaults", "--skip-networking", "--skip-grant-tables"])
            .args(["--skip-innodb", "--default-storage-engine=memory"])
            .args([at("datadir", ""), at("socket", "socket")])
            .arg(at("init-file", "start.sql"))
            .args(is_root().then_some("--user=nobody"));
        scene.host(server).output()
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn node() {
    check(FAULTING, "out of bounds", None, &|scene| {
        let node = Run::tool("node").arg("-r").arg(source("report/faults.js"));
        let node = node.args(["-e", "fs.openSync('tripwire')"]);
        scene.host(node).output()
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn python() {
    check(FAULTING, "Fatal Python error", None, &|scene| {
        let python = Run::tool(PYTHON).args(["-Xfaulthandler", "-c", "open('tripwire')"]);
        scene.host(python).output()
    });
}

/// With libjsig, the JVM keeps a chain of handlers of its own.
#[test]
#[ignore = "`make test-hosts` runs it"]
fn java() {
    let javac = Run::tool("javac").args(["-Xlint:all", "-Werror", "-d", "."]);
    let sources = [fixture("Crash.java"), source("report/Faults.java")];
    javac.args(sources).succeeds();
    let java = fs::canonicalize("/usr/bin/java").unwrap();
    let home = java.ancestors().nth(2).unwrap();
    let embedder = Build::program(fixture("embedder.c")).link(Link::None);
    let headers = ["include", "include/linux"].map(|it| format!("-I{}", home.join(it).display()));
    let embedder = embedder.flags(headers).build();
    let tripwire = Build::shared_object(fixture("tripwire.c"));
    let tripwire = tripwire.source(fixture("fault.c")).link(Link::None).build();

    let launched = || Run::tool(&java).args(["-XX:-UsePerfData", "Crash"]);
    let embedded = || embedder.run().arg(home.join("lib/server/libjvm.so"));
    let libraries = [tripwire.as_ref(), &*home.join("lib/libjsig.so")];
    let ways: [(&dyn Fn() -> Run, _); 3] = [(&launched, 1), (&embedded, 1), (&launched, 2)];
    for (command, count) in ways {
        check_with(
            &libraries[..count],
            FAULTING,
            "hs_err_pid",
            None,
            &|scene| {
                for class in ["Crash.class", "Faults.class"] {
                    fs::copy(scratch().join(class), scene.path(class)).unwrap();
                }
                scene.host(command()).output()
            },
        );
    }
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn go() {
    for file in ["crash.go", "go.mod", "fault.c"] {
        fs::copy(fixture(file), scratch().join(file)).unwrap();
    }
    let program = build_go(&scratch());
    // The dump goes on with the runtime's own goroutines, in whatever state they are.
    check(FAULTING, "main.main()", Some("runtime.main()"), &|scene| {
        scene.host(Run::tool(&program)).output()
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn rust() {
    let rustc = Run::tool("rustc").args(["--edition=2024", "-O", "-Dwarnings"]);
    rustc.arg(fixture("crash.rs")).succeeds();
    check(FAULTING, "has overflowed its stack", None, &|scene| {
        scene.host(Run::tool(scratch().join("crash"))).output()
    });
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn ghc() {
    let fault = Build::object(fixture("fault.c")).build();
    let ghc = Run::tool("ghc").args([
        "-Wall",
        "-Werror",
        "-threaded",
        "-outputdir=.",
        "-o",
        "crash",
    ]);
    let ghc = ghc.arg(fixture("Crash.hs")).arg(&fault);
    ghc.timeout(600).succeeds();
    check(FAULTING, "about to fault", None, &|scene| {
        scene.host(Run::tool(scratch().join("crash"))).output()
    });
}

/// The runtime is a library, or a part of the program.
#[test]
#[ignore = "`make test-hosts` runs it"]
fn address_sanitizer() {
    let program = Build::program(fixture("sanitized.c")).source(fixture("fault.c"));
    let program = program.link(Link::None).flag("-fsanitize=address");
    let shared = program.build();
    let linked_in = program.flag("-static-libasan").name("linked-in").build();
    for program in [shared, linked_in] {
        check_with(&[], FAULTING, "AddressSanitizer: SEGV", None, &|scene| {
            scene.host(program.run()).output()
        });
    }
}
