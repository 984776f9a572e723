//! Sessions, and the spaces that are made in them.

use super::space::Contents;
use super::std::os::unix::ffi::OsStrExt;
use super::std::path::Path;
use super::{AddressSpace, Architecture};
use crate::elf;
use crate::error::Error;
use crate::space::foreign::{Captured, Core, Mappings, Root};
use crate::sys::side_stack;
use crate::unwind::stopped;
use alloc::sync::Arc;
use arrayvec::ArrayVec;
use core::ffi::CStr;
use core::fmt;

/// Owns the files of the spaces that are made in it, with their symbols and rules.
///
/// A file is known by what it contains, and read once, whichever spaces map it and under whatever
/// paths. Clones share all of that, and any number of threads may use them at once. It is freed when
/// the last clone and the last space are dropped.
#[derive(Clone)]
pub struct Session(pub(super) elf::Session);

/// Where a space's files are.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SpaceOptions<'a> {
    /// The folder that stands for the process's `/`, if that is not our own. A live process needs
    /// none, even in a container.
    pub root: Option<&'a Path>,
    /// For a core file: where the program is now, if it has moved. It is not under `root`.
    pub program: Option<&'a Path>,
}

impl Session {
    /// The session that has this process's own files, and lasts as long as the process.
    pub const PROCESS: Self = Self(elf::Session::PROCESS);

    /// A session that shares nothing with others.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]
    pub fn new() -> Result<Self, Error> {
        elf::Session::new().map(Self).ok_or(Error::OutOfMemory)
    }

    /// A space without mappings or memory, for samples. A 64-bit architecture also serves the 32-bit
    /// programs that its kernel runs.
    ///
    /// # Errors
    /// [`Error::FileMissing`] if there is no such root.
    pub fn space(
        &self,
        architecture: Architecture,
        options: SpaceOptions,
    ) -> Result<AddressSpace, Error> {
        Ok(AddressSpace {
            mappings: Mappings::new(architecture.0, self.root(options)?),
            contents: Contents::None,
        })
    }

    /// A space with the memory, mappings and threads of a core file of any architecture. If the file
    /// is overwritten, the space loses its memory and threads.
    ///
    /// ```no_run
    /// let core = outwards::Session::new()?.open_core("core", Default::default())?;
    /// let crashed = core.thread(0)?;
    /// println!("signal {}:\n{}", crashed.signal, core.backtrace(&crashed)?);
    /// # Ok::<(), outwards::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotCore`], [`Error::Architecture`], or what is wrong with the file.
    pub fn open_core(
        &self,
        path: impl AsRef<Path>,
        options: SpaceOptions,
    ) -> Result<AddressSpace, Error> {
        let (root, program) = (self.root(options)?, bytes(options.program));
        let (core, mappings) = with_c_path(bytes(Some(path.as_ref())), |path| {
            Core::open(path, root, program)
        })?;
        let core = side_stack::run(|| Arc::new(core)).ok_or(Error::OutOfMemory)?;
        Ok(AddressSpace {
            mappings,
            contents: Contents::Core(core),
        })
    }

    /// A space with the mappings and threads of a live process, as they are at this moment.
    ///
    /// The process stands still while its stacks are copied, and has gone on when this returns. Other
    /// memory is read from it when a walk or a lookup first needs that. A thread that sleeps
    /// uninterruptibly for half a second cannot be stopped, and is left out.
    ///
    /// ```
    /// # let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
    /// # let pid = child.id();
    /// # let shown = (|| {
    /// let process = outwards::Session::new()?.attach(pid, Default::default())?;
    /// for thread in process.threads() {
    ///     println!("thread {}:\n{}", thread.id, process.backtrace(&thread)?);
    /// }
    /// # Ok::<(), outwards::Error>(()) })();
    /// # child.kill().unwrap();
    /// # shown.unwrap();
    /// ```
    ///
    /// # Errors
    /// [`Error::NoProcess`], or [`Error::Permission`] where a debugger could not attach either.
    pub fn attach(&self, pid: u32, options: SpaceOptions) -> Result<AddressSpace, Error> {
        let pid = pid.try_into().map_err(|_| Error::NoProcess)?;
        let (process, mappings) = stopped::capture(pid, self.root(options)?)?;
        let process = side_stack::run(|| Arc::new(process)).ok_or(Error::OutOfMemory)?;
        Ok(AddressSpace {
            mappings,
            contents: Contents::Process(process),
        })
    }

    /// Like [`Self::attach`], for threads of one process that the calling thread traces and has
    /// stopped. Their memory is read when it is needed, so they must stay stopped.
    ///
    /// # Errors
    /// [`Error::NoProcess`] if none is, or [`Error::Permission`].
    pub fn open_stopped(
        &self,
        threads: &[u32],
        options: SpaceOptions,
    ) -> Result<AddressSpace, Error> {
        let ids = &mut threads.iter().map(|id| id.cast_signed());
        let (process, mappings) = Captured::of_stopped(None, ids, self.root(options)?)?;
        let process = side_stack::run(|| Arc::new(process)).ok_or(Error::OutOfMemory)?;
        Ok(AddressSpace {
            mappings,
            contents: Contents::Process(process),
        })
    }

    pub(super) fn root(&self, options: SpaceOptions) -> Result<Root, Error> {
        with_c_path(bytes(options.root), |folder| {
            Ok(Root::new(&self.0, folder)?)
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Session").finish_non_exhaustive()
    }
}

pub(super) fn bytes(path: Option<&Path>) -> &[u8] {
    path.map_or(b"", |path| path.as_os_str().as_bytes())
}

/// Unlike `CString`, this cannot abort for lack of memory.
#[inline(never)]
pub(super) fn with_c_path<R>(
    path: &[u8],
    job: impl FnOnce(&CStr) -> Result<R, Error>,
) -> Result<R, Error> {
    let mut copy =
        ArrayVec::<u8, { libc::PATH_MAX as usize }>::try_from(path).map_err(|_| Error::Argument)?;
    copy.try_push(0).map_err(|_| Error::Argument)?;
    job(CStr::from_bytes_with_nul(&copy).map_err(|_| Error::Argument)?)
}
