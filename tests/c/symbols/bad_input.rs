//! Damaged, mismatched and vanishing files lose their own names and lines, and nothing else.

use super::*;
use object::{Object, ObjectSection};
use std::ops::Range;

fn read(name: &str) -> Vec<u8> {
    fs::read(scratch().join(name)).unwrap()
}

fn write(name: &str, bytes: &[u8]) {
    fs::write(scratch().join(name), bytes).unwrap();
}

fn place_of(section: &str, file: &[u8]) -> Range<usize> {
    let file = object::File::parse(file).unwrap();
    let (offset, size) = file.section_by_name(section).unwrap().file_range().unwrap();
    offset as usize..(offset + size) as usize
}

/// Changes the stored bytes of one section of `sample.so`.
pub(super) fn damage(section: &str, change: impl FnOnce(&mut [u8])) {
    let mut file = read("sample.so");
    let place = place_of(section, &file);
    change(&mut file[place]);
    write("sample.so", &file);
}

#[test]
fn debug_file_of_another_build() {
    for flags in ["", "-Wl,--build-id=none"] {
        sample(flags).build();
        separate();
        other_build(flags);
        tools("objcopy --only-keep-debug other.so sample.debug");
        expect(
            tally_sample(),
            EXPORTED_ONLY,
            "sample.debug belongs to another build",
        );
    }
}

#[test]
fn split_dwarf_of_another_build() {
    sample("-gsplit-dwarf").build();
    move_to("sample.so", "kept.so");
    sample("-gsplit-dwarf -O0 -Dlocal=renamed").build();
    expect(
        tally("load ./kept.so run"),
        NO_INLINED_CALLS,
        ".dwo belongs to another build",
    );
}

#[test]
fn debug_file_cut_short_or_not_a_file() {
    sample("").build();
    separate();
    let whole = read("sample.debug");
    for length in [0, 10, 64, whole.len() / 2, whole.len() - 1] {
        write("sample.debug", &whole[..length]);
        expect(tally_sample(), EXPORTED_ONLY, "sample.debug");
    }
    for maker in ["mkfifo", "mkdir"] {
        tools(&format!("rm sample.debug\n{maker} sample.debug"));
        expect(tally_sample(), EXPORTED_ONLY, "sample.debug cannot be read");
    }
}

#[test]
fn debug_file_whose_end_has_not_arrived() {
    sample("").build();
    separate();
    let mut file = read("sample.debug");
    let half = file.len() / 2;
    file[half..].fill(0);
    write("sample.debug", &file);
    expect(tally_sample(), EXPORTED_ONLY, "sample.debug is truncated");
}

#[test]
fn a_miss_in_the_debuginfod_cache_is_no_damage() {
    sample("-Wl,--build-id=0x0123abcd").build();
    separate();
    write("sample.debug", b"");
    move_to(
        "sample.debug",
        ".cache/debuginfod_client/0123abcd/debuginfo",
    );
    expect(tally_sample(), EXPORTED_ONLY, "sample.so is missing");
}

#[test]
fn a_closed_folder_is_not_said_to_hold_files() {
    use std::os::unix::fs::PermissionsExt;
    sample("-s").build();
    let closed = scratch().join("closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, fs::Permissions::from_mode(0o000)).unwrap();
    let run = tally("unprivileged load ./sample.so run").env("OUTWARDS_DEBUG_PATH", &closed);
    expect(run, EXPORTED_ONLY, "sample.so is missing");
    fs::remove_dir(&closed).unwrap();
}

#[test]
fn library_replaced_after_loading() {
    for flags in ["", "-Wl,--build-id=none"] {
        sample(flags).build();
        other_build(flags);
        // A privileged process can still reach the old file. `tally` fails on any wrong answer.
        let output = tally("load ./sample.so rename other.so sample.so run").succeeds();
        let fell_back = output.starts_with(EXPORTED_ONLY) && output.contains("another build");
        assert!(output.starts_with(EVERYTHING) || fell_back, "{output}");
    }
}

#[test]
fn library_overwritten_between_loads() {
    for flags in ["", "-Wl,--build-id=none"] {
        sample(flags).build();
        other_build(flags);
        tools("cp sample.so first.so");
        let steps =
            "load ./sample.so begin unload overwrite other.so sample.so load ./sample.so run
                     unload overwrite first.so sample.so load ./sample.so run
                     unload overwrite /dev/null sample.so load ./first.so run";
        assert_eq!(tally(steps).succeeds(), format!("{EVERYTHING}\n").repeat(3));
    }
}

#[test]
fn debug_file_emptied_while_in_use() {
    sample("").build();
    separate();
    let output = tally("load ./sample.so begin overwrite /dev/null sample.debug run").succeeds();
    assert!(output.contains("sample.debug"), "{output}");
}

#[test]
fn lack_of_descriptors_passes() {
    sample("").build();
    let output = tally("load ./sample.so starved run").succeeds();
    let [starved, problem, later] = *output.lines().collect::<Vec<_>>() else {
        panic!("{output}")
    };
    assert_eq!((starved, later), (EXPORTED_ONLY, EVERYTHING));
    assert!(problem.contains("file descriptors"), "{output}");
}

#[test]
fn damage_stays_in_its_section() {
    for (section, counts, problem) in [
        (".debug_aranges", EVERYTHING, ""),
        (".debug_line", "functions=6 lines=0 inlined=4", "line table"),
        (".debug_info", FUNCTIONS_ONLY, ".debug_info"),
        (".debug_abbrev", FUNCTIONS_ONLY, ".debug_abbrev"),
        (".symtab", EVERYTHING, ""),
    ] {
        sample("").build();
        damage(section, |bytes| bytes.fill(0xfe));
        expect(tally_sample(), counts, problem);
    }
}

#[test]
fn corrupt_compression() {
    sample("-gz=zlib").build();
    damage(".debug_line", |bytes| bytes[bytes.len() / 2] ^= 1);
    expect(
        tally_sample(),
        "functions=6 lines=0 inlined=4",
        "truncated or corrupt",
    );
    sample("-gz=zlib").build();
    // The size in the compression header, for either word size.
    damage(".debug_line", |bytes| bytes[4..12].fill(0x7f));
    expect(
        tally_sample(),
        "functions=6 lines=0 inlined=4",
        "past the limit",
    );
}

#[test]
fn random_damage() {
    let mut generator = fastrand::Rng::with_seed(1);
    let mut random = |below: usize| generator.usize(..below);
    for flags in ["-gdwarf-4", "-gdwarf-5 -ffunction-sections", "-gz=zlib"] {
        sample(flags).build();
        separate();
        let whole = read("sample.debug");
        // The debug sections, the symbols and the section headers.
        let from = place_of(".debug_aranges", &whole).start;
        for _ in 0..crate::harness::target::rounds(100) {
            let mut bytes = whole.clone();
            for _ in 0..=random(12) {
                bytes[from + random(whole.len() - from)] =
                    [0, 0x7f, 0xff, random(256) as u8][random(4)];
            }
            write("sample.debug", &bytes);
            tally("load ./sample.so survive").succeeds();
        }
    }
}
