//! Folded stacks, and the flame graph that is drawn from them.

use crate::profile::Profile;
use anyhow::Result;
use inferno::flamegraph::{self, Options};
use std::collections::BTreeMap;
use std::io::Write;

/// Each stack from its thread's name inwards, with its number of samples.
fn fold(profile: &Profile, push: fn(&mut String, &str)) -> BTreeMap<String, u64> {
    let (mut lines, mut line) = (BTreeMap::<String, u64>::new(), String::new());
    for stack in &profile.stacks {
        line.clear();
        push(&mut line, &stack.task.thread);
        for (call, _) in profile.calls(stack) {
            line.push(';');
            push(&mut line, &call.function);
        }
        match lines.get_mut(&line) {
            Some(count) => *count += stack.tally.samples,
            None => drop(lines.insert(line.clone(), stack.tally.samples)),
        }
    }
    lines
}

/// A semicolon would part a name in two, so it becomes a colon, as with stackcollapse-perf.pl.
fn push_name(line: &mut String, name: &str) {
    match name.contains(';') {
        true => line.push_str(&name.replace(';', ":")),
        false => line.push_str(name),
    }
}

pub fn folded(profile: &Profile, out: &mut dyn Write) -> Result<()> {
    for (line, count) in fold(profile, push_name) {
        writeln!(out, "{line} {count}")?;
    }
    Ok(())
}

pub fn graph(profile: &Profile, out: &mut dyn Write) -> Result<()> {
    let lines = fold(profile, |line, name| {
        let start = line.len();
        push_name(line, name);
        // The renderer would take these for a comment and for a second count, and XML has no U+FFFF.
        let last = name.rsplit(' ').next().unwrap_or_default();
        let is_count =
            name.contains(' ') && last.chars().all(|it| it.is_ascii_digit() || it == '.');
        if is_count || name.starts_with("# ") || name.contains(['\u{fffe}', '\u{ffff}']) {
            let name = line
                .split_off(start)
                .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            line.push_str(&name.replace(' ', "\u{a0}"));
        }
    });
    let mut lines: Vec<_> = lines
        .into_iter()
        .map(|(line, count)| format!("{line} {count}"))
        .collect();
    if lines.is_empty() {
        lines.push("[no samples] 1".into());
    }
    let mut options = Options::default();
    options.title.clone_from(&profile.title);
    options.subtitle = Some(profile.summary());
    options.deterministic = true;
    Ok(flamegraph::from_lines(
        &mut options,
        lines.iter().map(String::as_str),
        out,
    )?)
}
