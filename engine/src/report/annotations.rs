//! Keys and values for reports. Nothing here takes a lock, so a crash or a `fork` may come at any
//! moment.

use super::escape::Printable;
use super::output::complain;
use crate::error::Error;
use crate::sys::environment::variable;
use crate::sys::private::{self, Private, try_box, try_copy};
use crate::sys::{Chain, tasks};
use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicPtr};

const MOST_KEYS: usize = 256;
const LONGEST_KEY: usize = 256;
const LONGEST_VALUE: usize = 4096;
const SETTING: &str = "OUTWARDS_ANNOTATIONS";

struct Annotation {
    key: private::Vec<u8>,
    /// Null, or a box that belongs to whoever takes it out.
    value: AtomicPtr<private::Vec<u8>>,
}

static ALL: Chain<Annotation> = Chain::new();
/// The process in which a report is copying the values, or 0.
static READER: AtomicI32 = AtomicI32::new(0);

fn find(key: &[u8]) -> Option<&'static Annotation> {
    ALL.iter().find(|it| *it.key == *key)
}

/// Gives a key its value, or takes that away. Async-signal-safe.
pub fn set(key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
    if !(1..=LONGEST_KEY).contains(&key.len()) || value.is_some_and(|it| it.len() > LONGEST_VALUE) {
        return Err(Error::Argument);
    }
    let annotation = match find(key) {
        Some(annotation) => annotation,
        None if value.is_none() => return Ok(()),
        None if ALL.iter().count() >= MOST_KEYS => return Err(Error::Argument),
        None => {
            let (key, value) = (
                try_copy(key).ok_or(Error::OutOfMemory)?,
                AtomicPtr::default(),
            );
            (ALL.insert(Annotation { key, value }, usize::MAX, |a, b| a.key == b.key))
                .ok_or(Error::OutOfMemory)?
        }
    };
    let new = match value.map(|value| try_box(try_copy(value)?)) {
        Some(copy) => private::Box::into_raw(copy.ok_or(Error::OutOfMemory)?),
        None => null_mut(),
    };
    let (old, reader) = (annotation.value.swap(new, SeqCst), READER.load(SeqCst));
    // A value that a report may be copying is never freed.
    if !old.is_null() && (reader == 0 || reader != tasks::process_id()) {
        // SAFETY: the swap made the box ours, and a later reader cannot find it.
        drop(unsafe { private::Box::from_raw_in(old, Private) });
    }
    Ok(())
}

/// Adds the setting's pairs, except for keys that the program has set. Call it on a side stack.
pub fn read_setting() {
    let setting = variable(SETTING).unwrap_or_default();
    for pair in pairs(&setting) {
        let mut parts = pair.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
        let why = match (parts.next().unwrap_or_default(), parts.next()) {
            (b"", None) => continue,
            (b"", _) | (_, None) => "is not KEY=VALUE",
            (key, _) if find(key).is_some() => continue,
            (key, value) if set(key, value).is_ok() => continue,
            _ => "is past the limits: 256 keys of 256 bytes, and values of 4096",
        };
        let shown = Printable(pair.get(..LONGEST_KEY).unwrap_or(pair));
        complain(format_args!("{SETTING}: ignoring \"{shown}\", which {why}"));
    }
}

/// The last first, so that it counts. A comma or a line break that no `KEY=` follows belongs to a
/// value.
fn pairs(setting: &[u8]) -> Vec<&[u8]> {
    let (mut pairs, mut start, mut end) = (Vec::new(), setting.len() + 1, None);
    for piece in setting.rsplit(|byte| b",\n".contains(byte)) {
        start -= piece.len() + 1;
        if end.is_none() && piece.trim_ascii().is_empty() {
            continue;
        }
        let pair = &setting[start..*end.get_or_insert(start + piece.len())];
        if start == 0 || piece.contains(&b'=') {
            pairs.push(pair);
            end = None;
        }
    }
    pairs
}

/// In the order of their keys. Only the thread whose turn it is to report may call it.
pub(super) fn all() -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut all = Vec::<(Vec<u8>, _)>::new();
    READER.store(tasks::process_id(), SeqCst);
    crate::sys::side_stack::attempt(|| {
        for Annotation { key, value } in ALL.iter() {
            // SAFETY: no value is freed while we are the reader.
            if let Some(value) = unsafe { value.load(SeqCst).as_ref() } {
                let at = all.partition_point(|(other, _)| **other < **key);
                all.insert(at, (key[..].to_owned(), value[..].to_owned()));
            }
        }
    });
    READER.store(0, SeqCst);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_split_as_people_type_them() {
        let found = pairs(b" a = 1,, b=x, y\nc=d=e, ,");
        assert_eq!(found, [&b"c=d=e"[..], b" b=x, y", b" a = 1"]);
        assert_eq!(pairs(b"lonely,a="), [&b"a="[..], b"lonely"]);
        assert!(pairs(b"").is_empty());
    }
}
