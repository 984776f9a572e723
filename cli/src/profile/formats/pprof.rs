//! pprof's format: the messages of its `profile.proto`, in gzip. Text is an index into the string
//! table, and ids count from 1.

use crate::profile;
use anyhow::Result;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use std::io::Write;
use std::time::SystemTime;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comment: Vec<u64>,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "3")]
    system_name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

pub fn write<'a>(profile: &'a profile::Profile, out: &mut dyn Write) -> Result<()> {
    let (summary, mut strings) = (profile.summary(), IndexSet::from([String::new()]));
    let mut text = |text: &str| {
        let known = strings.get_index_of(text);
        known.unwrap_or_else(|| strings.insert_full(text.into()).0) as u64
    };
    let mut result = Profile::default();

    // pprof takes the first mapping for the program.
    let mut modules: IndexSet<&'a profile::Module> = IndexSet::new();
    let all = profile
        .sites
        .iter()
        .filter_map(|site| site.module.as_deref());
    modules.extend(
        all.clone()
            .filter(|it| !it.name().contains(".so") && it.path.starts_with('/')),
    );
    modules.extend(all);
    result
        .mapping
        .extend((1..).zip(&modules).map(|(id, module)| Mapping {
            id,
            memory_limit: i64::MAX.cast_unsigned(),
            filename: text(&module.path),
            build_id: text(&module.build_id),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        }));

    let mut functions = IndexSet::new();
    for (id, site) in (1..).zip(&profile.sites) {
        let line = |call: &profile::Call| {
            // pprof shortens a name that equals its system name, as if that were C++.
            let symbol = if call.symbol == call.function {
                ""
            } else {
                &call.symbol
            };
            let function = [&call.function, symbol, &call.file].map(&mut text);
            Line {
                function_id: functions.insert_full(function).0 as u64 + 1,
                line: call.line.into(),
            }
        };
        let mapping = site
            .module
            .as_deref()
            .and_then(|it| modules.get_index_of(it));
        result.location.push(Location {
            id,
            mapping_id: mapping.map_or(0, |index| index as u64 + 1),
            address: site.address,
            line: site.calls.iter().map(line).collect(),
        });
    }
    let function = |(id, [name, system_name, filename]): (u64, [u64; 3])| Function {
        id,
        name,
        system_name,
        filename,
    };
    result.function.extend((1..).zip(functions).map(function));

    let mut weight = 0u64;
    for stack in &profile.stacks {
        let label = |(key, name): (&str, &String)| Label {
            key: text(key),
            text: text(name),
        };
        weight = weight.saturating_add(stack.tally.weight);
        result.sample.push(Sample {
            location_id: stack.sites.iter().map(|&it| u64::from(it) + 1).collect(),
            value: vec![stack.tally.samples, stack.tally.weight],
            label: [
                ("process", &stack.task.process),
                ("thread", &stack.task.thread),
            ]
            .map(label)
            .into(),
        });
    }

    let event = match profile.event.is_clock {
        true => ("cpu", "nanoseconds"),
        false => (profile.event.name.as_str(), "count"),
    };
    let [samples, event] = [("samples", "count"), event].map(|(kind, unit)| ValueType {
        kind: text(kind),
        unit: text(unit),
    });
    (result.sample_type, result.period_type) = (vec![samples, event], Some(event));
    result.period = weight / profile.samples().max(1);
    result.comment.push(text(&summary));
    let since_1970 = profile.start.duration_since(SystemTime::UNIX_EPOCH);
    result.time_nanos = since_1970.unwrap_or_default().as_nanos() as u64;
    result.duration_nanos = profile.duration.as_nanos() as u64;
    result.string_table = strings.into_iter().collect();

    let mut gzip = GzEncoder::new(out, flate2::Compression::fast());
    gzip.write_all(&result.encode_to_vec())?;
    gzip.finish()?;
    Ok(())
}
