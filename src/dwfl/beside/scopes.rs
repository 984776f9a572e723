//! `dwarf_getscopes` and `dwarf_getscopes_die`, for which libdw walks a whole unit each time. The
//! threads of a process mostly wait in the same few places, so its answers are remembered.
//!
//! They are kept as offsets under the file's build id, so we need not hear of the end of a `Dwarf`.

use super::table::TryLock;
use crate::dwfl::elfutils::{Elf, Real, call};
use crate::dwfl::handle::Pointer;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::hash::BuildHasher;
use core::ptr::{null, null_mut};
use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

/// With more, it starts again.
const MOST_ANSWERS: usize = 20_000;

/// `Dwarf_Die`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Die {
    bytes: Pointer,
    unit: Pointer,
    private: [usize; 2],
}

#[derive(PartialEq, Eq, Hash)]
struct Question {
    /// A hash of the build id.
    build: u64,
    /// Two files of one build may have different debug information, as after `dwz`.
    bytes: usize,
    offset: u64,
    address: Option<u64>,
}

#[derive(Clone, Copy)]
struct Place {
    /// Whether it is in the supplementary file.
    is_shared: bool,
    offset: u64,
}

static ANSWERS: TryLock<HashMap<Question, Vec<Place>, FxBuildHasher>> =
    TryLock::new(HashMap::with_hasher(FxBuildHasher));

/// A `Dwarf`.
#[derive(Clone, Copy)]
struct Dwarf(Real);

impl Dwarf {
    fn of(libdw: Real, die: &Die) -> Option<Self> {
        let pointer = call!(libdw.copy, dwarf_cu_getdwarf(die.unit) -> Pointer)?;
        libdw.sibling(pointer).map(Self)
    }

    fn offset_of(self, die: &Die) -> Option<u64> {
        call!(self.0.copy, dwarf_dieoffset(core::ptr::from_ref(die)) -> u64)
    }

    /// `None` if the file has no build id, or has addresses that change with each report.
    fn question(self, die: &Die, address: Option<u64>) -> Option<Question> {
        let (Real { copy, pointer }, mut id) = (self.0, null::<u8>());
        let elf = self
            .0
            .sibling(call!(copy, dwarf_getelf(pointer) -> Pointer)?)?;
        if Elf(elf).header()?.e_type == libc::ET_REL {
            return None;
        }
        let size = call!(copy, dwelf_elf_gnu_build_id(elf.pointer, &raw mut id) -> isize)?;
        let size = usize::try_from(size).ok().filter(|&size| size > 0)?;
        Some(Question {
            // SAFETY: libdw has that many bytes there.
            build: FxBuildHasher.hash_one(unsafe { core::slice::from_raw_parts(id, size) }),
            bytes: die.bytes.addr(),
            offset: self.offset_of(die)?,
            address,
        })
    }

    fn die_at(self, Place { is_shared, offset }: Place) -> Option<Die> {
        let (Real { copy, mut pointer }, mut die) =
            (self.0, core::mem::MaybeUninit::<Die>::uninit());
        if is_shared {
            pointer = call!(copy, dwarf_getalt(pointer) -> Pointer)?;
        }
        let found = call!(copy, dwarf_offdie(pointer, offset, die.as_mut_ptr()) -> *const Die)?;
        // SAFETY: libdw has filled the room, or gives null.
        unsafe { found.as_ref() }.copied()
    }

    fn place_of(self, die: &Die) -> Option<Place> {
        let place = Place {
            is_shared: Self::of(self.0, die)?.0.pointer != self.0.pointer,
            offset: self.offset_of(die)?,
        };
        (self.die_at(place)?.bytes == die.bytes).then_some(place)
    }

    /// An array from `malloc`, which the client frees.
    fn dies_at(self, places: &[Place]) -> Option<*mut Die> {
        // SAFETY: the block has room for each entry, and is freed only if it is not returned.
        unsafe {
            let all = libc::calloc(places.len(), size_of::<Die>()).cast::<Die>();
            let fill = |(index, &place)| self.die_at(place).map(|die| all.add(index).write(die));
            if all.is_null() || places.iter().enumerate().try_for_each(fill).is_none() {
                libc::free(all.cast());
                return None;
            }
            Some(all)
        }
    }
}

/// Gives the remembered answer, or else that of `ask`, which is libdw's call.
///
/// # Safety
/// `die` must be null or valid, and `scopes` writable.
unsafe fn scopes_of(
    die: *mut Die,
    address: Option<u64>,
    scopes: *mut *mut Die,
    ask: impl FnOnce(Real) -> Option<c_int>,
) -> Option<c_int> {
    let libdw = Real {
        copy: super::libdw(null_mut)?,
        pointer: die.cast(),
    };
    // SAFETY: the caller's promise.
    let asked = unsafe { die.as_ref() }.and_then(|die| {
        let dwarf = Dwarf::of(libdw, die)?;
        Some((dwarf, dwarf.question(die, address)?))
    });
    let Some((dwarf, question)) = asked else {
        return ask(libdw);
    };
    let known = ANSWERS.with(|answers| {
        let places = answers.get(&question)?;
        if !places.is_empty() {
            let all = dwarf.dies_at(places)?;
            // SAFETY: the caller's promise.
            unsafe { scopes.write(all) };
        }
        Some(places.len() as c_int)
    });
    known.flatten().or_else(|| {
        let count = ask(libdw)?;
        match count {
            ..0 => None,
            0 => remember(dwarf, question, &[]),
            // SAFETY: libdw has stored an array of that many.
            _ => remember(dwarf, question, unsafe {
                core::slice::from_raw_parts(*scopes, count as usize)
            }),
        };
        Some(count)
    })
}

fn remember(dwarf: Dwarf, question: Question, scopes: &[Die]) -> Option<()> {
    let mut places = Vec::new();
    places.try_reserve_exact(scopes.len()).ok()?;
    for scope in scopes {
        places.push(dwarf.place_of(scope)?);
    }
    ANSWERS.with(|answers| {
        if answers.len() >= MOST_ANSWERS {
            answers.clear();
        }
        if answers.try_reserve(1).is_ok() {
            answers.insert(question, places);
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dwarf_getscopes(
    unit: *mut Die,
    address: u64,
    scopes: *mut *mut Die,
) -> c_int {
    let ask = |libdw: Real| call!(libdw.copy, dwarf_getscopes(unit, address, scopes) -> c_int);
    // SAFETY: the client gives an entry or null, and a place for the result.
    unsafe { scopes_of(unit, Some(address), scopes, ask) }.unwrap_or(-1)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dwarf_getscopes_die(die: *mut Die, scopes: *mut *mut Die) -> c_int {
    let ask = |libdw: Real| call!(libdw.copy, dwarf_getscopes_die(die, scopes) -> c_int);
    // SAFETY: as above.
    unsafe { scopes_of(die, None, scopes, ask) }.unwrap_or(-1)
}
