//! Finds the JSON reports in text as people keep it: indented, in an array, or within a log.

use super::formats::json::VERSION;
use crate::error::Error;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use serde_json::{Deserializer, Value};

/// A thousand threads with a hundred frames each take half of this.
const LARGEST: usize = 64 << 20;

/// Why some of the text of stored reports is refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// [`Error::NotReport`] or [`Error::ReportVersion`]
    pub error: Error,
    /// Counted from 1.
    pub line: usize,
    /// In bytes, counted from 1.
    pub column: usize,
    /// A sentence without a full stop.
    pub cause: String,
}

impl Refusal {
    pub(super) fn at(line: usize, cause: &str) -> Self {
        Self {
            error: Error::NotReport,
            line,
            column: 1,
            cause: cause.into(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "line {}, column {}: {}",
            self.line, self.column, self.cause
        )
    }
}

pub type Visitor<'a> = &'a mut dyn FnMut(Result<&Value, Refusal>);

/// Gives `visit` each report that is whole, and each refusal. Allocates.
pub fn for_each(text: &[u8], visit: Visitor) {
    if for_each_found(text, visit) == 0 {
        let expected =
            "no JSON object has a \"version\" and \"threads\", as those of OUTWARDS_FORMAT=json do";
        visit(Err(absence(text, expected)));
    }
}

/// Like [`for_each`], but has nothing against a text without reports. Gives the number of visits.
pub fn for_each_found(text: &[u8], visit: Visitor) -> usize {
    let decoded = from_utf16(text);
    let text = decoded.as_ref().map_or(text, String::as_bytes);
    let (mut places, mut count) = (Places::new(text), 0);
    scan(text, &mut |offset, found| {
        count += 1;
        visit(found.map_err(|(error, cause)| places.refusal(offset, error, cause)));
    });
    count
}

/// Why a text has no report.
pub fn absence(text: &[u8], otherwise: &str) -> Refusal {
    let cause = match text.trim_ascii() {
        b"" => "the text is empty",
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] => {
            "the text is compressed, and must be unpacked first"
        }
        _ => otherwise,
    };
    Refusal::at(1, cause)
}

/// Windows PowerShell saves a command's output so.
pub fn from_utf16(text: &[u8]) -> Option<String> {
    let (mark, rest) = text.split_first_chunk()?;
    let unit = match mark {
        [0xff, 0xfe] => u16::from_le_bytes,
        [0xfe, 0xff] => u16::from_be_bytes,
        _ => return None,
    };
    let characters = char::decode_utf16(rest.as_chunks().0.iter().map(|&pair| unit(pair)));
    Some(
        characters
            .map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect(),
    )
}

/// Turns offsets into lines and columns, in one pass if they rise.
struct Places<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
    column: usize,
}

impl<'a> Places<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
            column: 1,
        }
    }

    fn refusal(&mut self, offset: usize, error: Error, cause: String) -> Refusal {
        for &byte in self.text.get(self.offset..offset).unwrap_or_default() {
            (self.line, self.column) = match byte {
                b'\n' => (self.line + 1, 1),
                _ => (self.line, self.column + 1),
            };
            self.offset += 1;
        }
        Refusal {
            error,
            line: self.line,
            column: self.column,
            cause,
        }
    }
}

type Found<'a> = Result<&'a Value, (Error, String)>;

/// Tries each opening brace, and gives what it finds with its offset. No byte is parsed more than a
/// few times.
fn scan(text: &[u8], visit: &mut dyn FnMut(usize, Found)) {
    let mut next = 0;
    while let Some(skipped) = text[next..].iter().position(|&byte| byte == b'{') {
        let start = next + skipped;
        let rest = &text[start..text.len().min(start.saturating_add(LARGEST))];
        let parsed = parse(rest).or_else(|error| parse_indented(text, next, start).ok_or(error));
        let error = match parsed {
            Ok((value, length)) => {
                search(&value, &mut |found| visit(start, found));
                next = start + length;
                continue;
            }
            Err(error) => error,
        };
        let lines = rest.split_inclusive(|&byte| byte == b'\n');
        let before: usize = lines
            .take(error.line().saturating_sub(1))
            .map(<[u8]>::len)
            .sum();
        let at = before + error.column().saturating_sub(1);
        let mut length = if error.is_eof() {
            rest.len()
        } else {
            at.clamp(1, rest.len())
        };
        // An object on one line has not gone on in the next, which may hold a report.
        let parsed = &rest[..(length + 1).min(rest.len())];
        let cut = parsed
            .iter()
            .position(|&byte| byte == b'\n')
            .filter(|_| rest.starts_with(b"{\""));
        length = cut.unwrap_or(length);
        let has = |key: &[u8]| rest[..length].windows(key.len()).any(|it| it == key);
        // Anything else is a part of the log.
        if has(b"\"version\"") || has(b"\"frames\"") {
            let cause = match cut {
                None if error.is_eof() && rest.len() == LARGEST => {
                    "the report has more than 64 MiB".into()
                }
                None if !error.is_eof() => {
                    let cause = format!("the JSON is malformed: {error}");
                    cause.split(" at line ").next().unwrap_or_default().into()
                }
                _ => "the report is cut short".into(),
            };
            visit(start + length, Err((Error::NotReport, cause)));
        }
        next = start + length;
    }
}

/// The value with which the text starts, and its length.
fn parse(text: &[u8]) -> serde_json::Result<(Value, usize)> {
    let mut values = Deserializer::from_slice(text).into_iter();
    let value = values.next().transpose()?.unwrap_or_default();
    Ok((value, values.byte_offset()))
}

/// An indented object at `start`, all of whose lines have a log's prefix of the same length. The
/// first line begins at or after `from`.
fn parse_indented(text: &[u8], from: usize, start: usize) -> Option<(Value, usize)> {
    let margin = text[from..start]
        .rsplit(|&byte| byte == b'\n')
        .next()?
        .len();
    let rest = &text[start + 1..];
    let rest = rest.strip_prefix(b"\n").or(rest.strip_prefix(b"\r\n"))?;
    let (mut bare, mut length) = (Vec::from("{"), text.len() - start - rest.len());
    for line in rest.split_inclusive(|&byte| byte == b'\n') {
        let (prefix, content) = line.split_at_checked(margin).filter(|_| length < LARGEST)?;
        // Another object at this margin or further out would make the work quadratic.
        if prefix.contains(&b'{') || !matches!(content.first()?, b' ' | b'\t' | b'}') {
            return None;
        }
        bare.extend(content);
        length += line.len();
        if content.starts_with(b"}") {
            return Some((parse(&bare).ok()?.0, length - 1));
        }
    }
    None
}

/// Logs that are JSON themselves hold a report as a field, or as a string.
fn search(value: &Value, visit: &mut dyn FnMut(Found)) {
    let is_report = |fields: &serde_json::Map<_, _>| {
        let has_version = fields.get("version").is_some_and(Value::is_u64);
        let has_threads = fields.get("threads").is_some_and(Value::is_array);
        has_version && (has_threads || fields.contains_key("signal") || fields.len() == 1)
            || value["threads"][0].get("frames").is_some()
    };
    match value {
        Value::Object(fields) if is_report(fields) => visit(check(value).map(|()| value)),
        Value::Object(fields) => fields.values().for_each(|field| search(field, visit)),
        Value::Array(items) => items.iter().for_each(|item| search(item, visit)),
        Value::String(text) => scan(text.as_bytes(), &mut |_, found| visit(found)),
        _ => {}
    }
}

/// What a report cannot do without.
fn check(report: &Value) -> Result<(), (Error, String)> {
    let lacks = |path: String| {
        (
            Error::NotReport,
            format!("the report's {path} is missing or malformed"),
        )
    };
    match report["version"].as_u64() {
        Some(1..=VERSION) => {}
        Some(later @ 1..) => {
            let cause =
                format!("the report has version {later}, and needs a later version of outwards");
            return Err((Error::ReportVersion, cause));
        }
        _ => return Err(lacks("version".into())),
    }
    let threads = report["threads"]
        .as_array()
        .ok_or_else(|| lacks("threads".into()))?;
    for (thread, frames) in threads.iter().map(|it| it["frames"].as_array()).enumerate() {
        let frames = frames.ok_or_else(|| lacks(format!("threads[{thread}].frames")))?;
        for (at, frame) in frames.iter().enumerate() {
            let field = match () {
                () if frame["index"].as_i64().is_none_or(i64::is_negative) => "index",
                () if address(&frame["address"]).is_none() => "address",
                () if bytes(&frame["build_id"]).is_none() => "build_id",
                () => continue,
            };
            return Err(lacks(format!("threads[{thread}].frames[{at}].{field}")));
        }
    }
    Ok(())
}

pub fn address(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}

/// What a hexadecimal string stands for. There may be none.
pub fn bytes(value: &Value) -> Option<Vec<u8>> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    (value
        .as_str()
        .unwrap_or_default()
        .as_bytes()
        .chunks(2)
        .map(byte))
    .collect()
}
