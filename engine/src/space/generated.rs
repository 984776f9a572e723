//! Unwind tables and names that a program registered for code that it generated.
//!
//! Everything is copied, so the program may free its tables as soon as it has removed them.
//! Writers take turns and publish a new version of the maps; readers never wait.

use super::intervals::{Interval, Intervals};
use super::{CopiedFde, Key, Local, Record, Space, read_number};
use crate::arch::{Arch, Host};
use crate::elf::frames::Bases;
use crate::elf::{Extent, Session};
use crate::sys::published::Published;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A time in microseconds by a process's monotonic clock. It fits in a stored frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Moment(pub u64);

impl Moment {
    pub const LATEST: Self = Self(0);
}

static REGISTRY: Published<Registry> = Published::new();

#[derive(Clone, Default)]
struct Registry {
    functions: Intervals<Owned<(Arc<CopiedFde>, Option<Key>)>>,
    names: Intervals<Owned<Arc<CStr>>>,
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

/// What a program registers at one time.
#[derive(Default)]
pub struct Code {
    functions: Vec<(Extent, Arc<CopiedFde>)>,
    names: Vec<(Extent, Arc<CStr>)>,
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
    pub(super) fn key(&self, address: u64) -> Option<Key> {
        self.first_key
            .map(|Key(first)| Key(first + (address - self.code.address)))
    }
}

/// These methods allocate: call them on a side stack.
impl Code {
    /// Adds the entries of the `.eh_frame` data from `start` up to its terminator or to `end`.
    /// Returns false if there is one that cannot be read; those before it stay.
    pub fn add_table(&mut self, start: u64, end: u64) -> bool {
        let mut memory = Local::new();
        let mut read = |address: u64, into: &mut [u8]| memory.read(address, into);
        let bases = self.bases;
        let based = |record| Record { bases, ..record };
        let mut cies = BTreeMap::new();
        let mut address = start;
        while address < end {
            let Some(fde) = Record::copy::<Host>(address, &mut read).map(based) else {
                let mut length = [1; 4];
                return read(address, &mut length) && length == [0; 4];
            };
            address += fde.bytes.len() as u64;
            let Some(cie_address) = fde.cie_address else {
                continue;
            };
            let cie = cies.entry(cie_address).or_insert_with(|| {
                Record::copy::<Host>(cie_address, &mut read)
                    .map(based)
                    .map(Arc::new)
            });
            let entry = cie.clone().map(|cie| CopiedFde { cie, fde });
            match entry.and_then(|entry| Some((entry.code(Host::DIALECT)?, entry))) {
                Some((code, entry)) if address <= end => {
                    self.functions.push((code, Arc::new(entry)))
                }
                _ => return false,
            }
        }
        address == end
    }

    /// Adds the one FDE at `address`. Returns whether it could be read.
    pub fn add_entry(&mut self, address: u64) -> bool {
        let length = read_number::<Host>(&mut Local::new(), address, 4);
        length.is_some_and(|length| self.add_table(address, address.saturating_add(4 + length)))
    }

    pub fn add_name(&mut self, code: Extent, name: &CStr) {
        self.names.push((code, name.into()));
    }

    /// The code that the tables describe.
    pub fn functions(&self) -> impl Iterator<Item = Extent> {
        self.functions.iter().map(|(code, _)| *code)
    }
}

/// Publishes `code` under `handle`, an address that the caller picks. Registrations with one
/// handle are removed newest first. Returns false if memory is exhausted. Takes a lock.
pub fn register(handle: u64, code: &Code) -> bool {
    prepare_for_fork();
    REGISTRY.update(|registry| {
        let mut added = Vec::new();
        let mut next_serial = registry.next_serial;
        let mut serial_for = |extent: &Extent| {
            next_serial += 1;
            added.push((extent.address, next_serial));
            next_serial
        };
        let is_removed = Arc::new(AtomicBool::new(false));
        for (extent, fde) in &code.functions {
            let value = Owned {
                item: (fde.clone(), Key::issue(extent.size)),
                is_removed: is_removed.clone(),
            };
            registry.functions.insert(Interval {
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
            registry.names.insert(Interval {
                extent: *extent,
                serial: serial_for(extent),
                value,
            });
        }
        registry.next_serial = next_serial + 1;
        let (extent, serial) = (
            Extent {
                address: handle,
                size: 1,
            },
            registry.next_serial,
        );
        let value = Owned {
            item: added.into(),
            is_removed,
        };
        registry.registrations.insert(Interval {
            extent,
            serial,
            value,
        });
    })
}

fn prepare_for_fork() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn in_child() {
        // SAFETY: a new child has one thread.
        unsafe { REGISTRY.reset_in_child() }
    }
    if !IS_PREPARED.swap(true, Relaxed) {
        // SAFETY: the handler is safe to call in any child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Removes the newest registration with this handle, and returns where its entries began.
/// Takes a lock.
pub fn remove(handle: u64) -> Option<impl Iterator<Item = u64>> {
    let Interval { serial, value, .. } =
        REGISTRY.read(|registry| registry.registrations.find(handle).cloned())?;
    value.is_removed.store(true, Relaxed);
    REGISTRY.update(|registry| {
        for &(start, serial) in value.item.iter() {
            registry.functions.remove(start, serial);
            registry.names.remove(start, serial);
        }
        registry.registrations.remove(handle, serial);
    });
    Some((0..value.item.len()).map(move |index| value.item[index].0))
}

fn live<T: Clone>(map: &Intervals<Owned<T>>, address: u64) -> Option<(Extent, T)> {
    let entry = map
        .find(address)
        .filter(|entry| !entry.value.is_removed.load(Relaxed))?;
    Some((entry.extent, entry.value.item.clone()))
}

#[inline]
pub fn function(address: u64) -> Option<Function> {
    let (code, (fde, first_key)) = REGISTRY.read(|registry| live(&registry.functions, address))?;
    Some(Function {
        code,
        fde,
        first_key,
    })
}

/// The named range around `address`. Callers keep names for good, so each distinct name that was
/// ever looked up stays in memory.
pub fn name(address: u64) -> Option<(Extent, &'static CStr)> {
    static SESSION: Session = Session::PROCESS;
    let (code, name) = REGISTRY.read(|registry| live(&registry.names, address))?;
    let kept = SESSION.keep(name.to_bytes_with_nul())?;
    Some((code, CStr::from_bytes_with_nul(kept).ok()?))
}
