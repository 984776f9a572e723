//! Holds the library's symbols, and the headers' layouts and constants, to their records.

mod record;

use crate::harness::{Build, Run, root, scratch, shared_library, target};
use gimli::{AttributeValue, constants::*};
use object::{Object, ObjectSection, ObjectSymbol};
use record::Lines;
use std::fs;
use std::path::{Path, PathBuf};

/// The global symbols of an ELF file that it defines, or else those that it needs.
fn symbols(image: &[u8], defined: bool) -> Lines {
    let file = object::File::parse(image).unwrap();
    let table = match file.kind() {
        object::ObjectKind::Relocatable => file.symbols(),
        _ => file.dynamic_symbols(),
    };
    table
        .filter(|symbol| symbol.is_global() && symbol.is_undefined() != defined)
        .map(|symbol| symbol.name().unwrap().to_owned())
        .collect()
}

fn library_symbols(defined: bool) -> Lines {
    symbols(&fs::read(shared_library()).unwrap(), defined)
}

#[test]
fn exports_are_recorded() {
    let is_libunwinds = |name: &String| name.starts_with("_U") && !name.starts_with("_Unwind_");
    let (theirs, mut ours): (Lines, Lines) =
        library_symbols(true).into_iter().partition(is_libunwinds);
    // It is private to the throw library.
    ours.remove("__outwards_throw_entries");
    record::check("exports.txt", &ours);
    let processor = format!("{}_", target::libunwind_processor());
    let general = |name: &String| name.replacen(&processor, "<processor>_", 1);
    let theirs = theirs.iter().map(general).collect();
    record::check("libunwind-exports.txt", &theirs);
}

/// Rust's code has no landing pads, so IBT must not be claimed.
#[cfg(target_arch = "x86_64")]
#[test]
fn the_archive_and_the_libraries_keep_a_shadow_stack_on() {
    let archive = crate::harness::archive();
    let dwfl = crate::harness::dwfl_library().to_owned();
    let expected = target::arch() == "x86_64" && !target::triple().ends_with("musl");
    for library in [shared_library(), archive.to_owned(), dwfl] {
        let notes = Run::tool("readelf").arg("--notes").arg(&library).succeeds();
        let marks = ["SHSTK", "IBT", "BTI"].map(|mark| notes.contains(mark));
        assert_eq!(marks, [expected, false, false], "{library:?}: {notes}");
    }
}

#[test]
fn imports_are_allowed() {
    let new = &library_symbols(false) - &record::read("imports.txt");
    assert!(
        new.is_empty(),
        "if these keep the safety contract, add them to imports.txt: {new:#?}"
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_stripped_x86_64_library_is_under_three_mebibytes() {
    let library = crate::harness::host_library_dir().join("liboutwards.so");
    let strip = Run::tool("strip").args(["-o", "stripped.so"]);
    strip.arg(library).succeeds();
    let size = fs::metadata(scratch().join("stripped.so")).unwrap().len();
    assert!(size < 3 << 20, "{size} bytes");
}

#[test]
fn the_archive_has_every_export_but_those_that_would_clash() {
    const INTERPOSED: &str = "_Exit _exit __asan_default_options __sigaction __sysv_signal \
        bsd_signal execv execve execvp execvpe fexecve kill popen posix_spawn posix_spawnp \
        pthread_create raise sigaction sigaltstack sigignore siginterrupt signal sigset ssignal \
        system sysv_signal thrd_create chroot seteuid setresuid setreuid setuid signalfd \
        sigtimedwait sigwait sigwaitinfo unw_init_local __outwards_throw_entries";
    let extract = Run::tool("ar").arg("x").arg(crate::harness::archive());
    extract.succeeds();
    let mut expected = library_symbols(true);
    expected.retain(|name| !name.starts_with("_Unwind_") && !name.contains("register_frame"));
    expected.retain(|name| !INTERPOSED.split(' ').any(|other| other == name));
    let object = fs::read(scratch().join("outwards.o")).unwrap();
    assert_eq!(symbols(&object, true), expected);
}

/// The headers that a user includes.
const HEADERS: &[&str] = &["outwards.h", "outwards/libdw.h"];
const LIBUNWIND_HEADERS: &[&str] = &["libunwind.h", "libunwind-coredump.h", "libunwind-ptrace.h"];

fn including(headers: &[&str], file_name: &str) -> PathBuf {
    let path = scratch().join(file_name);
    let lines = headers.iter().map(|name| format!("#include <{name}>\n"));
    fs::write(&path, lines.collect::<String>()).unwrap();
    path
}

#[test]
fn headers_stand_alone_as_c99_and_cpp11() {
    for header in HEADERS.iter().chain(LIBUNWIND_HEADERS) {
        for (file_name, standard) in [("user.c", "-std=c99"), ("user.cc", "-std=c++11")] {
            Build::object(including(&[header, header], file_name))
                .flags([standard, "-pedantic", "-U_GNU_SOURCE"])
                .build();
        }
    }
}

#[test]
fn layouts_and_constants_are_recorded() {
    record::check("layouts.txt", &interface(HEADERS));
    record::check("libunwind-layouts.txt", &interface(LIBUNWIND_HEADERS));
}

/// The layouts and numbers that `headers` promise.
fn interface(headers: &[&str]) -> Lines {
    let all = including(headers, "all.c");
    let described = Build::shared_object(&all)
        .flags(["-gdwarf-4", "-fno-eliminate-unused-debug-types"])
        .build();
    let found = layouts(&fs::read(&described).unwrap());
    // A struct that begins with its own size may grow.
    let may_change = |line: &String| {
        line.split_once(": ")
            .is_some_and(|(name, _)| found.contains(&format!("{name}.size: at 0")))
    };
    let mut lines: Lines = found.iter().filter(|l| !may_change(l)).cloned().collect();

    let macros = Build::object(&all).flags(["-E", "-dM"]).build();
    let macros = fs::read_to_string(&macros).unwrap();
    let numbers = macros
        .lines()
        .filter_map(|line| line.trim().strip_prefix("#define ")?.split_once(' '))
        .filter(|(_, value)| value.parse::<i64>().is_ok());
    let is_kept = |(name, _): &(&str, &str)| {
        let prefixes = ["OUTWARDS_", "BACKTRACE_", "UNW_"];
        prefixes.iter().any(|prefix| name.starts_with(prefix)) && !name.contains("_VERSION_")
    };
    lines.extend(
        numbers
            .filter(is_kept)
            .map(|(name, value)| format!("{name} = {value}")),
    );
    lines
}

/// Sizes, members and enumerators of the types that the compiler found under `include/`.
fn layouts(image: &[u8]) -> Lines {
    let file = object::File::parse(image).unwrap();
    let endian = match file.is_little_endian() {
        true => gimli::RunTimeEndian::Little,
        false => gimli::RunTimeEndian::Big,
    };
    let dwarf = gimli::Dwarf::load(|id| {
        let section = file.section_by_name(id.name());
        let data = section.map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| gimli::EndianSlice::new(data, endian))
    })
    .unwrap();
    let unit = dwarf.unit(dwarf.units().next().unwrap().unwrap()).unwrap();
    let files = unit.line_program.as_ref().unwrap().header();
    let text = |value| {
        let bytes = dwarf.attr_string(&unit, value).unwrap().slice();
        str::from_utf8(bytes).unwrap()
    };
    let is_ours = |index| {
        let folder = files.file(index).unwrap().directory(files).unwrap();
        Path::new(text(folder)).starts_with(root().join("include"))
    };
    let size_of = |mut offset| loop {
        let entry = unit.entry(offset).unwrap();
        match entry.attr_value(DW_AT_type) {
            Some(AttributeValue::UnitRef(meant)) if entry.tag() == DW_TAG_typedef => offset = meant,
            _ => break entry.attr_value(DW_AT_byte_size)?.udata_value(),
        }
    };

    let (mut lines, mut owner) = (Lines::new(), None);
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs().unwrap() {
        let name = entry.attr_value(DW_AT_name).map_or("", text);
        let number = |attribute| match entry.attr_value(attribute)? {
            AttributeValue::Sdata(value) => Some(value),
            value => value.udata_value().map(|value| value as i64),
        };
        if entry.depth() == 1 {
            let file = entry.attr_value(DW_AT_decl_file);
            let ours = matches!(file, Some(AttributeValue::FileIndex(index)) if is_ours(index));
            owner = ours.then_some(name);
        }
        let Some(owner) = owner else { continue };
        if let Some(value) = number(DW_AT_const_value) {
            lines.insert(format!("{name} = {value}"));
        } else if owner.is_empty() {
            // A typedef or a member gives its name.
        } else if let Some(offset) = number(DW_AT_data_member_location) {
            lines.insert(format!("{owner}.{name}: at {offset}"));
        } else if let Some(size) = size_of(entry.offset()).filter(|_| entry.depth() == 1) {
            lines.insert(format!("{owner}: {size} bytes"));
        }
    }
    lines
}
