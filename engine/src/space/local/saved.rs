//! Lets a stored frame remember its module, which may be unloaded before the frame is named.

use super::loads::{Certainty, Load, LoadId};
use super::{late, module};
use crate::space::Module;

/// The modules from `dlopen` that a walk has entered.
#[derive(Clone, Copy)]
pub(super) struct EnteredModules {
    last: Option<&'static Load>,
    /// All their code lies from the first address up to the second.
    bounds: (usize, usize),
}

impl EnteredModules {
    pub const NONE: Self = Self {
        last: None,
        bounds: (usize::MAX, 0),
    };

    #[inline]
    pub fn add(&mut self, load: &'static Load) {
        let span = load.span();
        self.last = Some(load);
        self.bounds.0 = self.bounds.0.min(span.address as usize);
        self.bounds.1 = self.bounds.1.max(span.end() as usize);
    }

    /// Gives the id for each address of the walk. `None` if they would all be 0.
    #[inline]
    pub fn ids(&self) -> Option<impl FnMut(u64) -> LoadId + use<>> {
        let (mut recent, (start, end)) = (self.last?.if_numbered(), self.bounds);
        Some(move |address| {
            if !(start as u64..end as u64).contains(&address) {
                return LoadId::default();
            }
            if !recent.is_some_and(|load| load.span().contains(address)) {
                recent = late::known_load(address, Certainty::File);
            }
            recent.map(Load::id).unwrap_or_default()
        })
    }
}

/// The module that owned `address` when a frame was stored with `id`. One that has been unloaded
/// since is read from its file. Without an id, it is the module that is there now.
#[inline]
pub fn module_of_frame(id: LoadId, address: u64) -> Option<&'static Module> {
    let now = module(address);
    let then = (id != LoadId::default()).then(|| Load::with_id(id, address));
    match then.flatten() {
        Some(then) if !now.is_some_and(|now| then.is_of(now)) => Some(then.unloaded()),
        _ => now,
    }
}
