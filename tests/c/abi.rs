//! Holds the library's symbols, and the headers' layouts and constants, to the records in
//! `c-tests/abi/TARGET/`. `make record-abi` adds to a record; only an editor takes from one.

use crate::harness::{Build, Run, root, scratch, shared_library, source, target};
use gimli::{AttributeValue, constants::*};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Lines = BTreeSet<String>;

fn record_path(name: &str) -> PathBuf {
    source("abi").join(target::triple()).join(name)
}

fn read_record(name: &str) -> Lines {
    let text = fs::read_to_string(record_path(name)).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(str::to_owned).collect()
}

fn check_record(name: &str, actual: &Lines) {
    let recorded = read_record(name);
    let lost: Vec<_> = recorded.difference(actual).collect();
    assert!(lost.is_empty(), "gone or changed, of {name}: {lost:#?}");
    if env::var_os("OUTWARDS_RECORD_ABI").is_some() {
        let path = record_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text: String = actual.iter().flat_map(|line| [line, "\n"]).collect();
        return fs::write(path, text).unwrap();
    }
    let new: Vec<_> = actual.difference(&recorded).collect();
    assert!(
        new.is_empty(),
        "`make record-abi` keeps these for good: {new:#?}"
    );
}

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
    check_record("exports.txt", &library_symbols(true));
}

#[test]
fn imports_are_allowed() {
    let new = &library_symbols(false) - &read_record("imports.txt");
    assert!(
        new.is_empty(),
        "if these keep the safety contract, add them to imports.txt: {new:#?}"
    );
}

#[test]
fn the_archive_has_every_export_but_libgccs() {
    let extract = Run::tool("ar").arg("x").arg(crate::harness::archive());
    extract.succeeds();
    let mut expected = library_symbols(true);
    expected.retain(|name| !name.starts_with("_Unwind_") && !name.contains("register_frame"));
    let object = fs::read(scratch().join("outwards.o")).unwrap();
    assert_eq!(symbols(&object, true), expected);
}

/// The headers that a user includes.
const HEADERS: &[&str] = &["outwards.h", "outwards/libdw.h"];

fn including(headers: &[&str], file_name: &str) -> PathBuf {
    let path = scratch().join(file_name);
    let lines = headers.iter().map(|name| format!("#include <{name}>\n"));
    fs::write(&path, lines.collect::<String>()).unwrap();
    path
}

#[test]
fn headers_stand_alone_as_c99_and_cpp11() {
    for header in HEADERS {
        for (file_name, standard) in [("user.c", "-std=c99"), ("user.cc", "-std=c++11")] {
            Build::object(including(&[header, header], file_name))
                .flags([standard, "-pedantic", "-U_GNU_SOURCE"])
                .build();
        }
    }
}

#[test]
fn layouts_and_constants_are_recorded() {
    let all = including(HEADERS, "all.c");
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
    let ours = macros
        .lines()
        .filter_map(|line| line.trim().strip_prefix("#define "))
        .filter(|line| line.starts_with("OUTWARDS_") && line.contains(' '));
    lines.extend(ours.map(|line| line.replacen(' ', " = ", 1)));
    check_record("layouts.txt", &lines);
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

    let (mut lines, mut owner) = (Lines::new(), None);
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs().unwrap() {
        let name = entry.attr_value(DW_AT_name).map_or("(unnamed)", text);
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
        if let Some(size) = number(DW_AT_byte_size) {
            lines.insert(format!("{owner}: {size} bytes"));
        } else if let Some(offset) = number(DW_AT_data_member_location) {
            lines.insert(format!("{owner}.{name}: at {offset}"));
        } else if let Some(value) = number(DW_AT_const_value) {
            lines.insert(format!("{name} = {value}"));
        }
    }
    lines
}
