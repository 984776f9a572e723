//! Builds C and C++ programs against the real library and runs them under a watchdog.
//!
//! ```ignore
//! let relay = Build::shared_object("engine/relay.c").flag("-DSLOTS=2").build();
//! let program = Build::program("engine/reload.c").build();
//! let stdout = program.run().env("RELAY", &relay).succeeds();
//! ```
//!
//! The tests themselves always run on the host. To build and run the programs for another machine,
//! set `OUTWARDS_TEST_TARGET` to a Rust target and `OUTWARDS_TEST_RUNNER` to a qemu-user command.
//! `OUTWARDS_TEST_CARGO` is the command that builds the library. `scripts/test-cross` sets all three.

mod build;
pub mod cores;
mod library;
mod run;
pub mod target;

pub use build::{Artifact, Build, Link, NO_EH_FRAME, NO_TABLES};
pub use library::{
    archive, command, command_path, dwfl_library, host_library_dir, library_dir, make,
    shared_library, throw_library,
};
pub use run::{Output, Run, Running};

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The top of the source tree.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A file of `c-tests/`. An absolute path is returned as it is.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    root().join("c-tests").join(path)
}

/// The prefix of LLVM's libunwind and libc++. Debian's packages conflict with libunwind-dev, so they are
/// unpacked into the build folder.
pub fn llvm_runtimes() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let version = Run::tool("llvm-config").arg("--version").succeeds();
        let major = version.split('.').next().unwrap();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("llvm-runtimes");
        let unpack = r#"[ -e "$1/is-whole" ] && exit
            apt-get download "libunwind-$0" "libunwind-$0-dev" "libc++1-$0" "libc++-$0-dev" \
                "libc++abi1-$0" "libc++abi-$0-dev" &&
            for package in lib*.deb; do dpkg -x "$package" "$1"; done && touch "$1/is-whole""#;
        let shell = Run::tool("sh").args(["-c", unpack, major]);
        shell.arg(&folder).succeeds();
        folder.join(format!("usr/lib/llvm-{major}"))
    });
    &PREFIX
}

/// The running test's own folder: emptied on first use, and kept afterwards for debugging.
/// Builds land in it and programs start in it.
pub fn scratch() -> PathBuf {
    thread_local! {
        static DIR: PathBuf = {
            let thread = std::thread::current();
            let test = thread.name().expect("only a test's own thread has a folder");
            fresh_dir(&test.replace("::", "."))
        };
    }
    DIR.with(PathBuf::clone)
}

fn fresh_dir(name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(target::triple())
        .join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir).unwrap();
    }
    fs::create_dir_all(&dir).unwrap();
    dir
}
