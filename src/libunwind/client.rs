//! A target's memory and procedures, as the engine asks for them.

use super::abi::{NO_INFO, Outcome, ProcedureInfo, Word, outcome};
use super::target::Target;
use super::{dynamic, procedures};
use outwards::internals::elf::Extent;
use outwards::internals::space::accessors::{Accessed, Client, RuleLocation};

impl Target {
    /// The target as the engine sees it.
    pub fn view(&self) -> Accessed<'_> {
        Accessed::new(self, self.space.cache())
    }

    /// Asks `find_proc_info` about `address`, and then the target's list of generated code.
    pub fn procedure(&self, address: u64, needs_rules: bool) -> Outcome<ProcedureInfo> {
        /// The client may write the member that [`ProcedureInfo`] leaves out.
        #[repr(C)]
        #[derive(Default)]
        struct Whole(ProcedureInfo, [Word; 2]);

        let mut whole = Whole::default();
        let info = (&raw mut whole).cast();
        let found = self.accessors().find_proc_info.map_or(NO_INFO, |find| {
            // SAFETY: see `new`.
            unsafe {
                find(
                    self.space.handle(),
                    address as Word,
                    info,
                    needs_rules.into(),
                    self.argument,
                )
            }
        });
        match outcome(found) {
            Err(NO_INFO) => dynamic::procedure(self, address, needs_rules),
            found => found.map(|()| whole.0),
        }
    }
}

impl Client for Target {
    fn word(&self, address: u64) -> Outcome<u64> {
        self.access_memory(address, None).map(|word| word as u64)
    }

    fn function(&self, address: u64) -> Outcome<Option<(Extent, RuleLocation)>> {
        let info = match self.procedure(address, true) {
            Err(NO_INFO) => return Ok(None),
            info => info?,
        };
        let code = Extent {
            address: info.start as u64,
            size: info.end.saturating_sub(info.start) as u64,
        };
        // SAFETY: the accessor passes on what one of our searches wrote.
        Ok(unsafe { procedures::rule_location(&info) }.map(|place| (code, place)))
    }
}
