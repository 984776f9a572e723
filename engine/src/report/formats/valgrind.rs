//! The lines that Valgrind prints.

use super::{circumstances, facts, has_circumstances, left_out};
use crate::report::escape::Printable;
use crate::report::model::{Report, Thread, split_path};
use crate::sys::tasks;
use core::fmt::{self, Arguments, Write};

pub fn write(report: &Report, out: &mut dyn Write) -> fmt::Result {
    let process = report
        .event
        .map_or_else(tasks::process_id, |event| event.process);
    let line = &mut |text: Arguments| writeln!(out, "=={process}== {text}");
    if let Some(event) = &report.event {
        let what = match event.is_fatal {
            true => "Process terminating with default action of",
            false => "Process received",
        };
        line(format_args!(
            "{what} signal {} ({})",
            event.number,
            Printable(event.name)
        ))?;
        if has_circumstances(event) {
            line(format_args!(" {}", circumstances(event)))?;
        }
        facts::last_words(&report.details, &mut |fact| line(format_args!(" {fact}")))?;
    }
    for (at, thread) in report.threads.iter().enumerate() {
        if at > 0 {
            line(format_args!(""))?;
        }
        if thread.id != 0 {
            line(format_args!(
                "Thread {} {}:",
                thread.id,
                Printable(&thread.name)
            ))?;
        }
        stack(thread, line)?;
        if at == 0 {
            if let Some(thrown_at) = report.thrown_at() {
                line(format_args!(" {}", facts::THROWN_AT))?;
                stack(thrown_at, line)?;
            }
            facts::state(report, &mut |fact| line(format_args!(" {fact}")))?;
        }
    }
    facts::builds(report, &mut |fact| line(format_args!(" {fact}")))?;
    report
        .notes
        .iter()
        .try_for_each(|note| line(format_args!("note: {}", Printable(note))))
}

fn stack(thread: &Thread, line: &mut dyn FnMut(Arguments) -> fmt::Result) -> fmt::Result {
    let mut word = "at";
    for (gap, frame) in thread.frames_after_gaps() {
        if gap > 0 {
            line(format_args!("   ... {}", left_out(gap)))?;
        }
        for (call, _) in frame.calls() {
            let name = Printable(if call.function.is_empty() {
                b"???"
            } else {
                call.function
            });
            let place = fmt::from_fn(|out| match (call.line, frame.place) {
                (0, None) => Ok(()),
                (0, Some(place)) => write!(out, " (in {})", Printable(place.module)),
                (line, _) => write!(out, " ({}:{line})", Printable(split_path(call.file).1)),
            });
            line(format_args!(
                "   {word} 0x{:X}: {name}{place}",
                frame.address
            ))?;
            word = "by";
        }
    }
    match thread.ending.complaint() {
        Some(why) => line(format_args!("   ... the trace ends here: {why}")),
        None => Ok(()),
    }
}
