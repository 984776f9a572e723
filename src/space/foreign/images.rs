//! From what a process says of a file to its image. A file that cannot be had gets a stand-in,
//! which has its name and its problem but no bytes.

use super::copy::{self, Headers};
use super::{Mapped, Memory};
use crate::arch::Processor;
use crate::elf::search::{Search, join, split};
use crate::elf::{Contents, ElfFile, Extent, Fault, Image, Layout, Origin, Segment};
use crate::space::{Backing, Module};
use crate::sys::heap::try_copy;
use crate::sys::{Chain, Stamp, side_stack};
use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::hash::{BuildHasher, Hash};
use object::{Endianness, elf};
use rustc_hash::FxBuildHasher;

const VDSO: &[u8] = b"[vdso]";
/// Memory that the kernel lists under a path, though no file is there.
const UNBACKED: [&[u8]; 5] = [b"//", b"/dev/zero", b"/memfd:", b"/SYSV", b"/anon_hugepage"];

/// The folder that stands for `/` in another process.
#[derive(Clone, Copy, Default)]
pub struct Root(&'static [u8]);

impl Root {
    pub fn new(folder: &CStr) -> Result<Self, Fault> {
        static ROOTS: Chain<Vec<u8>> = Chain::new();
        if matches!(folder.to_bytes(), b"" | b"/") {
            return Ok(Self::default());
        }
        Stamp::of(folder)?;
        let kept = try_copy(folder.to_bytes()).and_then(|copy| ROOTS.insert(copy, Vec::eq));
        Ok(Self(kept.ok_or(Fault::Starved)?))
    }
}

/// Attached to an image once it knows its file: what is wrong with that, if anything.
struct Settled(Option<Fault>);

/// Why an image has no bytes, if it is a stand-in.
#[inline]
pub(super) fn fault_of(image: &Image) -> Option<Fault> {
    image.attachment::<Settled>()?.0
}

/// The module of a file at its link-time addresses. With a build id, its debug file will do.
pub fn module_of_file(path: &[u8], build_id: &[u8], root: Root) -> Result<Module, Fault> {
    let wanted = Wanted {
        mapped: Mapped {
            path,
            build_id,
            ..Mapped::default()
        },
        root,
        processor: None,
        live: None,
    };
    let image = side_stack::run(|| wanted.search(build_id, None)).ok_or(Fault::Starved)??;
    Ok(unplaced(image))
}

/// A file that a process has mapped. All of this allocates.
pub(super) struct Wanted<'a> {
    pub mapped: Mapped<'a>,
    pub root: Root,
    /// `None` if the file is wanted for its names alone.
    pub processor: Option<Processor>,
    /// The process's memory, and the address at which it has the start of the file.
    pub live: Option<(&'a dyn Memory, Option<u64>)>,
}

impl Wanted<'_> {
    /// `None` if the mapping is not of an ELF file. The only error is [`Fault::Starved`].
    pub fn image(&self) -> Result<Option<&'static Image>, Fault> {
        let Mapped { path, contents, .. } = self.mapped;
        let headers = match self.live {
            Some((memory, Some(start))) => match Headers::read(memory, start) {
                Err(Fault::Corrupt) => return Ok(None),
                headers => headers.ok(),
            },
            _ => None,
        };
        let headers = headers.as_ref();
        let build_id = headers.and_then(Headers::build_id);
        let build_id = build_id.unwrap_or(self.mapped.build_id);
        let is_anonymous = path.is_empty()
            || (path.starts_with(b"[") && path != VDSO)
            || UNBACKED.iter().any(|start| path.starts_with(start));
        let found = match contents {
            Some(bytes) => self.of_bytes(bytes, build_id),
            None if is_anonymous && headers.is_none() && build_id.is_empty() => return Ok(None),
            None => self.search(build_id, headers),
        };
        let found = match (found, headers) {
            (Err(fault), Some(headers)) if fault != Fault::Starved => {
                self.of_memory(headers, build_id).ok_or(fault)
            }
            (found, _) => found,
        };
        match found {
            Err(Fault::Starved) => Err(Fault::Starved),
            Err(fault) => self.stand_in(fault, build_id, headers).map(Some),
            Ok(image) => Ok(Some(image)),
        }
    }

    fn path(&self) -> &[u8] {
        let path = self.mapped.path;
        path.strip_suffix(b" (deleted)").unwrap_or(path)
    }

    /// The first file that suits. If none does, the most telling fault.
    fn search(&self, build_id: &[u8], headers: Option<&Headers>) -> Result<&'static Image, Fault> {
        let mut outcome = Fault::Missing;
        let mut attempt = |path: &[u8], root: &dyn Fn() -> Root, inode: u64| {
            let found = self.of_file(path, root, inode).and_then(|image| {
                self.check(image, build_id)?;
                match headers {
                    Some(headers) if !headers.are_of(image) => Err(Fault::Mismatched),
                    _ => Ok(image),
                }
            });
            match found {
                Ok(_) | Err(Fault::Starved) => return Some(found),
                Err(fault) if outcome == Fault::Missing => outcome = fault,
                Err(_) => {}
            }
            None
        };
        let (path, Root(root)) = (self.path(), self.root);
        // Without a build id, only the inode shows that a path still leads to the mapped file.
        let inode = self.mapped.inode * u64::from(build_id.is_empty());
        let is_deleted = path != self.mapped.path;
        let is_checked = inode != 0 || headers.is_some() || !build_id.is_empty();
        let mut found = None;
        if path != VDSO && (is_checked || !is_deleted) {
            let folder = if self.mapped.is_outside_root {
                &[]
            } else {
                root
            };
            found = attempt(&join(&[folder, path]), &|| self.root, inode);
        }
        if let Some(pid) = self.live.and_then(|(memory, _)| memory.pid())
            && path != VDSO
        {
            let own_root = format!("/proc/{pid}/root");
            let kept = || Root::new(&terminated(own_root.as_bytes())).unwrap_or_default();
            let Extent { address, size } = self.mapped.extent;
            let link = format!("/proc/{pid}/map_files/{address:x}-{:x}", address + size);
            let program = format!("/proc/{pid}/exe");
            let inside = [own_root.as_bytes(), path].concat();
            found = found
                .or_else(|| attempt(&inside, &kept, inode * u64::from(is_deleted)))
                .or_else(|| attempt(link.as_bytes(), &|| self.root, 0))
                .or_else(|| attempt(program.as_bytes(), &|| self.root, self.mapped.inode));
        }
        if found.is_none() && !build_id.is_empty() {
            let mut search = Search::new(root);
            let name = split(path).1;
            search.add(&[root, name]);
            search.add(&[path]);
            search.add_in_extra_folders(name);
            search.add_code_by_build_id(build_id);
            search.add_build_id(build_id);
            search.add_debug_link(path, &[name, b".debug"].concat());
            found = search
                .paths()
                .find_map(|path| attempt(path, &|| self.root, 0));
        }
        found.unwrap_or(Err(outcome))
    }

    fn check(&self, image: &'static Image, build_id: &[u8]) -> Result<(), Fault> {
        if !build_id.is_empty()
            && !image
                .build_id()
                .is_some_and(|own| stands_for(build_id, own))
        {
            return Err(Fault::Mismatched);
        }
        let Some(processor) = self.processor else {
            return Ok(());
        };
        let found = image.layout.processor();
        if found != processor && found != processor.narrow() {
            return Err(Fault::OtherProcessor);
        }
        let file = unplaced(image).own_file()?;
        let size = file.bytes().len() as u64;
        let is_whole = |segment: &Segment| {
            segment.file_size == 0 || segment.file_offset.saturating_add(segment.file_size) <= size
        };
        if !file.has_code() {
            Err(Fault::Missing)
        } else if !image.layout.segments.iter().all(is_whole) {
            Err(Fault::Corrupt)
        } else {
            Ok(())
        }
    }

    /// The image of the file at `source`, which must have this inode unless that is 0.
    fn of_file(
        &self,
        source: &[u8],
        root: &dyn Fn() -> Root,
        inode: u64,
    ) -> Result<&'static Image, Fault> {
        let source = terminated(source);
        let stamp = Stamp::of(&source)?;
        if inode != 0 && stamp.inode() != inode {
            return Err(Fault::Mismatched);
        }
        // A device has no size, and opening one may have effects.
        if stamp.size() == 0 {
            return Err(Fault::Corrupt);
        }
        self.interned(root(), stamp, || ElfFile::open(&source))
    }

    fn of_bytes(&self, bytes: &[u8], build_id: &[u8]) -> Result<&'static Image, Fault> {
        let file = || ElfFile::new(terminated(self.path()), Contents::Owned(bytes.into()));
        let image = self.interned(self.root, bytes, file)?;
        self.check(image, build_id).map(|()| image)
    }

    /// The vDSO has no file, and a library may have been replaced since it was loaded.
    fn of_memory(&self, headers: &Headers, build_id: &[u8]) -> Option<&'static Image> {
        let (memory, _) = self.live?;
        if self.path() == VDSO {
            let bytes = copy::whole(memory, self.mapped.extent)?;
            return self.of_bytes(&bytes, build_id).ok();
        }
        if build_id.is_empty() {
            return self.of_bytes(&headers.rebuild_file(memory)?, &[]).ok();
        }
        let file = || {
            let bytes = headers.rebuild_file(memory).ok_or(Fault::Missing)?;
            ElfFile::new(terminated(self.path()), Contents::Owned(bytes))
        };
        let image = self.interned(self.root, build_id, file).ok()?;
        self.check(image, build_id).ok().map(|()| image)
    }

    fn interned(
        &self,
        Root(root): Root,
        identity: impl Hash,
        open: impl FnOnce() -> Result<ElfFile, Fault>,
    ) -> Result<&'static Image, Fault> {
        let fingerprint = FxBuildHasher.hash_one(identity);
        let origin = Origin::Foreign { fingerprint, root };
        let known = Image::all().find(|image| {
            image.origin == origin
                && image.path().to_bytes() == self.path()
                && image.attachment::<Settled>().is_some()
        });
        if let Some(image) = known {
            return Ok(image);
        }
        let file = open()?;
        let layout = Layout::of_file(file.bytes()).ok_or(Fault::Corrupt)?;
        let build_id = file.build_id().unwrap_or_default();
        let image = Image::intern(&terminated(self.path()), build_id, layout, origin);
        settle(image, Ok(file), true)
    }

    /// Without the headers, file offsets stand for link-time addresses.
    fn stand_in(
        &self,
        fault: Fault,
        build_id: &[u8],
        headers: Option<&Headers>,
    ) -> Result<&'static Image, Fault> {
        let (file_offset, size) = (self.mapped.file_offset, self.mapped.extent.size);
        let segment = Segment {
            memory: Extent {
                address: file_offset,
                size,
            },
            file_offset,
            file_size: size,
            readable: true,
            writable: false,
            executable: self.mapped.executable.unwrap_or(true),
        };
        let layout = headers.and_then(Headers::layout).unwrap_or_else(|| Layout {
            machine: elf::EM_NONE,
            is_64: true,
            endian: Endianness::Little,
            entry: 0,
            segments: alloc::vec![segment],
            eh_frame_hdr: None,
            arm_exidx: None,
            is_program: false,
            dynamic: None,
            has_interpreter: false,
            build_id: None,
            headers_end: 0,
        });
        let origin = Origin::Foreign {
            fingerprint: fault as u64,
            root: self.root.0,
        };
        let image = Image::intern(&terminated(self.path()), build_id, layout, origin);
        settle(image, Err(fault), headers.is_some())
    }
}

/// perf's records have room for 20 bytes, to which an id may have been cut or padded.
fn stands_for(given: &[u8], id: &[u8]) -> bool {
    let fitted = id.iter().chain(core::iter::repeat(&0)).take(20);
    given == id || given.iter().eq(fitted)
}

fn terminated(path: &[u8]) -> CString {
    CString::new(path).unwrap_or_default()
}

pub(super) fn unplaced(image: &'static Image) -> Module {
    Module {
        image,
        bias: 0,
        backing: Backing::File,
    }
}

fn settle(
    image: Option<&'static Image>,
    file: Result<ElfFile, Fault>,
    has_true_layout: bool,
) -> Result<&'static Image, Fault> {
    let (image, fault) = (image.ok_or(Fault::Starved)?, file.as_ref().err().copied());
    unplaced(image).adopt(file, has_true_layout)?;
    image
        .attached(|| Some(Settled(fault)))
        .ok_or(Fault::Starved)?;
    Ok(image)
}
