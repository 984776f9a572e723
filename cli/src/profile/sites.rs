//! The distinct places in the code that samples have passed through.

use super::kernel::Symbols;
use super::{Call, Kind, Module, Site};
use crate::console::progress;
use crate::files::hexadecimal;
use indexmap::IndexSet;
use outwards::{AddressSpace, Frame, Location, Printable};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;

/// The outermost site of a stack that has not reached its true one.
pub const INCOMPLETE: u32 = 0;

pub type Space = Arc<RwLock<AddressSpace>>;

/// A module's sites are named at the end: reading debug information would hold a recording up.
pub struct Sites {
    keys: IndexSet<Key, FxBuildHasher>,
    /// By path and build id.
    modules: FxHashMap<Vec<u8>, Arc<Module>>,
    /// For each site in a module, a frame that is at it.
    frames: Vec<(u32, Space, Frame)>,
    problems: BTreeSet<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    InModule(Arc<Module>, u64),
    InKernel(u64),
    Named(Site),
}

fn text(text: Option<&CStr>) -> String {
    Printable(text.unwrap_or_default().to_bytes()).to_string()
}

fn bare(kind: Kind, name: String) -> Site {
    let call = Call {
        function: name,
        ..Call::default()
    };
    Site {
        kind,
        module: None,
        address: 0,
        calls: vec![call],
    }
}

/// Code without a name is called after its module.
fn calls(locations: &[Location], module: Option<&Module>) -> Vec<Call> {
    let unnamed = || {
        format!(
            "[{}]",
            module
                .map_or("unknown", Module::name)
                .trim_matches(['[', ']'])
        )
    };
    let call = |it: &Location| Call {
        function: it.function.map_or_else(unnamed, |name| text(Some(name))),
        symbol: text(it.symbol),
        file: text(it.file),
        line: it.line,
    };
    locations.iter().map(call).collect()
}

fn problem(locations: &[Location]) -> Option<String> {
    let unnamed = locations.iter().find(|it| it.function.is_none())?;
    Some(text(Some(unnamed.problem?)))
}

impl Sites {
    pub fn new() -> Self {
        let incomplete = Key::Named(bare(Kind::Native, "[incomplete]".into()));
        Self {
            keys: IndexSet::from_iter([incomplete]),
            modules: FxHashMap::default(),
            frames: Vec::new(),
            problems: BTreeSet::new(),
        }
    }

    pub fn in_kernel(&mut self, address: u64) -> u32 {
        self.keys.insert_full(Key::InKernel(address)).0 as u32
    }

    pub fn in_module(&mut self, info: outwards::ModuleInfo, space: &Space, frame: Frame) -> u32 {
        let build_id = info.build_id.unwrap_or_default();
        let identity = [info.path.unwrap_or_default().to_bytes_with_nul(), build_id].concat();
        let module = self.modules.entry(identity).or_insert_with(|| {
            let (path, build_id) = (text(info.path), hexadecimal(build_id));
            Arc::new(Module { path, build_id })
        });
        let (index, is_new) = self
            .keys
            .insert_full(Key::InModule(module.clone(), info.offset));
        if is_new {
            self.frames.push((index as u32, space.clone(), frame));
        }
        index as u32
    }

    /// Generated code is known by its names, since its addresses are used again.
    pub fn generated(&mut self, locations: &[Location]) -> u32 {
        self.problems.extend(problem(locations));
        let site = Site {
            kind: Kind::Generated,
            module: None,
            address: 0,
            calls: calls(locations, None),
        };
        self.keys.insert_full(Key::Named(site)).0 as u32
    }

    /// Names all sites, on so many threads. Also gives what has cost names.
    pub fn finish(
        mut self,
        threads: usize,
        kernel: impl Fn() -> Symbols,
    ) -> (Vec<Site>, Vec<String>) {
        let (mut symbols, mut sites) = (None, Vec::new());
        for key in self.keys {
            sites.push(match key {
                Key::Named(site) => site,
                Key::InKernel(address) => {
                    let name = symbols.get_or_insert_with(&kernel).name(address);
                    bare(Kind::Kernel, name.unwrap_or("[kernel]".into()))
                }
                Key::InModule(module, address) => Site {
                    kind: Kind::Native,
                    module: Some(module),
                    address,
                    calls: Vec::new(),
                },
            });
        }
        let bar = progress(
            "Naming frames {wide_bar} {pos}/{len}",
            Some(self.frames.len() as u64),
        );
        let (next, shared) = (
            AtomicUsize::new(0),
            Mutex::new((&mut sites, &mut self.problems)),
        );
        let work = || {
            while let Some((index, space, frame)) = self.frames.get(next.fetch_add(1, Relaxed)) {
                let space = space.read().unwrap();
                let locations: Vec<_> = space.lookup(*frame).collect();
                let (sites, problems) = &mut *shared.lock().unwrap();
                let site = &mut sites[*index as usize];
                site.calls = calls(&locations, site.module.as_deref());
                problems.extend(problem(&locations));
                bar.inc(1);
            }
        };
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        // Stripped files are the rule, and those of another build deserve attention.
        let mut problems = Vec::from_iter(self.problems);
        problems.sort_by_key(|it| it.starts_with("debug information"));
        (sites, problems)
    }
}
