//! `outwards run`

mod watch;

use crate::args;
use crate::console::Printer;
use crate::files::{self, DEBUG_PATH};
use crate::program::{self, CannotStart};
use anyhow::Result;
use clap::ValueEnum;
use outwards::{Architecture, FileSummary};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

const LIBRARY: &CStr = c"liboutwards.so.0";

pub fn main(mut args: args::Run) -> Result<ExitCode> {
    adopt_environment(&mut args);
    match library().filter(|_| can_preload_into(&args.program[0])) {
        Some(library) => preload(&library, &args),
        None => watch::run(args),
    }
}

/// The library's variables count where no option says otherwise, whichever way reports are made.
fn adopt_environment(args: &mut args::Run) {
    let setting = |name| env::var(name).unwrap_or_default().trim().to_lowercase();
    let format = args::Format::from_str(&setting("OUTWARDS_FORMAT"), true);
    args.printing.format = args.printing.format.or(format.ok());
    args.printing.all_frames |= setting("OUTWARDS_FRAMES") == "all";
    args.all_threads |= setting("OUTWARDS_THREADS") == "all";
}

/// The program takes our place, so its signals and its status need no passing on.
fn preload(library: &Path, args: &args::Run) -> Result<ExitCode> {
    let mut command = program::command(&args.program);
    let earlier = env::var_os("LD_PRELOAD").filter(|it| !it.is_empty());
    let libraries = Vec::from_iter([library.into()].into_iter().chain(earlier));
    command.env("LD_PRELOAD", libraries.join(":".as_ref()));
    let more = env::var("OUTWARDS_SIGNALS")
        .ok()
        .filter(|it| !it.trim().is_empty());
    command.env(
        "OUTWARDS_SIGNALS",
        more.map_or("fatal".into(), |it| format!("fatal,{it}")),
    );
    if let Some(format) = args.printing.format.and_then(|it| it.to_possible_value()) {
        command.env("OUTWARDS_FORMAT", format.get_name());
    }
    if args.printing.all_frames {
        command.env("OUTWARDS_FRAMES", "all");
    }
    if args.all_threads {
        command.env("OUTWARDS_THREADS", "all");
    }
    if !args.debug_dir.is_empty() {
        command.env(
            DEBUG_PATH,
            files::debug_path(&files::existing(&args.debug_dir)?),
        );
    }
    if let Some(path) = args.printing.output.as_deref().filter(|&path| path != "-") {
        // Better to fail now than when the program does.
        Printer::new(&args.printing, io::stderr())?;
        let path = std::path::absolute(path)?;
        let parts: Vec<_> = path
            .as_os_str()
            .as_bytes()
            .split(|&it| it == b'%')
            .collect();
        command.env(
            "OUTWARDS_OUTPUT",
            OsStr::from_bytes(&parts.join(&b"%%"[..])),
        );
    }
    Err(CannotStart(args.program[0].clone(), command.exec()).into())
}

/// The library beside the command, in the command's prefix, or where the loader finds it.
fn library() -> Option<PathBuf> {
    let below = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let own = env::current_exe().ok()?;
    let (bin, name) = (own.parent()?, OsStr::from_bytes(LIBRARY.to_bytes()));
    let prefix = bin.parent().unwrap_or(bin);
    let folders = [bin.into(), prefix.join("lib"), prefix.join("lib64")].into_iter();
    let multiarch = below(&prefix.join("lib")).into_iter();
    let multiarch = multiarch.filter(|it| it.to_string_lossy().contains("-linux-"));
    let nearby = folders.chain(multiarch).map(|folder| folder.join(name));
    let mut places = nearby.chain(std::iter::once_with(known_to_loader).flatten());
    places.find(|path| {
        // `LD_PRELOAD` has no way to quote these.
        !path
            .as_os_str()
            .as_bytes()
            .iter()
            .any(|it| b" :".contains(it))
            && FileSummary::of(path).is_ok_and(|it| it.architecture == Some(Architecture::HOST))
    })
}

fn known_to_loader() -> Option<PathBuf> {
    // SAFETY: the library is ours and stays loaded, and `info` is read only if it was filled in.
    let path = unsafe {
        let library = libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY).as_mut()?;
        let (symbol, mut info) = (
            libc::dlsym(library, c"outwards_trace".as_ptr()),
            std::mem::zeroed(),
        );
        (libc::dladdr(symbol, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    std::path::absolute(OsStr::from_bytes(path.to_bytes())).ok()
}

/// False for a program that is static, or that another C library's or processor's loader starts.
fn can_preload_into(program: &OsStr) -> bool {
    let is_program = |path: &PathBuf| {
        (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let path = match program.as_bytes().contains(&b'/') {
        true => Some(program.into()),
        false => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join(program))
            .find(is_program),
    };
    let loader = |path: &Path| {
        let interpreter = FileSummary::of(path).ok()?.interpreter;
        Some(interpreter.and_then(|it| Some(it.file_name()?.to_owned())))
    };
    // What is no ELF file is a script, or will not start.
    (path.as_deref().and_then(loader))
        .is_none_or(|its| Some(its) == loader("/proc/self/exe".as_ref()))
}
