//! The formats, as `docs/formats.md` describes them. All can do without memory.

mod facts;
pub mod json;
mod source;
mod text;
mod valgrind;
mod xml;

pub use facts::THROWN_AT;
#[cfg(test)]
pub use facts::date;

use super::escape::Printable;
use super::model::{Event, Report};
use super::settings::Format;
use core::ffi::c_int;
use core::fmt::{self, Display};

/// `descriptor` is where the text will go. A failure to write stays in `output`.
pub fn write(report: &Report, format: Format, descriptor: c_int, output: &mut dyn fmt::Write) {
    let _ = match format {
        Format::Text => text::write(report, text::TextStyle::of(descriptor), output),
        Format::Json => json::write(report, output),
        Format::Valgrind => valgrind::write(report, output),
        Format::Xml => xml::write(report, output),
    };
}

/// Why a signal came, with the fault's address or the sender. It may be empty.
fn circumstances(event: &Event) -> impl Display {
    fmt::from_fn(move |out| {
        Printable(event.cause).fmt(out)?;
        let space = if event.cause.is_empty() { "" } else { " " };
        match (event.address, event.sender) {
            (Some(address), _) => write!(out, "{space}at {address:#x}"),
            (_, Some(sender)) if sender == event.process => {
                write!(out, "{space}by the process itself")
            }
            (_, Some(sender)) => write!(out, "{space}by process {sender}"),
            _ => Ok(()),
        }
    })
}

fn has_circumstances(event: &Event) -> bool {
    !event.cause.is_empty() || event.address.is_some() || event.sender.is_some()
}

fn hexadecimal(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")))
}

fn left_out(count: u64) -> impl Display {
    let plural = if count == 1 { "" } else { "s" };
    fmt::from_fn(move |out| write!(out, "{count} frame{plural} left out"))
}
