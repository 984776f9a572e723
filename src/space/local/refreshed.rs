//! Modules that `dlopen` brought, as of the last snapshot. They stand in for `_dl_find_object`
//! where the C library lacks it.

use super::image::Loaded;
use super::startup;
use crate::space::Module;
use crate::sys::probe::{is_page_readable, page_start};
use crate::sys::published::Published;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Default)]
struct Snapshot {
    turn: usize,
    modules: Vec<Module>,
}

static SNAPSHOT: Published<Snapshot> = Published::new();

/// Drawn before a snapshot is taken, so that an older one never replaces a newer.
pub fn next_turn() -> usize {
    static TURNS: AtomicUsize = AtomicUsize::new(0);
    TURNS.fetch_add(1, SeqCst)
}

/// `None` if memory is exhausted.
pub fn publish(turn: usize, mut modules: Vec<Module>) -> Option<()> {
    modules.retain(|module| startup::module(module.span().address).is_none());
    if modules.is_empty() && SNAPSHOT.read(|_| Some(())).is_none() {
        return Some(());
    }
    let replace = |snapshot: &mut Snapshot| {
        if turn >= snapshot.turn {
            *snapshot = Snapshot { turn, modules };
        }
    };
    SNAPSHOT.update(replace).then_some(())
}

#[cold]
pub fn module(address: u64) -> Option<Module> {
    let owner = |snapshot: &Snapshot| snapshot.modules.iter().find(|it| it.owns(address)).copied();
    // musl never unloads.
    SNAPSHOT
        .read(owner)
        .filter(|module| cfg!(target_env = "musl") || is_still_loaded(module))
}

fn is_still_loaded(module: &Module) -> bool {
    let span = module.span();
    let loaded = Loaded {
        path: module.image.path(),
        bias: module.bias,
        start: page_start(span.address),
        dynamic: module
            .image
            .layout
            .dynamic
            .map_or(0, |it| it.address.wrapping_add(module.bias)),
        is_program: false,
    };
    is_page_readable(loaded.start)
        && is_page_readable(span.end() - 1)
        && loaded.has_layout_of(module.image)
}
