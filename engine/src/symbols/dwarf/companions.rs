//! The files that DWARF refers to: dwz's supplementary file, split units and their packages. Each
//! module looks for them in its own places, so that one's lack of them is not its twins'.

use alloc::sync::Arc;
use core::ops::Range;

use gimli::{DebugCuIndex, DwoId, IndexSectionId, Reader};

use super::index::{Dwarf, Located};
use super::sections::{Section, Sections};
use super::unit::Unit;
use super::{Body, DwarfFile, Scope};
use crate::elf::search::{join, split};
use crate::elf::{ElfFile, Fault, FoundFile, Lazy, Optional, Problems};
use crate::space::Module;
use crate::symbols::access::Access;
use crate::symbols::sources::{attached, for_session};
use crate::sys::{Chain, HashTrie, hash_of};

/// A file's DWARF, and what one module has found of its companions.
pub struct ModuleDwarf {
    dwarf: &'static Dwarf,
    package: Lazy<&'static ElfFile>,
    /// The outcome of the search for each split unit, by its skeleton's address.
    searches: HashTrie<(usize, Lazy<()>), 2>,
}

pub struct SplitUnit {
    pub unit: Unit,
    /// What the unit refers to.
    _file: Arc<DwarfFile>,
}

/// A file's DWARF, once for each supplement that has been found for it.
#[derive(Default)]
struct Shared {
    versions: Chain<Dwarf>,
    problems: Problems,
}

fn kept(found: &FoundFile) -> &'static ElfFile {
    // SAFETY: the session has each file that it has opened.
    unsafe { for_session(&found.file) }
}

/// Call it on a side stack.
pub fn of(module: &Module) -> Result<ModuleDwarf, Fault> {
    let found = module.dwarf_file()?;
    let (elf, supplement) = (kept(found), find_supplement(module, found).optional()?);
    let shared: &Shared = attached(elf.attachments())?;
    let is_it = |dwarf: &Dwarf| {
        dwarf.file.supplement.ok().map(core::ptr::from_ref) == supplement.map(core::ptr::from_ref)
    };
    let dwarf = shared.versions.iter().find(|it| is_it(it)).or_else(|| {
        let new = Dwarf::new(&shared.problems, elf, supplement.ok_or(Fault::Missing));
        shared.versions.insert(new, usize::MAX, |old, _| is_it(old))
    });
    Ok(ModuleDwarf {
        dwarf: dwarf.ok_or(Fault::Exhausted)?,
        package: Lazy::default(),
        searches: HashTrie::new(),
    })
}

impl ModuleDwarf {
    /// Whether one of the files has been found overwritten.
    pub fn is_stale(&self) -> bool {
        let file = &self.dwarf.file;
        file.elf.has_changed() || file.supplement.is_ok_and(ElfFile::has_changed)
    }

    pub fn problems(&self) -> &Problems {
        self.dwarf.file.problems
    }

    /// The same for all modules that have found this DWARF.
    #[inline]
    pub fn id(&self) -> usize {
        core::ptr::from_ref(self.dwarf).addr()
    }

    /// See [`Dwarf::known_body`].
    pub fn known_body(&self, address: u64, extent: &mut Range<u64>) -> Option<&'static Body> {
        self.dwarf.known_body(address, extent)
    }

    /// The unit that has code at `address`.
    #[inline]
    pub fn locate(&self, address: u64, access: &Access) -> Result<Located, Fault> {
        self.dwarf.locate(address, access)
    }

    /// The innermost function or inlined call at `address`.
    #[inline]
    pub fn scope(
        &self,
        module: &Module,
        unit: Located,
        address: u64,
        access: &Access,
    ) -> Result<Scope, Fault> {
        self.dwarf.scope(unit, address, access, |skeleton, place| {
            self.search_once(module, skeleton, place)
        })
    }

    #[cold]
    fn search_once(
        &self,
        module: &Module,
        skeleton: &'static Unit,
        place: &Lazy<SplitUnit>,
    ) -> Result<(), Fault> {
        let key = core::ptr::from_ref(skeleton).addr();
        let (searches, hash) = (&self.searches, hash_of(key));
        let add = || searches.insert(hash, (key, Lazy::default()), |a, b| a.0 == b.0);
        let search = searches.find(hash, |it| it.0 == key).or_else(add);
        let outcome = search.ok_or(Fault::Exhausted)?.1.get(|| {
            let found = self.find_split_unit(module, skeleton)?;
            place.get(|| Ok(found)).map(drop)
        });
        outcome.copied()
    }

    /// The unit that `-gsplit-dwarf` left outside the image: in a package, or in a `.dwo` file.
    fn find_split_unit(
        &self,
        module: &Module,
        skeleton: &'static Unit,
    ) -> Result<SplitUnit, Fault> {
        skeleton.file.elf.check_unchanged()?;
        let id = skeleton.root.split_id.ok_or(Fault::Missing)?;
        let packaged = self
            .package
            .get(|| find_package(module))
            .and_then(|&package| {
                let found = packaged_sections(package, id)
                    .and_then(|sections| find_unit(package, sections, skeleton));
                found.map_err(|fault| {
                    module
                        .problems()
                        .note(fault, "debug package", package.path().to_bytes())
                })
            });
        packaged
            .optional()?
            .map_or_else(|| find_in_dwo(module, skeleton), Ok)
    }
}

/// The path that a file gives for its supplement, and the supplement's identity.
fn supplement_link(elf: &ElfFile) -> Result<(&[u8], &[u8]), Fault> {
    let slice = |name| {
        elf.plain_section(name)
            .map(|bytes| gimli::EndianSlice::new(bytes, elf.endian()))
    };
    if let Ok(mut link) = slice(".gnu_debugaltlink") {
        return Ok((link.read_null_terminated_slice()?.slice(), link.slice()));
    }
    let mut link = slice(".debug_sup")?;
    let (_version, _is_supplement) = (link.read_u16()?, link.read_u8()?);
    let path = link.read_null_terminated_slice()?.slice();
    let length = link.read_uleb128_u32()?;
    Ok((path, link.split(length as usize)?.slice()))
}

fn find_supplement(module: &Module, owner: &FoundFile) -> Result<&'static ElfFile, Fault> {
    const KIND: &str = "supplementary debug file";
    let (path, identity) = supplement_link(&owner.file)?;
    let folder = split(owner.path.to_bytes()).0;
    let mut search = module.search();
    search.add_recorded(folder, path);
    search.add_build_id(identity);
    search.add(&[folder, split(path).1]);
    search.add_in_extra_folders(
        path.strip_prefix(b"/usr/lib/debug/")
            .unwrap_or(split(path).1),
    );
    let found = search.find(
        module.origin().session(),
        KIND,
        module.problems(),
        |FoundFile {
             file: candidate, ..
         }| {
            // A DWARF 5 supplement holds its checksum in a `.debug_sup` of its own.
            let own = candidate
                .build_id()
                .or_else(|| Some(supplement_link(candidate).ok()?.1));
            if own == Some(identity) {
                Ok(())
            } else {
                Err(Fault::Mismatched)
            }
        },
    );
    note_if_missing(found.map(|found| kept(&found)), module, KIND, path)
}

fn note_if_missing<T>(
    found: Result<T, Fault>,
    module: &Module,
    kind: &str,
    path: &[u8],
) -> Result<T, Fault> {
    if let Err(Fault::Missing) = found {
        module.problems().note(Fault::Missing, kind, path);
    }
    found
}

fn find_package(module: &Module) -> Result<&'static ElfFile, Fault> {
    let mut search = module.search();
    for owner in [module.file_path()?, module.dwarf_file()?.path.to_bytes()] {
        search.add_debug_link(owner, &[split(owner).1, b".dwp"].concat());
    }
    let session = module.origin().session();
    Ok(kept(&search.find(
        session,
        "debug package",
        module.problems(),
        |_| Ok(()),
    )?))
}

fn find_in_dwo(module: &Module, skeleton: &'static Unit) -> Result<SplitUnit, Fault> {
    const KIND: &str = "split debug file";
    let name = &*skeleton.string(skeleton.root.split_name)?;
    let recorded = if name.starts_with(b"/") {
        name.into()
    } else {
        join(&[&skeleton.folder()?, name])
    };
    let beside = split(module.file_path()?).0;
    let mut search = module.search();
    search.add_recorded(beside, &recorded);
    for name in [name, split(name).1] {
        search.add(&[beside, name]);
        search.add_in_extra_folders(name);
    }
    let found = search.find_map(KIND, module.problems(), |path| {
        // A split file's identity is known only once its unit has been read.
        let elf = kept(
            &module
                .origin()
                .session()
                .open(path, |found| found.file.check_sections())?,
        );
        // Type units have sections of the same name as the compilation unit's.
        let units = elf.sections_named(".debug_info.dwo").map(|info| Sections {
            info,
            ..split_sections(elf)
        });
        let mut results = units.map(|sections| find_unit(elf, sections, skeleton));
        results
            .find(|result| !matches!(result, Err(Fault::Mismatched)))
            .unwrap_or(Err(Fault::Mismatched))
    });
    note_if_missing(found, module, KIND, &recorded)
}

fn split_sections(elf: &'static ElfFile) -> Sections {
    Sections {
        info: elf.section(".debug_info.dwo"),
        abbrev: elf.section(".debug_abbrev.dwo"),
        rnglists: elf.section(".debug_rnglists.dwo"),
        str: elf.section(".debug_str.dwo"),
        str_offsets: elf.section(".debug_str_offsets.dwo"),
        ..Sections::of(elf)
    }
}

/// One unit's share of a package's sections.
fn packaged_sections(package: &'static ElfFile, id: DwoId) -> Result<Sections, Fault> {
    let mut sections = split_sections(package);
    let index = DebugCuIndex::from(sections.whole(&package.section(".debug_cu_index"))?).index()?;
    for share in index.sections(index.find(id.0).ok_or(Fault::Mismatched)?)? {
        let section = match share.section {
            IndexSectionId::DebugInfo => &mut sections.info,
            IndexSectionId::DebugAbbrev => &mut sections.abbrev,
            IndexSectionId::DebugRngLists => &mut sections.rnglists,
            IndexSectionId::DebugStrOffsets => &mut sections.str_offsets,
            _ => continue,
        };
        if share.size > 0 {
            let rest = section.all()?.get(share.offset as usize..);
            let bytes = rest.and_then(|rest| rest.get(..share.size as usize));
            *section = Section::Plain(bytes.ok_or(Fault::Corrupt)?);
        }
    }
    Ok(sections)
}

fn find_unit(
    elf: &'static ElfFile,
    sections: Sections,
    skeleton: &'static Unit,
) -> Result<SplitUnit, Fault> {
    elf.check_unchanged()?;
    let owned = Arc::new(DwarfFile::new(skeleton.file.problems, elf, sections));
    // SAFETY: only the unit refers to it, and they stay together.
    let file = unsafe { for_session(&*owned) };
    for offset in sections.pieces(sections.info) {
        let unit = Unit::new(file, offset?, Some(skeleton))?;
        if unit.root.split_id == skeleton.root.split_id {
            return Ok(SplitUnit { unit, _file: owned });
        }
    }
    Err(Fault::Mismatched)
}
