//! The sources keep to the layers of `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

/// Highest first. A layer may import only those of later rows.
const LAYERS: [&[&str]; 8] = [
    &["api"],
    &["report"],
    &["unwind", "symbols"],
    &["space"],
    &["elf"],
    &["arch"],
    &["sys"],
    &["error"],
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("engine/src")
}

/// Each Rust file below `folder`, and its code without comments and unit tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            all.extend(sources(&path));
        } else if path.extension().is_some_and(|e| e == "rs") && !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().flat_map(|line| line.split("//").next());
            all.push((path, lines.collect::<Vec<_>>().join("\n")));
        }
    }
    all
}

#[test]
fn every_folder_is_a_layer() {
    for entry in fs::read_dir(src()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_layer = LAYERS.concat().contains(&name.trim_end_matches(".rs"));
        assert!(
            is_layer || name == "lib.rs" || name == "internals.rs",
            "{name}"
        );
    }
}

#[test]
fn imports_run_one_way() {
    for (row, layers) in LAYERS.iter().enumerate() {
        let lower = LAYERS[row + 1..].concat();
        for layer in layers.iter().filter(|layer| src().join(layer).is_dir()) {
            let folder = src().join(layer);
            for (path, code) in sources(&folder) {
                // Exported macros name items as other crates see them.
                let code = code.replace("$crate::internals::", "crate::");
                for rest in code.split("crate::").skip(1) {
                    let name = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                    assert!(
                        name == *layer || lower.contains(&name),
                        "{path:?} imports crate::{}",
                        rest.lines().next().unwrap()
                    );
                }
                let parts = path.strip_prefix(&folder).unwrap().components().count();
                let to_root = "super::".repeat(1 + parts - usize::from(path.ends_with("mod.rs")));
                assert!(!code.contains(&to_root), "{path:?} imports {to_root}");
            }
        }
    }
}

#[test]
fn only_the_public_interface_and_the_snapshot_of_modules_see_std() {
    let mut all = sources(&src());
    all.retain(|(_, code)| code.contains("extern crate std"));
    let mut paths: Vec<_> = all.into_iter().map(|(path, _)| path).collect();
    paths.sort();
    assert_eq!(
        paths,
        ["api/mod.rs", "space/local/snapshot.rs"].map(|path| src().join(path))
    );
}
