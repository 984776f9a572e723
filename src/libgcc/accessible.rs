//! What the accessors ask of a context of ours, whether that is a trace's or a throw's.

use outwards::internals::arch::Slot;
use outwards::internals::elf::frames::Bases;

pub trait Accessible {
    fn ip(&self) -> u64;
    /// The context goes on describing the same frame.
    fn set_ip(&mut self, value: u64);
    fn is_exact(&self) -> bool;
    /// The canonical frame address of the frame that this one called.
    fn cfa(&mut self) -> u64;
    fn register(&mut self, slot: Slot) -> Option<u64>;
    fn set_register(&mut self, slot: Slot, value: u64);
    fn procedure_start(&mut self) -> Option<u64>;
    fn lsda(&mut self) -> Option<u64>;
    fn bases(&mut self) -> Bases;
}
