//! From what a process says of a file to its module. A file that cannot be had gets a stand-in,
//! which has its name and its problem but no bytes.

use super::copy::{self, Headers};
use super::{Mapped, Memory, Root};
use crate::arch::Processor;
use crate::elf::search::{Search, is_out_of_sight, join, split};
use crate::elf::{ElfFile, Extent, Fault, FoundFile, Image, Layout, Optional, Segment};
use crate::space::generated::is_jitdump;
use crate::space::module_file::Origin;
use crate::space::{Module, ModuleFile};
use crate::sys::{Stamp, hash_of, private, side_stack};
use alloc::ffi::CString;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::Cell;
use object::{Endianness, elf};

const VDSO: &[u8] = b"[vdso]";
/// Memory that the kernel lists under a path, though no file is there.
const UNBACKED: [&[u8]; 5] = [b"//", b"/dev/zero", b"/memfd:", b"/SYSV", b"/anon_hugepage"];

/// Whether the kernel's name for a mapping is not that of a file on disk.
pub(super) fn is_anonymous(path: &[u8]) -> bool {
    path.is_empty()
        || (path.starts_with(b"[") && path != VDSO)
        || UNBACKED.iter().any(|start| path.starts_with(start))
        // It is mapped only to be seen.
        || is_jitdump(path)
}

/// The module of a file at its link-time addresses. With a build id, its debug file will do.
pub fn module_of_file(path: &[u8], build_id: &[u8], root: &Root) -> Result<Module, Fault> {
    let wanted = WantedFile {
        mapped: Mapped {
            path,
            build_id,
            ..Mapped::default()
        },
        root,
        processor: None,
        live: None,
    };
    side_stack::run(|| wanted.search(build_id, None)).ok_or(Fault::Exhausted)?
}

/// The module of an object that lies in memory, at its link-time addresses. Allocates.
pub fn module_of_bytes(name: &[u8], bytes: &[u8], root: &Root) -> Result<Module, Fault> {
    let wanted = WantedFile {
        mapped: Mapped {
            path: name,
            ..Mapped::default()
        },
        root,
        processor: None,
        live: None,
    };
    wanted.of_bytes(bytes.into(), &[])
}

/// A file that a process has mapped. All of this allocates.
pub(super) struct WantedFile<'a> {
    pub mapped: Mapped<'a>,
    pub root: &'a Root,
    /// `None` if the file is wanted for its names alone.
    pub processor: Option<Processor>,
    /// The process's memory, and the address at which it has the start of the file.
    pub live: Option<(&'a dyn Memory, Option<u64>)>,
}

impl WantedFile<'_> {
    /// The module at its link-time addresses, or `None` if the mapping is not of an ELF file. The
    /// only error is [`Fault::Exhausted`].
    pub fn module(&self) -> Result<Option<Module>, Fault> {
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
        let is_anonymous = is_anonymous(path);
        let found = match contents {
            Some(bytes) => self.of_bytes(bytes.into(), build_id),
            None if is_anonymous && headers.is_none() && build_id.is_empty() => return Ok(None),
            None => self.search(build_id, headers),
        };
        let found = match (found, headers) {
            (Err(fault), Some(headers)) if fault != Fault::Exhausted => {
                self.of_memory(headers, build_id).ok_or(fault)
            }
            (found, _) => found,
        };
        match found {
            Err(Fault::Exhausted) => Err(Fault::Exhausted),
            Err(fault) => self.stand_in(fault, build_id, headers).map(Some),
            Ok(module) => Ok(Some(module)),
        }
    }

    fn path(&self) -> &[u8] {
        let path = self.mapped.path;
        path.strip_suffix(b" (deleted)").unwrap_or(path)
    }

    /// The first file that suits. If none does, the most telling fault.
    fn search(&self, build_id: &[u8], headers: Option<&Headers>) -> Result<Module, Fault> {
        let outcome = Cell::new(Fault::Missing);
        let accept = |file: &ElfFile| {
            let image = self.check(file, build_id)?;
            match headers {
                Some(headers) if !headers.are_of(image.layout(), file.bytes()) => {
                    Err(Fault::Mismatched)
                }
                _ => Ok(()),
            }
        };
        let attempt = |path: &[u8], root: &[u8], inode: u64| {
            let found = self.of_file(path, root, inode, &accept);
            match found {
                Ok(_) | Err(Fault::Exhausted) => return Some(found),
                Err(fault) if outcome.get() == Fault::Missing => outcome.set(fault),
                Err(_) => {}
            }
            None
        };
        let (path, root) = (self.path(), self.root.folder());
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
            found = attempt(&join(&[folder, path]), root, inode);
        }
        if let Some(pid) = self.live.and_then(|(memory, _)| memory.pid())
            && path != VDSO
        {
            let own_root = format!("/proc/{pid}/root");
            let Extent { address, size } = self.mapped.extent;
            let link = format!("/proc/{pid}/map_files/{address:x}-{:x}", address + size);
            let program = format!("/proc/{pid}/exe");
            let inside = [own_root.as_bytes(), path].concat();
            found = found
                .or_else(|| attempt(&inside, own_root.as_bytes(), inode * u64::from(is_deleted)))
                .or_else(|| attempt(link.as_bytes(), root, 0))
                .or_else(|| attempt(program.as_bytes(), root, self.mapped.inode));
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
            let mut guesses = search
                .paths()
                .filter(|it| !is_out_of_sight(&terminated(it)));
            let before = outcome.get();
            found = guesses.find_map(|guess| {
                let found = attempt(guess, root, 0);
                // The debug file is no fault of the module's.
                if outcome.get() == Fault::WithoutCode {
                    outcome.set(before);
                }
                found
            });
        }
        found.unwrap_or(Err(outcome.get()))
    }

    /// The image of `file`, if that suits.
    fn check<'a>(&self, file: &'a ElfFile, build_id: &[u8]) -> Result<&'a Image, Fault> {
        let image = image_of(file)?;
        if !build_id.is_empty() && !(image.build_id()).is_some_and(|own| stands_for(build_id, own))
        {
            return Err(Fault::Mismatched);
        }
        let Some(processor) = self.processor else {
            return Ok(image);
        };
        let found = image.layout().processor();
        if found != processor && found != processor.narrow() {
            return Err(Fault::OtherProcessor);
        }
        let size = file.bytes().len() as u64;
        let is_whole = |segment: &Segment| {
            segment.file_size == 0 || segment.file_offset.saturating_add(segment.file_size) <= size
        };
        if !file.has_code() {
            Err(Fault::WithoutCode)
        } else if !image.layout().segments.iter().all(is_whole) {
            Err(Fault::Corrupt)
        } else {
            Ok(image)
        }
    }

    /// The module of the file at `source`, which must have this inode unless that is 0.
    fn of_file(
        &self,
        source: &[u8],
        root: &[u8],
        inode: u64,
        accept: &dyn Fn(&ElfFile) -> Result<(), Fault>,
    ) -> Result<Module, Fault> {
        let source = terminated(source);
        let stamp = Stamp::of(&source)?;
        if inode != 0 && stamp.inode() != inode {
            return Err(Fault::Mismatched);
        }
        // A device has no size, and opening one may have effects.
        if stamp.size() == 0 {
            return Err(Fault::Corrupt);
        }
        let hash = hash_of((self.path(), root, stamp));
        if let Some(known) = self.known(hash, root, |file| file.stamp == Some(stamp))
            && let Some(own) = known.own_file().optional()?
        {
            return accept(&own.file).map(|()| known.clone());
        }
        let found = (self.root.session()).open(&source, |found| accept(&found.file))?;
        let image = image_of(&found.file)?.clone();
        self.keep(hash, root, source, image, Ok(found))
    }

    fn of_bytes(&self, bytes: Vec<u8>, build_id: &[u8]) -> Result<Module, Fault> {
        let file = ElfFile::of_bytes(terminated(self.path()), bytes)?;
        self.check(&file, build_id)?;
        self.of_copy(self.root.session().share(Arc::new(file))?)
    }

    /// The vDSO has no file, and a library may have been replaced since it was loaded.
    fn of_memory(&self, headers: &Headers, build_id: &[u8]) -> Option<Module> {
        let (memory, _) = self.live?;
        if self.path() == VDSO {
            let bytes = copy::whole(memory, self.mapped.extent)?;
            return self.of_bytes(bytes, build_id).ok();
        }
        if build_id.is_empty() {
            return self.of_bytes(headers.rebuild_file(memory)?, &[]).ok();
        }
        let file = self.root.session().assembled(build_id, || {
            let bytes = headers.rebuild_file(memory).ok_or(Fault::Missing)?;
            ElfFile::of_bytes(terminated(self.path()), bytes)
        });
        let file = file.ok()?;
        self.check(&file, build_id).ok()?;
        self.of_copy(file).ok()
    }

    /// The module of a file that is in memory.
    fn of_copy(&self, file: Arc<ElfFile>) -> Result<Module, Fault> {
        let (root, image) = (self.root.folder(), image_of(&file)?.clone());
        let hash = hash_of((self.path(), Arc::as_ptr(&image)));
        let known = self.known(hash, root, |known| core::ptr::eq(known.image(), &*image));
        let found = FoundFile {
            file,
            path: terminated(self.path()),
            stamp: None,
        };
        known.map_or_else(
            || self.keep(hash, root, CString::default(), image, Ok(found)),
            Ok,
        )
    }

    fn known(&self, hash: u64, root: &[u8], is_it: impl Fn(&ModuleFile) -> bool) -> Option<Module> {
        let file = self.root.files().find(hash, |file| {
            (file.path().to_bytes(), file.root()) == (self.path(), root) && is_it(file)
        });
        Some(Module::foreign(file?.clone(), 0))
    }

    /// Makes a module with its file, or the reason why it has none.
    fn keep(
        &self,
        hash: u64,
        root: &[u8],
        source: CString,
        image: Arc<Image>,
        own: Result<FoundFile, Fault>,
    ) -> Result<Module, Fault> {
        let origin = Origin::Foreign {
            image,
            session: self.root.session().clone(),
            root: Vec::from(root),
            source,
            fault: own.as_ref().err().copied(),
        };
        let stamp = own.as_ref().ok().and_then(|own| own.stamp);
        let file = ModuleFile::new(&terminated(self.path()), origin, stamp);
        let file = file.ok_or(Fault::Exhausted)?;
        file.own.set(file.note_own(own))?;
        let kept = self.root.files().insert(hash, Arc::new(file), |_, _| false);
        Ok(Module::foreign(kept.ok_or(Fault::Exhausted)?.clone(), 0))
    }

    /// Without the headers, file offsets stand for link-time addresses.
    fn stand_in(
        &self,
        fault: Fault,
        build_id: &[u8],
        headers: Option<&Headers>,
    ) -> Result<Module, Fault> {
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
        let segments = private::try_copy(&[segment]).ok_or(Fault::Exhausted)?;
        let layout = headers.and_then(Headers::layout).unwrap_or(Layout {
            machine: elf::EM_NONE,
            is_64: true,
            endian: Endianness::Little,
            entry: 0,
            segments,
            eh_frame_hdr: None,
            arm_exidx: None,
            is_program: false,
            dynamic: None,
            has_interpreter: false,
            has_go_note: false,
            build_id: None,
            headers_end: 0,
        });
        let (root, image) = (self.root.folder(), Image::new(build_id, layout));
        let image = image.ok_or(Fault::Exhausted)?;
        let hash = hash_of((self.path(), build_id, fault as u8, file_offset, size));
        let is_it = |known: &ModuleFile| {
            let its = known.image();
            (known.fault(), its.build_id(), its.layout())
                == (Some(fault), image.build_id(), image.layout())
        };
        if let Some(known) = self.known(hash, root, is_it) {
            return Ok(known);
        }
        let module = self.keep(hash, root, CString::default(), image.into(), Err(fault))?;
        // Unless the layout is the true one, a debug file would name the wrong addresses.
        if headers.is_none() {
            module.origin().debug.set(Err(Fault::Missing))?;
        }
        Ok(module)
    }
}

/// The image that all modules of `file` share.
fn image_of(file: &ElfFile) -> Result<&Arc<Image>, Fault> {
    if let Some(image) = file.attachments().get() {
        return Ok(image);
    }
    let layout = Layout::of_file(file.bytes()).ok_or(Fault::Corrupt)?;
    let image = || Image::new(file.build_id().unwrap_or_default(), layout).map(Arc::new);
    file.attachments()
        .get_or_make(image)
        .ok_or(Fault::Exhausted)
}

/// perf's records have room for 20 bytes, to which an id may have been cut or padded.
fn stands_for(given: &[u8], id: &[u8]) -> bool {
    let fitted = id.iter().chain(core::iter::repeat(&0)).take(20);
    given == id || given.iter().eq(fitted)
}

fn terminated(path: &[u8]) -> CString {
    CString::new(path).unwrap_or_default()
}
