//! Modules that `dlopen` brought, as of the last snapshot. They stand in for `_dl_find_object`
//! where the C library lacks it.

use super::image::Loaded;
use super::loads::{Certainty, Load};
use super::startup;
use crate::space::Module;
use crate::sys::probe::{is_page_readable, page_start};
use crate::sys::published::Published;
use alloc::vec::Vec;
use core::num::NonZeroUsize;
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
pub fn load(address: u64, certainty: Certainty) -> Option<&'static Load> {
    let owner = |snapshot: &Snapshot| snapshot.modules.iter().find(|it| it.owns(address)).cloned();
    let module = SNAPSHOT.read(owner)?;
    let (span, dynamic) = (module.span(), module.layout().dynamic);
    let loaded = Loaded {
        path: module.path().as_ptr(),
        bias: module.bias(),
        start: page_start(span.address),
        dynamic: dynamic.map_or(0, |it| it.address.wrapping_add(module.bias())),
        is_program: false,
        // musl never unloads.
        serial: NonZeroUsize::new(span.address as usize).filter(|_| cfg!(target_env = "musl")),
    };
    let is_mapped = || is_page_readable(loaded.start) && is_page_readable(span.end() - 1);
    (loaded.serial.is_some() || is_mapped())
        .then(|| Load::of(&loaded, certainty))?
        .filter(|load| load.module().build_id() == module.build_id())
}
