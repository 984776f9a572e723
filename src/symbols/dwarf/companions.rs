//! The files that DWARF refers to: dwz's supplementary file, split units and their packages.

use gimli::{DebugCuIndex, DwoId, IndexSectionId, Reader};

use super::DwarfFile;
use super::sections::Sections;
use super::unit::Unit;
use crate::elf::search::{Search, join, split};
use crate::elf::{ElfFile, Fault, Lazy, Optional, Section};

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

pub fn find_supplement(file: &DwarfFile) -> Result<ElfFile, Fault> {
    const KIND: &str = "supplementary debug file";
    let (path, identity) = supplement_link(file.elf)?;
    let folder = split(file.elf.path().to_bytes()).0;
    let mut search = Search::new(file.owner.root);
    search.add_recorded(folder, path);
    search.add_build_id(identity);
    search.add(&[folder, split(path).1]);
    search.add_in_extra_folders(
        path.strip_prefix(b"/usr/lib/debug/")
            .unwrap_or(split(path).1),
    );
    let found = search.find(KIND, file.owner.problems, |candidate| {
        // A DWARF 5 supplement holds its checksum in a `.debug_sup` of its own.
        let own = candidate
            .build_id()
            .or_else(|| Some(supplement_link(&candidate).ok()?.1));
        if own == Some(identity) {
            Ok(candidate)
        } else {
            Err(Fault::Mismatched)
        }
    });
    note_if_missing(found, file, KIND, path)
}

fn note_if_missing<T>(
    found: Result<T, Fault>,
    file: &DwarfFile,
    kind: &str,
    path: &[u8],
) -> Result<T, Fault> {
    if let Err(Fault::Missing) = found {
        file.owner.problems.note(Fault::Missing, kind, path);
    }
    found
}

/// The unit that `-gsplit-dwarf` left outside the image: in its `package`, or in a `.dwo` file.
pub fn find_split_unit(
    skeleton: &'static Unit,
    id: DwoId,
    package: &'static Lazy<ElfFile>,
) -> Result<Unit, Fault> {
    skeleton.file.elf.check_unchanged()?;
    let packaged = package
        .get(|| find_package(skeleton.file))
        .and_then(|package| {
            let found = packaged_sections(package, id)
                .and_then(|sections| find_unit(package, sections, skeleton));
            found.map_err(|fault| {
                skeleton
                    .file
                    .owner
                    .problems
                    .note(fault, "debug package", package.path().to_bytes())
            })
        });
    packaged
        .optional()?
        .map_or_else(|| find_loose(skeleton), Ok)
}

fn find_package(file: &DwarfFile) -> Result<ElfFile, Fault> {
    let mut search = Search::new(file.owner.root);
    for owner in [file.owner.path, file.elf.path().to_bytes()] {
        search.add_debug_link(owner, &[split(owner).1, b".dwp"].concat());
    }
    search.find("debug package", file.owner.problems, Ok)
}

fn find_loose(skeleton: &'static Unit) -> Result<Unit, Fault> {
    const KIND: &str = "split debug file";
    let file = skeleton.file;
    let name = skeleton.attribute(&[gimli::DW_AT_dwo_name, gimli::DW_AT_GNU_dwo_name]);
    let name = skeleton.string(name.ok_or(Fault::Corrupt)?)?;
    let recorded = if name.starts_with(b"/") {
        name.into()
    } else {
        join(&[skeleton.folder()?, name])
    };
    let beside = split(file.owner.path).0;
    let mut search = Search::new(file.owner.root);
    search.add_recorded(beside, &recorded);
    for name in [name, split(name).1] {
        search.add(&[beside, name]);
        search.add_in_extra_folders(name);
    }
    let found = search.find(KIND, file.owner.problems, |elf| {
        let elf = keep(elf);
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
    note_if_missing(found, file, KIND, &recorded)
}

/// A split file's identity is known only once its unit has been read, which needs it to be
/// immortal. Each skeleton is searched for once, so few that are turned down stay behind.
fn keep<T>(value: T) -> &'static T {
    alloc::boxed::Box::leak(value.into())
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
            *section = Section::Plain(section.range(share.offset as usize, share.size as usize)?);
        }
    }
    Ok(sections)
}

fn find_unit(
    elf: &'static ElfFile,
    sections: Sections,
    skeleton: &'static Unit,
) -> Result<Unit, Fault> {
    let file = keep(DwarfFile::new(skeleton.file.owner, elf, sections));
    for offset in sections.pieces(sections.info) {
        let unit = Unit::new(file, offset?, Some(skeleton))?;
        if unit.split_id() == skeleton.split_id() {
            return Ok(unit);
        }
    }
    Err(Fault::Mismatched)
}
