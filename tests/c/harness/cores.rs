//! Core files from qemu-user.

use super::{Output, Run, scratch};
use std::fs;
use std::path::PathBuf;

/// Runs an emulator's command, whose program crashes. Returns what it printed, and its core.
#[track_caller]
pub fn emulated_core(command: &Run) -> (Output, PathBuf) {
    // GHC's runtime would reserve a terabyte, each page of which the emulator keeps track of. The
    // filter keeps the emulator's own core small.
    let limit = r#"ulimit -c "$(ulimit -H -c)" && ulimit -v 8000000 &&
        echo 0 >/proc/self/coredump_filter && exec "$@""#;
    let shell = Run::tool("sh").args(["-c", limit, "sh"]);
    let output = shell.running(command).timeout(300).output();
    let mut files = fs::read_dir(scratch()).unwrap().map(Result::unwrap);
    match files.find(|file| file.file_name().to_string_lossy().starts_with("qemu_")) {
        Some(core) => (output, core.path()),
        None => panic!("no core: {output}"),
    }
}
