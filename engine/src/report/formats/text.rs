//! The format for people.

use super::source::Source;
use super::{circumstances, facts, has_circumstances, left_out};
use crate::report::escape::Printable;
use crate::report::model::{Call, Event, Frame, Report, Thread};
use crate::report::signals;
use crate::sys::environment::is_set;
use crate::sys::hash_of;
use crate::sys::output::is_terminal;
use crate::sys::side_stack::attempt;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::fmt::{self, Display, Write};
use hashbrown::HashTable;

const ALARM: &str = "1;31";
const STRONG: &str = "1";
const FAINT: &str = "2";
const FILE: &str = "32";

/// Longer names push their own line's file aside, and not all others.
const WIDEST_NAME: usize = 48;
const INLINED: &str = "(inlined)";

#[derive(Clone, Copy)]
pub struct TextStyle {
    has_colour: bool,
    has_source: bool,
}

impl TextStyle {
    pub fn of(descriptor: c_int) -> Self {
        let is_terminal = is_terminal(descriptor);
        Self {
            has_colour: is_terminal && !is_set("NO_COLOR"),
            has_source: is_terminal,
        }
    }

    fn paint(self, colour: &'static str, text: impl Display) -> impl Display {
        fmt::from_fn(move |out| match self.has_colour {
            true => write!(out, "\x1b[{colour}m{text}\x1b[0m"),
            false => write!(out, "{text}"),
        })
    }
}

pub fn write(report: &Report, mut look: TextStyle, out: &mut dyn Write) -> fmt::Result {
    if let Some(event) = &report.event {
        heading(event, look, out)?;
        facts::last_words(&report.details, &mut |fact| writeln!(out, "{fact}"))?;
    }
    let (first, others) = report.threads.split_at(report.threads.len().min(1));
    for thread in first {
        if thread.id != 0 {
            write!(out, "Thread {} \"{}\"", thread.id, Printable(&thread.name))?;
            if let Some(event) = report.event {
                let program = Printable(event.program);
                write!(out, " of process {} ({program})", event.process)?;
            }
            writeln!(out, ":")?;
        }
        stack(thread, look, out)?;
    }
    if let Some(thrown_at) = report.thrown_at() {
        writeln!(out, "{}", facts::THROWN_AT)?;
        stack(thrown_at, look, out)?;
    }
    facts::state(report, &mut |fact| writeln!(out, "{fact}"))?;
    look.has_source = false;
    let mut list = |threads: &[&Thread]| {
        members(threads, out)?;
        stack(threads[0], look, out)
    };
    match attempt(|| by_stack(others)) {
        Some(groups) => groups.iter().try_for_each(|group| list(group))?,
        None => others.iter().try_for_each(|thread| list(&[thread]))?,
    }
    let mut needs_gap = !others.is_empty();
    facts::builds(report, &mut |fact| {
        let gap = if core::mem::take(&mut needs_gap) {
            "\n"
        } else {
            ""
        };
        writeln!(out, "{gap}{fact}")
    })?;
    for note in &report.notes {
        writeln!(
            out,
            "{}",
            look.paint(FAINT, format_args!("note: {}", Printable(note)))
        )?;
    }
    Ok(())
}

/// The threads that have the same stack, in the order of each group's first.
fn by_stack<'a, 'b>(threads: &'a [Thread<'b>]) -> Vec<Vec<&'a Thread<'b>>> {
    let (mut groups, mut places) = (Vec::<Vec<&Thread>>::new(), HashTable::<(u64, usize)>::new());
    for thread in threads {
        let hash = (thread.stack()).fold(0, |hash, frame| hash_of((hash, frame)));
        let is_alike = |&(_, at): &(u64, usize)| {
            groups[at][0].ending == thread.ending && groups[at][0].stack().eq(thread.stack())
        };
        match places.find(hash, is_alike) {
            Some(&(_, at)) => groups[at].push(thread),
            // Threads without frames have nothing in common that is known.
            None if thread.frames.is_empty() => groups.push(alloc::vec![thread]),
            None => {
                places.insert_unique(hash, (hash, groups.len()), |place| place.0);
                groups.push(alloc::vec![thread]);
            }
        }
    }
    groups
}

/// Ids that follow each other share their name.
fn members(threads: &[&Thread], out: &mut dyn Write) -> fmt::Result {
    write!(out, "\nThread{}", if threads.len() > 1 { "s" } else { "" })?;
    for (at, alike) in threads.chunk_by(|a, b| a.name == b.name).enumerate() {
        out.write_str(if at == 0 { "" } else { "," })?;
        (alike.iter()).try_for_each(|thread| write!(out, " {}", thread.id))?;
        write!(out, " \"{}\"", Printable(&alike[0].name))?;
    }
    match threads.len() {
        1 => writeln!(out, ":"),
        count => writeln!(out, " ({count} with the same stack):"),
    }
}

fn heading(event: &Event, look: TextStyle, out: &mut dyn Write) -> fmt::Result {
    let (description, name) = (signals::description(event.name), Printable(event.name));
    let colour = if event.is_fatal { ALARM } else { STRONG };
    write!(
        out,
        "{}",
        look.paint(colour, format_args!("{description} ({name})"))
    )?;
    if has_circumstances(event) {
        write!(out, ": {}", circumstances(event))?;
    }
    writeln!(out)
}

/// The widths of the columns.
struct Columns {
    number: usize,
    address: usize,
    name: usize,
}

/// Like a debugger, the text gives each inlined call a number of its own.
fn numbered<'a>(thread: &'a Thread) -> impl Iterator<Item = (u64, Numbers, &'a Frame<'a>)> {
    let mut next = 0u64;
    thread
        .frames_after_gaps()
        .enumerate()
        .map(move |(at, (gap, frame))| {
            let lines = |frame: &Frame| frame.inlined.len() as u64 + 1;
            let first = next.saturating_add(gap);
            let end = first.saturating_add(lines(frame));
            let (period, times) = frame
                .repeat
                .map_or((0, 0), |repeat| (repeat.period, repeat.times));
            let cycle = thread.frames[..=at]
                .iter()
                .rev()
                .take(period)
                .map(lines)
                .sum();
            next = end.saturating_add(times.saturating_mul(cycle));
            (
                gap,
                Numbers {
                    first,
                    last: end - 1,
                    cycle,
                },
                frame,
            )
        })
}

struct Numbers {
    first: u64,
    last: u64,
    /// How many lines repeat after the frame.
    cycle: u64,
}

fn stack(thread: &Thread, mut look: TextStyle, out: &mut dyn Write) -> fmt::Result {
    let mut columns = Columns {
        number: 1,
        address: 0,
        name: 0,
    };
    for (_, numbers, frame) in numbered(thread) {
        columns.number = width(numbers.last);
        columns.address = columns
            .address
            .max(width(format_args!("{:#x}", frame.address)));
        for (call, is_inlined) in frame.calls() {
            columns.address = columns
                .address
                .max(if is_inlined { INLINED.len() } else { 0 });
            columns.name = columns.name.max(width(name(frame, call)).min(WIDEST_NAME));
        }
    }
    let indent = columns.number + 3;
    for (gap, Numbers { first, last, cycle }, frame) in numbered(thread) {
        if gap > 0 {
            remark(format_args!("{}", left_out(gap)), indent, look, out)?;
        }
        for (step, (call, is_inlined)) in (0..).zip(frame.calls()) {
            write!(out, "#{:<1$}  ", first.saturating_add(step), columns.number)?;
            line(frame, call, is_inlined, &columns, look, out)?;
            let source = look
                .has_source
                .then(|| attempt(|| Source::read(call)))
                .flatten()
                .flatten();
            if let Some(source) = source {
                look.has_source = false;
                let (margin, number) = (indent + width(call.line), call.line);
                writeln!(out, "{number:>margin$} | {}", source.text())?;
                if let Some(before) = source.width_before(call.column) {
                    writeln!(
                        out,
                        "{:margin$} | {:before$}{}",
                        "",
                        "",
                        look.paint(ALARM, '^')
                    )?;
                }
            }
        }
        if let Some(times) = frame.repeat.map(|repeat| repeat.times) {
            let start = last.saturating_sub(cycle - 1);
            let which = fmt::from_fn(|out| match cycle {
                1 => write!(out, "frame #{last} repeats"),
                _ => write!(out, "frames #{start} to #{last} repeat"),
            });
            remark(
                format_args!("{which} {times} more times"),
                indent,
                look,
                out,
            )?;
        }
    }
    match thread.ending.complaint() {
        Some(why) => remark(
            format_args!("the trace ends here: {why}"),
            indent,
            look,
            out,
        ),
        None => Ok(()),
    }
}

fn remark(
    text: fmt::Arguments,
    indent: usize,
    look: TextStyle,
    out: &mut dyn Write,
) -> fmt::Result {
    writeln!(
        out,
        "{:indent$}{}",
        "",
        look.paint(STRONG, format_args!("... {text}"))
    )
}

fn name<'a>(frame: &Frame, call: &Call<'a>) -> Printable<'a> {
    Printable(match call.function {
        _ if frame.is_trampoline => b"<signal handler called>",
        b"" => b"??",
        name => name,
    })
}

fn line(
    frame: &Frame,
    call: &Call,
    is_inlined: bool,
    columns: &Columns,
    look: TextStyle,
    out: &mut dyn Write,
) -> fmt::Result {
    let address = fmt::from_fn(|out| match is_inlined {
        true => write!(out, "{INLINED:>0$}", columns.address),
        false => write!(out, "{:#01$x}", frame.address, columns.address),
    });
    let name = name(frame, call);
    let padding = columns.name.saturating_sub(width(&name));
    write!(
        out,
        "{}  {}",
        look.paint(FAINT, address),
        look.paint(STRONG, name)
    )?;
    if call.line != 0 {
        let place = fmt::from_fn(|out| {
            write!(out, "{}:{}", Printable(call.file), call.line)?;
            match call.column {
                0 => Ok(()),
                column => write!(out, ":{column}"),
            }
        });
        write!(out, "{:padding$}  at {}", "", look.paint(FILE, place))?;
    } else if !call.file.is_empty() {
        let file = look.paint(FILE, Printable(call.file));
        write!(out, "{:padding$}  at {file}", "")?;
    } else if let Some(place) = frame.place.filter(|_| !frame.is_trampoline) {
        write!(
            out,
            "{:padding$}  in {}+{:#x}",
            "",
            Printable(place.module),
            place.offset
        )?;
    }
    writeln!(out)
}

/// How many characters `text` has.
pub(super) fn width(text: impl Display) -> usize {
    struct Counter(usize);
    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.chars().count();
            Ok(())
        }
    }
    let mut counter = Counter(0);
    let _ = write!(counter, "{text}");
    counter.0
}
