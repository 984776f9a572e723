//! Clients of libdw, with `liboutwards-dwfl.so` and without it.
//!
//! A stack walker prints the same either way. Where a stack has a frame without a table, it gets to
//! that frame's caller only with us, which shows whose walk it was.

#[path = "pystack.rs"]
mod pystack;
#[path = "../c/dwfl_waiter.rs"]
mod waiter;

use crate::harness::{Build, Run, dwfl_library, library_dir, scratch, shared_library, source};
use pystack::{PYTHON, pystack};
use std::env::join_paths;
use std::fs;
use std::path::Path;
use waiter::{Waiter, program};

/// Only a walk that gets past the frame without a table comes to this function.
const BEYOND: &str = "beyond_untabled";

const SYSTEM_LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// A command, and the way to put us beneath it.
struct Client<C>(C, fn(Run) -> Run);

fn preloaded(run: Run) -> Run {
    run.preload_only(dwfl_library())
}

impl<C: Fn() -> Run> Client<C> {
    /// Its status and all that it prints, without us and with us.
    fn outputs(&self) -> [String; 2] {
        [self.0(), self.1(self.0())].map(|run| {
            let output = run.env_remove("DEBUGINFOD_URLS").output();
            format!("{}\n{}{}", output.status, output.stdout, output.stderr)
        })
    }

    #[track_caller]
    fn is_unchanged(&self, wanted: &str) {
        let [stock, ours] = self.outputs();
        assert!(stock.contains(wanted), "no {wanted} in {stock}");
        assert_eq!(ours, stock);
    }

    #[track_caller]
    fn gets_further(&self, to: &str, times: usize) {
        let [stock, ours] = self.outputs();
        assert!(!stock.contains(to), "{stock}");
        assert_eq!(ours.matches(to).count(), times, "{ours}");
    }
}

/// A process of three threads with whole tables, and one without.
fn waiters() -> [Waiter; 2] {
    let waiter = program("waiter.c").build();
    [&["3", "4"][..], &["3", "4", "untabled"]].map(|arguments| Waiter::start(&waiter, arguments))
}

fn eu_stack(arguments: &[&str]) -> Client<impl Fn() -> Run> {
    let arguments: Vec<_> = arguments.iter().map(|&it| it.to_owned()).collect();
    Client(move || Run::tool("eu-stack").args(&arguments), preloaded)
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn eu_stack_with_each_flag() {
    let [plain, untabled] = waiters();
    let targets = |waiter: &Waiter| {
        let core = format!("--core={}", waiter.core().display());
        [format!("--pid={}", waiter.pid), core]
    };
    for target in targets(&plain) {
        for flag in ["-a", "-b", "-d", "-i", "-l", "-m", "-r", "-s", "-v", "-n0"] {
            eu_stack(&[&target, flag]).is_unchanged(" descend");
        }
        eu_stack(&[&target, "-q"]).is_unchanged("#8 ");
        eu_stack(&[&target, "-n3"]).is_unchanged("shown max number of frames");
    }
    eu_stack(&["-1", "-p", &plain.pid]).is_unchanged(" main\n");
    eu_stack(&["-p", "2147483647"]).is_unchanged("No such file");
    for target in targets(&untabled) {
        eu_stack(&[&target]).gets_further(BEYOND, 3);
    }
    eu_stack(&["-1", "-p", &untabled.pid]).gets_further(BEYOND, 1);
}

/// The program and its debug file are where only the options lead.
#[test]
#[ignore = "`make test-hosts` runs it"]
fn eu_stack_finds_files_as_it_is_told() {
    program("waiter.c").build();
    let objcopy = |arguments: &[&str]| Run::tool("objcopy").args(arguments).succeeds();
    fs::create_dir(scratch().join("debug")).unwrap();
    objcopy(&["--only-keep-debug", "waiter", "debug/waiter.debug"]);
    objcopy(&["-S", "--add-gnu-debuglink=debug/waiter.debug", "waiter"]);
    let waiter = Waiter::start(scratch().join("waiter"), &["3", "4", "untabled"]);
    let core = waiter.core().to_str().unwrap();
    fs::rename(waiter.program(), scratch().join("moved")).unwrap();

    let path = format!("--debuginfo-path={}/debug", scratch().display());
    eu_stack(&["--core", core, "-e", "moved", &path]).gets_further(BEYOND, 3);
    eu_stack(&["-p", &waiter.pid, &path, "-s"]).gets_further(BEYOND, 3);
    // Without the program, libdw has the last word.
    eu_stack(&["--core", core]).is_unchanged("pause");
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn systemd_coredump() {
    let folder = Path::new(SYSTEM_LIBRARIES).join("systemd");
    let mut files = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path());
    let shared = files.find(|path| path.to_str().unwrap().contains("/libsystemd-shared-"));
    let coredump = program("coredump.c").flag(shared.unwrap());
    let coredump = coredump.flag(format!("-Wl,-rpath,{}", folder.display()));
    let (coredump, [plain, untabled]) = (coredump.build(), waiters());
    let with_front = |run: Run| {
        dwfl_library();
        run.env("LD_LIBRARY_PATH", library_dir().join("liboutwards-dwfl"))
    };
    let on = |waiter: &Waiter| coredump.run().args([waiter.core(), waiter.program()]);
    Client(|| on(&plain), with_front).is_unchanged(" descend (waiter + 0x");
    Client(|| on(&plain), preloaded).is_unchanged(" descend (waiter + 0x");
    Client(|| on(&untabled), with_front).gets_further(BEYOND, 3);
    // A program that is linked to libdw may inherit the variable.
    Client(eu_stack(&["-p", &plain.pid]).0, with_front).is_unchanged(" main\n");
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn pystack_from_pypi() {
    Build::shared_object("dwfl/untabled.c").build();
    let (pystack, script) = (pystack(), source("dwfl/waiter.py"));
    let script = script.to_str().unwrap();
    let plain = Waiter::start(PYTHON, &[script, "3"]);
    let untabled = Waiter::start(PYTHON, &[script, "3", "./untabled.so"]);
    for is_core in [false, true] {
        let on = |waiter: &Waiter| {
            let run = match is_core {
                true => Run::tool(&pystack).arg("core").arg(waiter.core()),
                false => Run::tool(&pystack).args(["remote", &waiter.pid]),
            };
            run.arg("--native-all")
        };
        Client(|| on(&plain), preloaded).is_unchanged("ffi_call");
        Client(|| on(&untabled), preloaded).gets_further(" in ffi_call (", 3);
    }
}

/// It names its frames with libdw, and takes them with libgcc's calls.
#[test]
#[ignore = "`make test-hosts` runs it"]
fn backward_cpp() {
    let backward = program("backward.cc").flags(["-no-pie", "-ldw"]).build();
    let with_both =
        |run: Run| run.preload_only(join_paths([dwfl_library(), &shared_library()]).unwrap());
    let run = || Run::tool("setarch").arg("-R").arg(&backward);
    Client(run, preloaded).is_unchanged("backward.cc\", line 23, in main");
    Client(|| run().arg("untabled"), with_both).gets_further(&format!("in {BEYOND}"), 1);
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn hotspots_perfparser() {
    let busy = program("busy.c").build();
    let parse = |arguments: &[&str]| {
        let record = "record -q -N -e cpu-clock:u --call-graph=dwarf -o perf.data".split(' ');
        let perf = Run::tool("perf").args(record).arg(&busy);
        perf.args(arguments).succeeds();
        [std::convert::identity, preloaded].map(|way: fn(Run) -> Run| {
            let parser = Run::tool(Path::new(SYSTEM_LIBRARIES).join("libexec/hotspot-perfparser"));
            let parser = parser.args(["--input", "perf.data", "--output", "parsed"]);
            way(parser.env_remove("DEBUGINFOD_URLS")).succeeds();
            fs::read(scratch().join("parsed")).unwrap()
        })
    };
    let has =
        |parsed: &[u8], name: &str| parsed.windows(name.len()).any(|it| it == name.as_bytes());
    let [stock, ours] = parse(&[]);
    assert!(has(&stock, "spin") && has(&stock, "__libc_start_call_main"));
    assert!(ours == stock, "the parsed profiles differ");
    let [stock, ours] = parse(&["untabled"]);
    assert!(!has(&stock, BEYOND) && has(&ours, BEYOND));
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn readers_of_debug_information() {
    let waiter = Waiter::start(program("waiter.c").build(), &["3", "4"]);
    let core = waiter.core().to_str().unwrap();
    let addresses: String = (0x1000..0x3000).map(|it| format!("{it:#x}\n")).collect();
    let trace = format!("print(prog.stack_trace({}))", waiter.pid);
    fs::write(scratch().join("trace.py"), trace).unwrap();
    for (command, wanted) in [
        ("eu-addr2line -afiS -e waiter", "inlined_wait inlined at"),
        ("eu-readelf --debug-dump=loc waiter", "<descend+0x"),
        ("eu-nm --format=sysv waiter", "waiter.c:"),
        ("eu-unstrip -n --core CORE", "libc.so.6"),
        ("perf probe -x waiter -L descend", "descend(left - 1);"),
        ("perf probe -x waiter -V descend", "int\tleft"),
        ("drgn -q -c CORE trace.py", "wait_in_handler"),
    ] {
        let command = command.replace("CORE", core);
        let (tool, arguments) = command.split_once(' ').unwrap();
        let run = || Run::tool(tool).args(arguments.split(' ')).stdin(&addresses);
        Client(run, preloaded).is_unchanged(wanted);
    }
}
