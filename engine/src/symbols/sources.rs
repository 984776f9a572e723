//! Which tables name a module, and who owns them.
//!
//! A table belongs to the file that it was read from, so all modules that find that file or a twin
//! of it share the table. Tables refer to each other and to their files. Within `symbols`,
//! `'static` on those references means "until the session is freed"; a module keeps its session
//! alive, and each public function lends its results for no longer than it borrows the module.

use super::dwarf::{self, ModuleDwarf};
use super::exported::Exports;
use super::functions::Functions;
use crate::elf::{Attachments, Fault, Lazy, Optional, Problems, Renewable};
use crate::space::Module;

/// The tables that one module's searches have led to.
#[derive(Default)]
struct Sources {
    functions: Renewable<&'static Functions>,
    dwarf: Renewable<ModuleDwarf>,
}

/// # Safety
/// `value` must stay in place until its session is freed. The result may be kept only in what that
/// session or its modules own, and must not be used while they are dropped.
pub(super) unsafe fn for_session<T: ?Sized>(value: &T) -> &'static T {
    // SAFETY: the caller's promise.
    unsafe { &*core::ptr::from_ref(value) }
}

#[inline]
pub(super) fn attached<T: Default + Send + Sync + 'static>(
    owner: &Attachments,
) -> Result<&T, Fault> {
    (owner.get_or_make(|| Some(T::default()))).ok_or(Fault::Exhausted)
}

#[inline]
fn sources(module: &Module) -> Result<&Sources, Fault> {
    attached(module.origin().attachments())
}

/// The one table of its type that is made from a module's loaded bytes.
#[inline]
pub(super) fn of_image<T: Send + Sync>(
    module: &Module,
    make: impl FnOnce() -> Result<T, Fault>,
) -> Result<&'static T, Fault> {
    let slot = module.image().attached(|| Some(Lazy::default()));
    let table = slot.ok_or(Fault::Exhausted)?.get(make)?;
    // SAFETY: the session has each image that has bytes. The others' tables are empty.
    Ok(unsafe { for_session(table) })
}

#[inline]
pub(super) fn exports(module: &Module) -> Result<&'static Exports, Fault> {
    of_image(module, || Exports::new(module))
}

/// The functions that are known without a `.symtab`.
pub(super) fn loaded_functions(module: &Module) -> Result<&'static Functions, Fault> {
    of_image(module, || Ok(Functions::new(module, None)))
}

#[inline]
pub(super) fn with_functions<R>(
    module: &Module,
    read: impl Fn(&'static Functions) -> Result<R, Fault>,
) -> Result<R, Fault> {
    let find = || {
        let Some(file) = module.symbol_file().optional()? else {
            return loaded_functions(module);
        };
        // SAFETY: the session has each file that a search has found.
        let file = unsafe { for_session(file) };
        let shared: &Lazy<Functions> = attached(file.attachments())?;
        shared.get(|| Ok(Functions::new(module, Some((file, file.symbols()?)))))
    };
    (sources(module)?.functions).read(find, |it| it.is_stale(), |it| read(it))
}

#[inline]
pub(super) fn with_dwarf<R>(
    module: &Module,
    read: impl Fn(&ModuleDwarf) -> Result<R, Fault>,
) -> Result<R, Fault> {
    (sources(module)?.dwarf).read(|| dwarf::of(module), ModuleDwarf::is_stale, read)
}

/// The module's symbols and DWARF, if both have been found.
#[inline]
pub(super) fn current(module: &Module) -> Option<(&'static Functions, &ModuleDwarf)> {
    let sources = module.origin().attachments().get::<Sources>()?;
    Some((sources.functions.newest()?, sources.dwarf.newest()?))
}

/// The damage that has been met in the module's DWARF.
pub(super) fn dwarf_problems(module: &Module) -> impl Iterator<Item = &Problems> {
    let sources = module.origin().attachments().get::<Sources>();
    (sources.into_iter().flat_map(|it| it.dwarf.iter())).map(ModuleDwarf::problems)
}
