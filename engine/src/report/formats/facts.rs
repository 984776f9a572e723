//! What explains an event, in lines for people.

use super::hexadecimal;
use crate::report::escape::Printable;
use crate::report::model::{Details, Mapping, ModuleAddress, Report};
use arrayvec::ArrayVec;
use core::fmt::{self, Arguments, Display};

/// What goes before the frames at which an uncaught exception began.
pub const THROWN_AT: &str = "First thrown at:";

type Line<'a> = &'a mut dyn FnMut(Arguments) -> fmt::Result;

/// What goes before the stack.
pub fn last_words(details: &Details, line: Line) -> fmt::Result {
    if !details.message.is_empty() {
        line(format_args!("Message: {}", Printable(&details.message)))?;
    }
    if let Some(exception) = &details.exception {
        let (kind, what) = (Printable(&exception.kind), Printable(&exception.what));
        let colon = if exception.what.is_empty() { "" } else { ": " };
        line(format_args!("Uncaught exception: {kind}{colon}{what}"))?;
    }
    match &details.system_call {
        Some(call) if call.name.is_empty() => line(format_args!("System call: {}", call.number)),
        Some(call) => {
            let name = Printable(&call.name);
            line(format_args!("System call: {name} ({})", call.number))
        }
        None => Ok(()),
    }
}

/// What goes after the stack.
pub fn state(report: &Report, line: Line) -> fmt::Result {
    let (Some(event), details) = (&report.event, &report.details) else {
        return Ok(());
    };
    if !details.access.is_empty() {
        line(format_args!("Access: {}", Printable(&details.access)))?;
    }
    if let Some((mapping, address)) = details.mapping.as_ref().zip(event.address) {
        line(format_args!("Mapping: {}", whereabouts(address, mapping)))?;
    }
    let is_wide = (details.registers.iter()).any(|(_, value)| value >> 32 != 0);
    let digits = if is_wide { 18 } else { 10 };
    if !details.registers.is_empty() {
        line(format_args!("Registers:"))?;
    }
    for row in details.registers.chunks(4) {
        let row = fmt::from_fn(|out| {
            row.iter().try_for_each(|(name, value)| {
                let padding = 7usize.saturating_sub(name.len()).max(1);
                write!(out, "{:padding$}{} {value:#0digits$x}", "", Printable(name))
            })
        });
        line(format_args!("{row}"))?;
    }
    for (key, value) in &details.annotations {
        let (key, value) = (Printable(key), Printable(value));
        line(format_args!("Annotation: {key}={value}"))?;
    }
    date(event.time).map_or(Ok(()), |date| line(format_args!("Time: {date}")))
}

fn whereabouts(address: u64, mapping: &Mapping) -> impl Display {
    fmt::from_fn(move |out| {
        let &Mapping { start, end, .. } = mapping;
        let (distance, side) = match address {
            _ if address < start => (start - address, "before"),
            _ if address >= end => (address - end, "after"),
            _ => (address - start, "into"),
        };
        let (plural, permissions) = (if distance == 1 { "" } else { "s" }, &mapping.permissions);
        write!(
            out,
            "{distance} byte{plural} {side} {start:#x}-{end:#x} {}",
            Printable(permissions)
        )?;
        if !mapping.path.is_empty() {
            write!(out, " {}", Printable(&mapping.path))?;
        }
        if mapping.path.starts_with(b"/") && (start..end).contains(&address) {
            write!(
                out,
                ", file offset {:#x}",
                mapping.file_offset.wrapping_add(distance)
            )?;
        }
        Ok(())
    })
}

/// What is needed to name an event's frames later.
pub fn builds(report: &Report, line: Line) -> fmt::Result {
    for_each_lacking_lines(report, &mut |place, bias| {
        let (id, path) = (hexadecimal(place.build_id), Printable(place.module));
        line(format_args!("Build id: {id} {path} (bias {bias:#x})"))
    })
}

/// Visits each module that has a build id and a frame without a line, with its bias.
pub fn for_each_lacking_lines(
    report: &Report,
    visit: &mut dyn FnMut(ModuleAddress, u64) -> fmt::Result,
) -> fmt::Result {
    // Modules beyond so many are visited again and again.
    let mut seen = ArrayVec::<_, 256>::new();
    let threads = report.stacks().filter(|_| report.event.is_some());
    for frame in threads.flat_map(|thread| &thread.frames) {
        if let Some(place) = frame.place.filter(|place| !place.build_id.is_empty())
            && frame.call.line == 0
            && !frame.is_trampoline
            && !seen.contains(&(place.build_id, place.module))
        {
            let _ = seen.try_push((place.build_id, place.module));
            visit(place, frame.instruction().wrapping_sub(place.offset))?;
        }
    }
    Ok(())
}

/// Seconds since 1970 in the form of RFC 3339, unless they are unknown.
pub fn date(time: u64) -> Option<impl Display> {
    const DAYS_IN_400_YEARS: u64 = 146_097;
    let (days, seconds) = (time / 86_400, time % 86_400);
    let (mut year, mut month) = (1970 + days / DAYS_IN_400_YEARS * 400, 1);
    let mut day = days % DAYS_IN_400_YEARS;
    loop {
        let length = match month {
            2 => 28 + u64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        (day, year, month) = (day - length, year + month / 12, month % 12 + 1);
    }
    let (day, hour, minute, second) = (day + 1, seconds / 3600, seconds / 60 % 60, seconds % 60);
    (time != 0).then_some(fmt::from_fn(move |out| {
        write!(
            out,
            "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z"
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::format;
    use alloc::string::ToString;

    #[test]
    fn dates_are_the_c_librarys() {
        let mut random = fastrand::Rng::with_seed(15);
        for time in (0..2000).map(|_| random.i32(1..)).chain([951_782_400]) {
            // SAFETY: zeros are a valid `tm`, and the call only fills it.
            let it = unsafe {
                let mut parts: libc::tm = core::mem::zeroed();
                libc::gmtime_r(&(time as _), &mut parts);
                parts
            };
            let day = format!(
                "{}-{:02}-{:02}",
                it.tm_year + 1900,
                it.tm_mon + 1,
                it.tm_mday
            );
            let expected = format!("{day}T{:02}:{:02}:{:02}Z", it.tm_hour, it.tm_min, it.tm_sec);
            assert_eq!(date(time as u64).unwrap().to_string(), expected);
        }
        assert_eq!(
            date(4_107_542_400).unwrap().to_string(),
            "2100-03-01T00:00:00Z"
        );
    }
}
