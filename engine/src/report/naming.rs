//! Fills a report in with functions and lines. A lookup that runs out of memory, or faults under
//! the crash handler, loses only its own names.

use super::model::{Call, Frame, ModuleAddress, Report};
use super::start_up;
use crate::space::foreign::Target;
use crate::space::generated::{Moment, Subject};
use crate::space::{Module, local};
use crate::symbols::{self, Detail, Process};
use crate::sys::side_stack::attempt;
use core::ffi::CStr;

const LOST: &[u8] = b"some names were lost, because memory was exhausted or unreadable";

/// Where the modules of a trace are.
#[derive(Clone, Copy)]
pub enum Modules<'a> {
    Local,
    Foreign(Target<'a>),
}

impl<'a> Modules<'a> {
    fn of(self, frame: &Frame) -> Option<&'a Module> {
        match self {
            Self::Local => local::module_of_frame(frame.load, frame.instruction()),
            Self::Foreign(target) => target.module(frame.instruction()),
        }
    }

    fn subject(self) -> Subject<'a> {
        match self {
            Self::Local => Subject::THIS,
            Self::Foreign(target) => Subject(Some(target)),
        }
    }

    fn process(self, frame: &Frame) -> Process<'a> {
        match self {
            Self::Local => Process::This,
            Self::Foreign(target) => Process::Target(target.at(Moment(frame.load.0))),
        }
    }
}

/// Names every frame, and unless `keeps_start_up`, drops those outside `main` or a thread's
/// first function.
pub fn complete<'a>(report: &mut Report<'a>, modules: Modules<'a>, keeps_start_up: bool) {
    let mut is_whole = true;
    modules.subject().generated().doubt();
    for thread in report.stacks_mut() {
        for frame in &mut thread.frames {
            is_whole &= attempt(|| name(frame, modules)).is_some();
        }
        if !keeps_start_up {
            start_up::trim(thread);
        }
    }
    for thread in 0..report.threads.len() {
        for frame in 0..report.threads[thread].frames.len() {
            let frame = &report.threads[thread].frames[frame];
            let (address, process) = (frame.instruction(), modules.process(frame));
            if frame.place.is_none() {
                attempt(|| explain_generated(report, process, address));
            } else if !frame.is_trampoline
                && let Some(Some(module)) = attempt(|| modules.of(frame))
            {
                attempt(|| explain(report, module, address));
            }
        }
    }
    if !is_whole {
        report.note(LOST);
    }
}

fn name<'a>(frame: &mut Frame<'a>, modules: Modules<'a>) {
    let address = frame.instruction();
    let module = modules.of(frame);
    frame.place = module.map(|module| ModuleAddress {
        module: module.path().to_bytes(),
        build_id: module.build_id().unwrap_or_default(),
        offset: module.link_address(address),
    });
    name_in(frame, modules.process(frame), module, address);
}

pub fn name_in<'a>(
    frame: &mut Frame<'a>,
    process: Process<'a>,
    module: Option<&'a Module>,
    address: u64,
) {
    let text = |text: Option<&'a CStr>| text.unwrap_or_default().to_bytes();
    let lookup = |detail| symbols::lookup(process, module, address, detail);
    // Symbol tables are small, so this much is kept even if the debug information proves too much.
    let symbol = text(lookup(Detail::Symbol).symbol().map(|symbol| symbol.name));
    (frame.call.function, frame.call.symbol) = (symbol, symbol);
    for found in lookup(Detail::Calls) {
        let call = Call {
            function: text(found.name),
            symbol: text(found.raw_name),
            file: text(found.line.map(|line| line.file)),
            line: found.line.map_or(0, |line| line.line),
            column: found.line.map_or(0, |line| line.column),
        };
        if found.inlined {
            frame.inlined.push(call);
        } else {
            frame.call = call;
        }
    }
}

fn explain_generated<'a>(report: &mut Report<'a>, process: Process<'a>, address: u64) {
    let calls = symbols::lookup(process, None, address, Detail::Symbol);
    if let Some(object) = calls.tables() {
        explain(report, object, address);
    } else if let Some(problem) = calls.problem() {
        report.note(problem.to_bytes());
    }
}

/// Notes what is missing or unreadable, if the address lacks its code, a name, a line or its inlined
/// calls.
pub fn explain<'a>(report: &mut Report<'a>, module: &'a Module, address: u64) {
    let mut calls = symbols::calls(module, address);
    if module.origin().fault().is_some()
        || !calls.is_complete()
        || calls.any(|call| call.name.is_none() || call.line.is_none())
    {
        symbols::problems(module).for_each(|problem| report.note(problem.message.to_bytes()));
    }
}
