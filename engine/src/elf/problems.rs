//! What was missing or unreadable while a module was being named.

use alloc::ffi::CString;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Fault;
use crate::sys::{Once, side_stack};

/// One reason why names or lines are absent.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// [`Fault::Missing`] is the ordinary state of a stripped file; the rest deserve attention.
    pub fault: Fault,
    /// A sentence without a full stop. It may hold a path, so any byte can occur in it.
    pub message: &'a CStr,
}

/// The first few distinct problems of one module or file.
#[derive(Default)]
pub struct Problems {
    lasting: [Once<(Fault, CString)>; 8],
    was_exhausted: AtomicBool,
}

impl Problems {
    /// Records that `part` of the file at `path` is lost, and hands `fault` back.
    #[cold]
    pub fn note(&self, fault: Fault, part: &str, path: &[u8]) -> Fault {
        if fault == Fault::Exhausted {
            return fault;
        }
        side_stack::run(|| {
            let words = [
                part.as_bytes(),
                b" ",
                path,
                b" ",
                fault.predicate().as_bytes(),
            ];
            let message = CString::new(words.concat()).unwrap_or_default();
            let holds_message = |slot: &Once<(Fault, CString)>| {
                slot.get_or_init(|| (fault, message.clone()).into()).1 == message
            };
            self.lasting.iter().any(holds_message)
        });
        fault
    }

    /// Records that a lookup ended in [`Fault::Exhausted`].
    pub fn note_exhaustion(&self) {
        self.was_exhausted.store(true, Relaxed);
    }

    /// Exhaustion is listed once and then forgotten, since it passes.
    pub fn list(&self) -> impl Iterator<Item = Problem<'_>> {
        let exhaustion = self.was_exhausted.swap(false, Relaxed).then_some(Problem {
            fault: Fault::Exhausted,
            message: c"files could not be read for lack of memory or file descriptors",
        });
        let lasting = self.lasting.iter().map_while(Once::get);
        lasting
            .map(|(fault, message)| Problem {
                fault: *fault,
                message,
            })
            .chain(exhaustion)
    }
}
