//! The hosts. Each function builds what its host needs from `c-tests/hosts/`.

use crate::harness::{Build, Run, scratch, source};
use crate::host::Host;
use std::fs;
use std::path::{Path, PathBuf};

/// Calls a macro with the name of each host's function.
macro_rules! with_every_host {
    ($callback:ident) => {
        $callback! {
            python, java, java_with_frame_pointers, node, go, rust, redis, nginx, tarantool, luajit
        }
    };
}

/// Debian's, whichever comes first in `PATH`.
pub const PYTHON: &str = "/usr/bin/python3";

pub fn python() -> Host {
    let ask = "import sysconfig; print(sysconfig.get_path('include'))";
    let headers = Run::tool(PYTHON).args(["-c", ask]).succeeds();
    let extension = Build::shared_object("hosts/extension.cc");
    extension.flags(["-isystem", headers.trim()]).build();
    let folder = scratch();
    Host::program(move || {
        let python = Run::tool(PYTHON).env("PYTHONPATH", &folder);
        python.arg(source("hosts/work.py"))
    })
}

fn java_with(option: &'static str) -> Host {
    let classes = scratch();
    let javac = Run::tool("javac").args(["-Xlint:all", "-Werror", "-d", "."]);
    javac.arg(source("hosts/Work.java")).succeeds();
    Host::program(move || {
        let java = Run::tool("java").args([option, "-XX:-UsePerfData", "-cp"]);
        java.arg(&classes).arg("Work")
    })
}

pub fn java() -> Host {
    java_with("-XX:-PreserveFramePointer")
}

pub fn java_with_frame_pointers() -> Host {
    java_with("-XX:+PreserveFramePointer")
}

pub fn node() -> Host {
    Host::program(|| Run::tool("node").arg(source("hosts/work.js")))
}

/// Builds the module in `folder`.
pub fn build_go(folder: &Path) -> PathBuf {
    let program = scratch().join("work");
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    Run::tool("go")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&program)
        .current_dir(folder)
        .env("GOCACHE", cache)
        .env("GOPATH", scratch().join("path"))
        .env("CGO_ENABLED", "1")
        .env("CGO_CFLAGS", "-O2 -g -Wall -Werror")
        .timeout(600)
        .succeeds();
    program
}

pub fn go() -> Host {
    let program = build_go(&source("hosts/go"));
    // Past the last three, the frame pointer leads to a goroutine that the thread has left.
    let roots = [
        "runtime.goexit.abi0",
        "runtime.mstart.abi0",
        "runtime.mcall",
        "runtime.morestack.abi0",
        "gogo",
    ];
    let roots = functions(&program, &roots);
    let mut host = Host::program(move || Run::tool(&program)).roots(roots);
    host.calls_exit = false;
    host
}

/// Addresses and sizes, in a program that is not position-independent.
fn functions(program: &Path, names: &[&str]) -> Vec<(u64, u64)> {
    let symbols = Run::tool("nm").arg("-P").arg(program).succeeds();
    let find = |name: &&str| {
        let mut lines = symbols.lines().map(|line| Vec::from_iter(line.split(' ')));
        let fields = lines.find(|fields| fields[0] == *name).expect(name);
        let number = |index: usize| u64::from_str_radix(fields[index], 16).unwrap();
        (number(2), number(3))
    };
    names.iter().map(find).collect()
}

pub fn rust() -> Host {
    let rustc = Run::tool("rustc").args(["--edition=2024", "-O", "-g", "-Dwarnings"]);
    rustc.arg(source("hosts/work.rs")).succeeds();
    let program = scratch().join("work");
    Host::program(move || Run::tool(&program))
}

pub fn redis() -> Host {
    let server = || Run::tool("redis-server").arg(source("hosts/redis.conf"));
    let client = || {
        let commands = fs::read(source("hosts/redis.commands")).unwrap();
        let client = Run::tool("redis-cli").args(["-s", "socket"]);
        client.stdin(commands)
    };
    Host::server(server, client, libc::SIGTERM)
}

pub fn nginx() -> Host {
    let server = || {
        let nginx = Run::tool("/usr/sbin/nginx").args(["-p", ".", "-e", "stderr", "-c"]);
        let nginx = nginx.arg(source("hosts/nginx.conf"));
        // SAFETY: takes no argument and cannot fail.
        match unsafe { libc::geteuid() } {
            // The workers would become a user who cannot read the folder.
            0 => nginx.args(["-g", "user root;"]),
            _ => nginx,
        }
    };
    let client = || {
        Run::tool("curl")
            .args(["-qsS", "--compressed", "--noproxy", "*"])
            .args(["--unix-socket", "socket"])
            .arg("http://localhost/{page,missing}/[1-150]")
    };
    let page = (0..8000).map(|i| format!("line {}\n", i * 7919 % 10007));
    Host::server(server, client, libc::SIGQUIT).input("page", page.collect())
}

pub fn tarantool() -> Host {
    const PROGRAM: &str = "/usr/bin/tarantool";
    let host = Host::program(|| Run::tool(PROGRAM).arg(source("hosts/tarantool.lua")));
    host.roots(functions(PROGRAM.as_ref(), &["coro_init"]))
}

pub fn luajit() -> Host {
    Host::program(|| Run::tool("luajit").arg(source("hosts/luajit.lua")))
}
