//! Unwind tables, names and lines that a client has registered for generated code.
//!
//! Everything is copied, so the client may free its own at once. Writers take turns and publish a
//! new version of the maps; readers never wait.

use super::table::Table;
use super::{Described, Lines, Subject};
use crate::arch::{Arch, Host, Processor};
use crate::elf::Extent;
use crate::elf::frames::Bases;
use crate::space::foreign::Bytes;
use crate::space::intervals::{Interval, Intervals};
use crate::space::{CopiedFde, Key, Local, Space, read_number};
use crate::sys::published::Published;
use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Registry(Published<Maps>);

#[derive(Clone, Default)]
struct Maps {
    functions: Intervals<Owned<(Arc<CopiedFde>, Option<Key>)>>,
    names: Intervals<Owned<Arc<(CString, Lines)>>>,
    /// What each registration added, at its handle.
    registrations: Intervals<Owned<Added>>,
    next_serial: u64,
}

/// The start and the serial number of each entry of a registration.
type Added = Arc<[(u64, u64)]>;

/// Removing an entry takes memory. When there is none, the flag that it shares with the rest of
/// its registration still hides it.
#[derive(Clone)]
struct Owned<T> {
    item: T,
    is_removed: Arc<AtomicBool>,
}

/// What a client registers at one time.
#[derive(Default)]
pub struct Code {
    table: Table,
    names: Vec<(Extent, Arc<(CString, Lines)>)>,
    /// For the tables that are added from now on.
    pub bases: Bases,
}

/// A registered function's table entry.
pub struct Function {
    pub code: Extent,
    pub fde: Arc<CopiedFde>,
    first_key: Option<Key>,
}

impl Function {
    pub(in crate::space) fn key(&self, address: u64) -> Option<Key> {
        self.first_key
            .map(|Key(first)| Key(first + (address - self.code.address)))
    }
}

/// These methods allocate: call them on a side stack.
impl Code {
    /// Adds the entries of this process's `.eh_frame` data from `start` up to its terminator or to
    /// `end`. Returns false if there is one that cannot be read; those before it stay.
    pub fn add_table(&mut self, start: u64, end: u64) -> bool {
        let mut memory = Local::new();
        let read = &mut |address: u64, into: &mut [u8]| memory.read(address, into);
        (self.table).add(start..end, Host::DIALECT, self.bases, read)
    }

    /// Like [`Self::add_table`], from a copy.
    pub(crate) fn add_copied_table(&mut self, table: Bytes, processor: Processor) -> bool {
        self.table.add_copy(table, processor)
    }

    /// Adds the one FDE at `address`. Returns whether it could be read.
    pub fn add_entry(&mut self, address: u64) -> bool {
        let length = read_number::<Host>(&mut Local::new(), address, 4);
        length.is_some_and(|length| self.add_table(address, address.saturating_add(4 + length)))
    }

    pub fn add_name(&mut self, code: Extent, name: &CStr) {
        self.add_function(code, name, Lines::default());
    }

    pub(crate) fn add_function(&mut self, code: Extent, name: &CStr, lines: Lines) {
        self.names.push((code, Arc::new((name.into(), lines))));
    }

    /// The code that the tables describe.
    pub fn functions(&self) -> impl Iterator<Item = Extent> {
        self.table.0.iter().map(|(code, _)| *code)
    }
}

impl Registry {
    pub(super) const fn new() -> Self {
        Self(Published::new())
    }

    /// Takes on the registrations of `original`. Returns false if memory is exhausted.
    pub fn inherit(&self, original: &Self) -> bool {
        let maps = original.0.read(|maps| Some(maps.clone()));
        maps.is_none_or(|maps| self.0.update(|own| *own = maps))
    }

    fn is_own(&self) -> bool {
        core::ptr::eq(self, &super::OWN.registry)
    }

    /// Publishes `code` under `handle`, an address that the caller picks. Registrations with one
    /// handle are removed newest first. Returns false if memory is exhausted. Takes a lock.
    pub fn register(&self, handle: u64, code: &Code) -> bool {
        if self.is_own() {
            prepare_for_fork();
        }
        self.0.update(|maps| {
            let mut added = Vec::new();
            let mut next_serial = maps.next_serial;
            let mut serial_for = |extent: &Extent| {
                next_serial += 1;
                added.push((extent.address, next_serial));
                next_serial
            };
            let is_removed = Arc::new(AtomicBool::new(false));
            for (extent, fde) in &code.table.0 {
                let first_key = self.is_own().then(|| Key::issue(extent.size));
                let value = Owned {
                    item: (fde.clone(), first_key.flatten()),
                    is_removed: is_removed.clone(),
                };
                maps.functions.insert(Interval {
                    extent: *extent,
                    serial: serial_for(extent),
                    value,
                });
            }
            for (extent, name) in &code.names {
                let value = Owned {
                    item: name.clone(),
                    is_removed: is_removed.clone(),
                };
                maps.names.insert(Interval {
                    extent: *extent,
                    serial: serial_for(extent),
                    value,
                });
            }
            maps.next_serial = next_serial + 1;
            let (extent, serial) = (
                Extent {
                    address: handle,
                    size: 1,
                },
                maps.next_serial,
            );
            let value = Owned {
                item: added.into(),
                is_removed,
            };
            maps.registrations.insert(Interval {
                extent,
                serial,
                value,
            });
        })
    }

    /// Removes the newest registration with this handle, and returns where its entries began.
    /// Takes a lock.
    pub fn remove(&self, handle: u64) -> Option<impl Iterator<Item = u64> + use<>> {
        let Interval { serial, value, .. } =
            (self.0).read(|maps| maps.registrations.find(handle).cloned())?;
        // Copies of another process's space share the flag.
        value.is_removed.store(self.is_own(), Relaxed);
        let is_done = self.0.update(|maps| {
            for &(start, serial) in value.item.iter() {
                maps.functions.remove(start, serial);
                maps.names.remove(start, serial);
            }
            maps.registrations.remove(handle, serial);
        });
        (is_done || self.is_own())
            .then(|| (0..value.item.len()).map(move |index| value.item[index].0))
    }

    #[inline]
    pub fn function(&self, address: u64) -> Option<Function> {
        self.0.read(|maps| {
            let (code, (fde, first_key)) = live(&maps.functions, address)?;
            Some(Function {
                code,
                fde: fde.clone(),
                first_key: *first_key,
            })
        })
    }

    #[inline]
    pub(super) fn describe<'a>(&self, subject: Subject<'a>, address: u64) -> Option<Described<'a>> {
        self.0.read(|maps| maps.describe(subject, address))
    }
}

impl Maps {
    #[inline(never)]
    fn describe<'a>(&self, subject: Subject<'a>, address: u64) -> Option<Described<'a>> {
        let (code, function) = live(&self.names, address)?;
        let name = subject.keep(&function.0)?;
        Some(Described {
            code,
            raw_name: name,
            name,
            line: subject.line(&function.1, address - code.address),
            problem: None,
        })
    }
}

fn live<T: Clone>(map: &Intervals<Owned<T>>, address: u64) -> Option<(Extent, &T)> {
    let entry = map
        .find(address)
        .filter(|entry| !entry.value.is_removed.load(Relaxed))?;
    Some((entry.extent, &entry.value.item))
}

fn prepare_for_fork() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn in_child() {
        // SAFETY: a new child has one thread.
        unsafe { super::OWN.registry.0.reset_in_child() }
    }
    if !IS_PREPARED.swap(true, Relaxed) {
        // SAFETY: the handler is safe to call in any child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
