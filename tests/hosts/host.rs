//! A real program with fixed work, and the ways to run it.

use crate::harness::{Build, Output, Run, scratch, shared_library, throw_library};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A host takes about a second.
const TIMEOUT_SECONDS: u64 = 90;

/// The one folder in which a host may write what differs between runs, such as times.
const VARYING: &str = "varying";

/// A server creates this file once it listens.
const READY: &str = "ready";

type Command = Box<dyn Fn() -> Run + Send + Sync>;

pub struct Host {
    command: Command,
    /// For a server: the client, and the signal that then stops the server.
    client: Option<(Command, i32)>,
    /// Files that are put in its folder first.
    inputs: Vec<(&'static str, String)>,
    pub exit_code: i32,
    /// Whether it ends through the C library, which runs destructors.
    pub calls_exit: bool,
    /// Address and size of each function at which stacks of the host's own making end.
    pub roots: Vec<(u64, u64)>,
}

impl Host {
    /// A program that works by itself, and then exits with 3.
    pub fn program(command: impl Fn() -> Run + Send + Sync + 'static) -> Self {
        Self {
            command: Box::new(command),
            client: None,
            inputs: Vec::new(),
            exit_code: 3,
            calls_exit: true,
            roots: Vec::new(),
        }
    }

    /// A server that exits with 0 at the signal `stop`. Its client runs without the library.
    pub fn server(
        command: impl Fn() -> Run + Send + Sync + 'static,
        client: impl Fn() -> Run + Send + Sync + 'static,
        stop: i32,
    ) -> Self {
        Self {
            client: Some((Box::new(client), stop)),
            exit_code: 0,
            ..Self::program(command)
        }
    }

    pub fn input(mut self, name: &'static str, contents: String) -> Self {
        self.inputs.push((name, contents));
        self
    }

    pub fn roots(self, roots: Vec<(u64, u64)>) -> Self {
        Self { roots, ..self }
    }

    /// Runs in a new folder, which has the mode's name.
    pub fn run(&self, mode: &Mode) -> Outcome {
        let folder = scratch().join(mode.name);
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir_all(folder.join(VARYING)).unwrap();
        for (name, contents) in &self.inputs {
            fs::write(folder.join(name), contents).unwrap();
        }
        let prepare = |run: Run| run.current_dir(&folder).timeout(TIMEOUT_SECONDS);

        let start = Instant::now();
        let mut running = prepare(mode.apply((self.command)())).start();
        let mut replies = String::new();
        if let Some((client, stop)) = &self.client {
            while !folder.join(READY).exists() {
                if running.has_ended() || start.elapsed().as_secs() > TIMEOUT_SECONDS {
                    panic!("the server did not start: {}", running.output());
                }
                sleep(Duration::from_millis(2));
            }
            let client = prepare(client()).output();
            running.signal(*stop);
            assert!(client.status.success(), "{client}\n{}", running.output());
            replies = client.stdout;
        }
        Outcome {
            output: running.output(),
            time: start.elapsed(),
            replies,
            files: files_in(&folder, Path::new("")),
        }
    }
}

fn files_in(top: &Path, folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(top.join(folder)).unwrap().map(Result::unwrap) {
        let (path, kind) = (folder.join(entry.file_name()), entry.file_type().unwrap());
        if kind.is_file() {
            files.insert(path, fs::read(entry.path()).unwrap());
        } else if kind.is_dir() && path != Path::new(VARYING) {
            files.extend(files_in(top, &path));
        }
    }
    files
}

/// What surrounds a host.
pub struct Mode {
    pub name: &'static str,
    preloads: Vec<PathBuf>,
    variables: Vec<(&'static str, OsString)>,
    tool: &'static [&'static str],
}

impl Mode {
    pub fn alone() -> Self {
        Self {
            name: "alone",
            preloads: Vec::new(),
            variables: Vec::new(),
            tool: &[],
        }
    }

    pub fn preloaded() -> Self {
        Self::alone().named("preloaded").preload(shared_library())
    }

    pub fn reporting() -> Self {
        let mode = Self::preloaded().named("reporting");
        mode.env("OUTWARDS_SIGNALS", "fatal")
    }

    pub fn throwing() -> Self {
        Self::alone().named("throwing").preload(throw_library())
    }

    /// Under the sampler of `c-tests/hosts/sampler/`, with an observer that writes to `log`.
    pub fn sampled(observer: Build, log: &Path) -> Self {
        let sampler = observer.source("hosts/sampler/sampler.c");
        let sampler = sampler.flag("-Wl,-z,now").build();
        let mode = Self::preloaded().named("sampled").preload(sampler);
        mode.env("SAMPLER_LOG", log)
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Preloads a library before those so far.
    pub fn preload(mut self, library: impl AsRef<Path>) -> Self {
        self.preloads.insert(0, library.as_ref().into());
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// Has a tool, such as heaptrack, start the host.
    pub fn under(self, tool: &'static [&'static str]) -> Self {
        Self { tool, ..self }
    }

    fn apply(&self, run: Run) -> Run {
        let run = match self.tool {
            [] => run,
            [tool, options @ ..] => Run::tool(tool).args(options).running(&run),
        };
        let run = run.preload_only(std::env::join_paths(&self.preloads).unwrap());
        (self.variables.iter()).fold(run, |run, (name, value)| run.env(name, value))
    }
}

/// All that a run left behind.
pub struct Outcome {
    pub output: Output,
    /// What a server's client printed.
    pub replies: String,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    pub time: Duration,
}

impl Outcome {
    #[track_caller]
    pub fn assert_same_as(&self, expected: &Self) {
        let (ours, theirs) = (&self.output, &expected.output);
        assert!(
            (ours.status, &ours.stdout, &ours.stderr)
                == (theirs.status, &theirs.stdout, &theirs.stderr),
            "{ours}\ndiffers from\n{theirs}"
        );
        assert!(self.replies == expected.replies, "the replies differ");
        let paths = self.files.keys().chain(expected.files.keys());
        for path in paths {
            let is_same = self.files.get(path) == expected.files.get(path);
            assert!(is_same, "{} differs after {ours}", path.display());
        }
    }
}
