//! A Haskell stack: chunks in the heap, each full of frames that info tables describe.
//!
//! The numbers are those of GHC's `ClosureTypes.h`, `Closures.h` and `TSO.h`.
//! A runtime with other ones fails the checks here, which ends the trace.

use super::abi::WORD;
use crate::arch::x86_64::X86_64;
use crate::space::{Module, Space, read_number, read_word};

const RET_BCO: u32 = 29;
const RET_SMALL: u32 = 30;
const RET_BIG: u32 = 31;
const RET_FUN: u32 = 32;
const UPDATE_FRAME: u32 = 33;
const CATCH_FRAME: u32 = 34;
const UNDERFLOW_FRAME: u32 = 35;
const STOP_FRAME: u32 = 36;
const THREAD: u32 = 52;
const STACK: u32 = 53;
const ATOMICALLY_FRAME: u32 = 55;
const CATCH_RETRY_FRAME: u32 = 56;
const CATCH_STM_FRAME: u32 = 57;
const ANNOTATION_FRAME: u32 = 65;

/// In a profiling build, each object has two more words after its info pointer. The fields here are
/// given without them.
const PROFILING: u64 = 2 * WORD;
/// Where a thread has its innermost stack object.
const STACK_FIELD: u64 = 24;
/// A stack object has its info pointer, its size in words, its saved pointer and then the frames.
const SIZE_FIELD: u64 = 8;
const POINTER_FIELD: u64 = 16;
const HEADER: u64 = 24;
/// `SpLim` leaves this much of a chunk in reserve.
const RESERVE: u64 = 21 * WORD;
/// Where a bytecode object has the size of its frame's bitmap.
const BYTECODE_BITMAP: u64 = 40;

/// How many words of a function's own frame and arguments are searched for the next frame.
const LARGEST_OWN_FRAME: usize = 1024;
/// A chain of this many frames is no accident, even if the chunk's end is still further off.
const CONVINCING_CHAIN: usize = 32;

/// The 16 bytes before an info pointer.
struct InfoTable {
    layout: u64,
    kind: u32,
}

impl InfoTable {
    fn before(space: &mut dyn Space, pointer: u64) -> Option<Self> {
        let alignment = |module: &Module| match module.layout().machine {
            object::elf::EM_AARCH64 => 4,
            _ => WORD,
        };
        let module = space.loaded_module(pointer).filter(|module| {
            pointer.is_multiple_of(alignment(module)) && module.has_code_at(pointer)
        })?;
        let mut bytes = [0; 16];
        let is_whole = module.read(pointer.wrapping_sub(16), &mut bytes) == bytes.len();
        let table = u128::from_le_bytes(bytes);
        is_whole.then_some(Self {
            layout: table as u64,
            kind: (table >> 64) as u32,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Chunk {
    end: u64,
    /// 0, or [`PROFILING`].
    shift: u64,
}

/// What lies beyond a frame.
pub enum Next {
    Frame(u64),
    /// The stack goes on in this object.
    Chunk(u64),
    /// The thread began here.
    Stop,
}

impl Chunk {
    /// What a frame keeps of its chunk, which is never 0.
    pub fn pack(self) -> u64 {
        self.end | (self.shift / PROFILING)
    }

    pub fn unpack(packed: u64) -> Self {
        Self {
            end: packed & !1,
            shift: (packed & 1) * PROFILING,
        }
    }

    /// The chunk that `SpLim` and `Sp` point into, and the stack pointer that was last saved in it.
    pub fn with_limit(space: &mut dyn Space, limit: u64, sp: u64) -> Option<(Self, u64)> {
        let start = limit.checked_sub(RESERVE)?;
        let found = [0, PROFILING]
            .into_iter()
            .find_map(|shift| Self::of_object(space, start.checked_sub(HEADER + shift)?, shift));
        found.filter(|(chunk, _)| (start..chunk.end).contains(&sp))
    }

    /// The innermost chunk of a thread that is not running, and its stack pointer.
    pub fn of_thread(space: &mut dyn Space, thread: u64) -> Option<(Self, u64)> {
        Self::check_kind(space, thread, THREAD)?;
        [0, PROFILING].into_iter().find_map(|shift| {
            let object = read_word::<X86_64>(space, thread.checked_add(STACK_FIELD + shift)?)?;
            Self::of_object(space, object, shift)
        })
    }

    /// The chunk to which this one's last frame leads, and its stack pointer.
    pub fn outer(self, space: &mut dyn Space, object: u64) -> Option<(Self, u64)> {
        Self::of_object(space, object, self.shift)
    }

    fn check_kind(space: &mut dyn Space, object: u64, kind: u32) -> Option<()> {
        let info = read_word::<X86_64>(space, object).filter(|_| object.is_multiple_of(WORD))?;
        (InfoTable::before(space, info)?.kind == kind).then_some(())
    }

    fn of_object(space: &mut dyn Space, object: u64, shift: u64) -> Option<(Self, u64)> {
        Self::check_kind(space, object, STACK)?;
        let start = object.checked_add(HEADER + shift)?;
        let size = read_number::<X86_64>(space, object + shift + SIZE_FIELD, 4)?;
        let end = start.checked_add(size * WORD)?;
        let saved = read_word::<X86_64>(space, object + shift + POINTER_FIELD)?;
        (start..=end)
            .contains(&saved)
            .then_some((Self { end, shift }, saved))
    }

    /// The return address in `slot`, if a well-formed frame begins there.
    pub fn return_address(self, space: &mut dyn Space, slot: u64) -> Option<u64> {
        self.after(space, slot)?;
        read_word::<X86_64>(space, slot)
    }

    /// What follows the frame in `slot`. The last frame of a chunk, and only that, leads out of it.
    pub fn after(self, space: &mut dyn Space, slot: u64) -> Option<Next> {
        let room = Some(self.end.checked_sub(slot)? / WORD).filter(|&room| room > 0)?;
        let address = read_word::<X86_64>(space, slot)?;
        let table = InfoTable::before(space, address)?;
        let mut first_field = || read_word::<X86_64>(space, slot + WORD);
        let fields = match table.kind {
            STOP_FRAME => return (room == 1 + self.shift / WORD).then_some(Next::Stop),
            UNDERFLOW_FRAME => return first_field().filter(|_| room == 2).map(Next::Chunk),
            RET_SMALL | UPDATE_FRAME | CATCH_FRAME | ATOMICALLY_FRAME | CATCH_RETRY_FRAME
            | CATCH_STM_FRAME | ANNOTATION_FRAME => table.layout & 63,
            RET_FUN => first_field()?.checked_add(2)?,
            RET_BCO => {
                let bitmap = first_field()?.checked_add(BYTECODE_BITMAP + self.shift)?;
                read_word::<X86_64>(space, bitmap)?.checked_add(1)?
            }
            RET_BIG => {
                let mut size = [0; 8];
                let bitmap = address.wrapping_add_signed((table.layout as i32).into());
                (space.read_code(bitmap, &mut size) == size.len())
                    .then(|| u64::from_le_bytes(size))?
            }
            _ => return None,
        };
        (fields < room.saturating_sub(1)).then(|| Next::Frame(slot + (1 + fields) * WORD))
    }

    /// The lowest slot from `sp` up that `is_wanted` and begins a chain of frames. Unused slots of
    /// a frame may hold old return addresses, so one frame alone shows nothing.
    pub fn first_frame(
        self,
        space: &mut dyn Space,
        sp: u64,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let (mut slot, mut searched) = (sp, 0);
        while slot < self.end && searched < LARGEST_OWN_FRAME {
            let begins_chain = self.begins_chain(space, slot);
            if begins_chain && is_wanted(slot) {
                return Some(slot);
            }
            slot = match begins_chain.then(|| self.after(space, slot)).flatten() {
                Some(Next::Frame(next)) => next,
                _ => slot.checked_add(WORD)?,
            };
            searched += 1;
        }
        None
    }

    fn begins_chain(self, space: &mut dyn Space, mut slot: u64) -> bool {
        for _ in 0..CONVINCING_CHAIN {
            match self.after(space, slot) {
                Some(Next::Frame(next)) => slot = next,
                last => return last.is_some(),
            }
        }
        true
    }
}
