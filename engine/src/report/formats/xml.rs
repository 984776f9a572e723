//! The elements of Valgrind's XML output.

use super::{circumstances, facts, has_circumstances, hexadecimal, left_out};
use crate::report::escape::Printable;
use crate::report::model::{Report, Thread, split_path};
use core::fmt::{self, Display, Write};

pub fn write(report: &Report, out: &mut dyn Write) -> fmt::Result {
    let mut threads = report.threads.iter();
    let first = threads.next();
    if let Some(event) = &report.event {
        let root = if event.is_fatal {
            "fatal_signal"
        } else {
            "signal"
        };
        writeln!(out, "<{root}>")?;
        element("pid", &event.process, 2, out)?;
        element("exe", &Printable(event.program), 2, out)?;
        first.map_or(Ok(()), |thread| identity(thread, 2, out))?;
        element("signo", &event.number, 2, out)?;
        element("signame", &Printable(event.name), 2, out)?;
        element("sicode", &event.code, 2, out)?;
        if has_circumstances(event) {
            element("event", &circumstances(event), 2, out)?;
        }
        if let Some(address) = event.address {
            element("siaddr", &format_args!("0x{address:X}"), 2, out)?;
        }
        first.map_or(Ok(()), |thread| stack(thread, &report.notes, 2, out))?;
        details(report, out)?;
        if let Some(thrown_at) = report.thrown_at() {
            writeln!(out, "  <thrown_at>")?;
            stack(thrown_at, &[], 4, out)?;
            writeln!(out, "  </thrown_at>")?;
        }
        for thread in threads {
            writeln!(out, "  <thread>")?;
            identity(thread, 4, out)?;
            stack(thread, &[], 4, out)?;
            writeln!(out, "  </thread>")?;
        }
        writeln!(out, "</{root}>")
    } else {
        first.map_or(Ok(()), |thread| stack(thread, &report.notes, 0, out))
    }
}

/// Valgrind has none of these elements.
fn details(report: &Report, out: &mut dyn Write) -> fmt::Result {
    let details = &report.details;
    let address = |value: u64| fmt::from_fn(move |out| write!(out, "0x{value:X}"));
    for (tag, text) in [("message", &details.message), ("access", &details.access)] {
        if !text.is_empty() {
            element(tag, &Printable(text), 2, out)?;
        }
    }
    if let Some(time) = report.event.and_then(|event| facts::date(event.time)) {
        element("time", &time, 2, out)?;
    }
    let mut record = |tag: &str, fields: &[(&str, &dyn Display)]| {
        writeln!(out, "  <{tag}>")?;
        (fields.iter()).try_for_each(|&(tag, text)| element(tag, text, 4, out))?;
        writeln!(out, "  </{tag}>")
    };
    if let Some(exception) = &details.exception {
        let (kind, what) = (Printable(&exception.kind), Printable(&exception.what));
        record("exception", &[("type", &kind), ("what", &what)])?;
    }
    if let Some(call) = &details.system_call {
        let name = Printable(&call.name);
        record("syscall", &[("number", &call.number), ("name", &name)])?;
    }
    if let Some(mapping) = &details.mapping {
        record(
            "mapping",
            &[
                ("start", &address(mapping.start)),
                ("end", &address(mapping.end)),
                ("offset", &address(mapping.file_offset)),
                ("permissions", &Printable(&mapping.permissions)),
                ("path", &Printable(&mapping.path)),
            ],
        )?;
    }
    for (name, value) in &details.registers {
        record(
            "register",
            &[("name", &Printable(name)), ("value", &address(*value))],
        )?;
    }
    for (key, value) in &details.annotations {
        record(
            "annotation",
            &[("key", &Printable(key)), ("value", &Printable(value))],
        )?;
    }
    facts::for_each_lacking_lines(report, &mut |place, bias| {
        record(
            "module",
            &[
                ("path", &Printable(place.module)),
                ("buildid", &hexadecimal(place.build_id)),
                ("bias", &address(bias)),
            ],
        )
    })
}

fn identity(thread: &Thread, indent: usize, out: &mut dyn Write) -> fmt::Result {
    element("tid", &thread.id, indent, out)?;
    element("threadname", &Printable(&thread.name), indent, out)
}

fn stack(thread: &Thread, notes: &[&[u8]], indent: usize, out: &mut dyn Write) -> fmt::Result {
    let (inner, innermost) = (indent + 2, indent + 4);
    writeln!(out, "{:indent$}<stack>", "")?;
    for (gap, frame) in thread.frames_after_gaps() {
        if gap > 0 {
            comment(&left_out(gap), inner, out)?;
        }
        for (call, _) in frame.calls() {
            writeln!(out, "{:inner$}<frame>", "")?;
            element("ip", &format_args!("0x{:X}", frame.address), innermost, out)?;
            let (folder, file) = split_path(call.file);
            let module = frame.place.map_or(&[][..], |place| place.module);
            for (tag, text) in [
                ("obj", module),
                ("fn", call.function),
                ("dir", folder),
                ("file", file),
            ] {
                if !text.is_empty() {
                    element(tag, &Printable(text), innermost, out)?;
                }
            }
            if call.line != 0 {
                element("line", &call.line, innermost, out)?;
            }
            writeln!(out, "{:inner$}</frame>", "")?;
        }
    }
    if let Some(why) = thread.ending.complaint() {
        comment(&format_args!("the trace ends here: {why}"), inner, out)?;
    }
    for note in notes {
        comment(&format_args!("note: {}", Printable(note)), inner, out)?;
    }
    writeln!(out, "{:indent$}</stack>", "")
}

fn element(tag: &str, text: &dyn Display, indent: usize, out: &mut dyn Write) -> fmt::Result {
    write!(out, "{:indent$}<{tag}>", "")?;
    write!(
        Escaped {
            out,
            is_comment: false,
            last: ' '
        },
        "{text}"
    )?;
    writeln!(out, "</{tag}>")
}

/// Readers of Valgrind's output expect only frames in a stack.
fn comment(text: &dyn Display, indent: usize, out: &mut dyn Write) -> fmt::Result {
    write!(out, "{:indent$}<!-- ", "")?;
    write!(
        Escaped {
            out,
            is_comment: true,
            last: ' '
        },
        "{text}"
    )?;
    writeln!(out, " -->")
}

/// Takes text without control characters.
struct Escaped<'a> {
    out: &'a mut dyn Write,
    is_comment: bool,
    last: char,
}

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            match character {
                '<' => self.out.write_str("&lt;"),
                '>' => self.out.write_str("&gt;"),
                '&' => self.out.write_str("&amp;"),
                '"' => self.out.write_str("&quot;"),
                '\u{fffe}' => self.out.write_str("\\xef\\xbf\\xbe"),
                '\u{ffff}' => self.out.write_str("\\xef\\xbf\\xbf"),
                '-' if self.is_comment && self.last == '-' => self.out.write_str("\\x2d"),
                _ => self.out.write_char(character),
            }?;
            self.last = character;
        }
        Ok(())
    }
}
