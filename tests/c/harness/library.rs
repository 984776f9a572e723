//! The library under test, built on first use by the same rules as `make`.

use super::{Run, root, target};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

fn target_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// The Cargo profile of the library, which `make` reads from the same variable.
fn profile() -> String {
    std::env::var("PROFILE").unwrap_or("release".into())
}

fn release_dir() -> PathBuf {
    target_dir()
        .join(target::cross().unwrap_or_default())
        .join(profile())
}

/// Runs `make` in the source tree, for the tests' target and build folder.
pub fn make() -> Run {
    let compiler = target::toolchain().get_compiler();
    Run::tool("make")
        .current_dir(root())
        .env_remove("MAKEFLAGS")
        .env(
            "CARGO",
            std::env::var("OUTWARDS_TEST_CARGO").unwrap_or(env!("CARGO").into()),
        )
        .env("CARGO_TARGET_DIR", target_dir())
        .env("CARGO_BUILD_TARGET", target::cross().unwrap_or_default())
        .arg(format!("TARGET_CC={}", compiler.path().display()))
        .timeout(3600)
}

/// The folder that holds the built shared libraries and their soname links.
pub fn library_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        make().arg("shared").succeeds();
        release_dir()
    });
    &DIR
}

/// Like [`library_dir`], but for the host whatever the target.
pub fn host_library_dir() -> PathBuf {
    let profile = std::env::var("OUTWARDS_TEST_HOST_PROFILE").unwrap_or_else(|_| profile());
    let make = make()
        .env("CARGO_BUILD_TARGET", "")
        .env("PROFILE", &profile);
    make.args(["TARGET_CC=cc", "shared"]).succeeds();
    target_dir().join(profile)
}

/// `liboutwards.so`.
pub fn shared_library() -> PathBuf {
    library_dir().join("liboutwards.so")
}

/// `liboutwards.a`.
pub fn archive() -> &'static Path {
    static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
        make().arg("archive").succeeds();
        release_dir().join("liboutwards.a")
    });
    &ARCHIVE
}

/// `liboutwards-dwfl.so`.
pub fn dwfl_library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        make().arg("dwfl").succeeds();
        release_dir().join("liboutwards-dwfl.so")
    });
    &LIBRARY
}

/// The `outwards` command, with the library beside it.
pub fn command() -> Run {
    Run::tool(command_path()).env_remove("DEBUGINFOD_URLS")
}

pub fn command_path() -> &'static Path {
    static COMMAND: LazyLock<PathBuf> = LazyLock::new(|| {
        make().arg("command").succeeds();
        library_dir().join("outwards")
    });
    &COMMAND
}

/// `liboutwards-throw.so`.
pub fn throw_library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        make().arg("companions").succeeds();
        release_dir().join("liboutwards-throw.so")
    });
    &LIBRARY
}
