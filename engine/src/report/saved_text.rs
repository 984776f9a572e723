//! Reads reports in the text format back, as the JSON that says the same. Any line may stand behind
//! a log's prefix, so each is known by what it ends with.

use super::formats::THROWN_AT;
use super::model::{Ending, THREADS_MISSING};
use super::saved::{self, Refusal, Visitor};
use super::signals;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use serde_json::{Map, Value, json};

/// Threads that share a stack each get a copy of it, up to so many frames in a report.
const MOST_COPIED_FRAMES: usize = 1 << 18;

/// Gives `visit` each report in JSON, then each in text, and each refusal. Allocates.
pub fn for_each(text: &[u8], visit: Visitor) {
    let decoded = saved::from_utf16(text);
    let lines = decoded
        .as_deref()
        .map_or_else(|| String::from_utf8_lossy(text), Into::into);
    let mut count = saved::for_each_found(text, visit);
    let mut reader = Reader::default();
    let mut finish = |reader: Reader, line| {
        if let Some(outcome) = reader.finish(line) {
            count += 1;
            visit(outcome.as_ref().map_err(Refusal::clone));
        }
    };
    let mut number = 0;
    for line in lines.lines().map(without_colour) {
        number += 1;
        if reader.ends_before(&line) {
            finish(core::mem::take(&mut reader), number);
        }
        reader.read(&line);
    }
    finish(reader, number);
    if count == 0 {
        let expected = "there is no report in it, neither as JSON nor as text";
        visit(Err(saved::absence(text, expected)));
    }
}

fn without_colour(line: &str) -> String {
    let mut parts = line.trim_end().split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest));
    [first].into_iter().chain(rest).collect()
}

fn after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    Some(line.split_once(marker)?.1)
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

fn address(value: u64) -> Value {
    format!("{value:#x}").into()
}

/// The text before a closing `:NUMBER`, and that.
fn numbered(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

/// `Segmentation fault (SIGSEGV): address not mapped at 0x0`
fn heading(line: &str) -> Option<Value> {
    let (before, rest) = line.split_once(" (SIG")?;
    let (name, rest) = rest.split_once(')')?;
    let name = format!("SIG{name}");
    (before.ends_with(signals::description(name.as_bytes()))).then_some(())?;
    let number = signals::parse(name.as_bytes())?;
    let mut signal =
        json!({ "number": number, "name": name, "fatal": !signals::carries_on(number) });
    let mut cause = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(':')?
    };
    if let Some((rest, fault)) = cause
        .rsplit_once(" at ")
        .filter(|it| hexadecimal(it.1).is_some())
    {
        (cause, signal["address"]) = (rest, fault.into());
    } else if let Some(rest) = cause.strip_suffix(" by the process itself") {
        (cause, signal["sender"]) = (rest, true.into());
    } else if let Some((rest, sender)) = cause.rsplit_once(" by process ") {
        (cause, signal["sender"]) = (rest, sender.parse::<i32>().ok().into());
    }
    signal["cause"] = cause.trim().into();
    let mut codes = (0..=8).chain([libc::SI_TIMER, libc::SI_KERNEL]);
    signal["code"] = codes
        .find(|&it| signals::cause(number, it) == cause.trim())
        .into();
    Some(signal)
}

/// The ids and names of threads that have one stack.
type Members<'a> = Vec<(i32, &'a str)>;

/// `Thread 7 "a" of process 7 (/a):` or `Threads 8 9 "b", 10 "c" (3 with the same stack):`
fn members(line: &str) -> Option<(Members<'_>, Option<(i32, &str)>)> {
    let line = line.strip_suffix(':')?;
    let list = after(line, "Threads ").or(after(line, "Thread "))?;
    let (list, process) = match list.split_once("\" of process ") {
        Some((list, process)) => {
            let (id, program) = process.strip_suffix(')')?.split_once(" (")?;
            (list, Some((id.parse().ok()?, program)))
        }
        None => (list.rsplit_once('"')?.0, None),
    };
    let mut all = Vec::new();
    for alike in list.split("\", ") {
        let (ids, name) = alike.split_once(" \"")?;
        for id in ids.split(' ') {
            all.push((id.parse().ok()?, name));
        }
    }
    Some((all, process))
}

/// `#1  0x11cc  by_mass  at crash.c:20:35` gives its number, and its entry without an index.
fn frame(line: &str) -> Option<(u64, Value)> {
    line.match_indices('#').take(4).find_map(|(at, _)| {
        let (number, rest) = line[at + 1..].split_once("  ")?;
        let (place, rest) = rest.trim_start().split_once("  ")?;
        let (number, mut entry) = match place {
            "(inlined)" => (number.parse().ok()?, json!({ "inlined": true })),
            _ => (
                number.parse().ok()?,
                json!({ "address": address(hexadecimal(place)?) }),
            ),
        };
        let mut name = rest;
        if let Some((before, source)) = rest.split_once("  at ") {
            let (file, line, column) = match numbered(source).map(|it| (it, numbered(it.0))) {
                Some(((_, column), Some((file, line)))) => (file, line, column),
                Some(((file, line), None)) => (file, line, 0),
                None => (source, 0, 0),
            };
            (name, entry["file"], entry["line"]) = (before, file.into(), line.into());
            entry["column"] = column.into();
        } else if let Some((before, module)) = rest.split_once("  in ") {
            let (path, offset) = module.rsplit_once('+')?;
            (name, entry["module"], entry["offset"]) = (before, path.into(), offset.into());
        }
        match name.trim_end() {
            "??" => {}
            "<signal handler called>" => entry["signal_trampoline"] = true.into(),
            name => entry["function"] = name.into(),
        }
        Some((number, entry))
    })
}

/// `4 bytes into 0x1000-0x2000 r--p /a, file offset 0x4`
fn mapping(text: &str) -> Option<Value> {
    let mut words = text.splitn(6, ' ');
    let distance: u64 = words.next()?.parse().ok()?;
    let (start, end) = words.nth(2)?.split_once('-')?;
    let (permissions, rest) = (words.next()?, words.next().unwrap_or_default());
    let (path, offset) = match rest.rsplit_once(", file offset ") {
        Some((path, offset)) => (path, hexadecimal(offset)?.wrapping_sub(distance)),
        None => (rest, 0),
    };
    let offset = address(offset);
    Some(
        json!({ "start": start, "end": end, "permissions": permissions, "path": path, "offset": offset }),
    )
}

/// `2026-12-31T14:04:54Z` in seconds since 1970.
fn time(text: &str) -> Option<u64> {
    let fields = text.strip_suffix('Z')?.split(['-', 'T', ':']);
    let fields: Option<Vec<_>> = fields
        .map(|it| it.parse::<u16>().ok().map(u64::from))
        .collect();
    let [
        year @ 1970..=9999,
        month @ 1..=12,
        day,
        hour,
        minute,
        second,
    ] = fields?[..]
    else {
        return None;
    };
    // Counted from March, a year ends with its leap day.
    let (year, month) = (year - u64::from(month < 3), (month + 9) % 12);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(((days.checked_sub(719_469)? * 24 + hour) * 60 + minute) * 60 + second)
}

#[derive(Default)]
struct Stack {
    members: Vec<(i32, String)>,
    frames: Vec<Value>,
    /// Of the next frame.
    index: u64,
    end: Option<&'static str>,
    /// It is no thread's, but that of an exception's first throw.
    is_origin: bool,
}

#[derive(Default)]
struct Reader {
    fields: Map<String, Value>,
    stacks: Vec<Stack>,
    /// The build id and the bias of each path.
    builds: BTreeMap<String, (String, u64)>,
    is_in_registers: bool,
}

impl Reader {
    /// Whether the line begins another report.
    fn ends_before(&self, line: &str) -> bool {
        let has_frames = self.stacks.last().is_some_and(|it| !it.frames.is_empty());
        match frame(line) {
            Some((number, _)) => number == 0 && has_frames,
            None if heading(line).is_some() => true,
            // Only a report's first thread has a process.
            None => members(line).is_some_and(|(members, process)| {
                let first = self.stacks.first().map(|it| it.members[0].0);
                has_frames && (process.is_some() || first == Some(members[0].0))
            }),
        }
    }

    fn read(&mut self, line: &str) {
        let was_in_registers = core::mem::take(&mut self.is_in_registers);
        if let Some((_, entry)) = frame(line) {
            self.add_frame(entry);
        } else if let Some(signal) = heading(line) {
            self.fields.insert("signal".into(), signal);
        } else if let Some((members, process)) = members(line) {
            if let Some((id, program)) = process {
                self.fields.insert("pid".into(), id.into());
                self.fields.insert("program".into(), program.into());
            }
            self.stacks.push(Stack {
                members: members
                    .iter()
                    .map(|&(id, name)| (id, name.into()))
                    .collect(),
                ..Stack::default()
            });
        } else if self.fields.is_empty() && self.stacks.is_empty() {
            // It is a line of the log.
        } else if line.ends_with(THROWN_AT) && self.fields.contains_key("exception") {
            self.stacks.push(Stack {
                members: [(0, String::new())].into(),
                is_origin: true,
                ..Stack::default()
            });
        } else if line.ends_with("Registers:") || was_in_registers && self.add_registers(line) {
            self.is_in_registers = true;
        } else {
            self.add_remark(line).or_else(|| self.add_fact(line));
        }
    }

    fn add_frame(&mut self, mut entry: Value) {
        if self.stacks.is_empty() {
            self.stacks.push(Stack {
                members: [(0, String::new())].into(),
                ..Stack::default()
            });
        }
        if let Some(stack) = self.stacks.last_mut() {
            entry["index"] = stack.index.into();
            stack.index = stack
                .index
                .saturating_add(u64::from(entry["inlined"] != true));
            stack.frames.push(entry);
        }
    }

    fn add_registers(&mut self, line: &str) -> bool {
        let words: Vec<_> = line.split_whitespace().collect();
        let pairs = words.rchunks_exact(2).take(4);
        let pairs: Vec<_> = pairs
            .take_while(|pair| hexadecimal(pair[1]).is_some())
            .collect();
        for pair in &pairs {
            self.fields.entry("registers").or_insert(json!({}))[pair[0]] = pair[1].into();
        }
        !pairs.is_empty()
    }

    fn add_remark(&mut self, line: &str) -> Option<()> {
        let (remark, stack) = (line.rsplit_once("  ... ")?.1, self.stacks.last_mut()?);
        let words: Vec<_> = remark.split(' ').collect();
        let number = |word: &str| word.trim_start_matches('#').parse::<u64>().ok();
        let (lines, times) = match words[..] {
            [count, _, "left", "out"] => (0, number(count)?),
            ["frame", _, "repeats", times, ..] => (1, number(times)?),
            ["frames", first, "to", last, "repeat", times, ..] => (
                number(last)?.checked_sub(number(first)?)?.checked_add(1)?,
                number(times)?,
            ),
            _ => {
                stack.end =
                    Some(Ending::of_complaint(after(remark, "the trace ends here: ")?).word());
                return Some(());
            }
        };
        let cycle = stack.frames.iter().rev().take(lines.min(4096) as usize);
        let period = cycle.filter(|it| it["inlined"] != true).count() as u64;
        if period > 0 {
            stack.frames.last_mut()?["repeat"] = json!([period, times]);
        }
        stack.index = stack
            .index
            .saturating_add(times.saturating_mul(period.max(1)));
        Some(())
    }

    fn add_fact(&mut self, line: &str) -> Option<()> {
        const BEFORE_STACK: [&str; 3] = ["Message: ", "Uncaught exception: ", "System call: "];
        const AFTER: [&str; 6] = [
            "Access: ",
            "Mapping: ",
            "Annotation: ",
            "Time: ",
            "Build id: ",
            "note: ",
        ];
        let markers = if self.stacks.is_empty() {
            &BEFORE_STACK[..]
        } else {
            &AFTER
        };
        let found = markers
            .iter()
            .filter_map(|&marker| Some((line.find(marker)?, marker)));
        let (at, marker) = found.min()?;
        let text = &line[at + marker.len()..];
        let (key, value) = match marker {
            "Message: " => ("message", text.into()),
            "Uncaught exception: " => {
                let (kind, what) = text.split_once(": ").unwrap_or((text, ""));
                ("exception", json!({ "type": kind, "what": what }))
            }
            "System call: " => {
                let (name, number) = text
                    .trim_end_matches(')')
                    .split_once(" (")
                    .unwrap_or(("", text));
                (
                    "system_call",
                    json!({ "name": name, "number": number.parse::<i32>().ok()? }),
                )
            }
            "Mapping: " => ("mapping", mapping(text)?),
            "Time: " => ("time", time(text)?.into()),
            "note: " if text.as_bytes() == THREADS_MISSING => ("notes", json!([text])),
            "Access: " if matches!(text, "read" | "write" | "execute") => {
                self.fields.get_mut("signal")?["access"] = text.into();
                return Some(());
            }
            "Annotation: " => {
                let (key, value) = text.split_once('=')?;
                self.fields.entry("annotations").or_insert(json!({}))[key] = value.into();
                return Some(());
            }
            "Build id: " => {
                let (id, rest) = text.strip_suffix(')')?.split_once(' ')?;
                let (path, bias) = rest.rsplit_once(" (bias ")?;
                self.builds
                    .insert(path.into(), (id.into(), hexadecimal(bias)?));
                return Some(());
            }
            _ => return None,
        };
        // The log may go on with lines that look alike.
        self.fields.entry(key).or_insert(value);
        Some(())
    }

    /// Adds what the lines of frames do not say themselves.
    fn complete(&self, frames: &mut Vec<Value>) {
        while frames.pop_if(|it| it["inlined"] == true).is_some() {}
        let mut was_interrupted = !self.fields.is_empty();
        for entry in frames.iter_mut().filter(|it| it["inlined"] != true) {
            let is_trampoline = entry["signal_trampoline"] == true;
            let mut is_exact =
                core::mem::replace(&mut was_interrupted, is_trampoline) || is_trampoline;
            if let Some((id, bias)) = entry["module"].as_str().and_then(|it| self.builds.get(it)) {
                let looked_up = saved::address(&entry["offset"]).map(|it| it.wrapping_add(*bias));
                is_exact = looked_up == saved::address(&entry["address"]);
                entry["build_id"] = id.as_str().into();
            }
            entry["exact"] = is_exact.into();
        }
    }

    /// `None` if there was no stack. `line` is where the report has ended.
    fn finish(mut self, line: usize) -> Option<Result<Value, Refusal>> {
        let mut stacks = core::mem::take(&mut self.stacks);
        let refusal = |cause: &str| Some(Err(Refusal::at(line, cause)));
        if stacks.iter().all(|it| it.frames.is_empty()) {
            let has_begun = self.fields.contains_key("pid");
            return has_begun.then(|| refusal("the report is cut short"))?;
        }
        let copies = |it: &Stack| it.frames.len().saturating_mul(it.members.len() - 1);
        if stacks.iter().map(copies).fold(0, usize::saturating_add) > MOST_COPIED_FRAMES {
            return refusal("the report's threads share more than 262,144 frames");
        }
        let mut threads = Vec::new();
        for stack in &mut stacks {
            self.complete(&mut stack.frames);
            let end = stack.end.unwrap_or(Ending::WHOLE.word());
            for (id, name) in &stack.members {
                let thread = json!({ "id": id, "name": name, "frames": stack.frames, "end": end });
                match self.fields.get_mut("exception").filter(|_| stack.is_origin) {
                    Some(exception) => exception["thrown_at"] = thread,
                    None => threads.push(thread),
                }
            }
        }
        let mut report = Value::Object(self.fields);
        if report["signal"]["sender"] == true {
            report["signal"]["sender"] = report["pid"].clone();
        }
        report["threads"] = threads.into();
        Some(Ok(report))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::formats::date;
    use alloc::string::ToString;

    #[test]
    fn times_are_read_as_they_are_written() {
        let mut random = fastrand::Rng::with_seed(18);
        for seconds in (0..2000).map(|_| random.u64(1..1 << 33)) {
            assert_eq!(time(&date(seconds).unwrap().to_string()), Some(seconds));
        }
    }
}
