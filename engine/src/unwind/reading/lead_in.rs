//! The straight run of instructions before an address.
//!
//! It tells what reading forwards cannot: that an epilogue has just run, which table a jump goes
//! through, how far the frame pointer is from the stack pointer.

use super::code::Code;
use super::path::{Path, PathHistory};
use crate::arch::effect::Flow;

/// How many bytes hold a long prologue, and how many a call with its target.
pub const LONG: u64 = 112;
pub const SHORT: u64 = 40;
/// Decoding that starts within an instruction falls into step within this many bytes.
pub const SETTLING: u64 = 24;

pub struct LeadIn {
    /// Starts at the address, and knows what the run tells.
    pub path: Path,
    /// Where the run's last branch goes when it is taken, if the frame has not changed since.
    pub other_way: Option<u64>,
    /// The start of the run's last instruction.
    pub last: Option<u64>,
}

/// Looks at `window` bytes.
pub fn before(code: &mut Code, address: u64, window: u64) -> LeadIn {
    let set = code.set;
    let start = boundary(code, address, window);
    let settled = address.saturating_sub(window - SETTLING);
    let mut run = Path::new(set, start);
    let (mut branch, mut last) = (None, None);
    let frame = |run: &Path| (run.machine.sp(), run.machine.get(set.frame_pointer));
    while run.at < address {
        let Some(instruction) = code.instruction(run.at) else {
            break;
        };
        last = Some(run.at);
        if run.at < settled {
            run.at += u64::from(instruction.length);
            continue;
        }
        run.execute(&instruction);
        match instruction.flow {
            Flow::Next | Flow::Idle | Flow::MayReturn(_) => {}
            Flow::Branch(target, _) => branch = Some((target, frame(&run))),
            // The call that `address` returns from.
            Flow::Call(_) if run.at == address => {}
            _ => (run, branch) = (Path::new(set, run.at), None),
        }
    }
    let other_way = branch
        .filter(|&(_, then)| then == frame(&run))
        .map(|(target, _)| target);
    let history = PathHistory {
        lowest: address,
        ..run.history
    };
    LeadIn {
        path: Path {
            machine: run.machine.restarted(),
            at: address,
            history,
        },
        other_way,
        last,
    }
}

/// The lowest address, at most `window` bytes back, from which instructions follow one another
/// up to `address` exactly.
pub fn boundary(code: &mut Code, address: u64, window: u64) -> u64 {
    let step = code.set.alignment.into();
    let mut start = code.readable_before(address, window);
    while start < address {
        let mut at = start;
        while at < address {
            let Some(instruction) = code.instruction(at) else {
                break;
            };
            at = at.saturating_add(instruction.length.into());
        }
        if at == address {
            return start;
        }
        // Starts before an undecodable spot mostly lead to it again. A run that steps over
        // `address` has been misled by data, which may end anywhere.
        start = if at < address {
            at
        } else {
            start + (address - start) / 4 / step * step
        };
        start = start.saturating_add(step);
    }
    address
}
