//! Code that a client's function supplies. Reading needs the side stack, where no such function
//! may run, so it works on copies and starts again each time that it has lacked one.

use super::code::ReadBytes;
use crate::space::Space;
use crate::sys::private::{Private, Vec};

const BLOCK: usize = 1024;
/// Past this many blocks, the rest of the code counts as unreadable.
const MOST_BLOCKS: usize = 32;

struct Block {
    start: u64,
    bytes: Vec<u8>,
}

/// Calls `job` until it has had all the bytes that it wants, and gives its last result.
#[inline(never)]
pub fn with_copies<R>(
    space: &mut dyn Space,
    job: &mut dyn FnMut(ReadBytes) -> Option<R>,
) -> Option<R> {
    let mut blocks = Vec::new_in(Private);
    blocks.try_reserve_exact(MOST_BLOCKS).ok()?;
    loop {
        let mut lacking = None;
        let result = job(&mut |address, into| copy(&blocks, address, into, &mut lacking));
        let Some(start) = lacking.filter(|_| blocks.len() < MOST_BLOCKS) else {
            return result;
        };
        let mut bytes = Vec::new_in(Private);
        bytes.try_reserve_exact(BLOCK).ok()?;
        bytes.resize(BLOCK, 0);
        let count = space.read_code(start, &mut bytes);
        bytes.truncate(count);
        blocks.push(Block { start, bytes });
    }
}

fn copy(blocks: &[Block], address: u64, into: &mut [u8], lacking: &mut Option<u64>) -> usize {
    let mut done = 0;
    while let Some(at) = address
        .checked_add(done as u64)
        .filter(|_| done < into.len())
    {
        let offset = at as usize % BLOCK;
        let start = at - offset as u64;
        let Some(block) = blocks.iter().find(|block| block.start == start) else {
            lacking.get_or_insert(start);
            break;
        };
        let Some(bytes @ [_, ..]) = block.bytes.get(offset..) else {
            break;
        };
        let count = bytes.len().min(into.len() - done);
        into[done..done + count].copy_from_slice(&bytes[..count]);
        done += count;
    }
    done
}
