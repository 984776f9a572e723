//! The names of the kernel's functions.

use crate::files::hexadecimal;
use outwards::Printable;
use std::ops::Range;
use std::{env, fs};

const RECORDED_NAME: &[u8] = b"[kernel.kallsyms]";

/// The kernel that was sampled.
pub struct Kernel {
    is_running: bool,
    build_id: Vec<u8>,
    /// A symbol and its address then, since each boot moves the kernel.
    anchor: Option<(Vec<u8>, u64)>,
}

#[derive(Default)]
pub struct Symbols {
    text: Vec<u8>,
    /// Addresses in rising order, and where in the text their names are.
    starts: Vec<(u64, Range<usize>)>,
    /// From then to now.
    shift: u64,
}

impl Kernel {
    pub fn running() -> Self {
        Self {
            is_running: true,
            build_id: Vec::new(),
            anchor: None,
        }
    }

    /// It is known by its build id, or else by its release.
    pub fn recorded(build_id: Option<&[u8]>, release: Option<&str>) -> Self {
        let own_release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let is_running = match (build_id, fs::read("/sys/kernel/notes")) {
            (Some(id @ [_, ..]), Ok(notes)) => notes.windows(id.len()).any(|it| it == id),
            _ => release == Some(own_release.trim()),
        };
        Self {
            is_running,
            build_id: build_id.unwrap_or_default().into(),
            anchor: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// perf records the kernel as `[kernel.kallsyms]_text`, with that symbol's address as its offset.
    pub fn note_mapping(&mut self, path: &[u8], offset: u64) {
        if let Some(symbol) = path.strip_prefix(RECORDED_NAME).filter(|_| offset != 0) {
            self.anchor = Some((symbol.into(), offset));
        }
    }

    /// From the running kernel, or else from the copy in perf's cache.
    pub fn symbols(&self) -> Symbols {
        let cached = || {
            let id = hexadecimal(&self.build_id);
            fs::read(env::home_dir()?.join(format!(".debug/[kernel.kallsyms]/{id}/kallsyms"))).ok()
        };
        let own = self.is_running.then(|| fs::read("/proc/kallsyms").ok());
        let parse = |text| Symbols::parse(text, self.anchor.as_ref());
        (own.flatten().and_then(parse).or_else(|| parse(cached()?))).unwrap_or_default()
    }
}

impl Symbols {
    /// Each line has an address, a type, a name and maybe a module. `None` if the addresses are hidden.
    fn parse(text: Vec<u8>, anchor: Option<&(Vec<u8>, u64)>) -> Option<Self> {
        let (mut starts, mut shift) = (Vec::new(), 0);
        for line in str::from_utf8(&text).ok()?.lines() {
            let mut fields = line.split_ascii_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok()?;
            let (kind, name) = (fields.next()?, fields.next()?);
            if let Some((_, then)) = anchor.filter(|it| it.0 == name.as_bytes()) {
                shift = address.wrapping_sub(*then);
            }
            if address != 0 && matches!(kind, "t" | "T" | "w" | "W") {
                let at = name.as_ptr().addr() - text.as_ptr().addr();
                starts.push((address, at..at + name.len()));
            }
        }
        starts.sort_by_key(|it| it.0);
        (!starts.is_empty()).then_some(Self {
            text,
            starts,
            shift,
        })
    }

    pub fn name(&self, address: u64) -> Option<String> {
        /// The table has no sizes, and does not list all code.
        const LARGEST_FUNCTION: u64 = 1 << 20;
        let address = address.wrapping_add(self.shift);
        let after = self.starts.partition_point(|it| it.0 <= address);
        let (start, name) = &self.starts[after.checked_sub(1)?];
        (address - start < LARGEST_FUNCTION)
            .then(|| Printable(&self.text[name.clone()]).to_string())
    }
}
