//! Optimised Rust that is mostly inlined calls. It is looked at, never run.

use std::collections::BTreeMap;

#[unsafe(no_mangle)]
pub fn commonest(text: &str) -> String {
    let mut counts = BTreeMap::new();
    for word in text.split_whitespace().map(str::to_lowercase) {
        *counts.entry(word).or_insert(0_usize) += 1;
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    ranked.iter().map(|(word, _)| word.as_str()).collect()
}
