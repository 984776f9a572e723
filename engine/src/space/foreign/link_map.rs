//! The files of a core that has no list of them, as qemu's have not. The auxiliary vector leads to
//! the program, and the program to the loader's list.

use super::{Core, Mapped, Root, module_of_file};
use crate::elf::{Extent, Layout};
use alloc::vec::Vec;
use core::ffi::CStr;
use object::elf::DT_DEBUG;

/// Ends a list that damage has made a ring.
const MOST_LIBRARIES: usize = 1 << 14;

pub(super) fn files<'a>(core: &'a Core, root: &'a Root, program: &'a [u8]) -> Vec<Mapped<'a>> {
    let mut files = Vec::new();
    add_files(core, root, program, &mut files);
    files
}

fn add_files<'a>(
    core: &'a Core,
    root: &'a Root,
    program: &'a [u8],
    files: &mut Vec<Mapped<'a>>,
) -> Option<()> {
    let text = |address| {
        Some(
            CStr::from_bytes_until_nul(core.bytes_from(address))
                .ok()?
                .to_bytes(),
        )
    };
    let outside = Root::new(root.session(), c"").ok()?;
    let (path, program_root) = match program {
        [] => (text(core.auxiliary(libc::AT_EXECFN)?)?, root),
        _ => (program, &outside),
    };
    let module = module_of_file(path, &[], program_root).ok()?;
    let layout = module.layout();
    let bias = (core.auxiliary(libc::AT_ENTRY)?).wrapping_sub(layout.entry);
    // Another build would hardly have its program headers and its entry point as far apart.
    let count = core.auxiliary(libc::AT_PHNUM)?;
    let size = count.wrapping_mul(core.auxiliary(libc::AT_PHENT)?);
    let headers = core.auxiliary(libc::AT_PHDR)?.wrapping_sub(bias);
    let segment = layout.segment_at(headers)?;
    let offset = segment
        .file_offset
        .wrapping_add(headers - segment.memory.address);
    if offset.wrapping_add(size) != layout.headers_end {
        return None;
    }
    add_segments(path, layout, bias, files);

    let dynamic = core.bytes_from(layout.dynamic?.address.wrapping_add(bias));
    let debug = core.bytes_from(core.tagged(dynamic, DT_DEBUG.0 as u64)?);
    // The first `struct link_map` is the program's. Each has a bias, a path, the address of the
    // dynamic segment and the next.
    let mut link = core.bytes_from(core.word(debug, 1)?);
    for _ in 0..MOST_LIBRARIES {
        link = core.bytes_from(core.word(link, 3)?);
        let (bias, dynamic) = (core.word(link, 0)?, core.word(link, 2)?);
        // The loader's own path is in the program's first page, which may not have been dumped.
        let name = core.word(link, 1)?;
        let in_program = || {
            let start = name.wrapping_sub(files.first()?.extent.address);
            let start = start.wrapping_add(files.first()?.file_offset);
            let bytes = module.file()?.get(usize::try_from(start).ok()?..)?;
            root.session()
                .keep(CStr::from_bytes_until_nul(bytes).ok()?.to_bytes())
        };
        if let Some(path) = text(name).or_else(in_program)
            && let Ok(library) = module_of_file(path, &[], root)
            && let layout = library.layout()
            && layout.dynamic.map(|own| own.address.wrapping_add(bias)) == Some(dynamic)
        {
            add_segments(path, layout, bias, files);
        }
    }
    None
}

fn add_segments<'a>(path: &'a [u8], layout: &Layout, bias: u64, files: &mut Vec<Mapped<'a>>) {
    files.extend(layout.segments.iter().map(|segment| Mapped {
        extent: Extent {
            address: segment.memory.address.wrapping_add(bias),
            size: segment.file_size,
        },
        file_offset: segment.file_offset,
        path,
        executable: Some(segment.executable),
        ..Mapped::default()
    }));
}
