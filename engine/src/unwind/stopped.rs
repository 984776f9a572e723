//! Takes from a live process, while it stands still, all that later walks of its threads will read.

use super::{AnyCursor, Cursor, Frame, with_cursor};
use crate::arch::with_arch;
use crate::error::Error;
use crate::space::foreign::{Bytes, Captured, Mappings, Root, Snapshot};
use libc::pid_t;

/// A stack may go on in other memory, such as a signal stack or a Haskell heap. So each thread is
/// walked, and the capture keeps every page that this reads.
pub fn capture(pid: pid_t, root: Root) -> Result<(Captured, Mappings), Error> {
    Captured::take(pid, root, |process, mappings| {
        let processor = mappings.processor();
        for thread in (0..process.thread_count()).filter_map(|index| process.thread(index)) {
            let view = &mut Snapshot::new(mappings, processor, Bytes::default(), Some(process));
            let cursor = with_arch!(processor, |A| Cursor::new(Frame::new(
                thread.registers::<A>(),
                true
            ))
            .into());
            let Some::<AnyCursor>(mut cursor) = cursor else {
                return;
            };
            while cursor.step_by_rule(view).is_ok() {
                with_cursor!(&mut cursor, |cursor| _ = cursor.frame(view));
            }
        }
    })
}
