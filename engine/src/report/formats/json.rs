//! One JSON object on one line. Users store these, so fields are only ever added.

use super::hexadecimal;
use crate::report::escape::is_unsafe;
use crate::report::model::{Call, Details, Event, Frame, Report, Thread};
use alloc::vec::Vec;
use core::fmt::{self, Display, Write};

/// Changes only if a reader of the earlier version would misunderstand a report.
pub const VERSION: u64 = 1;

pub fn write(report: &Report, out: &mut dyn Write) -> fmt::Result {
    write!(out, "{{\"version\":{VERSION}")?;
    if let Some(event) = &report.event {
        signal(event, &report.details, out)?;
        details(&report.details, out)?;
    }
    list("threads", report.threads.iter(), out, thread)?;
    list("notes", report.notes.iter(), out, |note, out| {
        write!(out, "{}", string(note))
    })?;
    writeln!(out, "}}")
}

fn signal(event: &Event, details: &Details, out: &mut dyn Write) -> fmt::Result {
    write!(out, ",\"time\":{},\"pid\":{}", event.time, event.process)?;
    text("program", event.program, out)?;
    write!(out, ",\"signal\":{{\"number\":{}", event.number)?;
    text("name", event.name, out)?;
    write!(out, ",\"code\":{}", event.code)?;
    text("cause", event.cause, out)?;
    if let Some(address) = event.address {
        write!(out, ",\"address\":\"{address:#x}\"")?;
    }
    if let Some(sender) = event.sender {
        write!(out, ",\"sender\":{sender}")?;
    }
    text("access", &details.access, out)?;
    write!(out, ",\"fatal\":{}}}", event.is_fatal)
}

fn details(details: &Details, out: &mut dyn Write) -> fmt::Result {
    text("message", &details.message, out)?;
    if let Some(exception) = &details.exception {
        write!(out, ",\"exception\":{{\"type\":{}", string(&exception.kind))?;
        text("what", &exception.what, out)?;
        if let Some(thrown_at) = &exception.thrown_at {
            write!(out, ",\"thrown_at\":")?;
            thread(thrown_at, out)?;
        }
        write!(out, "}}")?;
    }
    if let Some(call) = &details.system_call {
        write!(out, ",\"system_call\":{{\"number\":{}", call.number)?;
        text("name", &call.name, out)?;
        write!(out, "}}")?;
    }
    if let Some(mapping) = &details.mapping {
        write!(
            out,
            ",\"mapping\":{{\"start\":\"{:#x}\",\"end\":\"{:#x}\",\"offset\":\"{:#x}\"",
            mapping.start, mapping.end, mapping.file_offset
        )?;
        text("permissions", &mapping.permissions, out)?;
        text("path", &mapping.path, out)?;
        write!(out, "}}")?;
    }
    object("registers", &details.registers, out, |value, out| {
        write!(out, "\"{value:#x}\"")
    })?;
    object("annotations", &details.annotations, out, |value, out| {
        write!(out, "{}", string(value))
    })
}

/// An object that is left out when it is empty.
fn object<T>(
    key: &str,
    members: &[(Vec<u8>, T)],
    out: &mut dyn Write,
    write_value: fn(&T, &mut dyn Write) -> fmt::Result,
) -> fmt::Result {
    if members.is_empty() {
        return Ok(());
    }
    write!(out, ",\"{key}\":")?;
    for (at, (name, value)) in members.iter().enumerate() {
        write!(out, "{}{}:", if at == 0 { '{' } else { ',' }, string(name))?;
        write_value(value, out)?;
    }
    write!(out, "}}")
}

fn thread(thread: &Thread, out: &mut dyn Write) -> fmt::Result {
    write!(out, "{{\"id\":{}", thread.id)?;
    text("name", &thread.name, out)?;
    let calls = thread
        .frames
        .iter()
        .flat_map(|frame| frame.calls().map(move |call| (frame, call)));
    list("frames", calls, out, |(frame, (found, is_inlined)), out| {
        call(frame, found, is_inlined, out)
    })?;
    text("end", thread.ending.word().as_bytes(), out)?;
    write!(out, "}}")
}

fn call(frame: &Frame, call: &Call, is_inlined: bool, out: &mut dyn Write) -> fmt::Result {
    write!(
        out,
        "{{\"index\":{},\"address\":\"{:#x}\"",
        frame.index, frame.address
    )?;
    let flags = [
        ("exact", frame.is_exact),
        ("signal_trampoline", frame.is_trampoline),
        ("inlined", is_inlined),
    ];
    for (key, _) in flags.iter().filter(|flag| flag.1) {
        write!(out, ",\"{key}\":true")?;
    }
    text("function", call.function, out)?;
    if call.symbol != call.function {
        text("symbol", call.symbol, out)?;
    }
    text("file", call.file, out)?;
    for (key, number) in [("line", call.line), ("column", call.column)] {
        if number != 0 {
            write!(out, ",\"{key}\":{number}")?;
        }
    }
    if let Some(place) = frame.place {
        text("module", place.module, out)?;
        if !place.build_id.is_empty() {
            write!(out, ",\"build_id\":\"{}\"", hexadecimal(place.build_id))?;
        }
        write!(out, ",\"offset\":\"{:#x}\"", place.offset)?;
    }
    write!(out, "}}")
}

fn list<T>(
    key: &str,
    items: impl Iterator<Item = T>,
    out: &mut dyn Write,
    write_item: impl Fn(T, &mut dyn Write) -> fmt::Result,
) -> fmt::Result {
    write!(out, ",\"{key}\":[")?;
    for (at, item) in items.enumerate() {
        out.write_str(if at == 0 { "" } else { "," })?;
        write_item(item, out)?;
    }
    write!(out, "]")
}

/// A field that is left out when it is unknown.
fn text(key: &str, value: &[u8], out: &mut dyn Write) -> fmt::Result {
    match value {
        b"" => Ok(()),
        _ => write!(out, ",\"{key}\":{}", string(value)),
    }
}

/// JSON has no way to say invalid UTF-8, so such a byte becomes the four characters `\xNN`.
fn string(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        out.write_char('"')?;
        for chunk in bytes.utf8_chunks() {
            chunk
                .valid()
                .chars()
                .try_for_each(|character| match character {
                    '"' | '\\' => write!(out, "\\{character}"),
                    _ if is_unsafe(character) => write!(out, "\\u{:04x}", u32::from(character)),
                    _ => out.write_char(character),
                })?;
            chunk
                .invalid()
                .iter()
                .try_for_each(|byte| write!(out, "\\\\x{byte:02x}"))?;
        }
        out.write_char('"')
    })
}
