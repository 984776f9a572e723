//! The forms in which a profile is written.

mod firefox;
mod flame;
mod hottest;
mod pprof;

use super::Profile;
use crate::args;
use crate::console::{say, shown};
use anyhow::{Context, Result, bail};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

type Writer = fn(&Profile, &mut dyn Write) -> Result<()>;

const ENDINGS: [(&str, Writer); 4] = [
    (".svg", flame::graph),
    (".folded", flame::folded),
    (".pb.gz", pprof::write),
    (".json", firefox::write),
];

/// A file, and the form that its ending names.
#[derive(Clone)]
pub struct Destination {
    path: PathBuf,
    write: Writer,
}

impl Destination {
    pub fn new(path: PathBuf) -> Result<Self> {
        let name = path.as_os_str().as_bytes().to_ascii_lowercase();
        let write = match ENDINGS.iter().find(|it| name.ends_with(it.0.as_bytes())) {
            Some(&(_, write)) => write,
            None if name == b"-" => flame::folded,
            None => bail!("the name must end in .svg, .folded, .pb.gz or .json"),
        };
        Ok(Self { path, write })
    }

    pub fn is_standard_output(&self) -> bool {
        self.path == *"-"
    }

    /// Fails before the work and not after it. A file that is there stays as it is.
    pub fn check(&self) -> Result<()> {
        let outcome = match self.path.metadata() {
            _ if self.is_standard_output() => Ok(()),
            Ok(it) if !it.is_file() && !it.is_dir() => Ok(()),
            Ok(_) => File::options().append(true).open(&self.path).map(drop),
            Err(_) => File::create_new(&self.path).and_then(|_| fs::remove_file(&self.path)),
        };
        outcome.with_context(|| format!("cannot write to {}", shown(&self.path)))
    }

    fn write(&self, profile: &Profile) -> Result<()> {
        if self.is_standard_output() {
            return buffered(io::stdout(), |out| (self.write)(profile, out));
        }
        buffered(File::create(&self.path)?, |out| (self.write)(profile, out))?;
        say(format_args!("wrote {}", shown(&self.path)));
        Ok(())
    }
}

fn buffered(to: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(to);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// One destination's failure does not cost the others.
pub fn write(profile: &Profile, options: &args::Profiles) -> Result<()> {
    if options.output.is_empty() {
        return buffered(io::stdout(), |out| {
            hottest::write(profile, options.top, out)
        });
    }
    let outcomes = options.output.iter().map(|it| {
        (it.write(profile)).with_context(|| format!("cannot write to {}", it.path.display()))
    });
    Vec::from_iter(outcomes).into_iter().collect()
}
