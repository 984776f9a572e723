//! Where programs and debug files come from, beyond the places that the engine knows.

mod debuginfod;
mod folders;
pub mod unpack;

use crate::console::shown;
use crate::{args, program};
use anyhow::{Context, Result};
use debuginfod::Debuginfod;
use folders::Folders;
use outwards::{FileKind, Session, SpaceOptions};
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub const DEBUG_PATH: &str = "OUTWARDS_DEBUG_PATH";

type Request = (Vec<u8>, FileKind);

pub struct Files {
    pub session: Session,
    pub sysroot: Option<PathBuf>,
    finder: Arc<Finder>,
    /// What the user had set.
    debug_path: Option<OsString>,
}

struct Finder {
    folders: Folders,
    servers: Option<Debuginfod>,
    /// While downloads are put off: those that were wanted.
    put_off: Mutex<Option<Vec<Request>>>,
}

impl Finder {
    fn find(&self, build_id: &[u8], kind: FileKind) -> Option<PathBuf> {
        self.folders.find(build_id, kind).or_else(|| {
            let servers = self.servers.as_ref()?;
            if let Some(wanted) = &mut *self.put_off.lock().unwrap() {
                wanted.push((build_id.into(), kind));
                return None;
            }
            servers.fetch(build_id, kind)
        })
    }

    fn session(self: Arc<Self>) -> Result<Session> {
        Ok(Session::with_finder(move |id, kind| self.find(id, kind))?)
    }
}

impl Files {
    /// Call it while the process has one thread.
    pub fn new(options: &args::Files) -> Result<Self> {
        let mut folders = existing(&options.debug_dir)?;
        let sysroot = existing(options.sysroot.as_slice())?.pop();
        let finder = Arc::new(Finder {
            folders: Folders::new(folders.clone()),
            servers: Debuginfod::from_environment(),
            put_off: Mutex::default(),
        });
        // The engine looks there for what has no build id: debug links and split DWARF.
        folders.extend(sysroot.iter().map(|root| root.join("usr/lib/debug")));
        let given = env::var_os(DEBUG_PATH);
        // SAFETY: there is no other thread.
        unsafe { env::set_var(DEBUG_PATH, debug_path(&folders)) };
        Ok(Self {
            session: finder.clone().session()?,
            sysroot,
            finder,
            debug_path: given,
        })
    }

    pub fn options(&self) -> SpaceOptions<'_> {
        let mut options = SpaceOptions::default();
        options.root = self.sysroot.as_deref();
        options
    }

    /// A command for a program and its arguments, with the environment that the user gave us.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = program::command(words);
        match &self.debug_path {
            Some(path) => command.env(DEBUG_PATH, path),
            None => command.env_remove(DEBUG_PATH),
        };
        command
    }

    /// Runs a job that must not wait for a server. If it has missed a file that a server turns out to
    /// have, it runs again in a session that does not remember the miss.
    pub fn without_waiting<T>(&self, job: impl Fn(&Session) -> T) -> Result<T> {
        let attempt = |session| {
            self.finder.folders.index();
            *self.finder.put_off.lock().unwrap() = Some(Vec::new());
            let outcome = job(session);
            (outcome, self.finder.put_off.lock().unwrap().take())
        };
        let (outcome, missed) = attempt(&self.session);
        let found = (missed.iter().flatten()).filter_map(|(id, kind)| self.finder.find(id, *kind));
        match found.count() {
            0 => Ok(outcome),
            _ => Ok(attempt(&self.finder.clone().session()?).0),
        }
    }
}

/// The folders as absolute paths.
pub fn existing(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let check = |folder: &PathBuf| {
        (folder.join(".").metadata())
            .and_then(|_| std::path::absolute(folder))
            .with_context(|| format!("cannot use the folder {}", shown(folder)))
    };
    folders.iter().map(check).collect()
}

/// These folders, and then those of the environment.
pub fn debug_path(folders: &[PathBuf]) -> OsString {
    let folders = folders.iter().map(|folder| folder.into());
    let all: Vec<OsString> = folders.chain(env::var_os(DEBUG_PATH)).collect();
    all.join(":".as_ref())
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
