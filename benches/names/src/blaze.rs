//! What `name.c` does, through blazesym's call for many addresses.

use std::io::{BufWriter, Result, Write, stdin, stdout};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};

pub fn name(file: &str) -> Result<()> {
    let parse = |line: String| u64::from_str_radix(&line[2..], 16).expect("an address");
    let addresses: Vec<_> = stdin().lines().map_while(Result::ok).map(parse).collect();
    let (symbolizer, source) = (Symbolizer::new(), Source::Elf(Elf::new(file)));
    let answers = symbolizer.symbolize(&source, Input::VirtOffset(&addresses));
    let mut out = BufWriter::with_capacity(1 << 16, stdout().lock());
    for symbol in answers.expect("names").iter().filter_map(|it| it.as_sym()) {
        let inlined = symbol
            .inlined
            .iter()
            .map(|it| (&it.name, it.code_info.as_ref()));
        for (name, source) in inlined.chain([(&symbol.name, symbol.code_info.as_deref())]) {
            let file = source
                .map(|it| it.file.to_string_lossy())
                .unwrap_or_default();
            writeln!(
                out,
                "{name}\n{file}:{}",
                source.and_then(|it| it.line).unwrap_or(0)
            )?;
        }
    }
    out.flush()
}
