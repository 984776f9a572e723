//! Folders of programs and debug files, whose names say nothing.

use outwards::{FileKind, FileSummary};
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;

type Entry = (PathBuf, FileSummary);

pub struct Folders {
    roots: Vec<PathBuf>,
    by_build_id: OnceLock<HashMap<Vec<u8>, Vec<Entry>>>,
}

impl Folders {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            by_build_id: OnceLock::new(),
        }
    }

    pub fn find(&self, build_id: &[u8], kind: FileKind) -> Option<PathBuf> {
        self.index();
        let mut entries = self.by_build_id.get()?.get(build_id)?.iter();
        let best = match kind {
            FileKind::Code => entries.find(|(_, it)| it.has_code),
            FileKind::Debug => entries.max_by_key(|(_, it)| (it.has_dwarf, it.has_symbols)),
        };
        Some(best?.0.clone())
    }

    /// Reads the build id of each file, unless that has been done.
    pub fn index(&self) {
        self.by_build_id.get_or_init(|| {
            let (mut index, mut seen) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
            let mut paths = self.roots.clone();
            while let Some(path) = paths.pop() {
                // Links may lead round in a circle.
                match path.metadata() {
                    Ok(it) if !seen.insert((it.dev(), it.ino())) => {}
                    Ok(it) if it.is_dir() => {
                        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                        paths.extend(entries.map(|entry| entry.path()));
                    }
                    Ok(it) if it.is_file() => {
                        if let Ok(summary) = FileSummary::of(&path) {
                            let id = summary.build_id.clone();
                            index.entry(id).or_default().push((path, summary));
                        }
                    }
                    _ => {}
                }
            }
            index
        });
    }
}
