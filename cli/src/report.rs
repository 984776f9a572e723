//! `outwards report`

use crate::args;
use crate::console::{Printer, say, shown};
use crate::files::Files;
use crate::files::unpack::Input;
use anyhow::{Context, Result, bail};
use outwards::Error;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn main(args: args::Report) -> Result<ExitCode> {
    let files = Files::new(&args.files)?;
    let printer = Printer::new(&args.printing, std::io::stdout())?;
    for path in &args.exe {
        (path.metadata()).with_context(|| format!("cannot read {}", shown(path)))?;
    }
    let mut status = ExitCode::SUCCESS;
    for path in &args.file {
        let problems = print(path, &args.exe, &files, &printer);
        for problem in problems.unwrap_or_else(|error| vec![format!("{error:#}")]) {
            say(problem);
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// Prints all the reports that can be read, and gives what is wrong with the rest.
fn print(path: &Path, given: &[PathBuf], files: &Files, printer: &Printer) -> Result<Vec<String>> {
    let (input, name, mut text) = (Input::open(path)?, shown(path), Vec::new());
    if input.start.starts_with(b"\x7fELF") {
        bail!(
            "{name} is an ELF file; give programs and debug files with -e, or use `outwards core`"
        );
    }
    let damage = input.into_reader().read_to_end(&mut text).err();
    let given: Vec<_> = given.iter().map(PathBuf::as_path).collect();
    let to = printer.file.as_fd();
    let refusals =
        match (files.session).print_stored(&text, &given, files.options(), printer.style, to) {
            Err(Error::Output) => bail!("cannot write the reports; is the disk full?"),
            other => other?,
        };
    let damage = damage.map(|error| format!("{name} could not be read to its end: {error}"));
    let refusals = refusals.iter().map(|refusal| format!("{name}: {refusal}"));
    Ok(damage.into_iter().chain(refusals).collect())
}
