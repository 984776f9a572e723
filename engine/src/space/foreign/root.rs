//! Where another process's files are looked for, and the session that keeps them.

use crate::elf::{Fault, Session};
use crate::space::ModuleFile;
use crate::sys::heap::try_copy;
use crate::sys::{HashTrie, Stamp, side_stack};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::CStr;

/// The file system of one process and those that it forks. It remembers which file was at each
/// path, and that goes with its last handle; what the files contain stays with the session.
///
/// The default is our own file system, in [`Session::PROCESS`].
#[derive(Clone, Default)]
pub struct Root(Option<Arc<Tree>>);

struct Tree {
    session: Session,
    folder: Vec<u8>,
    files: HashTrie<Arc<ModuleFile>>,
}

static OWN: Tree = Tree {
    session: Session::PROCESS,
    folder: Vec::new(),
    files: HashTrie::new(),
};

impl Root {
    /// `folder` stands for `/` in the process. It may be empty for our own.
    pub fn new(session: &Session, folder: &CStr) -> Result<Self, Fault> {
        let folder = match folder.to_bytes() {
            b"" | b"/" if session.is_process() => return Ok(Self::default()),
            b"" | b"/" => b"",
            other => Stamp::of(folder).map(|_| other)?,
        };
        let tree = Tree {
            session: session.clone(),
            folder: try_copy(folder).ok_or(Fault::Exhausted)?,
            files: HashTrie::new(),
        };
        side_stack::run(|| Self(Some(Arc::new(tree)))).ok_or(Fault::Exhausted)
    }

    fn tree(&self) -> &Tree {
        self.0.as_deref().unwrap_or(&OWN)
    }

    pub fn session(&self) -> &Session {
        &self.tree().session
    }

    pub(in crate::space) fn folder(&self) -> &[u8] {
        &self.tree().folder
    }

    pub(super) fn files(&self) -> &HashTrie<Arc<ModuleFile>> {
        &self.tree().files
    }
}
