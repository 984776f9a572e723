//! What a report says, whatever its format. Text that is unknown is empty, and numbers are 0.

use crate::elf::search::split;
use crate::space::local::LoadId;
use crate::sys::tasks;
use crate::unwind::End;
use alloc::vec::Vec;
use arrayvec::ArrayVec;

pub const THREADS_MISSING: &[u8] =
    b"other threads are missing, for lack of /proc, a file descriptor or memory";

#[derive(Default)]
pub struct Report<'a> {
    /// Absent for a trace that a client asked to print.
    pub event: Option<Event<'a>>,
    pub details: Details<'a>,
    /// The thread that got the signal comes first.
    pub threads: Vec<Thread<'a>>,
    /// What was missing or unreadable, in sentences without a full stop.
    pub notes: ArrayVec<&'a [u8], 64>,
}

impl<'a> Report<'a> {
    pub fn thrown_at(&self) -> Option<&Thread<'a>> {
        self.details.exception.as_ref()?.thrown_at.as_ref()
    }

    /// The threads, and then the place of a first throw.
    pub fn stacks(&self) -> impl Iterator<Item = &Thread<'a>> {
        self.threads.iter().chain(self.thrown_at())
    }

    pub fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Thread<'a>> {
        let exception = self.details.exception.as_mut();
        (self.threads.iter_mut()).chain(exception.and_then(|it| it.thrown_at.as_mut()))
    }

    pub fn note(&mut self, note: &'a [u8]) {
        if !self.notes.contains(&note) {
            let _ = self.notes.try_push(note);
        }
    }
}

/// A signal that a process got.
#[derive(Clone, Copy, Default)]
pub struct Event<'a> {
    pub process: i32,
    pub program: &'a [u8],
    /// Seconds since 1970.
    pub time: u64,
    pub number: i32,
    pub name: &'a [u8],
    pub code: i32,
    pub cause: &'a [u8],
    pub address: Option<u64>,
    pub sender: Option<i32>,
    pub is_fatal: bool,
}

/// What explains an event.
#[derive(Default)]
pub struct Details<'a> {
    /// What a library said before it called `abort`.
    pub message: Vec<u8>,
    pub exception: Option<Exception<'a>>,
    /// `read`, `write` or `execute`.
    pub access: Vec<u8>,
    pub mapping: Option<Mapping>,
    pub system_call: Option<SystemCall>,
    pub registers: Vec<(Vec<u8>, u64)>,
    /// In the order of their keys.
    pub annotations: Vec<(Vec<u8>, Vec<u8>)>,
}

/// A C++ exception that nothing caught.
pub struct Exception<'a> {
    pub kind: Vec<u8>,
    pub what: Vec<u8>,
    pub thrown_at: Option<Thread<'a>>,
}

/// The mapping in which a fault's address lies, or one close to it.
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// As in `/proc/self/maps`, like the path.
    pub permissions: Vec<u8>,
    pub path: Vec<u8>,
    pub file_offset: u64,
}

pub struct SystemCall {
    pub number: i32,
    pub name: Vec<u8>,
}

#[derive(Default)]
pub struct Thread<'a> {
    pub id: i32,
    pub name: tasks::Name,
    pub frames: Vec<Frame<'a>>,
    pub ending: Ending,
}

/// Why a thread has no more frames.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Unknown,
    Walked(End),
    NoAnswer,
    /// The thread could not be sent a signal, nor be stopped with ptrace.
    OutOfReach(Obstacle),
}

/// Why ptrace could not be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Seccomp,
    Traced,
    NotDumpable,
    Yama,
    NoHelper,
    Refused,
}

impl Ending {
    pub const WHOLE: Self = Self::Walked(End::Outermost);

    /// Each ending's word in JSON, and what to tell a reader.
    const ALL: [(Self, &'static str, &'static str); 15] = [
        (Self::WHOLE, "outermost", ""),
        (
            Self::Walked(End::BufferFull),
            "buffer_full",
            "there was no room for more frames",
        ),
        (
            Self::Walked(End::NoRule),
            "no_rule",
            "no rule leads to the next frame",
        ),
        (
            Self::Walked(End::Unreadable),
            "unreadable",
            "the next frame is in unreadable memory",
        ),
        (
            Self::Walked(End::NoProgress),
            "no_progress",
            "the frames lead round in a circle",
        ),
        (
            Self::Walked(End::UnknownRegister),
            "unknown_register",
            "the next frame depends on an unknown register",
        ),
        (
            Self::Walked(End::StackTruncated),
            "stack_truncated",
            "the copy of the stack is too short",
        ),
        (
            Self::Walked(End::NoFile),
            "no_file",
            "the last frame's mapping or file is missing or wrong",
        ),
        (
            Self::NoAnswer,
            "no_answer",
            "the thread did not answer in time",
        ),
        (
            Self::OutOfReach(Obstacle::Seccomp),
            "seccomp",
            "the thread blocks signals, and a seccomp filter may kill for ptrace",
        ),
        (
            Self::OutOfReach(Obstacle::Traced),
            "traced",
            "the thread blocks signals, and a debugger or tracer is attached to it",
        ),
        (
            Self::OutOfReach(Obstacle::NotDumpable),
            "not_dumpable",
            "the thread blocks signals, and ptrace is forbidden: the process is not dumpable",
        ),
        (
            Self::OutOfReach(Obstacle::Yama),
            "ptrace_scope",
            "the thread blocks signals, and kernel.yama.ptrace_scope forbids ptrace",
        ),
        (
            Self::OutOfReach(Obstacle::NoHelper),
            "no_helper",
            "the thread blocks signals, and no helper process could be started for ptrace",
        ),
        (
            Self::OutOfReach(Obstacle::Refused),
            "ptrace_refused",
            "the thread blocks signals, and the system refuses ptrace",
        ),
    ];

    pub fn word(self) -> &'static str {
        Self::ALL
            .iter()
            .find(|entry| entry.0 == self)
            .map_or("", |entry| entry.1)
    }

    pub fn of_word(word: &[u8]) -> Self {
        Self::ALL
            .iter()
            .find(|entry| entry.1.as_bytes() == word)
            .map_or(Self::Unknown, |entry| entry.0)
    }

    pub fn of_complaint(text: &str) -> Self {
        let entry = Self::ALL.iter().find(|entry| entry.2 == text);
        entry.map_or(Self::Unknown, |entry| entry.0)
    }

    /// Why the trace is short, if it is.
    pub fn complaint(self) -> Option<&'static str> {
        let entry = Self::ALL.iter().find(|entry| entry.0 == self)?;
        Some(entry.2).filter(|text| !text.is_empty())
    }
}

/// One frame of a stack.
#[derive(Clone, Default)]
pub struct Frame<'a> {
    /// How many frames lie inside this one.
    pub(super) index: u64,
    pub(super) address: u64,
    pub(super) is_exact: bool,
    pub(super) is_trampoline: bool,
    pub(super) load: LoadId,
    pub(super) repeat: Option<Repeat>,
    pub(super) place: Option<ModuleAddress<'a>>,
    pub(super) inlined: Vec<Call<'a>>,
    /// The function that the frame belongs to.
    pub(super) call: Call<'a>,
}

/// The `period` frames that end with this one follow it so many more `times`.
#[derive(Clone, Copy)]
pub struct Repeat {
    pub period: usize,
    pub times: u64,
}

#[derive(Clone, Copy)]
pub struct ModuleAddress<'a> {
    pub module: &'a [u8],
    pub build_id: &'a [u8],
    /// The link-time address to look up.
    pub offset: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub function: &'a [u8],
    pub symbol: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub column: u32,
}

impl<'a> Frame<'a> {
    pub fn new(index: u64, address: u64, is_exact: bool, is_trampoline: bool) -> Self {
        Self {
            index,
            address,
            is_exact,
            is_trampoline,
            ..Self::default()
        }
    }

    /// For a frame that was stored earlier, and remembers its module.
    pub(crate) fn in_load(self, load: LoadId) -> Self {
        Self { load, ..self }
    }

    /// An address within the instruction that the frame is at.
    pub(super) fn instruction(&self) -> u64 {
        self.address.wrapping_sub(u64::from(!self.is_exact))
    }

    /// Innermost first, each with whether it is inlined.
    pub(super) fn calls(&self) -> impl Iterator<Item = (&Call<'a>, bool)> {
        let inlined = self.inlined.iter().map(|call| (call, true));
        inlined.chain([(&self.call, false)])
    }

    /// The index of the frame that follows this one and its repetitions.
    pub(super) fn next_index(&self) -> u64 {
        let repeated = self.repeat.map_or(0, |repeat| {
            repeat.times.saturating_mul(repeat.period as u64)
        });
        self.index.saturating_add(repeated).saturating_add(1)
    }
}

impl<'a> Thread<'a> {
    /// What is equal in threads that stand at the same place.
    pub fn stack(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        (self.frames.iter()).map(|frame| (frame.index, frame.next_index(), frame.address))
    }

    /// Each frame, after the number of frames that were left out just before it.
    pub fn frames_after_gaps(&self) -> impl Iterator<Item = (u64, &Frame<'a>)> {
        self.frames.iter().scan(0, |expected, frame| {
            let gap = frame.index.saturating_sub(*expected);
            *expected = frame.next_index();
            Some((gap, frame))
        })
    }
}

/// A path's folder, without a closing slash unless it is the root, and its last part.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    match split(path) {
        ([folder @ .., b'/'], name) if !folder.is_empty() => (folder, name),
        parts => parts,
    }
}
