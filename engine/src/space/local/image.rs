//! Identifies a module that the loader has mapped into this process.

use crate::elf::{Extent, Image, Layout};
use crate::space::module_file::Origin;
use crate::space::{Module, ModuleFile};
use crate::sys::probe::{self, PAGE};
use crate::sys::{File, HashTrie, Mapping, Stamp, hash_of};
use core::ffi::{CStr, c_char};
use core::num::NonZeroUsize;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use object::ReadRef;

/// The size of the larger ELF header.
const ELF_HEADER: u64 = 64;

/// What the loader says of a module, which must stay loaded while this is in use.
#[derive(Clone, Copy)]
pub struct Loaded {
    /// Terminated.
    pub path: *const c_char,
    pub bias: u64,
    /// The run-time address of the first page, which normally holds the ELF header.
    pub start: u64,
    /// The run-time address of the dynamic segment, or 0.
    pub dynamic: u64,
    pub is_program: bool,
    /// A number that no other load in this process has had, if the loader gives one.
    pub serial: Option<NonZeroUsize>,
}

/// What tells builds without a build id apart. Their code may be the same and their lines not.
#[derive(Clone, Copy, Default, Hash, PartialEq)]
struct Identity {
    fingerprint: u64,
    /// That of the file at the module's path.
    stamp: Option<Stamp>,
    /// If there is no file there, the load is taken for one of a kind.
    serial: Option<NonZeroUsize>,
}

static IMAGES: HashTrie<(Identity, Image), 64> = HashTrie::new();
/// Each with a hash of its ELF header, in which a stripped file differs from its twin.
static FILES: HashTrie<(u64, ModuleFile), 64> = HashTrie::new();

impl Loaded {
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader's names are terminated, and last while the module is loaded.
        unsafe { CStr::from_ptr(self.path) }
    }

    /// Reads the module's headers, and finds or makes its records. `None` if the headers are
    /// malformed or memory is exhausted.
    #[cold]
    pub fn module(&self) -> Option<Module> {
        let (identity, image) = self.image()?;
        let header = hash_of(self.read_bytes_at(0, ELF_HEADER));
        let hash = hash_of((header, self.path(), core::ptr::from_ref(image)));
        let is_it = |(its_header, file): &(u64, ModuleFile)| {
            let is_retired = matches!(&file.origin, Origin::Loaded { is_retired, .. } if is_retired.load(Relaxed));
            // Without a serial number, this may be the very load that retired it.
            !(is_retired && self.serial.is_some())
                && core::ptr::eq(file.image(), image)
                && (*its_header, file.path(), file.is_program())
                    == (header, self.path(), self.is_program)
        };
        let (_, file) = FILES.find(hash, is_it).or_else(|| {
            let origin = Origin::Loaded {
                image,
                is_program: self.is_program,
                fingerprint: identity.fingerprint,
                is_retired: AtomicBool::new(false),
            };
            let file = ModuleFile::new(self.path(), origin, identity.stamp)?;
            FILES.insert(hash, (header, file), |old, _| is_it(old))
        })?;
        // SAFETY: the loader has said so.
        Some(unsafe { Module::loaded(file, self.bias) })
    }

    #[inline(never)]
    fn image(&self) -> Option<&'static (Identity, Image)> {
        let layout = self.layout()?;
        let build_id = layout.build_id.and_then(|id| self.bytes(id));
        let identity = match build_id {
            None if !self.is_program => self.identity(&layout),
            _ => Identity::default(),
        };
        let hash = hash_of((build_id, identity));
        let image = Image::new(build_id.unwrap_or_default(), layout)?;
        IMAGES.insert(hash, (identity, image), |(a, old), (b, new)| {
            (a, old.build_id(), old.layout()) == (b, new.build_id(), new.layout())
        })
    }

    #[inline(never)]
    fn identity(&self, layout: &Layout) -> Identity {
        let stamp = Stamp::of(self.path()).ok();
        let bytes = |address, size| {
            let size = size as u64;
            self.bytes(Extent { address, size })
        };
        Identity {
            fingerprint: layout.fingerprint(bytes),
            stamp,
            serial: self.serial.filter(|_| stamp.is_none()),
        }
    }

    /// A hash of the headers and the build id, if the module has this layout. For other modules it
    /// is another number or `None`. It makes no system call if they lie in the first page.
    pub fn glance(&self, layout: &Layout) -> Option<u64> {
        let id = layout.build_id.map_or(Some(&[][..]), |id| self.bytes(id))?;
        // Tools that edit a linked file may move its program headers to where only the file says.
        let headers = self.read_bytes_at(0, layout.headers_end.min(PAGE)).ok()?;
        Some(hash_of((headers, id)))
    }

    fn layout(&self) -> Option<Layout> {
        let is_this_module = |layout: &Layout| {
            layout
                .dynamic
                .map_or(0, |dynamic| dynamic.address.wrapping_add(self.bias))
                == self.dynamic
                && probe::page_start(layout.span().address.wrapping_add(self.bias)) == self.start
        };
        let in_memory = || Layout::parse(self, |_, extent| self.bytes(extent));
        let in_file = || {
            Layout::of_file(
                Mapping::of_file(&File::open(self.path()).ok()?)
                    .ok()?
                    .bytes(),
            )
        };
        in_memory()
            .filter(is_this_module)
            .or_else(|| in_file().filter(is_this_module))
    }

    #[inline]
    fn is_in_first_page(&self, address: u64, size: u64) -> bool {
        size <= PAGE && address.wrapping_sub(self.start) <= PAGE - size
    }

    /// The bytes at a link-time extent, if they can be read.
    fn bytes(&self, extent: Extent) -> Option<&[u8]> {
        let offset = extent
            .address
            .wrapping_add(self.bias)
            .wrapping_sub(self.start);
        self.read_bytes_at(offset, extent.size).ok()
    }
}

/// The module's memory, from its first page on.
impl<'a> ReadRef<'a> for &'a Loaded {
    fn len(self) -> Result<u64, ()> {
        Err(())
    }

    #[inline]
    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let (address, length) = (
            self.start.wrapping_add(offset),
            usize::try_from(size).map_err(drop)?,
        );
        // SAFETY: the loader itself reads the first page, others are probed, and the module stays
        // loaded while its addresses are in use.
        unsafe {
            if self.is_in_first_page(address, size) {
                return Ok(core::slice::from_raw_parts(address as *const u8, length));
            }
            probe::bytes(address, length).ok_or(())
        }
    }

    fn read_bytes_at_until(self, _: Range<u64>, _: u8) -> Result<&'a [u8], ()> {
        Err(())
    }
}
