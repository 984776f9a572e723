//! Finds the unwinder that would have had a call if this library were not there.
//!
//! One that the program started with comes before any plugin's in every lookup, so it has all
//! calls. Otherwise each plugin may bring its own, and the call itself must tell whose it is.
//! The loader is the last resort, since a thread may throw while another holds the loader's lock.

use super::definitions::{Definitions, Name};
use super::{call_sites, llvm};
use crate::library::{Library, next_definition};
use crate::loader::leads_here;
use arrayvec::ArrayVec;
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::Host;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::report::crash::imports;
use outwards::internals::space::{Local, Space, local, read_word};
use outwards::internals::sys::Once;
use outwards::internals::sys::heap::try_box;
use outwards::internals::unwind::{Cursor, Frame};

/// An accessor is called within a few frames of its context's.
const DEEPEST_CONTEXT: usize = 256;
const LIBGCC: &CStr = c"libgcc_s.so.1";

#[derive(Clone, Copy)]
pub struct Unwinder {
    definitions: &'static Definitions,
    /// 0 if the definitions are run-time addresses, in a library that stays loaded.
    bias: usize,
}

/// Calls the unwinder's function of some name. `None` if it has none.
macro_rules! forward {
    ($unwinder:expr, $name:expr, fn($($argument:ident: $type:ty),*) -> $result:ty) => {
        $unwinder.function($name).map(|address| {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: every definition of the name has this type, and the client's promises hold.
            unsafe { core::mem::transmute::<usize, Function>(address)($($argument),*) }
        })
    };
}
pub(super) use forward;

/// What has been found for the calls that come from one image.
#[derive(Default)]
struct Bindings {
    exported: Definitions,
    accessors: Once<Definitions>,
    registration: Once<Definitions>,
}

/// The definition of `name` that understands `context`, for the call that returns to `site`. A
/// module binds to one unwinder, so the answer is kept for that call's other contexts.
///
/// # Safety
/// `context` must be null or some unwinder's.
#[inline(never)]
pub unsafe fn accessor_for(site: usize, context: *mut c_void, name: Name) -> Option<usize> {
    if context.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    let (function, may_unload) = match unsafe { llvm::missing_accessor(context, name) } {
        Some(function) => (function, false),
        None => {
            let unwinder =
                Unwinder::following(name).or_else(|| Unwinder::of_plugin(context, name))?;
            if matches!(name, Name::GetGr | Name::SetGr) {
                unwinder.prepare();
            }
            (unwinder.function(name)?, unwinder.bias != 0)
        }
    };
    if let Some(witness) = witness(site as u64, function as u64, may_unload) {
        // SAFETY: the word is in the client, or in a module that stays.
        unsafe { call_sites::remember(site, name, function, witness) };
    }
    Some(function)
}

/// A word that stays the same only while the module around `site` is bound to that of `function`.
fn witness(site: u64, function: u64, may_unload: bool) -> Option<usize> {
    /// The link-time addresses of an image's slots for calls that only an unwinder serves.
    struct Imports(ArrayVec<u64, 2>);

    let own_word = function as usize & !(size_of::<usize>() - 1);
    if is_startup(function) {
        return Some(own_word);
    }
    let mut space = Local::new();
    let (client, unwinder) = (space.loaded_module(site)?, space.loaded_module(function)?);
    let imports = client.image().attached(|| {
        let names = [Name::RaiseException.symbol(), c"_Unwind_Resume"];
        let slots = imports::slots(&client, &names);
        Some(Imports(slots.take(names.len()).collect()))
    })?;
    let mut slots = imports
        .0
        .iter()
        .map(|slot| slot.wrapping_add(client.bias()));
    let is_bound =
        |&slot: &u64| read_word::<Host>(&mut space, slot).is_some_and(|it| unwinder.owns(it));
    (slots.find(is_bound).map(|slot| slot as usize))
        .or((!may_unload || client.owns(function)).then_some(own_word))
}

impl Unwinder {
    #[inline]
    pub fn function(self, name: Name) -> Option<usize> {
        Some(self.definitions.get(name)?.wrapping_add(self.bias))
    }

    /// libgcc learns the sizes of registers when it begins its first walk, and aborts if it is given another
    /// copy's context before. With us in front of it, it may never begin one.
    fn prepare(self) {
        type Callback = extern "C" fn(*mut c_void, usize) -> c_int;
        extern "C" fn stop(_: *mut c_void, _: usize) -> c_int {
            const END_OF_STACK: c_int = 5;
            END_OF_STACK
        }
        let (callback, none) = (stop as Callback, 0);
        forward!(
            self,
            Name::Backtrace,
            fn(callback: Callback, none: usize) -> c_int
        );
    }

    /// The first definitions after ours among the start-up modules, if `name` has one.
    #[inline]
    pub fn following(name: Name) -> Option<Self> {
        static FOLLOWING: Once<Definitions> = Once::new();
        #[cold]
        fn search() -> Option<&'static Definitions> {
            local::set_up();
            let modules = local::startup_modules()?;
            let rest = modules.iter().skip_while(|module| !leads_here(module));
            let found = try_box(Definitions::first_among(rest.filter(|it| !leads_here(it))))?;
            Some(FOLLOWING.get_or_init(|| found))
        }
        Self::having(name, FOLLOWING.get().or_else(search)?, 0)
    }

    /// The unwinder that made `context`, which it did in one of its own frames.
    #[inline(never)]
    fn of_plugin(context: *const c_void, name: Name) -> Option<Self> {
        let maker = owner_of(context as usize) as u64;
        let slot = |bindings: &'static Bindings| &bindings.accessors;
        Self::bound_from(maker, name, slot, libc::RTLD_NOLOAD)
    }

    /// The unwinder that must hear of the calling client's tables. With `may_load` that is libgcc
    /// if there is no other, since code that throws through the frames may come later.
    pub fn of_client(name: Name, may_load: bool) -> Option<Self> {
        Self::following(name).or_else(|| {
            let slot = |bindings: &'static Bindings| &bindings.registration;
            let flags = if may_load { 0 } else { libc::RTLD_NOLOAD };
            Self::bound_from(owner_of(0) as u64, name, slot, flags)
        })
    }

    #[inline]
    fn having(name: Name, definitions: &'static Definitions, bias: usize) -> Option<Self> {
        definitions.get(name).map(|_| Self { definitions, bias })
    }

    /// The module around `code` if it is an unwinder itself, or else the one that it would bind to.
    #[inline(never)]
    fn bound_from(
        code: u64,
        name: Name,
        slot: fn(&'static Bindings) -> &'static Once<Definitions>,
        libgcc_flags: c_int,
    ) -> Option<Self> {
        static OUTSIDE_MODULES: Once<Bindings> = Once::new();
        let module = local::loaded_module(code);
        let bindings = match module {
            Some(module) => module.image().attached(|| {
                Some(Bindings {
                    exported: Definitions::exported_by(module),
                    ..Bindings::default()
                })
            }),
            None => OUTSIDE_MODULES
                .get_or_try_init(|| try_box(Bindings::default()).ok_or(()))
                .ok(),
        }?;
        module
            .filter(|_| bindings.exported.get(Name::RaiseException).is_some())
            .and_then(|module| Self::having(name, &bindings.exported, module.bias() as usize))
            .or_else(|| {
                let ask = || ask_loader(code, name, libgcc_flags);
                let found = slot(bindings).get_or_try_init(|| ask().and_then(try_box).ok_or(()));
                Self::having(name, found.ok()?, 0)
            })
    }
}

fn is_startup(address: u64) -> bool {
    local::startup_modules().is_some_and(|all| all.iter().any(|module| module.owns(address)))
}

naked! {
    /// An instruction of the function whose frame holds `variable`, or else of the client that
    /// called this library.
    extern "C" fn owner_of(variable: usize) -> usize {
        with_caller!(search_frames)
    }
}

extern "C" fn search_frames(caller: &Caller, variable: usize) -> usize {
    let mut space = Local::new();
    let mut cursor = Cursor::<Host>::new(Frame::new(caller.registers(), false));
    if let Some(ours) = local::loaded_module(caller.ip()) {
        cursor.leave(&mut space, ours);
    }
    let client = cursor.position();
    for _ in 0..DEEPEST_CONTEXT {
        let inner = cursor.position();
        if (variable as u64) < inner.sp || cursor.step(&mut space).is_err() {
            break;
        }
        if (variable as u64) < cursor.position().sp {
            return inner.instruction() as usize;
        }
    }
    client.instruction() as usize
}

/// Looks in the global scope, among the dependencies of the module around `code`, and in libgcc.
/// The library that it finds stays loaded.
#[cold]
fn ask_loader(code: u64, name: Name, libgcc_flags: c_int) -> Option<Definitions> {
    let among_dependencies = || Library::around(code as usize)?.find(name.symbol());
    let in_libgcc = || Library::open(LIBGCC, libgcc_flags);
    let library = next_definition(name.symbol())
        .or_else(|| (!is_startup(code)).then(among_dependencies)?)
        .and_then(Library::around)
        .or_else(in_libgcc)?;
    let definitions = Definitions::new(|symbol| library.find(symbol).unwrap_or(0));
    core::mem::forget(library);
    Some(definitions)
}
