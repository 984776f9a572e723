//! Reads a JSON report back, and names its frames from the files that are at hand now.

use super::escape::Printable;
use super::fold::RecursionFolder;
use super::formats::{self, json::VERSION};
use super::model::{Call, Ending, Event, Frame, ModuleAddress, Report, THREADS_MISSING, Thread};
use super::print::{Style, print};
use super::{naming, start_up};
use crate::elf::{Fault, Session};
use crate::error::Error;
use crate::space::Module;
use crate::space::foreign::{Root, module_of_file};
use crate::symbols::Process;
use crate::sys::tasks;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_int;
use serde_json::Value;

/// A thousand threads with a hundred frames each take half of this.
const LARGEST: usize = 64 << 20;

/// `files` are programs, libraries or their debug files, to try before the usual places.
pub fn print_stored(
    json: &[u8],
    files: &mut dyn Iterator<Item = &[u8]>,
    style: Style,
    descriptor: c_int,
) -> Result<(), Error> {
    if json.len() > LARGEST {
        return Err(Error::NotReport);
    }
    print(descriptor, &mut |output| {
        let document: Value = serde_json::from_slice(json).map_err(|_| Error::NotReport)?;
        match document["version"].as_u64() {
            Some(1..=VERSION) => {}
            Some(_) => return Err(Error::ReportVersion),
            None => return Err(Error::NotReport),
        }
        let sources = Sources::find(&document, files).ok_or(Error::NotReport)?;
        let mut report = read(&document, &sources, style).ok_or(Error::NotReport)?;
        complete(&mut report, &document, &sources, style);
        formats::write(&report, style.format, descriptor, output);
        Ok(())
    })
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
    fn find(document: &'a Value, files: &mut dyn Iterator<Item = &[u8]>) -> Option<Self> {
        let root = Root::new(&Session::new()?, c"").ok()?;
        let open = |path, build_id: &[u8]| module_of_file(path, build_id, &root);
        let given: Vec<_> = files.map(|path| (path, open(path, b""))).collect();
        let mut modules = BTreeMap::new();
        for frame in items(&document["threads"])
            .iter()
            .flat_map(|thread| items(&thread["frames"]))
        {
            let key @ (path, hex) = key(frame);
            if modules.contains_key(&key) {
                continue;
            }
            let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
            let build_id = hex.chunks(2).map(byte).collect::<Option<Vec<u8>>>()?;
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
                None => open(path, &build_id).map_err(|fault| about(path, fault)),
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
        Some(Self {
            complaints: complaints.collect(),
            modules,
        })
    }
}

fn about(path: &[u8], fault: Fault) -> String {
    format!("file {} {}", Printable(path), fault.predicate())
}

fn read<'a>(document: &'a Value, sources: &'a Sources, style: Style) -> Option<Report<'a>> {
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
    let threads = document["threads"]
        .as_array()?
        .iter()
        .map(|thread| read_thread(thread, sources, style));
    Some(Report {
        event,
        threads: threads.collect::<Option<_>>()?,
        ..Report::default()
    })
}

fn read_thread<'a>(thread: &'a Value, sources: &'a Sources, style: Style) -> Option<Thread<'a>> {
    let (mut folder, mut inlined) = (RecursionFolder::keeping_all(style.format), Vec::new());
    for entry in thread["frames"].as_array()? {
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
        let build_id = &sources.modules.get(&key(entry))?.build_id;
        let (index, is_trampoline) = (
            entry["index"].as_i64()?.try_into().ok()?,
            entry["signal_trampoline"] == true,
        );
        folder.push(Frame {
            place: address(&entry["offset"]).map(|offset| ModuleAddress {
                module: key(entry).0,
                build_id,
                offset,
            }),
            inlined: core::mem::take(&mut inlined),
            call,
            ..Frame::new(
                index,
                address(&entry["address"])?,
                entry["exact"] == true,
                is_trampoline,
            )
        });
    }
    Some(Thread {
        id: number(&thread["id"]),
        name: text(&thread["name"])
            .iter()
            .copied()
            .take(tasks::Name::new().capacity())
            .collect(),
        frames: folder.finish(),
        ending: Ending::of_word(text(&thread["end"])),
    })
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
    for thread in &mut report.threads {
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

fn address(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}
