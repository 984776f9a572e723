//! Compressed sections: damage to them, and those too large to keep whole.

use super::bad_input::damage;
use super::*;

/// The source of a library whose functions' names, numbered from `first`, are about `length` long.
fn functions(first: usize, count: usize, length: usize) -> (std::path::PathBuf, Vec<String>) {
    let name = |number: usize| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let tail: String = (0..length / 16).map(|_| random.alphabetic()).collect();
        format!("f{number}_{}", tail.repeat(16))
    };
    let names: Vec<_> = (first..first + count).map(name).collect();
    let define = |name| {
        format!("__attribute__((used)) static int {name}(int x) {{ return x * __LINE__; }}\n")
    };
    let path = scratch().join(format!("from_{first}.c"));
    fs::write(&path, names.iter().map(define).collect::<String>()).unwrap();
    (path, names)
}

/// Leaves `sample.so` with names only in its compressed DWARF. Returns the functions' addresses.
fn compress(names: &[String], how: &str) -> Vec<u64> {
    let table = functions_of(&scratch().join("sample.so"));
    let table: std::collections::HashMap<_, _> =
        table.iter().map(|it| (&it.2, it.0 & !1)).collect();
    let options = format!("--strip-all --keep-section=.debug* --compress-debug-sections={how}");
    tools(&format!("objcopy {options} sample.so"));
    names.iter().map(|name| table[name]).collect()
}

fn names_at(addresses: &[u64]) -> Vec<String> {
    let answers = probe(&scratch().join("sample.so"), addresses).into_iter();
    answers.map(|calls| calls[0][0].clone()).collect()
}

#[test]
fn damage_gives_no_names_and_never_wrong_ones() {
    // Far more than is decompressed at a time.
    let (source, names) = functions(0, 600, 512);
    for (how, section) in [("zlib", ".debug_str"), ("zlib-gnu", ".zdebug_str")] {
        Build::shared_object(&source).name("sample.so").build();
        let addresses = compress(&names, how);
        assert_eq!(names_at(&addresses), names);
        tools("cp sample.so whole.so");
        let changes: [fn(&mut [u8]); 3] = [
            |bytes| bytes[bytes.len() / 8] ^= 4,
            |bytes| bytes[bytes.len() - 1] ^= 1,
            |bytes| bytes.rchunks_mut(2000).next().unwrap().fill(0),
        ];
        for change in changes {
            tools("cp whole.so sample.so");
            damage(section, change);
            assert!(names_at(&addresses).iter().all(|name| name == "??"));
        }
    }
}

#[test]
fn a_large_section_is_read_in_any_order() {
    let (source, mut names) = functions(0, 300, 32 << 10);
    Build::shared_object(&source).name("sample.so").build();
    fastrand::Rng::with_seed(1).shuffle(&mut names);
    let addresses = compress(&names, "zlib");
    assert!(names_at(&addresses) == names);
    damage(".debug_str", |bytes| bytes[bytes.len() - 1] ^= 1);
    assert!(names_at(&addresses[..4]).iter().all(|name| name == "??"));
}

/// Where a debug link vouches for the file, sections are read only as far as they are needed.
#[test]
fn damage_far_behind_what_is_read_is_noticed() {
    let (source, names) = functions(0, 1, 16);
    // Rows that hardly compress, in a unit after the function's.
    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..400_000).map(|_| format!(".loc 1 {}\nnop\n", random.u32(1..1 << 30)));
    let filler = scratch().join("filler.s");
    let text = format!(".file 1 \"filler.c\"\n.text\n{}", rows.collect::<String>());
    fs::write(&filler, text + ".section .note.GNU-stack,\"\",%progbits\n").unwrap();
    let build = Build::shared_object(&source).source(filler);
    build.name("sample.so").build();
    let functions = functions_of(&scratch().join("sample.so"));
    let address = functions.iter().find(|it| it.2 == names[0]).unwrap().0 & !1;
    let place = || probe(&scratch().join("sample.so"), &[address])[0][0].join(" ");

    tools("objcopy --strip-debug sample.so stripped.so");
    tools("objcopy --compress-debug-sections=zlib sample.so");
    tools("cp sample.so sample.debug");
    tools("objcopy --add-gnu-debuglink=sample.debug stripped.so");
    assert!(place().contains("from_0.c"));
    damage(".debug_line", |bytes| bytes[bytes.len() - 1] ^= 1);
    assert!(!place().contains("from_0.c"));

    move_to("sample.so", "damaged.debug");
    move_to("stripped.so", "sample.so");
    assert!(place().contains("from_0.c"));
    move_to("damaged.debug", "sample.debug");
    assert!(!place().contains("from_0.c"));
}
