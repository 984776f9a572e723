//! The functions in which most samples fell.

use crate::profile::{Kind, Profile};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io::Write;

#[derive(Default)]
struct Share {
    own: u64,
    with_callees: u64,
    /// The last stack that was counted, since recursion must not count twice.
    stack: Option<usize>,
}

pub fn write(profile: &Profile, count: usize, out: &mut dyn Write) -> Result<()> {
    let mut shares = FxHashMap::<_, Share>::default();
    for (index, stack) in profile.stacks.iter().enumerate() {
        let mut calls = profile.calls(stack).peekable();
        while let Some((call, site)) = calls.next() {
            let module = match (&site.module, site.kind) {
                (Some(module), _) => module.name(),
                (None, Kind::Kernel) => "[kernel]",
                (None, _) => "",
            };
            let share = shares.entry((call.function.as_str(), module)).or_default();
            if share.stack.replace(index) != Some(index) {
                share.with_callees += stack.tally.samples;
            }
            if calls.peek().is_none() {
                share.own += stack.tally.samples;
            }
        }
    }
    let mut rows = Vec::from_iter(shares);
    rows.sort_unstable_by_key(|(name, it)| (Reverse((it.own, it.with_callees)), *name));
    rows.truncate(count);
    let width = rows
        .iter()
        .map(|((_, module), _)| module.chars().count())
        .fold(6, usize::max);
    let total = profile.samples() as f64;
    writeln!(
        out,
        "  Self   Total  Samples  {:width$}  Function",
        "Module"
    )?;
    for ((function, module), share) in rows {
        let [own, all] = [share.own, share.with_callees].map(|it| 100.0 * it as f64 / total);
        writeln!(
            out,
            "{own:5.1}%  {all:5.1}%  {:7}  {module:width$}  {function}",
            share.own
        )?;
    }
    Ok(())
}
