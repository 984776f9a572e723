//! `outwards symbolize`, and the command under the name `addr2line`.

use crate::args::{self, Flags, NameFormat};
use crate::console::{say, shown};
use crate::files::{Files, hexadecimal};
use anyhow::{Context, Result};
use outwards::{Location, ObjectFile, Printable};
use serde_json::json;
use std::collections::HashSet;
use std::ffi::CStr;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

pub fn addr2line(mut args: args::Symbolize) -> Result<ExitCode> {
    args.format.get_or_insert(NameFormat::Addr2line);
    main(args)
}

pub fn main(args: args::Symbolize) -> Result<ExitCode> {
    let files = Files::new(&args.files)?;
    let below_root = args.exe.strip_prefix("/").ok().zip(files.sysroot.as_ref());
    let path = below_root
        .map(|(path, root)| root.join(path))
        .filter(|it| it.exists());
    let path = path.as_ref().unwrap_or(&args.exe);
    let file = (files.session.open_file(path))
        .with_context(|| format!("cannot use {} (-e names the program)", shown(path)))?;
    let base = args.section.as_ref().map(|name| {
        (file.section_address(name))
            .with_context(|| format!("{} has no section {name}", shown(path)))
    });
    let mut namer = Namer {
        file: &file,
        base: base.transpose()?.unwrap_or(0),
        format: args.format.unwrap_or(match args.flags == Flags::default() {
            true => NameFormat::Text,
            false => NameFormat::Addr2line,
        }),
        flags: args.flags,
        problems: HashSet::new(),
        status: ExitCode::SUCCESS,
    };
    let out = &mut BufWriter::new(io::stdout().lock());
    for word in &args.address {
        namer.answer(word.as_bytes(), out)?;
    }
    let (mut input, mut line) = (BufReader::new(io::stdin()), Vec::new());
    while args.address.is_empty() && input.read_until(b'\n', &mut line)? > 0 {
        namer.answer(&line, out)?;
        line.clear();
        // The other side may wait for the answer before it asks again.
        if !input.buffer().contains(&b'\n') {
            out.flush()?;
        }
    }
    out.flush()?;
    Ok(namer.status)
}

struct Namer<'a> {
    file: &'a ObjectFile,
    base: u64,
    format: NameFormat,
    flags: Flags,
    /// Those that have been told.
    problems: HashSet<&'a CStr>,
    status: ExitCode,
}

/// The number with which the text starts, and the rest.
fn number(text: &str, radix: u32) -> (Option<u64>, &str) {
    let (text, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, radix),
    };
    let (digits, rest) = text.split_at(
        text.find(|it: char| !it.is_digit(radix))
            .unwrap_or(text.len()),
    );
    (u64::from_str_radix(digits, radix).ok(), rest)
}

fn bytes(text: Option<&CStr>) -> &[u8] {
    text.map_or(b"??", CStr::to_bytes)
}

fn is_mangled(name: Option<&CStr>) -> bool {
    matches!(bytes(name), [b'_', b'Z' | b'R', ..])
}

impl<'a> Namer<'a> {
    fn answer(&mut self, line: &[u8], out: &mut impl Write) -> io::Result<()> {
        let line = String::from_utf8_lossy(line);
        let word = line.trim_start_matches('\u{feff}').trim();
        let address = self.address(word);
        if self.format == NameFormat::Addr2line {
            // perf ends each question with a line that is no address, and counts on an answer.
            return self.addr2line(address.or(number(word, 16).0).unwrap_or(0), out);
        }
        let Some(address) = address else {
            if !word.is_empty() {
                say(format_args!(
                    "{word:?} is neither a hexadecimal address nor a symbol of the file"
                ));
                self.status = ExitCode::FAILURE;
            }
            return Ok(());
        };
        let locations: Vec<_> = self.file.lookup(address.wrapping_add(self.base)).collect();
        let problems = locations.iter().filter_map(|it| it.problem);
        for problem in problems.filter(|it| self.problems.insert(it)) {
            say(Printable(problem.to_bytes()));
        }
        match self.format {
            NameFormat::Json => json(address, &locations, out),
            _ => text(address, &locations, out),
        }
    }

    /// As for addr2line, a word that can be a number is one.
    fn address(&self, word: &str) -> Option<u64> {
        if let (Some(address), "") = number(word, 16) {
            return Some(address);
        }
        let (name, offset) = word.split_once('+').unwrap_or((word, "0"));
        // The kernel writes `symbol+offset/size`.
        let offset = number(offset.trim(), 10).0?;
        let name = Some(name.trim())
            .filter(|it| it.starts_with(|it: char| it.is_alphabetic() || it == '_'))?;
        Some(
            self.file
                .symbol_address(name.as_bytes())?
                .wrapping_add(offset),
        )
    }

    fn addr2line(&self, given: u64, out: &mut impl Write) -> io::Result<()> {
        let (flags, is_64_bit) = (&self.flags, self.file.is_64_bit());
        let given = if is_64_bit {
            given
        } else {
            given & 0xffff_ffff
        };
        let between = |pretty| if flags.pretty_print { pretty } else { "\n" };
        if flags.addresses {
            let digits = if is_64_bit { 16 } else { 8 };
            write!(out, "0x{given:0digits$x}{}", between(": "))?;
        }
        let address = given.wrapping_add(self.base);
        let locations = self
            .file
            .lookup(address)
            .take(if flags.inlines { usize::MAX } else { 1 });
        for (depth, location) in locations.enumerate() {
            if depth == 0 && location.symbol.is_none() && location.file.is_none() {
                if flags.functions {
                    write!(out, "??{}", between(" "))?;
                }
                return writeln!(out, "??:0");
            }
            if depth > 0 && flags.pretty_print {
                write!(out, " (inlined by) ")?;
            }
            if flags.functions {
                out.write_all(self.function(address, &location))?;
                write!(out, "{}", between(" at "))?;
            }
            let mut path = bytes(location.file).rsplit(|&byte| flags.basenames && byte == b'/');
            out.write_all(path.next().unwrap_or_default())?;
            match location.line {
                0 => writeln!(out, ":?")?,
                line => writeln!(out, ":{line}")?,
            }
        }
        Ok(())
    }

    /// addr2line prefers the name in DWARF, which has no suffix such as `.cold`, unless that is only
    /// the last part of a mangled one.
    fn function(&self, address: u64, location: &Location<'a>) -> &'a [u8] {
        let declared = (!location.is_inlined).then(|| self.file.declared_name(address));
        let (symbol, readable) = match declared.flatten() {
            Some((raw, readable)) if is_mangled(Some(raw)) || !is_mangled(location.symbol) => {
                (Some(raw), Some(readable))
            }
            _ => (location.symbol, location.function),
        };
        let demangles = self.flags.demangle.as_ref().is_some_and(|it| it != "none");
        bytes(if demangles && is_mangled(symbol) {
            readable
        } else {
            symbol
        })
    }
}

fn text(address: u64, locations: &[Location], out: &mut impl Write) -> io::Result<()> {
    let address = format!("{address:#x}");
    for (depth, location) in locations.iter().enumerate() {
        let first = if depth == 0 { &address } else { "" };
        let into = if depth == 0 { "" } else { "inlined into " };
        let name = Printable(bytes(location.function));
        write!(out, "{first:0$}  {into}{name}", address.len())?;
        if let Some(file) = location.file {
            write!(out, "  at {}", Printable(file.to_bytes()))?;
            for number in [location.line, location.column]
                .into_iter()
                .take_while(|&it| it != 0)
            {
                write!(out, ":{number}")?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

/// The fields are those of a report's frames, and what is unknown is left out.
fn json(address: u64, locations: &[Location], out: &mut impl Write) -> io::Result<()> {
    let text = |text: Option<&CStr>| text.map(|it| Printable(it.to_bytes()).to_string());
    let frame = |it: &Location| {
        let mut frame = json!({
            "address": format!("{address:#x}"),
            "inlined": it.is_inlined.then_some(true),
            "function": text(it.function),
            "symbol": text(it.symbol.filter(|_| it.symbol != it.function)),
            "file": text(it.file),
            "line": (it.line != 0).then_some(it.line),
            "column": (it.column != 0).then_some(it.column),
            "module": text(it.module.and_then(|module| module.path)),
            "build_id": it.module.and_then(|module| module.build_id).map(hexadecimal),
        });
        if let Some(fields) = frame.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        frame
    };
    writeln!(
        out,
        "{}",
        serde_json::Value::from_iter(locations.iter().map(frame))
    )
}
