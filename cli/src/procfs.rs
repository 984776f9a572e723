//! What `/proc` tells of a process or, by its id, of a thread.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub fn path(id: u32, name: &str) -> PathBuf {
    format!("/proc/{id}/{name}").into()
}

/// A file's contents, without the closing line end.
pub fn line(id: u32, name: &str) -> Vec<u8> {
    let mut text = fs::read(path(id, name)).unwrap_or_default();
    text.pop_if(|last| *last == b'\n');
    text
}

/// A field of `status`. `None` if there is no such thread.
pub fn status(id: u32, field: &str) -> Option<String> {
    let text = line(id, "status");
    let text = String::from_utf8_lossy(&text);
    let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into());
    text.lines().find_map(value)
}

/// The process that a thread belongs to.
pub fn process_of(id: u32) -> Option<u32> {
    status(id, "Tgid")?.parse().ok()
}

pub fn has_ended(thread: u32) -> bool {
    status(thread, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// The leader comes first.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(path(pid, "task")).into_iter().flatten();
    (entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())).collect()
}

/// The process's `/`, if it sees other files than we do.
pub fn root(pid: u32) -> Option<PathBuf> {
    let differs = |name| {
        let [its, ours] = [pid, std::process::id()].map(|id| fs::metadata(path(id, name)).ok());
        its.zip(ours)
            .is_some_and(|(a, b)| (a.dev(), a.ino()) != (b.dev(), b.ino()))
    };
    (differs("root") || differs("ns/mnt")).then(|| path(pid, "root"))
}

pub struct Code {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub path: PathBuf,
}

/// The executable mappings.
pub fn code(pid: u32) -> Vec<Code> {
    let number = |text| u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
    let text = line(pid, "maps");
    let mappings = text.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut range = fields.next()?.split(|&byte| byte == b'-');
        fields.next().filter(|access| access.contains(&b'x'))?;
        Some(Code {
            addresses: number(range.next()?)?..number(range.next()?)?,
            file_offset: number(fields.next()?)?,
            path: OsStr::from_bytes(fields.nth(2).unwrap_or_default().trim_ascii_start()).into(),
        })
    });
    mappings.collect()
}

/// A number below `/proc/sys/kernel`.
pub fn setting(name: &str) -> Option<i64> {
    let text = fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?;
    text.trim().parse().ok()
}

pub fn own_vdso() -> Option<Vec<u8>> {
    let own = std::process::id();
    let Range { start, end } = code(own)
        .into_iter()
        .find(|it| it.path == *"[vdso]")?
        .addresses;
    let (mut bytes, memory) = (
        vec![0; (end - start) as usize],
        fs::File::open("/proc/self/mem").ok()?,
    );
    memory.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
}

/// The file behind a mapping, if it is ELF. Runtimes map large memory files, which are not worth reading.
pub fn read_elf(path: &Path) -> Option<Vec<u8>> {
    let mut magic = [0; 4];
    fs::File::open(path)
        .ok()?
        .read_exact_at(&mut magic, 0)
        .ok()?;
    (magic == *b"\x7fELF").then(|| fs::read(path).ok())?
}
