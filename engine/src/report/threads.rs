//! Printing the threads of another process.

use super::fold::RecursionFolder;
use super::model::{Ending, Event, Frame, Report, Thread};
use super::naming::{self, Modules};
use super::print::{Style, print};
use super::{formats, signals};
use crate::error::Error;
use crate::sys::tasks;
use crate::unwind::End;
use alloc::boxed::Box;
use alloc::string::String;
use core::ffi::c_int;

/// The signal that has ended a process.
pub struct Received<'a> {
    pub process: i32,
    pub program: &'a [u8],
    pub time: u64,
    pub number: c_int,
    pub code: Option<c_int>,
    pub address: Option<u64>,
    pub sender: Option<i32>,
    pub is_overflow: bool,
}

pub struct Listed<'a> {
    pub id: i32,
    pub name: &'a [u8],
    pub frames: Box<dyn Iterator<Item = Frame<'static>> + 'a>,
    pub end: Option<End>,
}

pub fn print_threads<'a>(
    modules: Modules,
    signal: Option<Received>,
    threads: &mut dyn Iterator<Item = Listed<'a>>,
    notes: &[String],
    style: Style,
    descriptor: c_int,
) -> Result<(), Error> {
    let name = signals::name(signal.as_ref().map_or(0, |it| it.number));
    let event = signal.map(|it| Event {
        process: it.process,
        program: it.program,
        time: it.time,
        number: it.number,
        name: name.as_bytes(),
        code: it.code.unwrap_or(0),
        cause: match it.is_overflow {
            true => signals::OVERFLOW,
            false => it.code.map_or("", |code| signals::cause(it.number, code)),
        }
        .as_bytes(),
        address: it.address,
        sender: it.sender,
        is_fatal: true,
    });
    print(descriptor, &mut |output| {
        let threads = (&mut *threads).map(|thread| {
            let mut folder = RecursionFolder::keeping_ends(style.format);
            thread.frames.for_each(|frame| folder.push(frame));
            let longest = tasks::Name::new().capacity();
            Thread {
                id: thread.id,
                name: thread.name.iter().copied().take(longest).collect(),
                frames: folder.finish(),
                ending: thread.end.map_or(Ending::Unknown, Ending::Walked),
            }
        });
        let mut report = Report {
            event,
            threads: threads.collect(),
            ..Report::default()
        };
        notes.iter().for_each(|note| report.note(note.as_bytes()));
        naming::complete(&mut report, modules, style.keeps_start_up);
        formats::write(&report, style.format, descriptor, output);
        Ok(())
    })
}
