//! Finding the files that debug information has been moved to.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;

use super::{Fault, FoundFile, Problems, Session};
use crate::sys::Stamp;
use crate::sys::environment::variable;
use crate::sys::syscall::Errno;

/// Joins the non-empty parts with slashes.
pub fn join(parts: &[&[u8]]) -> Vec<u8> {
    let mut path = Vec::with_capacity(parts.iter().map(|part| part.len() + 1).sum());
    for part in parts.iter().filter(|part| !part.is_empty()) {
        if path.last().is_some_and(|&last| last != b'/') && !part.starts_with(b"/") {
            path.push(b'/');
        }
        path.extend_from_slice(part);
    }
    path
}

/// Splits a path into its folder, which may be empty, and its last name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(
        path.iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1),
    )
}

/// Which of a build's files is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// The program or library itself.
    Code,
    /// The one with the most names.
    Debug,
}

/// The places where one file may be, best first. All of it allocates.
pub struct Search<'a> {
    /// The folder that stands for `/` in the process that is being named; empty for our own.
    root: &'a [u8],
    /// `OUTWARDS_DEBUG_PATH`.
    extra_folders: Vec<u8>,
    paths: Vec<Vec<u8>>,
    /// That of a debug file, for which the session's finder is the last place.
    build_id: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(root: &'a [u8]) -> Self {
        Self {
            root,
            extra_folders: variable("OUTWARDS_DEBUG_PATH").unwrap_or_default(),
            paths: Vec::new(),
            build_id: Vec::new(),
        }
    }

    pub fn add(&mut self, parts: &[&[u8]]) {
        let path = join(parts);
        if !self.paths.contains(&path) {
            self.paths.push(path);
        }
    }

    /// Adds a path that a file has recorded. If it is relative, it starts at `folder`.
    pub fn add_recorded(&mut self, folder: &[u8], path: &[u8]) {
        if path.starts_with(b"/") {
            self.add(&[self.root, path]);
            self.add(&[path]);
        } else {
            self.add(&[folder, path]);
        }
    }

    /// Adds `name` in each folder of `OUTWARDS_DEBUG_PATH`.
    pub fn add_in_extra_folders(&mut self, name: &[u8]) {
        for folder in self
            .extra_folders
            .clone()
            .split(|&byte| byte == b':')
            .map(<[u8]>::trim_ascii)
        {
            if !folder.is_empty() {
                self.add(&[folder, name]);
            }
        }
    }

    /// Adds `path` below each tree of debug files.
    pub fn add_in_trees(&mut self, path: &[u8]) {
        self.add_in_extra_folders(path);
        self.add(&[self.root, b"/usr/lib/debug", path]);
        self.add(&[b"/usr/lib/debug", path]);
    }

    /// Adds the `.build-id` trees and the debuginfod client's cache.
    pub fn add_build_id(&mut self, build_id: &[u8]) {
        if let Some((hex, link)) = build_id_names(build_id) {
            self.add_in_trees(&[&link[..], b".debug"].concat());
            self.add_in_debuginfod_caches(&hex, b"debuginfo");
            self.build_id = build_id.into();
        }
    }

    /// Adds the places where distributions, perf and debuginfod keep programs by their build id.
    pub fn add_code_by_build_id(&mut self, build_id: &[u8]) {
        let Some((hex, link)) = build_id_names(build_id) else {
            return;
        };
        self.add_in_trees(&link);
        self.add(&[self.root, b"/usr/lib", &link]);
        let home = variable("HOME").map(|home| join(&[&home, b".debug"]));
        for name in [&b"elf"[..], b"vdso"] {
            let cached = join(&[&link, name]);
            self.add_in_extra_folders(&cached);
            for folder in [self.root, home.as_deref().unwrap_or_default()] {
                if !folder.is_empty() {
                    self.add(&[folder, &cached]);
                }
            }
        }
        self.add_in_debuginfod_caches(&hex, b"executable");
    }

    fn add_in_debuginfod_caches(&mut self, hex: &[u8], kind: &[u8]) {
        let caches: [(_, &[u8]); 4] = [
            ("DEBUGINFOD_CACHE_PATH", b""),
            ("HOME", b".debuginfod_client_cache"),
            ("XDG_CACHE_HOME", b"debuginfod_client"),
            ("HOME", b".cache/debuginfod_client"),
        ];
        for (name, below) in caches {
            if let Some(folder) = variable(name).filter(|folder| !folder.is_empty()) {
                // An empty file records that the servers had none.
                let path = CString::new(join(&[&folder, below, hex, kind])).unwrap_or_default();
                if !Stamp::of(&path).is_ok_and(|stamp| stamp.size() == 0) {
                    self.add(&[path.as_bytes()]);
                }
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.paths.iter().map(Vec::as_slice)
    }

    /// Adds the places for a `.gnu_debuglink` `name` in the file at `owner`.
    pub fn add_debug_link(&mut self, owner: &[u8], name: &[u8]) {
        let folder = split(owner).0;
        self.add(&[folder, name]);
        self.add(&[folder, b".debug", name]);
        self.add_in_trees(&join(&[
            folder.strip_prefix(self.root).unwrap_or(folder),
            name,
        ]));
        self.add_in_extra_folders(name);
    }

    /// Returns the first file that `accept` does not turn down. If there is none, those that it did
    /// are noted in `problems`, each as a `kind`.
    pub fn find(
        mut self,
        session: &Session,
        kind: &str,
        problems: &Problems,
        accept: impl Fn(&FoundFile) -> Result<(), Fault>,
    ) -> Result<FoundFile, Fault> {
        let open = |path: &CStr| {
            session.open(path, |found| {
                found.file.check_sections().and_then(|()| accept(found))
            })
        };
        let build_id = Some(core::mem::take(&mut self.build_id)).filter(|id| !id.is_empty());
        let last = &mut (build_id.iter()).filter_map(|id| session.ask_finder(id, FileKind::Debug));
        self.find_before(last, kind, problems, open)
    }

    /// Like [`Search::find`], with what `open` makes of each path.
    pub fn find_map<T>(
        self,
        kind: &str,
        problems: &Problems,
        open: impl Fn(&CStr) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.find_before(&mut core::iter::empty(), kind, problems, open)
    }

    fn find_before<T>(
        self,
        last: &mut dyn Iterator<Item = Vec<u8>>,
        kind: &str,
        problems: &Problems,
        open: impl Fn(&CStr) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut refused = Vec::new();
        for path in self
            .paths
            .into_iter()
            .chain(last)
            .filter_map(|path| CString::new(path).ok())
        {
            match open(&path) {
                Ok(found) => return Ok(found),
                Err(Fault::Exhausted) => return Err(Fault::Exhausted),
                Err(Fault::Missing) => {}
                Err(Fault::Unreadable) if is_out_of_sight(&path) => {}
                Err(fault) => refused.push((fault, path)),
            }
        }
        let noted = refused
            .iter()
            .map(|(fault, path)| problems.note(*fault, kind, path.to_bytes()));
        Err(noted.reduce(|first, _| first).unwrap_or(Fault::Missing))
    }
}

/// Whether a folder on the way may not be entered. Then nothing says that the file exists.
pub fn is_out_of_sight(path: &CStr) -> bool {
    matches!(Stamp::of(path), Err(Errno(libc::EACCES)))
}

/// A build id in hexadecimal, and as `.build-id/XX/YYYY`.
fn build_id_names(build_id: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let digits = build_id.iter().map(|byte| alloc::format!("{byte:02x}"));
    let hex: alloc::string::String = digits.collect();
    let (first, rest) = hex.split_at_checked(2)?;
    let link = alloc::format!(".build-id/{first}/{rest}");
    Some((hex.into(), link.into()))
}

/// Finds the separate debug file of the image that was loaded from `path`.
/// `own` is the image's file, if that is still there.
pub fn debug_file(
    mut search: Search,
    session: &Session,
    path: &[u8],
    build_id: Option<&[u8]>,
    own: Option<&FoundFile>,
    problems: &Problems,
) -> Result<FoundFile, Fault> {
    let link = own.and_then(|own| own.file.debug_link());
    if let Some(build_id) = build_id {
        search.add_build_id(build_id);
    }
    if let (Some(own), Some((name, _))) = (own, link) {
        search.add_debug_link(own.path.to_bytes(), name);
        search.add_debug_link(path, name);
    }
    if build_id.is_some() {
        // With a build id to tell by, a likely name is worth a try: the link may be gone.
        let name = split(path).1;
        search.add_debug_link(path, &[name, b".debug"].concat());
        search.add_in_extra_folders(name);
    }
    let found = search.find(
        session,
        "debug file",
        problems,
        |FoundFile { file, path, .. }| {
            // A link may bear the name of the stripped file itself.
            if own.is_some_and(|own| own.path == *path) {
                return Err(Fault::Missing);
            }
            let same_build = match (build_id, file.build_id(), link) {
                (Some(wanted), Some(found), _) => wanted == found,
                (_, _, Some((_, checksum))) => file.crc()? == checksum,
                _ => false,
            };
            let useful = [".debug_info", ".symtab", ".debug_frame"]
                .iter()
                .any(|name| file.has_section(name));
            match (same_build, useful) {
                (true, true) => Ok(()),
                (true, false) => Err(Fault::Missing),
                (false, _) => Err(Fault::Mismatched),
            }
        },
    )?;
    link.inspect(|&(_, checksum)| found.file.expect_crc(checksum));
    Ok(found)
}
