//! The committed headers are what cbindgen makes of the sources. `make headers` rewrites them.

use std::path::Path;
use std::{env, fs};

/// cbindgen does not look inside macros, so it reads copies without the `naked! { }` around functions.
fn copy_unwrapped(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (mut copy, mut is_inside) = (String::new(), false);
        for line in fs::read_to_string(entry.path()).unwrap().lines() {
            match line {
                "naked! {" => is_inside = true,
                "}" if is_inside => is_inside = false,
                _ => copy.extend([line, "\n"]),
            }
        }
        fs::write(to.join(entry.file_name()), copy).unwrap();
    }
}

/// The header opens with the `//!` comment of its module.
fn check(header: &str, module: &str, includes: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let module = root.join(module);
    let overview: String = fs::read_to_string(&module)
        .unwrap()
        .lines()
        .map_while(|line| line.strip_prefix("//!"))
        .flat_map(|line| [" *", line, "\n"])
        .collect();

    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    config.header = Some(format!("/*\n{overview} */"));
    config.include_guard = Some(header.replace(['/', '.'], "_").to_uppercase());
    config.sys_includes = includes.iter().map(|&name| name.into()).collect();
    let copies = tempfile::tempdir().unwrap();
    copy_unwrapped(module.parent().unwrap(), copies.path());
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(copies.path().join("mod.rs"))
        .generate()
        .unwrap();

    let path = root.join("include").join(header);
    if env::var_os("OUTWARDS_WRITE_HEADERS").is_some() {
        bindings.write_to_file(&path);
    }
    let mut fresh = Vec::new();
    bindings.write(&mut fresh);
    assert!(
        fs::read(path).is_ok_and(|committed| committed == fresh),
        "include/{header} is stale: run `make headers`"
    );
}

#[test]
fn native_header_is_fresh() {
    let includes = ["stdbool.h", "stddef.h", "stdint.h"];
    check("outwards.h", "src/native/mod.rs", &includes);
}

#[test]
fn libdw_header_is_fresh() {
    let includes = ["stddef.h", "stdint.h", "stdio.h"];
    check("outwards/libdw.h", "src/libdw/mod.rs", &includes);
}
