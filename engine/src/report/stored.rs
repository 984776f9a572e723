//! Reads JSON reports back, and names their frames from the files that are at hand now.

use super::escape::Printable;
use super::fold::RecursionFolder;
use super::formats;
use super::model::{
    Call, Details, Ending, Event, Exception, Frame, Mapping, ModuleAddress, Repeat, Report,
    SystemCall, THREADS_MISSING, Thread,
};
use super::print::{Style, print};
use super::saved::{self, Refusal, Visitor, address};
use super::settings::Format;
use super::{naming, start_up};
use crate::arch::fault::REGISTER_NAMES;
use crate::elf::{Fault, Session};
use crate::error::Error;
use crate::space::Module;
use crate::space::foreign::{Root, module_of_file};
use crate::symbols::Process;
use crate::sys::{side_stack, tasks};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_int;
use serde_json::Value;

/// Prints each report in `text`, and then fails if any was refused. `files` are programs, libraries
/// or their debug files, to try before the usual places.
pub fn print_stored(
    text: &[u8],
    files: &mut dyn Iterator<Item = &[u8]>,
    style: Style,
    descriptor: c_int,
) -> Result<(), Error> {
    let session = Session::new().ok_or(Error::OutOfMemory)?;
    let (root, mut outcome) = (Root::new(&session, c"")?, Ok(()));
    let refuse = &mut |refusal: Refusal| outcome = outcome.and(Err(refusal.error));
    let find = &|visit: Visitor| saved::for_each(text, visit);
    print_found(find, files, &root, style, descriptor, refuse)?;
    outcome
}

/// Prints the reports that `find` visits. Their paths are below `root`, and `files` are not.
pub fn print_found(
    find: &dyn Fn(Visitor),
    files: &mut dyn Iterator<Item = &[u8]>,
    root: &Root,
    style: Style,
    descriptor: c_int,
    refuse: &mut dyn FnMut(Refusal),
) -> Result<(), Error> {
    print(descriptor, &mut |output| {
        let own_root = Root::new(root.session(), c"")?;
        let given: Vec<_> = files
            .map(|path| (path, module_of_file(path, b"", &own_root)))
            .collect();
        find(&mut |found| match found {
            Ok(document) => {
                let sources = Sources::find(document, &given, root);
                let mut report = read(document, &sources, style);
                complete(&mut report, document, &sources, style);
                formats::write(&report, style.format, descriptor, output);
            }
            Err(refusal) => refuse(refusal),
        });
        Ok(())
    })
}

/// What [`print_stored`] refuses, a line for each with its place and its cause, in `into` as far as
/// whole lines fit. Fails as that does.
pub fn explain_stored(text: &[u8], into: &mut [u8]) -> Result<(), Error> {
    let (mut length, mut outcome, mut is_full) = (0, Ok(()), false);
    let explain = &mut |found: Result<&Value, Refusal>| {
        let Err(refusal) = found else {
            return;
        };
        let (line, error) = (format!("{refusal}\n"), refusal.error);
        let room = &mut into[length..];
        // The first line is cut, rather than left out.
        is_full |= line.len() > room.len() && outcome.is_err();
        let count = if is_full {
            0
        } else {
            line.len().min(room.len())
        };
        room[..count].copy_from_slice(&line.as_bytes()[..count]);
        (length, outcome) = (length + count, outcome.and(Err(error)));
    };
    side_stack::run(|| saved::for_each(text, explain)).ok_or(Error::OutOfMemory)?;
    outcome
}

/// The files of a report's modules, by path and build id as the report has them.
struct Sources<'a> {
    modules: BTreeMap<(&'a [u8], &'a [u8]), Source>,
    /// About the given files that are of no use.
    complaints: Vec<String>,
}

struct Source {
    build_id: Vec<u8>,
    /// Or else a note on why there is none.
    module: Result<Module, String>,
}

impl<'a> Sources<'a> {
    fn find(document: &'a Value, given: &[(&[u8], Result<Module, Fault>)], root: &Root) -> Self {
        let mut modules = BTreeMap::new();
        for frame in items(&document["threads"])
            .iter()
            .chain([&document["exception"]["thrown_at"]])
            .flat_map(|thread| items(&thread["frames"]))
        {
            let key @ (path, _) = key(frame);
            if modules.contains_key(&key) {
                continue;
            }
            let build_id = saved::bytes(&frame["build_id"]).unwrap_or_default();
            let offered = given.iter().filter_map(|(_, module)| module.clone().ok());
            // A stripped program and its debug file have one build id, and come in any order.
            let best = offered
                .filter(|module| module.build_id() == Some(&build_id))
                .max_by_key(|module| (module.dwarf_file().is_ok(), module.symbol_file().is_ok()));
            let module = match best {
                Some(module) => Ok(module),
                // Nothing would tell the right file from another build's.
                None if build_id.is_empty() => Err(format!(
                    "{} has no build id to find its file by",
                    Printable(path)
                )),
                None => module_of_file(path, &build_id, root).map_err(|fault| about(path, fault)),
            };
            modules.insert(key, Source { build_id, module });
        }
        let is_used = |module: &Module| {
            modules
                .values()
                .any(|source| module.build_id() == Some(&source.build_id))
        };
        let complaints = given.iter().filter_map(|(path, module)| match module {
            Ok(module) => (!is_used(module)).then(|| about(path, Fault::Mismatched)),
            Err(fault) => Some(about(path, *fault)),
        });
        Self {
            complaints: complaints.collect(),
            modules,
        }
    }
}

fn about(path: &[u8], fault: Fault) -> String {
    format!("file {} {}", Printable(path), fault.predicate())
}

fn read<'a>(document: &'a Value, sources: &'a Sources, style: Style) -> Report<'a> {
    let signal = &document["signal"];
    let event = signal.is_object().then(|| Event {
        process: number(&document["pid"]),
        program: text(&document["program"]),
        time: number(&document["time"]),
        number: number(&signal["number"]),
        name: text(&signal["name"]),
        code: number(&signal["code"]),
        cause: text(&signal["cause"]),
        address: address(&signal["address"]),
        sender: signal.get("sender").map(number),
        is_fatal: signal["fatal"] == true,
    });
    let threads = items(&document["threads"]).iter();
    Report {
        event,
        details: read_details(document, sources, style),
        threads: threads.map(|it| read_thread(it, sources, style)).collect(),
        ..Report::default()
    }
}

fn read_details<'a>(document: &'a Value, sources: &'a Sources, style: Style) -> Details<'a> {
    let copy = |value: &Value| text(value).to_vec();
    let part = |key| Some(&document[key]).filter(|part: &&Value| part.is_object());
    let annotations = document["annotations"].as_object().into_iter().flatten();
    Details {
        message: copy(&document["message"]),
        exception: part("exception").map(|it| Exception {
            kind: copy(&it["type"]),
            what: copy(&it["what"]),
            thrown_at: (it.get("thrown_at")).map(|stack| read_thread(stack, sources, style)),
        }),
        access: copy(&document["signal"]["access"]),
        mapping: part("mapping").map(|it| Mapping {
            start: address(&it["start"]).unwrap_or(0),
            end: address(&it["end"]).unwrap_or(0),
            permissions: copy(&it["permissions"]),
            path: copy(&it["path"]),
            file_offset: address(&it["offset"]).unwrap_or(0),
        }),
        system_call: part("system_call").map(|it| SystemCall {
            number: number(&it["number"]),
            name: copy(&it["name"]),
        }),
        registers: read_registers(&document["registers"]),
        annotations: annotations
            .map(|(key, value)| (key.as_str().into(), copy(value)))
            .collect(),
    }
}

/// An object has no order, so they get that of the processor which has most of them.
fn read_registers(registers: &Value) -> Vec<(Vec<u8>, u64)> {
    let shared = |names: &&str| {
        names
            .split(' ')
            .filter(|&name| registers.get(name).is_some())
            .count()
    };
    let usual = REGISTER_NAMES
        .into_iter()
        .max_by_key(shared)
        .unwrap_or_default()
        .split(' ');
    let all = registers.as_object().into_iter().flatten();
    let others = all
        .map(|(name, _)| name.as_str())
        .filter(|name| usual.clone().all(|it| it != *name));
    (usual.clone().chain(others))
        .filter_map(|name| Some((name.into(), address(&registers[name])?)))
        .collect()
}

fn read_thread<'a>(thread: &'a Value, sources: &'a Sources, style: Style) -> Thread<'a> {
    let (mut folder, mut inlined) = (RecursionFolder::keeping_all(style.format), Vec::new());
    for entry in items(&thread["frames"]) {
        let function = text(&entry["function"]);
        let call = Call {
            function,
            symbol: entry.get("symbol").map_or(function, text),
            file: text(&entry["file"]),
            line: number(&entry["line"]),
            column: number(&entry["column"]),
        };
        if entry["inlined"] == true {
            inlined.push(call);
            continue;
        }
        let source = sources.modules.get(&key(entry));
        let build_id = source.map_or(&[][..], |source| &source.build_id);
        folder.push(Frame {
            place: address(&entry["offset"]).map(|offset| ModuleAddress {
                module: key(entry).0,
                build_id,
                offset,
            }),
            inlined: core::mem::take(&mut inlined),
            call,
            ..Frame::new(
                number(&entry["index"]),
                address(&entry["address"]).unwrap_or(0),
                entry["exact"] == true,
                entry["signal_trampoline"] == true,
            )
        });
    }
    let mut frames = folder.finish();
    // What was text has its recursion folded. In other formats those frames are left out.
    for entry in items(&thread["frames"])
        .iter()
        .filter(|_| style.format == Format::Text)
    {
        let (period, times) = (number(&entry["repeat"][0]), number(&entry["repeat"][1]));
        if period > 0
            && let Ok(at) = frames.binary_search_by_key(&number(&entry["index"]), |it| it.index)
            && period <= at + 1
        {
            frames[at].repeat = Some(Repeat { period, times });
        }
    }
    Thread {
        id: number(&thread["id"]),
        name: text(&thread["name"])
            .iter()
            .copied()
            .take(tasks::Name::new().capacity())
            .collect(),
        frames,
        ending: Ending::of_word(text(&thread["end"])),
    }
}

/// Names that the report has stay, unless the files here say more.
fn complete<'a>(report: &mut Report<'a>, document: &'a Value, sources: &'a Sources, style: Style) {
    let by_build: BTreeMap<_, _> = sources
        .modules
        .iter()
        .map(|(key, source)| ((key.0, &source.build_id[..]), source))
        .collect();
    let source = |place: ModuleAddress| {
        Some((
            &by_build.get(&(place.module, place.build_id))?.module,
            place.offset,
        ))
    };
    let knowledge = |frame: &Frame| {
        (
            frame.call.line != 0,
            !frame.call.function.is_empty(),
            frame.inlined.len(),
        )
    };
    let mut lacking = Vec::new();
    for thread in report.stacks_mut() {
        for frame in &mut thread.frames {
            if let Some((Ok(module), offset)) = frame.place.and_then(source) {
                let mut named = Frame {
                    inlined: Vec::new(),
                    ..frame.clone()
                };
                naming::name_in(&mut named, Process::Other, Some(module), offset);
                if knowledge(&named) > knowledge(frame) {
                    *frame = named;
                }
            }
        }
        if !style.keeps_start_up {
            start_up::trim(thread);
        }
        let lacks_line = |frame: &&Frame| frame.call.line == 0 && !frame.is_trampoline;
        lacking.extend(
            thread
                .frames
                .iter()
                .filter(lacks_line)
                .filter_map(|frame| frame.place.and_then(source)),
        );
    }
    sources
        .complaints
        .iter()
        .for_each(|note| report.note(note.as_bytes()));
    for (module, offset) in lacking {
        match module {
            Ok(module) => naming::explain(report, module, offset),
            Err(note) => report.note(note.as_bytes()),
        }
    }
    // The other notes are about files as they were then.
    if items(&document["notes"])
        .iter()
        .any(|note| text(note) == THREADS_MISSING)
    {
        report.note(THREADS_MISSING);
    }
}

fn key(frame: &Value) -> (&[u8], &[u8]) {
    (text(&frame["module"]), text(&frame["build_id"]))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &[u8] {
    value.as_str().unwrap_or_default().as_bytes()
}

fn number<T: TryFrom<i64> + Default>(value: &Value) -> T {
    value
        .as_i64()
        .and_then(|number| number.try_into().ok())
        .unwrap_or_default()
}
