//! Runs a command under a watchdog.

use super::{scratch, shared_library, target};
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

/// Long enough for a loaded machine: it only has to catch a hang.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// A command that starts in the test's [`scratch`] folder.
#[must_use]
pub struct Run {
    command: Command,
    emulated: bool,
    timeout: Duration,
}

impl Run {
    /// A program of the host, such as `objcopy`.
    pub fn tool(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command
            .current_dir(scratch())
            .stdin(Stdio::null())
            .process_group(0)
            // Cargo points it at the debug build.
            .env_remove("LD_LIBRARY_PATH");
        Self {
            command,
            emulated: false,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// A program of the target, under its runner if it has one.
    pub fn program(program: impl AsRef<OsStr>) -> Self {
        match target::runner().split_first() {
            None => Self::tool(program),
            Some((runner, arguments)) => Self {
                emulated: true,
                ..Self::tool(runner).args(arguments).arg(program)
            },
        }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Appends another command's words, and takes on the variables that it sets.
    pub fn running(mut self, other: &Self) -> Self {
        let variables = other.command.get_envs();
        self.command
            .envs(variables.filter_map(|(name, value)| Some((name, value?))));
        self.arg(other.command.get_program())
            .args(other.command.get_args())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    /// Preloads `liboutwards.so`.
    pub fn preload(self) -> Self {
        self.preload_only(shared_library())
    }

    /// Sets `LD_PRELOAD` for the program and not for its runner.
    pub fn preload_only(self, libraries: impl AsRef<OsStr>) -> Self {
        if self.emulated {
            let setting = format!("LD_PRELOAD={}", libraries.as_ref().display());
            self.env("QEMU_SET_ENV", setting)
        } else {
            self.env("LD_PRELOAD", libraries)
        }
    }

    pub fn timeout(mut self, seconds: u64) -> Self {
        self.timeout = Duration::from_secs(seconds);
        self
    }

    /// Starts the command, for a test that has more to do while it runs.
    #[track_caller]
    pub fn start(mut self) -> Running {
        // Files, unlike pipes, neither fill up nor wait for a grandchild to close them.
        let stdout = tempfile::tempfile().unwrap();
        let stderr = tempfile::tempfile().unwrap();
        let command = format!("{:?}", self.command);
        self.command
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        match self.command.spawn() {
            Ok(child) => Running {
                child,
                stdout,
                stderr,
                command,
                timeout: self.timeout,
            },
            Err(error) => panic!("cannot start {command}: {error}"),
        }
    }

    /// Runs to the end, whatever the status. Fails the test if time runs out.
    #[track_caller]
    pub fn output(self) -> Output {
        self.start().output()
    }

    /// Runs to the end and returns the standard output. Fails the test unless the status is 0.
    #[track_caller]
    pub fn succeeds(self) -> String {
        let output = self.output();
        assert!(output.status.success(), "{output}");
        output.stdout
    }
}

/// A command that has started. Dropping it kills its process group.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
    command: String,
    timeout: Duration,
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Signals the command's own process, unless it has ended.
    pub fn signal(&mut self, number: i32) {
        if !self.has_ended() {
            // SAFETY: takes no pointer. The child is not reaped yet, so its id is still ours.
            unsafe { libc::kill(self.child.id() as libc::pid_t, number) };
        }
    }

    fn end(&mut self) -> ExitStatus {
        if !self.has_ended() {
            // SAFETY: takes no pointer. The child is not reaped yet, so its group is still ours.
            unsafe { libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL) };
        }
        self.child.wait().unwrap()
    }

    /// Waits for the end, whatever the status. Fails the test if time runs out.
    #[track_caller]
    pub fn output(mut self) -> Output {
        let timed_out =
            !self.has_ended() && self.child.wait_timeout(self.timeout).unwrap().is_none();
        let status = self.end();
        let own_lines = |file| {
            let last_words_of_qemu = ["qemu: uncaught target signal", "Bail out! ERROR:"];
            let is_own = |line: &&str| !last_words_of_qemu.iter().any(|it| line.starts_with(it));
            text(file).split_inclusive('\n').filter(is_own).collect()
        };
        let output = Output {
            status,
            stdout: own_lines(&self.stdout),
            stderr: own_lines(&self.stderr),
            command: self.command.clone(),
        };
        assert!(!timed_out, "no end after {:?}: {output}", self.timeout);
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

fn text(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What a command did. Its `Display` form is meant for a failed assertion.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// The signal that killed the command, if one did.
    pub fn signal(&self) -> Option<i32> {
        self.status.signal()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}\n{}\n--- stdout\n{}--- stderr\n{}",
            self.command, self.status, self.stdout, self.stderr
        )
    }
}
