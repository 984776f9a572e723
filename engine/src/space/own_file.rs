//! Finds the file that a module was loaded from, and makes sure that it is that one.

use super::foreign::{Mapped, parse_mapping};
use super::module_file::Origin;
use super::{Backing, Module};
use crate::elf::{Fault, FoundFile, Layout};
use crate::sys::syscall::auxiliary;
use crate::sys::{read_link, tasks};
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

const DELETED: &[u8] = b" (deleted)";

/// The ways to a loaded file. All but the first have the kernel's word that they lead to it.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// The name under which it was loaded.
    Name,
    /// `/proc/self/exe`, which outlasts the program's name.
    Program,
    /// The process's mappings, which follow renames and know where a relative name started.
    Maps,
}

pub fn find(module: &Module) -> Result<FoundFile, Fault> {
    let file = module.origin();
    let found = match &file.origin {
        Origin::Foreign { source, .. } => reopen(module, source),
        Origin::Loaded { .. } if is_vdso(module) => return Err(Fault::Missing),
        Origin::Loaded { is_retired, .. } => {
            let found = find_loaded(module);
            let is_as_expected = match &found {
                Ok(found) => module.build_id().is_some() || has_stamp_of(module, found),
                Err(fault) => fault.passes(),
            };
            is_retired.fetch_or(!is_as_expected, Relaxed);
            found
        }
    };
    file.note_own(found)
}

fn is_vdso(module: &Module) -> bool {
    module.span().address == auxiliary(libc::AT_SYSINFO_EHDR) as u64
}

/// Another process's file is opened again if the twin that it was read from has been overwritten.
fn reopen(module: &Module, source: &CStr) -> Result<FoundFile, Fault> {
    let reopened = open_if(module, source, |found| has_stamp_of(module, found));
    reopened.map_err(|fault| {
        if fault.passes() {
            fault
        } else {
            Fault::Mismatched
        }
    })
}

fn find_loaded(module: &Module) -> Result<FoundFile, Fault> {
    let routes: &[Route] = match module.backing() {
        Backing::File => &[Route::Name],
        _ if module.is_program() => &[Route::Program, Route::Maps, Route::Name],
        _ if module.build_id().is_some() => &[Route::Name, Route::Maps],
        _ => &[Route::Maps, Route::Name],
    };
    let (mut outcome, mut is_deleted) = (Fault::Missing, false);
    for &route in routes {
        let opened = match route {
            Route::Name => open_if(module, module.path(), |found| {
                is_loaded_file(module, found, is_deleted)
            }),
            Route::Program => {
                open_if(module, c"/proc/self/exe", |_| true).or_else(|fault| match fault {
                    Fault::Missing => open_if(module, c"/proc/thread-self/exe", |_| true),
                    _ => Err(fault),
                })
            }
            Route::Maps => mapped_path(module).and_then(|(link, path)| {
                is_deleted = path.ends_with(DELETED);
                // Only a privileged process may open the link.
                let path = if is_deleted { link } else { terminated(path) };
                open_if(module, &path, |_| true)
            }),
        };
        match opened {
            Ok(found) => return Ok(found),
            Err(fault) if fault.passes() => return Err(fault),
            Err(fault) if route == Route::Name => outcome = fault,
            Err(_) => {}
        }
    }
    Err(outcome)
}

/// Opens a file of the module's layout and build id. Without a build id, `is_right` decides.
fn open_if(
    module: &Module,
    path: &CStr,
    is_right: impl FnOnce(&FoundFile) -> bool,
) -> Result<FoundFile, Fault> {
    module.origin().session().open(path, |found| {
        let same = Layout::of_file(found.file.bytes()).as_ref() == Some(module.layout())
            && match module.build_id() {
                Some(build_id) => found.file.build_id() == Some(build_id),
                None => is_right(found),
            };
        same.then_some(()).ok_or(Fault::Mismatched)
    })
}

fn has_stamp_of(module: &Module, found: &FoundFile) -> bool {
    let stamps = module.origin().stamp.zip(found.stamp);
    stamps.is_some_and(|(own, found)| own.has_same_contents(&found))
}

/// Whether a file without a build id, which has only its name to speak for it, is the loaded one.
fn is_loaded_file(module: &Module, found: &FoundFile, is_deleted: bool) -> bool {
    let (layout, bytes) = (module.layout(), found.file.bytes());
    if let Origin::Loaded { fingerprint, .. } = module.origin().origin
        && module.backing() == Backing::File
    {
        let in_file = |address, size| layout.bytes_in_file(bytes, address)?.get(..size);
        return has_stamp_of(module, found) && layout.fingerprint(in_file) == fingerprint;
    }
    // A rebuild may have the same code and other lines. But `/proc/self/fd` leads to deleted files.
    let is_successor = is_deleted && found.stamp.is_none_or(|stamp| stamp.is_linked());
    let has_loaded_bytes =
        |address| layout.bytes_in_file(bytes, address) == module.bytes_at(address);
    !is_successor
        && module.is_loaded_intact()
        && (layout.constant_segments()).all(|it| has_loaded_bytes(it.memory.address))
}

fn terminated(path: Vec<u8>) -> CString {
    CString::new(path).unwrap_or_default()
}

/// This process's folder in `/proc`. Once the main thread has exited, its own is empty; the one that
/// goes by another thread's id still has everything.
fn process_folder(buffer: &mut [u8]) -> String {
    let has_main_thread = read_link(c"/proc/self/exe", buffer).is_ok();
    // The link reads `PID/task/TID`.
    let thread = read_link(c"/proc/thread-self", buffer)
        .ok()
        .filter(|_| !has_main_thread);
    let id = thread.and_then(|link| str::from_utf8(link).ok()?.rsplit('/').next());
    format!("/proc/{}", id.unwrap_or("self"))
}

/// The kernel's link to the file of the module's first mapping, and the path that it stands for.
fn mapped_path(module: &Module) -> Result<(CString, Vec<u8>), Fault> {
    let mut buffer = [0; 2 * libc::PATH_MAX as usize];
    let folder = process_folder(&mut buffer);
    let link = |start: u64, end: u64| {
        terminated(format!("{folder}/map_files/{start:x}-{end:x}").into_bytes())
    };
    let first = module.layout().segments.first().ok_or(Fault::Missing)?;
    let (start, page) = (module.span().address, auxiliary(libc::AT_PAGESZ) as u64);
    // The mapping is mostly just the segment, which spares reading all the others.
    let end = start
        .wrapping_add(first.file_size)
        .checked_next_multiple_of(page);
    let likely = link(start & page.wrapping_neg(), end.unwrap_or(0));
    if let Ok(path) = read_link(&likely, &mut buffer) {
        return Ok((likely, path.into()));
    }
    let maps = terminated(format!("{folder}/maps").into_bytes());
    let holds_start =
        &mut |line: &[u8]| parse_mapping(line).is_some_and(|it| it.extent.contains(start));
    let line = tasks::find_line(&maps, &mut buffer, holds_start)?.ok_or(Fault::Missing)?;
    let Mapped { extent, path, .. } = parse_mapping(line).ok_or(Fault::Missing)?;
    Ok((link(extent.address, extent.end()), path.into()))
}
