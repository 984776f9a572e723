//! Installs pystack from PyPI.

use crate::harness::Run;
use std::path::{Path, PathBuf};

/// Debian's, whichever comes first in `PATH`.
pub const PYTHON: &str = "/usr/bin/python3";

/// pystack's command, from a wheel that brings a recent libdw under another name.
pub fn pystack() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pystack");
    let command = folder.join("bin/pystack");
    if !command.exists() {
        Run::tool(PYTHON)
            .args(["-m", "venv"])
            .arg(&folder)
            .succeeds();
        let pip = Run::tool(folder.join("bin/pip")).timeout(600);
        pip.args(["install", "pystack==1.7.2"]).succeeds();
    }
    command
}
