//! Finds the file that a module was loaded from, and makes sure that it is that one.

use super::foreign::{Mapped, parse_mapping};
use super::{Backing, Module};
use crate::elf::{ElfFile, Fault, Layout, Origin, Problems};
use crate::sys::File;
use crate::sys::syscall::{Errno, auxiliary};
use alloc::ffi::CString;
use core::ffi::CStr;

/// The ways to a loaded file. All but the first have the kernel's word that they lead to it.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// The name under which it was loaded.
    Name,
    /// `/proc/self/exe`, which outlasts the program's name.
    Program,
    /// `/proc/self/maps`, which follows renames and knows where a relative name started.
    Maps,
}

pub fn find(module: &Module, problems: &Problems) -> Result<ElfFile, Fault> {
    let image = module.image;
    let in_memory = module.backing == Backing::Memory;
    if in_memory && module.span().address == auxiliary(libc::AT_SYSINFO_EHDR) as u64 {
        return Err(Fault::Missing);
    }
    let routes: &[Route] = match image.origin {
        _ if !in_memory => &[Route::Name],
        Origin::Loaded {
            is_program: true, ..
        } => &[Route::Program, Route::Maps, Route::Name],
        _ if image.build_id().is_some() => &[Route::Name, Route::Maps],
        // By name, the whole file would have to be compared.
        _ => &[Route::Maps, Route::Name],
    };
    let mut outcome = Fault::Missing;
    for &route in routes {
        let opened = match route {
            Route::Name => ElfFile::open(image.path()),
            Route::Program => ElfFile::open(c"/proc/self/exe"),
            Route::Maps => open_mapped(module),
        };
        match opened.and_then(|file| verified(file, module, route)) {
            Ok(file) => {
                if let Err(fault) = file.check_sections() {
                    problems.note(fault, "the section table of", file.path().to_bytes());
                }
                return Ok(file);
            }
            Err(Fault::Starved) => return Err(Fault::Starved),
            Err(fault) if route == Route::Name => outcome = fault,
            Err(_) => {}
        }
    }
    Err(problems.note(outcome, "file", image.path().to_bytes()))
}

fn verified(file: ElfFile, module: &Module, route: Route) -> Result<ElfFile, Fault> {
    let image = module.image;
    let same = Layout::of_file(file.bytes()).as_ref() == Some(&image.layout)
        && match image.build_id() {
            Some(build_id) => file.build_id() == Some(build_id),
            None => {
                route != Route::Name
                    || module.backing == Backing::File
                    || has_loaded_bytes(&file, module)
            }
        };
    if same {
        Ok(file)
    } else {
        Err(Fault::Mismatched)
    }
}

/// Whether the segments that cannot have changed since loading are the same in `file`.
fn has_loaded_bytes(file: &ElfFile, module: &Module) -> bool {
    let layout = &module.image.layout;
    let constant = layout
        .segments
        .iter()
        .filter(|segment| segment.readable && !segment.writable);
    constant
        .map(|segment| segment.memory.address)
        .all(|address| layout.bytes_in_file(file.bytes(), address) == module.bytes_at(address))
}

fn open_mapped(module: &Module) -> Result<ElfFile, Fault> {
    let mut buffer = [0; 2 * libc::PATH_MAX as usize];
    let line = maps_line(module.span().address, &mut buffer)?.ok_or(Fault::Missing)?;
    let Mapped { extent, path, .. } = parse_mapping(line).ok_or(Fault::Missing)?;
    let (start, end) = (extent.address, extent.end());
    let path = if path.ends_with(b" (deleted)") {
        // Only a privileged process may open these.
        CString::new(alloc::format!("/proc/self/map_files/{start:x}-{end:x}"))
    } else {
        CString::new(path)
    };
    ElfFile::open(path.as_deref().map_err(|_| Fault::Missing)?)
}

/// The line of `/proc/self/maps` for `address`. Allocates nothing, since it holds a descriptor.
fn maps_line(address: u64, buffer: &mut [u8]) -> Result<Option<&[u8]>, Errno> {
    const MAPS: &CStr = c"/proc/self/maps";
    let maps = File::open(MAPS)?;
    let (mut start, mut filled) = (0, 0);
    loop {
        let Some(length) = buffer[start..filled].iter().position(|&byte| byte == b'\n') else {
            buffer.copy_within(start..filled, 0);
            (start, filled) = (0, filled - start);
            match maps.read(&mut buffer[filled..])? {
                0 => return Ok(None),
                count => filled += count,
            }
            continue;
        };
        let line = start..start + length;
        if parse_mapping(&buffer[line.clone()]).is_some_and(|it| it.extent.contains(address)) {
            return Ok(Some(&buffer[line]));
        }
        start = line.end + 1;
    }
}
