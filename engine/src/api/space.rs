//! The address space of another process.

use super::frame::as_room;
use super::session::bytes;
use super::std::path::Path;
use super::{
    Architecture, Backtrace, Cursor, Frame, Locations, ModuleInfo, Registers, Start, WalkOptions,
};
use crate::arch::{Arch, with_arch};
use crate::elf::Extent;
use crate::error::Error;
use crate::space::Module;
use crate::space::foreign::{self, Captured, Core, Mapped, Mappings, Memory, Snapshot, Target};
use crate::space::generated::Moment;
use crate::unwind::{End, Trace};
use alloc::sync::Arc;
use core::fmt;
use core::mem::MaybeUninit;
use core::ops::Range;

/// The address space of another process: one that was sampled, one that dumped core, or a live one.
/// A [`Session`](super::Session) makes it, and stays alive for it.
///
/// ```no_run
/// use outwards::{AddressSpace, Frame, Sample, Start};
///
/// fn show(space: &AddressSpace, sample: Sample) -> Result<(), outwards::Error> {
///     let mut frames = [Frame::default(); 128];
///     let (count, _end) = space.trace(Start::Sample(sample), &Default::default(), &mut frames)?;
///     for location in frames[..count].iter().flat_map(|&frame| space.lookup(frame)) {
///         println!("{:?}", location.function);
///     }
///     Ok(())
/// }
/// ```
pub struct AddressSpace {
    pub(super) mappings: Mappings,
    pub(super) contents: Contents,
}

/// Where a space's memory and threads come from.
#[derive(Clone)]
pub(super) enum Contents {
    None,
    Core(Arc<Core>),
    Process(Arc<Captured>),
}

/// A range of addresses, and the file that is mapped there.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mapping<'a> {
    /// The addresses in the process.
    pub addresses: Range<u64>,
    /// The offset in the file of the first byte.
    pub file_offset: u64,
    /// The path as the process knew it. `None`, `//anon` or a name such as `[heap]` is memory without a
    /// file. `[vdso]` needs its contents or its build id.
    pub path: Option<&'a Path>,
    /// The file's build id, or nothing. With one, no other file is used, and the file is also looked
    /// for by it.
    pub build_id: &'a [u8],
    /// The whole file, or nothing to find it on disk. It is copied.
    pub contents: &'a [u8],
    /// The mapping is known not to be executable. No such mapping is needed for unwinding.
    pub is_data: bool,
    /// It takes the place of whatever it overlaps, as with `mmap`. perf's records need this, since
    /// they do not report unmapping.
    pub replaces: bool,
}

impl<'a> Mapping<'a> {
    /// Code from a file.
    pub fn new(addresses: Range<u64>, file_offset: u64, path: &'a Path) -> Self {
        Self {
            addresses,
            file_offset,
            path: Some(path),
            ..Self::default()
        }
    }
}

/// A thread of a core file or of a live process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Thread {
    /// The kernel's id for it.
    pub id: i32,
    /// In a core file, the signal that ended the process; the first thread took it. Otherwise 0.
    pub signal: i32,
    /// For [`Start::Registers`].
    pub registers: Registers,
}

fn extent_of(addresses: &Range<u64>) -> Extent {
    Extent {
        address: addresses.start,
        size: addresses.end.saturating_sub(addresses.start),
    }
}

#[inline(never)]
fn remember_moment(frames: &mut [Frame], view: &Snapshot) {
    frames
        .iter_mut()
        .for_each(|frame| frame.remember_moment(view));
}

impl AddressSpace {
    /// That of the core file or the process, or the one that the space was made for.
    #[inline]
    pub fn architecture(&self) -> Architecture {
        Architecture(self.mappings.processor())
    }

    /// A space that starts out as this one is, as after `fork`, in the same session.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]
    pub fn try_clone(&self) -> Result<Self, Error> {
        Ok(Self {
            mappings: self.mappings.copy().ok_or(Error::OutOfMemory)?,
            contents: self.contents.clone(),
        })
    }

    /// Adds a mapping and opens its file.
    ///
    /// # Errors
    /// After an error that is about the file, the mapping is there without it: walks end in it, and
    /// lookups give its path and the problem. After [`Error::OutOfMemory`] the space may have lost its
    /// mappings.
    pub fn add_mapping(&mut self, mapping: &Mapping) -> Result<(), Error> {
        // Some tools write zeros for an id that they do not know.
        let has_id = mapping.build_id.iter().any(|&byte| byte != 0);
        let mapped = Mapped {
            extent: extent_of(&mapping.addresses),
            file_offset: mapping.file_offset,
            path: bytes(mapping.path),
            build_id: if has_id { mapping.build_id } else { &[] },
            contents: Some(mapping.contents).filter(|bytes| !bytes.is_empty()),
            executable: mapping.is_data.then_some(false),
            ..Mapped::default()
        };
        match mapping.replaces {
            true => self.mappings.replace(&mapped),
            false => self.mappings.add(&mapped),
        }?;
        let fault =
            (!mapping.is_data).then(|| self.mappings.fault(mapped.extent.address, self.memory()));
        fault.flatten().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Takes addresses out of any mappings that have them, as `munmap` does.
    ///
    /// # Errors
    /// [`Error::Argument`] for an empty range.
    pub fn remove_mapping(&mut self, addresses: Range<u64>) -> Result<(), Error> {
        self.mappings.remove(extent_of(&addresses))
    }

    /// How many threads a core file or a live process has, or 0 for any other space.
    pub fn thread_count(&self) -> usize {
        match &self.contents {
            Contents::None => 0,
            Contents::Core(core) => core.thread_count(),
            Contents::Process(process) => process.thread_count(),
        }
    }

    /// A thread, counting from 0.
    ///
    /// # Errors
    /// [`Error::Argument`] if there are not so many, or [`Error::FileCorrupt`].
    pub fn thread(&self, index: usize) -> Result<Thread, Error> {
        let found: Option<foreign::Thread> = match &self.contents {
            Contents::Core(core) if index < core.thread_count() => {
                Some(core.thread(index).ok_or(Error::FileCorrupt)?)
            }
            Contents::Process(process) => process.thread(index),
            _ => None,
        };
        let found = found.ok_or(Error::Argument)?;
        let registers = with_arch!(self.mappings.processor(), |A| Registers::of(
            &found.registers::<A>(),
            !0
        ));
        Ok(Thread {
            id: found.id,
            signal: found.signal,
            registers: registers.ok_or(Error::Architecture)?,
        })
    }

    /// Each thread that can be read.
    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        (0..self.thread_count()).filter_map(|index| self.thread(index).ok())
    }

    /// Stores frames, innermost first. Gives their number, and why the walk ended.
    ///
    /// # Errors
    /// [`Error::MissingRegister`] or [`Error::Architecture`]
    #[inline]
    pub fn trace(
        &self,
        start: Start,
        options: &WalkOptions,
        frames: &mut [Frame],
    ) -> Result<(usize, End), Error> {
        self.trace_uninit(&start, options, as_room(frames))
    }

    /// Like [`Self::trace`], into a buffer that need not be initialised.
    #[doc(hidden)]
    #[inline]
    pub fn trace_uninit(
        &self,
        start: &Start,
        options: &WalkOptions,
        room: &mut [MaybeUninit<Frame>],
    ) -> Result<(usize, End), Error> {
        with_arch!(start.processor(self)?, |A| self
            .trace_as::<A>(start, options, room))
        .ok_or(Error::Architecture)?
    }

    #[inline(never)]
    fn trace_as<A: Arch>(
        &self,
        start: &Start,
        options: &WalkOptions,
        room: &mut [MaybeUninit<Frame>],
    ) -> Result<(usize, End), Error> {
        let first = start.position::<A>(self, options)?;
        let mut view = start.view(self, A::PROCESSOR, first.sp, options);
        let mut trace = Trace::<A, _>::new(first, || start.registers(self));
        let count = trace.fill_after(&mut view, options.skip, room);
        if view.moment != Moment::LATEST {
            // SAFETY: the walk has stored that many.
            remember_moment(unsafe { room[..count].assume_init_mut() }, &view);
        }
        Ok((count, trace.end().in_snapshot(&mut view, trace.position())))
    }

    /// A walk that gives the frames of [`Self::trace`] one at a time.
    ///
    /// # Errors
    /// As for [`Self::trace`].
    pub fn cursor<'a>(
        &'a self,
        start: Start<'a>,
        options: &WalkOptions,
    ) -> Result<Cursor<'a>, Error> {
        Cursor::elsewhere(self, &start, options)
    }

    /// All frames of one of the space's threads.
    ///
    /// # Errors
    /// As for [`Self::trace`].
    pub fn backtrace(&self, thread: &Thread) -> Result<Backtrace<'_>, Error> {
        let (start, options) = (Start::Registers(&thread.registers), WalkOptions::default());
        Backtrace::collect(Some(self), |frames| self.trace(start, &options, frames))
    }

    /// The functions that are active in a frame.
    #[inline]
    pub fn lookup(&self, frame: Frame) -> Locations<'_> {
        Locations::new(Some(self), frame)
    }

    /// What identifies a frame's code in any process. Unlike a lookup, it reads no names.
    pub fn module_of(&self, frame: Frame) -> Option<ModuleInfo<'_>> {
        let module = self.module(frame.instruction())?;
        Some(ModuleInfo {
            path: Some(module.path()),
            offset: module.link_address(frame.instruction()),
            build_id: module.build_id(),
        })
    }

    /// Gives frames that were not walked here, such as those of perf's call chains, a time as
    /// [`WalkOptions::time`] does.
    pub fn set_time(&self, frames: &mut [Frame], time: u64) {
        let options = WalkOptions {
            time,
            ..WalkOptions::default()
        };
        let registers = Registers::default();
        let view = Start::Registers(&registers).view(self, self.mappings.processor(), 0, &options);
        if view.moment != Moment::LATEST {
            remember_moment(frames, &view);
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> Option<&dyn Memory> {
        match &self.contents {
            Contents::None => None,
            Contents::Core(core) => Some(&**core),
            Contents::Process(process) => Some(&**process),
        }
    }

    #[inline]
    pub(super) fn target(&self) -> Target<'_> {
        Target {
            mappings: &self.mappings,
            memory: self.memory(),
            moment: Moment::LATEST,
        }
    }

    #[inline]
    pub(super) fn module(&self, address: u64) -> Option<&Module> {
        self.mappings.module(address, self.memory())
    }
}

impl fmt::Debug for AddressSpace {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (out.debug_struct("AddressSpace"))
            .field("architecture", &self.architecture())
            .field("threads", &self.thread_count())
            .finish_non_exhaustive()
    }
}
