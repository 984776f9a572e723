//! Code that a process has generated, and what is known of it.
//!
//! | Source | Module |
//! |---|---|
//! | What a client has registered | `registry` |
//! | A jitdump and a perf map | `files`, which follows each with a `feed` |
//! | Objects in GDB's JIT interface | `objects` |
//!
//! The last two are what the process has published of its own accord. They are looked for only when
//! an address lies in no module's code, and then no more often than their `pace` allows.

mod feed;
mod files;
pub mod interpreters;
mod jitdump;
mod lines;
mod link;
mod objects;
mod owner;
mod pace;
mod perf_map;
mod registry;
mod renewed;
mod table;
mod timeline;

pub use feed::Format;
pub use jitdump::is_jitdump;
pub use lines::Lines;
pub use owner::Owner;
pub use registry::{Code, Function, Registry};

use super::foreign::Target;
use super::local::LoadId;
use super::{CopiedFde, Module};
use crate::elf::{Extent, Session};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::CStr;
use files::Files;
use objects::Objects;

/// Linux maps nothing lower.
const LOWEST_CODE: u64 = 4096;

/// The generated code of one process.
pub struct Generated {
    pub registry: Registry,
    pub files: Files,
    objects: Objects,
}

pub static OWN: Generated = Generated::new();

/// A time in microseconds by a process's monotonic clock. It fits in a stored frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Moment(pub u64);

impl Moment {
    pub const LATEST: Self = Self(0);

    /// No machine has been up for so long that this does not fit. Such a time is by another clock.
    #[inline]
    pub fn of_nanoseconds(time: u64) -> Self {
        let rounded = Some(time.div_ceil(1000)).filter(|time| time >> LoadId::BITS == 0);
        rounded.map_or(Self::LATEST, Self)
    }

    fn nanoseconds(self) -> u64 {
        match self {
            Self::LATEST => u64::MAX,
            Self(time) => time.saturating_mul(1000),
        }
    }
}

/// A generated function at an address. The strings last as long as the session.
#[derive(Clone, Copy)]
pub struct Described<'a> {
    pub code: Extent,
    pub raw_name: &'a CStr,
    pub name: &'a CStr,
    /// The file, the line and the column.
    pub line: Option<(&'a CStr, u32, u32)>,
    /// Why there is no line, if there should be one.
    pub problem: Option<&'a CStr>,
}

/// What a process has published of an address.
pub enum Publication<'a> {
    Function(Described<'a>),
    /// Its link-time addresses are those at run time.
    Object(&'a Module),
    /// With a problem, if that may be the reason.
    Nothing(Option<&'a CStr>),
}

/// Gives the readable form of a symbol that has one. It runs on a side stack.
pub type Demangler = fn(&[u8]) -> Option<Vec<u8>>;

/// A process whose generated code is asked for.
#[derive(Clone, Copy)]
pub struct Subject<'a>(pub Option<Target<'a>>);

impl Generated {
    pub const fn new() -> Self {
        Self {
            registry: Registry::new(),
            files: Files::new(),
            objects: Objects::new(),
        }
    }

    /// Takes on what another process has by now, as after `fork`. False if memory is exhausted.
    pub(super) fn inherit(&self, parent: Subject) -> bool {
        self.registry.inherit(&parent.generated().registry) && self.files.inherit(parent)
    }

    /// Lets the next lookups see all that the process has published by now.
    pub fn doubt(&self) {
        self.files.doubt();
        self.objects.doubt();
    }
}

impl<'a> Subject<'a> {
    pub const THIS: Self = Self(None);

    #[inline]
    pub fn generated(self) -> &'a Generated {
        self.0.map_or(&OWN, |target| &target.mappings.generated)
    }

    fn session(self) -> &'a Session {
        static PROCESS: Session = Session::PROCESS;
        (self.0).map_or(&PROCESS, |target| target.mappings.root().session())
    }

    /// Callers keep strings for good, so each distinct one that was ever looked up stays in memory.
    fn keep(self, text: &CStr) -> Option<&'a CStr> {
        CStr::from_bytes_with_nul(self.session().keep(text.to_bytes_with_nul())?).ok()
    }

    fn line(self, lines: &Lines, offset: u64) -> Option<(&'a CStr, u32, u32)> {
        let (file, line, column) = lines.at(offset)?;
        Some((self.keep(file)?, line, column))
    }

    /// A core file does not tell when its process started, so a perf map may be an earlier one's.
    /// It does tell where there was code.
    fn may_have_code_at(self, address: u64) -> bool {
        let is_dumped = |target: &Target| target.memory.is_some_and(|it| it.pid().is_none());
        address >= LOWEST_CODE
            && (self.0.filter(is_dumped)).is_none_or(|it| it.mappings.may_run(address))
    }

    #[inline]
    pub fn registered(self, address: u64) -> Option<Described<'a>> {
        self.generated().registry.describe(self, address)
    }

    /// Asks each source in turn, for an address that is in no module's code.
    pub fn published(self, address: u64, demangle: Demangler) -> Publication<'a> {
        if !self.may_have_code_at(address) {
            return Publication::Nothing(None);
        }
        let Generated { files, objects, .. } = self.generated();
        match files.describe(self, address, demangle) {
            Ok(function) => Publication::Function(function),
            Err(problem) => match objects.find(self, address, true) {
                Ok(object) => Publication::Object(&object.module),
                Err(other) => Publication::Nothing(problem.or(other)),
            },
        }
    }

    /// The table entry that the process has published for an address that is in no module's code.
    /// Unless it `may_read`, this makes no system call and has only what lookups have read.
    pub fn published_fde(self, address: u64, may_read: bool) -> Option<Arc<CopiedFde>> {
        self.may_have_code_at(address).then_some(())?;
        let Generated { files, objects, .. } = self.generated();
        (files.fde(self, address, may_read)).unwrap_or_else(|| {
            objects
                .find(self, address, may_read)
                .ok()?
                .table
                .at(address)
        })
    }
}

/// The table entry that is registered for an address of this process.
#[inline]
pub fn function(address: u64) -> Option<Function> {
    OWN.registry.function(address)
}
