//! The owner of files, and so of all that is learnt from them.

use super::search::FileKind;
use super::{ElfFile, Fault};
use crate::sys::heap::try_copy;
use crate::sys::{File, HashTrie, Stamp, hash_of, side_stack};
use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// A handle on a set of ELF files, each of which is known by what it contains and read once,
/// wherever it was found. Handles are cheap to clone, and any thread may use one. The files are
/// freed with the last handle; each space and module of a session holds one.
///
/// The default is [`Session::PROCESS`].
#[derive(Clone, Default)]
pub struct Session(Option<Arc<Store>>);

/// Gives the path of a file with a build id.
type Finder = dyn Fn(&[u8], FileKind) -> Option<Vec<u8>> + Send + Sync;

#[derive(Default)]
struct Store {
    by_contents: HashTrie<Arc<ElfFile>, 64>,
    /// Spares mapping a file again. The inode cannot be reused while its file is mapped.
    by_stamp: HashTrie<(Stamp, Arc<ElfFile>), 64>,
    /// Files that were put together from a process's memory, by build id.
    assembled: HashTrie<Arc<ElfFile>>,
    texts: HashTrie<Vec<u8>, 64>,
    file_count: AtomicUsize,
    finder: Option<Box<Finder>>,
}

static PROCESS: Store = Store {
    by_contents: HashTrie::new(),
    by_stamp: HashTrie::new(),
    assembled: HashTrie::new(),
    texts: HashTrie::new(),
    file_count: AtomicUsize::new(0),
    finder: None,
};

/// A file, and where one search has found it. The contents may be read from a twin.
pub struct FoundFile {
    pub file: Arc<ElfFile>,
    /// With symbolic links resolved.
    pub path: CString,
    pub stamp: Option<Stamp>,
}

impl Session {
    /// The session that lasts as long as the process. It has this process's own files.
    pub const PROCESS: Self = Self(None);

    /// A session that shares nothing with others. `None` if memory is exhausted.
    pub fn new() -> Option<Self> {
        side_stack::run(|| Self(Some(Arc::default())))
    }

    pub(crate) fn with_finder(finder: Box<Finder>) -> Option<Self> {
        let store = || Store {
            finder: Some(finder),
            ..Store::default()
        };
        side_stack::run(|| Self(Some(Arc::new(store()))))
    }

    /// Where the client has a file that is in none of the usual places.
    pub(crate) fn ask_finder(&self, build_id: &[u8], kind: FileKind) -> Option<Vec<u8>> {
        self.store().finder.as_ref()?(build_id, kind)
    }

    /// A session for a client whose interface has none. Clients that exist at the same time share
    /// one, until it holds so many files that most are likely out of use.
    pub fn pooled() -> Option<Self> {
        const MOST_FILES: usize = 256;
        /// A weak pointer, owned by whoever takes it out.
        static LATEST: AtomicPtr<Store> = AtomicPtr::new(null_mut());
        let replace = |new: *const Store| {
            let old = LATEST.swap(new.cast_mut(), AcqRel);
            // SAFETY: it came from `Weak::into_raw`, and the swap has made it ours.
            (!old.is_null()).then(|| unsafe { Weak::from_raw(old) })
        };
        let latest = replace(null_mut()).as_ref().and_then(Weak::upgrade);
        let latest = latest.filter(|store| store.file_count.load(Relaxed) < MOST_FILES);
        let store = latest.or_else(|| Self::new()?.0)?;
        replace(Arc::downgrade(&store).into_raw());
        Some(Self(Some(store)))
    }

    /// Keeps the session alive until another takes its place, for clients that come and go.
    pub fn linger(&self) {
        static LINGERING: AtomicPtr<Store> = AtomicPtr::new(null_mut());
        let Some(store) = self.0.clone() else { return };
        let old = LINGERING.swap(Arc::into_raw(store).cast_mut(), AcqRel);
        // SAFETY: it came from `Arc::into_raw`, and the swap has made it ours.
        drop((!old.is_null()).then(|| unsafe { Arc::from_raw(old) }));
    }

    pub(crate) fn is_process(&self) -> bool {
        self.0.is_none()
    }

    fn store(&self) -> &Store {
        self.0.as_deref().unwrap_or(&PROCESS)
    }

    /// A copy of `text` that lasts as long as the session. `None` if memory is exhausted.
    pub fn keep(&self, text: &[u8]) -> Option<&[u8]> {
        let (texts, hash) = (&self.store().texts, hash_of(text));
        let kept = texts.find(hash, |kept| kept == text);
        Some(kept.or_else(|| texts.insert(hash, try_copy(text)?, Vec::eq))?)
    }
}

/// These methods allocate: call them on a side stack.
impl Session {
    /// Opens the file at `path`. If `accept` does not turn it down, the session keeps it, or gives
    /// a twin that it has already.
    pub fn open(
        &self,
        path: &CStr,
        accept: impl FnOnce(&FoundFile) -> Result<(), Fault>,
    ) -> Result<FoundFile, Fault> {
        let (store, mut buffer) = (self.store(), [0; libc::PATH_MAX as usize]);
        // The descriptor is closed before anything is allocated.
        let (known, stamp, resolved) = {
            let file = File::open(path)?;
            let stamp = file.stamp().ok();
            let known = stamp.and_then(|stamp| {
                let is_it = |(own, file): &(Stamp, Arc<ElfFile>)| {
                    *own == stamp && file.check_unchanged().is_ok()
                };
                store.by_stamp.find(hash_of(stamp), is_it)
            });
            let known = match known {
                Some((_, file)) => Ok(file.clone()),
                None => Err(ElfFile::map(&file, stamp)?),
            };
            (known, stamp, file.path(&mut buffer).unwrap_or(path))
        };
        let is_known = known.is_ok();
        let file = known.or_else(|new| ElfFile::of_mapping(resolved.into(), new).map(Arc::new))?;
        let mut found = FoundFile {
            file,
            path: resolved.into(),
            stamp,
        };
        accept(&found)?;
        if !is_known {
            let shared = self.share(found.file.clone())?;
            if let Some(stamp) = stamp.filter(|_| Arc::ptr_eq(&shared, &found.file)) {
                (store.by_stamp).insert(hash_of(stamp), (stamp, shared.clone()), |_, _| false);
            }
            found.file = shared;
        }
        Ok(found)
    }

    /// Keeps `file`, or gives a twin that the session has already.
    pub(crate) fn share(&self, file: Arc<ElfFile>) -> Result<Arc<ElfFile>, Fault> {
        let (store, new) = (self.store(), Arc::as_ptr(&file));
        let are_twins = |old: &Arc<ElfFile>, new: &Arc<ElfFile>| old.is_twin_of(new);
        let kept = (store.by_contents).insert(file.fingerprint(), file, are_twins);
        let kept = kept.ok_or(Fault::Exhausted)?;
        (store.file_count).fetch_add(usize::from(Arc::as_ptr(kept) == new), Relaxed);
        Ok(kept.clone())
    }

    /// The file that `make` puts together, which runs once for each build id.
    pub(crate) fn assembled(
        &self,
        build_id: &[u8],
        make: impl FnOnce() -> Result<ElfFile, Fault>,
    ) -> Result<Arc<ElfFile>, Fault> {
        let (files, hash) = (&self.store().assembled, hash_of(build_id));
        if let Some(known) = files.find(hash, |file| file.build_id() == Some(build_id)) {
            return Ok(known.clone());
        }
        let file = self.share(Arc::new(make()?))?;
        files.insert(hash, file.clone(), Arc::ptr_eq);
        Ok(file)
    }
}
