//! `__register_frame` and its relatives. Each table is recorded for traces, and passed on to the
//! program's own unwinder for exceptions.

use super::definitions::Name;
use super::unwinder::{Unwinder, forward};
use core::cell::{Cell, RefCell};
use core::ffi::c_void;
use hashbrown::HashMap;
use outwards::internals::arch::Host;
use outwards::internals::elf::Extent;
use outwards::internals::elf::frames::Bases;
use outwards::internals::space::generated::{self, Code};
use outwards::internals::space::{Local, Record, Space, read_word};
use outwards::internals::sys::lock::Lock;
use outwards::internals::sys::side_stack;
use outwards::internals::unwind::registration;
use rustc_hash::FxBuildHasher;

type Pointer = *mut c_void;

static STATE: Lock<State> = Lock::new(State {
    in_progress: Cell::new(None),
    told: RefCell::new(HashMap::with_hasher(FxBuildHasher)),
});

struct State {
    /// The unwinder that is being called. libgcc's functions call one another, and so us again.
    in_progress: Cell<Option<Unwinder>>,
    /// Who heard of each address, and how often. libgcc aborts if it is asked to remove a table
    /// that it does not know.
    told: RefCell<HashMap<u64, (Unwinder, usize), FxBuildHasher>>,
}

impl State {
    fn call<R>(&self, unwinder: Unwinder, call: impl FnOnce(Unwinder) -> Option<R>) -> Option<R> {
        let outer = self.in_progress.replace(Some(unwinder));
        let result = call(unwinder);
        self.in_progress.set(outer);
        result
    }

    /// The unwinder to tell of `address`: the same as before, if it is registered already.
    fn note(&self, address: u64, unwinder: Unwinder) -> Option<Unwinder> {
        let mut told = self.told.try_borrow_mut().ok()?;
        told.try_reserve(1).ok()?;
        let (unwinder, count) = told.entry(address).or_insert((unwinder, 0));
        *count += 1;
        Some(*unwinder)
    }

    fn forget(&self, address: u64) -> Option<Unwinder> {
        let mut told = self.told.try_borrow_mut().ok()?;
        let (unwinder, count) = told.remove(&address)?;
        if count > 1 && told.try_reserve(1).is_ok() {
            told.insert(address, (unwinder, count - 1));
        }
        Some(unwinder)
    }
}

/// The unwinder whose function is calling us back, if that is what this call is.
fn calling_back() -> Option<Unwinder> {
    STATE.if_held(|state| state.in_progress.get())?
}

/// What a registered address points to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Table,
    /// Pointers to tables, up to a null one.
    List,
}

fn register(
    name: Name,
    start: Pointer,
    form: Form,
    bases: Bases,
    tell: &dyn Fn(Unwinder) -> Option<()>,
) -> Option<()> {
    if let Some(unwinder) = calling_back() {
        return tell(unwinder);
    }
    let start = start as usize as u64;
    // The start-up code of some toolchains registers each module, if it finds the function.
    let is_known = form == Form::Table && is_module_table(start);
    let unwinder = Unwinder::of_client(name, !is_known);
    if !is_known {
        let is_llvm = unwinder.is_some_and(|it| it.function(Name::LlvmAddFde).is_some());
        let copy = || {
            let mut code = Code::default();
            code.bases = bases;
            match form {
                Form::Table => copy_table(&mut code, start, is_llvm),
                Form::List => copy_list(&mut code, start),
            }
            code
        };
        if let Some(code) = side_stack::run(copy) {
            registration::register(start, &code);
        }
    }
    STATE.with(|state| state.call(state.note(start, unwinder?)?, tell))
}

fn deregister<R>(name: Name, start: Pointer, tell: impl Fn(Unwinder) -> Option<R>) -> Option<R> {
    if let Some(unwinder) = calling_back() {
        return tell(unwinder);
    }
    let start = start as usize as u64;
    registration::remove(start);
    STATE.with(|state| {
        let unwinder = state.forget(start).or_else(|| Unwinder::following(name))?;
        state.call(unwinder, tell)
    })
}

fn is_module_table(address: u64) -> bool {
    Local::new().module(address).is_some_and(|module| {
        let table = side_stack::run(|| module.section_extent(".eh_frame").ok()?).flatten();
        table.is_some_and(|(start, size)| {
            let extent = Extent {
                address: start,
                size: size as u64,
            };
            extent.contains(module.link_address(address))
        })
    })
}

/// libgcc takes everything up to the table's end. LLVM's libunwind takes one FDE a call, and some
/// programs call libgcc in that way too, which must not cost a copy of the table for each.
fn copy_table(code: &mut Code, mut start: u64, is_llvm: bool) {
    let mut memory = Local::new();
    let first = Record::copy::<Host>(start, &mut |address, into| memory.read(address, into));
    if let Some(fde) = first.filter(|record| record.cie_address.is_some()) {
        start += fde.bytes.len() as u64;
        code.add_table(fde.address, start);
        let is_repeated = |function: Extent| {
            let known = generated::function(function.address);
            known.is_some_and(|known| known.fde.fde.address == fde.address)
        };
        if is_llvm || code.functions().any(is_repeated) {
            return;
        }
    }
    code.add_table(start, u64::MAX);
}

fn copy_list(code: &mut Code, start: u64) {
    let mut memory = Local::new();
    let tables = (start..u64::MAX)
        .step_by(size_of::<Pointer>())
        .map_while(|address| read_word::<Host>(&mut memory, address).filter(|&table| table != 0));
    for table in tables {
        code.add_table(table, u64::MAX);
    }
}

macro_rules! registering {
    ($name:expr, $form:expr, fn $symbol:ident($start:ident $(, $object:ident $(, $text:ident, $data:ident)?)?)) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $symbol(
            $start: Pointer $(, $object: Pointer $(, $text: Pointer, $data: Pointer)?)?
        ) {
            let given = [Bases::NONE $($(, Bases { text: $text as usize as u64, data: $data as usize as u64 })?)?];
            register($name, $start, $form, given[given.len() - 1], &|unwinder| forward!(
                unwinder,
                $name,
                fn($start: Pointer $(, $object: Pointer $(, $text: Pointer, $data: Pointer)?)?) -> ()
            ));
        }
    };
}

registering!(Name::Register, Form::Table, fn __register_frame(start));
registering!(Name::RegisterInfo, Form::Table, fn __register_frame_info(start, object));
registering!(Name::RegisterInfoBases, Form::Table, fn __register_frame_info_bases(start, object, text, data));
registering!(Name::RegisterTable, Form::List, fn __register_frame_table(start));
registering!(Name::RegisterInfoTable, Form::List, fn __register_frame_info_table(start, object));
registering!(Name::RegisterInfoTableBases, Form::List, fn __register_frame_info_table_bases(start, object, text, data));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __deregister_frame(start: Pointer) {
    let name = Name::Deregister;
    deregister(name, start, |it| {
        forward!(it, name, fn(start: Pointer) -> ())
    });
}

/// Returns the object that the registration gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __deregister_frame_info(start: Pointer) -> Pointer {
    deregister_object(Name::DeregisterInfo, start)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __deregister_frame_info_bases(start: Pointer) -> Pointer {
    deregister_object(Name::DeregisterInfoBases, start)
}

fn deregister_object(name: Name, start: Pointer) -> Pointer {
    let tell = |unwinder: Unwinder| forward!(unwinder, name, fn(start: Pointer) -> Pointer);
    deregister(name, start, tell).unwrap_or_default()
}
