//! The copies of a library that the process has loaded, under whatever names. Plugins may each
//! bring their own, as Python's wheels do.

use crate::library::Library;
use crate::loader::first_definition;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::marker::PhantomData;
use core::ops::ControlFlow;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use outwards::internals::space::{Local, Module, Space};
use outwards::internals::sys::Once;
use outwards::internals::sys::heap::try_box;

/// How far up the stack a caller that has a copy is looked for.
const CALLERS: usize = 32;

pub trait Marker: Send + Sync + 'static {
    /// A function that every copy defines, and we do not.
    const NAME: &CStr;
}

/// One copy. Once found, it stays loaded.
pub struct Loaded {
    pub library: Library,
    /// Its place in the order of loading.
    pub number: usize,
    marker: usize,
    /// The loader binds every module that comes after it to this copy.
    is_global: bool,
    next: Once<Loaded>,
}

pub struct Copies<M> {
    /// A list that ends at the first global copy.
    first: Once<Loaded>,
    /// What [`load_count`] was when the list was last made complete.
    loads: AtomicUsize,
    last_chosen: AtomicUsize,
    marker: PhantomData<M>,
}

impl<M: Marker> Copies<M> {
    pub const fn new() -> Self {
        Self {
            first: Once::new(),
            loads: AtomicUsize::new(0),
            last_chosen: AtomicUsize::new(0),
            marker: PhantomData,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Loaded> {
        core::iter::successors(self.first.get(), |copy| copy.next.get())
    }

    fn global(&self) -> Option<&Loaded> {
        self.all().find(|copy| copy.is_global)
    }

    /// The copy that the present call would have reached without us. If there are several,
    /// `owner` is asked first.
    #[inline]
    pub fn choose(
        &'static self,
        owner: impl FnOnce() -> Option<&'static Loaded>,
    ) -> Option<&'static Loaded> {
        if self.global().is_none() {
            self.refresh();
        }
        let first = self.first.get()?;
        if first.next.get().is_none() {
            return Some(first);
        }
        let chosen = owner().or_else(|| self.of_callers())?;
        self.last_chosen.store(chosen.number, Relaxed);
        Some(chosen)
    }

    /// That of the innermost caller that depends on one. A tail call may have left none.
    #[inline(never)]
    fn of_callers(&self) -> Option<&Loaded> {
        struct Reached<M>(Option<usize>, PhantomData<M>);
        let mut callers = [null_mut(); CALLERS];
        // SAFETY: the buffer has that much room.
        let count = unsafe { crate::flat::backtrace(callers.as_mut_ptr(), CALLERS as c_int) };
        let reached = callers.iter().take(count as usize).find_map(|caller| {
            let call = caller.addr().wrapping_sub(1);
            let ask = || {
                let marker = Library::around(call).and_then(|library| library.find(M::NAME));
                Some(Reached::<M>(marker, PhantomData))
            };
            let module = Local::new().loaded_module(call as u64)?;
            module.image().attached(ask)?.0
        });
        (self.all().find(|copy| Some(copy.marker) == reached))
            .or_else(|| self.global())
            .or_else(|| self.all().nth(self.last_chosen.load(Relaxed)))
    }

    #[inline(never)]
    fn refresh(&self) {
        let loads = load_count();
        if self.loads.load(Acquire) == loads {
            return;
        }
        let global = first_definition(M::NAME);
        let (mut paths, mut is_complete) = (Vec::new(), true);
        // The loader is locked meanwhile, so nothing is opened yet.
        each_module(&mut |info| {
            let Some(module) = module_of(info) else {
                is_complete = false;
                return ControlFlow::Continue(());
            };
            if Self::is_defined_in(&module) {
                // SAFETY: the loader names every module.
                paths.push(CString::from(unsafe { CStr::from_ptr(info.dlpi_name) }));
            }
            match global {
                Some(global) if module.owns(global as u64) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        });
        for library in (paths.iter()).filter_map(|path| Library::open(path, libc::RTLD_NOLOAD)) {
            is_complete &= self.add(library, global).is_some();
        }
        if is_complete {
            self.loads.store(loads, Release);
        }
    }

    fn is_defined_in(module: &Module) -> bool {
        struct Verdict<M>(bool, PhantomData<M>);
        let judge = || {
            let table = module.dynamic_symbols();
            let is_defined = table.is_ok_and(|it| it.defined(M::NAME.to_bytes()).is_some());
            Some(Verdict::<M>(is_defined, PhantomData))
        };
        module.image().attached(judge).is_some_and(|it| it.0)
    }

    /// Appends a copy, unless another thread or an earlier search has.
    fn add(&self, library: Library, global: Option<usize>) -> Option<()> {
        let marker = library.find(M::NAME)?;
        let mut new = Some(try_box(Loaded {
            library,
            number: 0,
            marker,
            is_global: global == Some(marker),
            next: Once::new(),
        })?);
        let (mut link, mut number) = (&self.first, 0);
        while let Some(mut copy) = new.take() {
            copy.number = number;
            new = link.set(copy).err();
            let there = link.get().filter(|there| there.marker != marker);
            let Some(there) = there else { break };
            (link, number) = (&there.next, number + 1);
        }
        Some(())
    }
}

fn module_of(info: &libc::dl_phdr_info) -> Option<Module> {
    // SAFETY: the loader describes a module that it has.
    let headers = unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let first = headers.iter().find(|it| it.p_type == libc::PT_LOAD)?;
    Local::new().loaded_module(info.dlpi_addr.wrapping_add(first.p_vaddr) as usize as u64)
}

/// Never 0, and changed by each load.
fn load_count() -> usize {
    let mut count = 0;
    each_module(&mut |info| {
        count = info.dlpi_adds as usize;
        ControlFlow::Break(())
    });
    count.wrapping_add(1)
}

type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> ControlFlow<()>;

fn each_module(mut visit: Visit) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader gives its description, and the argument below.
        unsafe { (*visit.cast::<Visit>())(&*info).is_break().into() }
    }
    // SAFETY: `call` takes this argument.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}
