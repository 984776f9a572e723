//! The sources keep to the layers of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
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

/// The first name of each path after `prefix`: `a` and `b` for `prefix{a::{x, y}, b}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first = |path: &'a str| {
        let mut names = path
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        names.next().unwrap()
    };
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.push(first(rest));
        let mut depth = 0;
        for (index, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(first(&rest[index + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// The modules of `folder` that lie on a circle of imports, or lead to one. `path` names the folder
/// in Rust, and a folder within it counts as one module.
fn circular_modules(folder: &Path, path: &str) -> Vec<String> {
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for (file, code) in sources(folder) {
        let within = file.strip_prefix(folder).unwrap().with_extension("");
        let module = within.iter().next().unwrap().to_str().unwrap();
        let depth = within.iter().count() - usize::from(within.ends_with("mod"));
        let relative = (depth > 0).then(|| "super::".repeat(depth));
        for prefix in relative.as_deref().into_iter().chain([path]) {
            let others = names_after(&code, prefix)
                .into_iter()
                .filter(|&name| name != module);
            imports
                .entry(module.into())
                .or_default()
                .extend(others.map(String::from));
        }
    }
    loop {
        let is_leaf =
            |module: &&String| !imports[*module].iter().any(|it| imports.contains_key(it));
        match imports.keys().find(is_leaf).cloned() {
            Some(leaf) => imports.remove(&leaf),
            None => return imports.into_keys().collect(),
        };
    }
}

#[test]
fn imports_of_the_c_layer_run_one_way() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut folders = vec![(top, String::from("crate::"))];
    while let Some((folder, path)) = folders.pop() {
        let circular = circular_modules(&folder, &path);
        assert!(circular.is_empty(), "{folder:?}: {circular:?}");
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            if entry.path().is_dir() {
                folders.push((
                    entry.path(),
                    format!("{path}{}::", entry.file_name().display()),
                ));
            }
        }
    }
}

#[test]
fn a_circle_of_imports_is_found() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("c")).unwrap();
    let write = |file, code| fs::write(folder.path().join(file), code).unwrap();
    write("a.rs", "use super::{d::{x, y}, b};");
    write("b.rs", "fn f() { crate::top::c::g() }");
    write("c/inner.rs", "use super::a;");
    write("d.rs", "");
    assert_eq!(circular_modules(folder.path(), "crate::top::"), [""; 0]);
    write("c/inner.rs", "use super::super::a::Item;");
    assert_eq!(
        circular_modules(folder.path(), "crate::top::"),
        ["a", "b", "c"]
    );
}
