//! Modules that `dlopen` brought, which may be gone or replaced at any time.

use super::image::Loaded;
use super::refreshed;
use crate::elf::{Image, Origin};
use crate::space::{KeyRange, Module};
use crate::sys::probe::{PAGE, page_start};
use crate::sys::syscall::keeping_errno;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How much of a module's identity a caller depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Layout,
    File,
}

/// The public part of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
    dynamic: usize,
}

/// `struct dl_find_object`. Its later fields differ between processors.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    rest: MaybeUninit<[u64; 10]>,
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// What tells a module with a build id at a glance, wherever it is loaded. Addresses count from
/// its first page.
struct Mark {
    offset: u64,
    /// Those at `offset`. They end with the id.
    bytes: [u8; MARK_SIZE],
    /// Of the first code segment that a walk met. Few modules have another.
    keys: KeyRange,
}

const MARK_SIZE: usize = 32;
const SLOTS: usize = 512;

/// The image that was last seen at each address, by its hash. It is checked at every use.
static RECENT: [AtomicPtr<Image>; SLOTS] = [const { AtomicPtr::new(null_mut()) }; _];
/// Likewise, the mark.
static MARKS: [AtomicPtr<Mark>; SLOTS] = [const { AtomicPtr::new(null_mut()) }; _];

/// Looks up `_dl_find_object`. Linking to it would make glibc 2.35 a requirement.
pub fn set_up() {
    // SAFETY: the name is terminated. A failure's message is taken so that the host never sees it.
    let found = keeping_errno(|| unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        if found.is_null() {
            libc::dlerror();
        }
        found
    });
    FIND_OBJECT.store(found, Relaxed);
}

#[inline]
pub fn can_ask_loader() -> bool {
    !FIND_OBJECT.load(Relaxed).is_null()
}

/// The keys around `address`, if its module is the one that last had keys there. Each walk comes
/// here when it enters a module that was loaded later.
#[inline(always)]
pub fn recent_keys(address: u64) -> Option<KeyRange> {
    let (start, _) = find_object(address)?;
    // SAFETY: marks belong to images, which are never freed.
    let mark = unsafe { MARKS[slot(start)].load(Acquire).as_ref() }?;
    // SAFETY: the bytes lie in the module's first page, which the loader itself reads.
    let bytes = unsafe { ((start + mark.offset) as *const [u8; MARK_SIZE]).read() };
    let keys = mark.keys.moved_by(start);
    (bytes == mark.bytes && keys.contains(address)).then_some(keys)
}

/// The keys around `address` in a module that has a build id.
#[inline(never)]
pub fn keys(module: &Module, address: u64) -> Option<KeyRange> {
    let keys = KeyRange::of_segment(module, address)?;
    let start = page_start(module.span().address);
    let mark = module.image.attached(|| {
        let id = module.image.layout.build_id?;
        let end = id.end().wrapping_add(module.bias).wrapping_sub(start);
        let offset = end.checked_sub(MARK_SIZE as u64)?;
        let mut bytes = [0; MARK_SIZE];
        let fits = end <= PAGE && id.size <= MARK_SIZE as u64;
        (fits && module.read(start + offset, &mut bytes) == MARK_SIZE).then_some(Mark {
            offset,
            bytes,
            keys: keys.moved_by(start.wrapping_neg()),
        })
    });
    if let Some(mark) = mark.map(|mark| core::ptr::from_ref(mark).cast_mut())
        && MARKS[slot(start)].load(Relaxed) != mark
    {
        MARKS[slot(start)].store(mark, Release);
    }
    Some(keys)
}

#[inline]
fn slot(start: u64) -> usize {
    ((start / PAGE).wrapping_mul(0x9e37_79b1) >> 16) as usize % SLOTS
}

impl LinkMap {
    #[inline]
    fn loaded<'a>(&self, start: u64, path: &'a CStr) -> Loaded<'a> {
        Loaded {
            path,
            bias: self.bias as u64,
            start,
            dynamic: self.dynamic as u64,
            is_program: false,
        }
    }
}

#[inline]
pub fn module(address: u64, certainty: Certainty) -> Option<Module> {
    if !can_ask_loader() {
        return refreshed::module(address);
    }
    let (start, link_map) = find_object(address)?;
    // SAFETY: the loader's names are terminated, and last while the module is loaded.
    let path = || unsafe { CStr::from_ptr(link_map.path) };
    let named = |path| link_map.loaded(start, path);
    let recent = &RECENT[slot(start)];
    // SAFETY: images are never freed.
    let last = unsafe { recent.load(Acquire).as_ref() };
    let image = match last {
        Some(image) if certainty == Certainty::Layout && named(c"").has_layout_of(image) => image,
        _ => {
            let image = identify(&named(path()), last)?;
            if !last.is_some_and(|last| core::ptr::eq(last, image)) {
                recent.store(core::ptr::from_ref(image).cast_mut(), Release);
            }
            image
        }
    };
    Some(named(c"").module(image)).filter(|module| module.owns(address))
}

fn identify(loaded: &Loaded, likely: Option<&'static Image>) -> Option<&'static Image> {
    let is_its_image = |image: &&'static Image| {
        matches!(image.origin, Origin::Loaded { .. })
            && loaded.has_layout_of(image)
            && loaded.has_file_of(image)
    };
    likely
        .into_iter()
        .chain(Image::all())
        .find(is_its_image)
        .or_else(|| loaded.image())
}

/// The first page and the loader's record of the module around `address`. Takes no lock.
#[inline]
fn find_object<'a>(address: u64) -> Option<(u64, &'a LinkMap)> {
    let mut found = MaybeUninit::<Found>::uninit();
    // SAFETY: the pointer is null or that function, which fills `found` when it returns 0.
    unsafe {
        let find =
            core::mem::transmute::<*mut c_void, Option<FindObject>>(FIND_OBJECT.load(Relaxed))?;
        if find(usize::try_from(address).ok()?, found.as_mut_ptr()) != 0 {
            return None;
        }
        let found = found.assume_init_ref();
        Some((page_start(found.start as u64), found.link_map.as_ref()?))
    }
}
