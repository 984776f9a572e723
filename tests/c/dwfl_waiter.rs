//! A process whose threads wait, for stack walkers to look at.

use crate::harness::{Build, Link, Run, Running, scratch};
use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A program of `c-tests/dwfl/`, linked to no library yet.
pub fn program(name: &str) -> Build {
    Build::program(format!("dwfl/{name}")).link(Link::None)
}

/// It ends when this is dropped.
pub struct Waiter {
    _running: Running,
    program: PathBuf,
    pub pid: String,
    core: OnceCell<PathBuf>,
}

impl Waiter {
    /// The program must write the file `pid`, and then `pause` in each thread.
    pub fn start(program: impl AsRef<Path>, arguments: &[&str]) -> Self {
        let (program, file) = (program.as_ref().to_owned(), scratch().join("pid"));
        let (mut running, start) = (Run::tool(&program).args(arguments).start(), Instant::now());
        loop {
            if let Some(pid) = fs::read_to_string(&file).ok().filter(|pid| is_waiting(pid)) {
                fs::remove_file(file).unwrap();
                return Self {
                    _running: running,
                    program,
                    pid,
                    core: OnceCell::new(),
                };
            }
            if running.has_ended() || start.elapsed().as_secs() > 120 {
                panic!("it did not come to wait: {}", running.output());
            }
            sleep(Duration::from_millis(5));
        }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn core(&self) -> &Path {
        self.core.get_or_init(|| {
            let gcore = Run::tool("gcore").env_remove("DEBUGINFOD_URLS");
            gcore.arg(&self.pid).succeeds();
            scratch().join(format!("core.{}", self.pid))
        })
    }
}

/// Whether every thread is in `pause`.
fn is_waiting(pid: &str) -> bool {
    let pause = format!("{} ", libc::SYS_pause);
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.all(|thread| {
        let call = fs::read_to_string(thread.unwrap().path().join("syscall"));
        call.unwrap().starts_with(&pause)
    })
}
