//! The C library's functions through which a program could notice, displace or outrun the crash
//! handler. Until reports are turned on, each of our hooks only jumps to the real function.
//!
//! Calls come to a hook in two ways. The shared library exports most of the names, which serves
//! every module, later ones too, if the loader searches us before the C library. And turning
//! reports on changes the import slots that still lead to the real functions.

mod actions;
mod endings;
mod privileges;
mod programs;
#[cfg(feature = "libc")]
pub mod sanitizer;
pub mod setting;
mod signal_reads;
mod threads;
mod waits;

use crate::loader::{c_libraries, is_ours, quietly};
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use outwards::internals::report::crash::imports::{self, Redirection};
use outwards::internals::report::crash::{self, InstallError, chain};
use outwards::internals::space::{Module, local};
use outwards::internals::sys::side_stack;

static IS_ON: AtomicBool = AtomicBool::new(false);

fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// A function of the C library, and ours in its place.
struct Hook {
    name: &'static CStr,
    ours: fn() -> usize,
    is_exported: bool,
    /// The function that the calls would have reached, or 0 while that is not known.
    real: AtomicUsize,
    /// Whether the loader binds the libraries' calls to that, and whether the program's.
    is_first: [AtomicBool; 2],
}

const HOOKS: [&[&Hook]; 8] = [
    actions::HOOKS,
    endings::HOOKS,
    &[&endings::SYSCALL],
    programs::HOOKS,
    programs::VARIADIC_HOOKS,
    threads::HOOKS,
    waits::HOOKS,
    privileges::HOOKS,
];

fn all_hooks() -> impl Iterator<Item = &'static Hook> {
    HOOKS.into_iter().flatten().copied()
}

/// Defines `HOOKS`, and for each function a module with its `HOOK`. The body has the real function
/// under the name that follows `=`. It must end in a plain call of that while reports are off, so
/// that the compiler makes it a jump.
macro_rules! hooks {
    ($(
        $(#[$attribute:meta])*
        $kind:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $real:ident $body:block
    )*) => {
        pub const HOOKS: &[&super::Hook] = &[$($(#[$attribute])* &$name::HOOK),*];
        $(
            $(#[$attribute])*
            #[allow(non_snake_case)]
            pub mod $name {
                use super::*;

                pub(in super::super) static HOOK: super::super::Hook = super::super::Hook::new(
                    concat!(stringify!($name), "\0"),
                    || ours as *const () as usize,
                    super::super::hooks!(@is $kind),
                );

                // The exported name may lead to another library, so this one is apart.
                #[inline(never)]
                pub unsafe extern "C" fn ours($($argument: $type),*) $(-> $result)? {
                    type Real = unsafe extern "C" fn($($type),*) $(-> $result)?;
                    // SAFETY: the real function has this type, and the caller keeps its contract.
                    unsafe {
                        let $real = core::mem::transmute::<usize, Real>(HOOK.real());
                        $body
                    }
                }

                super::super::hooks!(@$kind $name($($argument: $type),*) $(-> $result)?);
            }
        )*
    };
    (@is exported) => { cfg!(feature = "libc") };
    (@is redirected) => { false };
    (@redirected $($signature:tt)*) => {};
    (@exported $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        #[cfg(feature = "libc")]
        #[unsafe(export_name = stringify!($name))]
        unsafe extern "C" fn exported($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the function's contract.
            unsafe { ours($($argument),*) }
        }
    };
}
use hooks;

impl Hook {
    const fn new(name: &'static str, ours: fn() -> usize, is_exported: bool) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("the name is not terminated")
        };
        Self {
            name,
            ours,
            is_exported,
            real: AtomicUsize::new(0),
            is_first: [const { AtomicBool::new(false) }; _],
        }
    }

    #[inline]
    fn real(&self) -> usize {
        match self.real.load(Relaxed) {
            0 => self.find_next(),
            real => real,
        }
    }

    /// Where we precede the C library this may run before any constructor, a sanitizer's too, so then it
    /// calls only the loader.
    #[cold]
    #[inline(never)]
    fn find_next(&self) -> usize {
        // Nothing follows us if the C library comes first.
        let next = (self.find(libc::RTLD_NEXT)).or_else(|| self.find_first());
        self.real.store(next.unwrap_or(0), Relaxed);
        next.unwrap_or(0)
    }

    /// What the program's calls would reach without us.
    fn find_first(&self) -> Option<usize> {
        let first = self.find(libc::RTLD_DEFAULT)?;
        // Ours may come first though the C library precedes us: in our own scope under `RTLD_DEEPBIND`,
        // and in any with `LD_DYNAMIC_WEAK`.
        #[cfg(feature = "libc")]
        if local::loaded_module(first as u64).is_some_and(is_ours) {
            use crate::library::Library;
            let of_program = Library::program().and_then(|it| it.find(self.name));
            return of_program
                .or_else(|| Library::around(c_libraries()[1] as usize)?.find(self.name));
        }
        Some(first)
    }

    fn find(&self, scope: *mut c_void) -> Option<usize> {
        let name = self.name.as_ptr();
        // SAFETY: the scope is one of the loader's constants, and the names are terminated.
        let found = quietly(|| unsafe { libc::dlsym(scope, name) })?;
        // Before glibc 2.36, `RTLD_NEXT` gives a function's oldest version.
        #[cfg(target_env = "gnu")]
        if let Some([oldest, newest]) = self.versions() {
            // SAFETY: as above.
            let find = |it: &CStr| quietly(|| unsafe { libc::dlvsym(scope, name, it.as_ptr()) });
            if find(oldest) == Some(found) {
                return Some(find(newest).unwrap_or(found) as usize);
            }
        }
        Some(found as usize)
    }

    /// The oldest and the newest version, where they differ in what they do.
    #[cfg(target_env = "gnu")]
    fn versions(&self) -> Option<[&'static CStr; 2]> {
        const IS_OLD_PORT: bool = cfg!(any(target_arch = "x86", target_arch = "powerpc"));
        const FIRST_SPAWN: Option<&CStr> = cfg_select! {
            target_arch = "x86_64" => Some(c"GLIBC_2.2.5"),
            target_arch = "arm" => Some(c"GLIBC_2.4"),
            target_abi = "elfv1" => Some(c"GLIBC_2.3"),
            any(target_arch = "x86", target_arch = "powerpc", target_arch = "s390x") => Some(c"GLIBC_2.2"),
            _ => None,
        };
        match self.name.to_bytes() {
            [b'p', b'o', b's', ..] => Some([FIRST_SPAWN?, c"GLIBC_2.15"]),
            [b'p', ..] if IS_OLD_PORT => Some([c"GLIBC_2.0", c"GLIBC_2.1"]),
            _ => None,
        }
    }

    /// Finds what the program's calls reach now. `is_ahead` is whether we precede the C library.
    fn find_real(&self, is_ahead: bool) {
        if self.is_exported && is_ahead {
            return;
        }
        let Some(first) = self.find_first() else {
            return;
        };
        // In the program, it may be a stub that jumps through the very slot that would change.
        let is_stub = local::loaded_module(first as u64).is_some_and(Module::is_program);
        let real = if is_stub {
            self.find(libc::RTLD_NEXT)
        } else {
            Some(first)
        };
        self.real
            .store(real.unwrap_or(self.real.load(SeqCst)), SeqCst);
        self.is_first[0].store(!is_stub, SeqCst);
        self.is_first[1].store(real.is_some(), SeqCst);
    }
}

/// Looks up the real functions now, since a signal handler or a `vfork` child could not.
#[unsafe(link_section = ".text.outwards_load")]
pub fn set_up() {
    for hook in all_hooks().filter(|hook| hook.is_exported) {
        hook.real();
    }
}

/// Turns on reports for a signal. Not signal-safe.
pub fn report_on(number: c_int) -> Result<(), InstallError> {
    if !is_on() {
        turn_on();
    }
    crash::report_on(number)?;
    if number == libc::SIGSEGV {
        threads::provide_stacks();
    }
    follow(number, chain::programs_handler(number));
    Ok(())
}

fn turn_on() {
    set_up();
    local::set_up();
    let modules = local::startup_modules().unwrap_or_default();
    let [c_library, _] = c_libraries();
    let is_ahead = (modules.iter())
        .find(|module| is_ours(module) || !module.is_program() && module.owns(c_library))
        .is_some_and(is_ours);
    // A static program has no loader to ask.
    if actions::sigaction::HOOK.find(libc::RTLD_DEFAULT).is_some() {
        all_hooks().for_each(|hook| hook.find_real(is_ahead));
        actions::set_up();
        programs::set_up();
        crash::rely_on_calls();
    }
    endings::set_up();
    IS_ON.store(true, SeqCst);
    redirect(&|| {
        local::loaded_modules()
            .iter()
            .flatten()
            .for_each(redirect_in)
    });
}

/// The module of a crash handler may have been loaded since reports were turned on.
fn follow(number: c_int, handler: libc::sighandler_t) {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    let is_startups = || {
        let modules = local::startup_modules().unwrap_or_default();
        modules.iter().any(|module| module.owns(handler as u64))
    };
    if crash::FATAL.contains(&number)
        && handler > libc::SIG_IGN
        && LAST.swap(handler, Relaxed) != handler
        && !is_startups()
    {
        redirect(&|| _ = local::loaded_module(handler as u64).map(redirect_in));
    }
}

/// Runs `job` unless another thread is changing slots, and may be about to protect their page.
fn redirect(job: &dyn Fn()) {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    if !IS_BUSY.swap(true, SeqCst) {
        side_stack::run(job);
        IS_BUSY.store(false, SeqCst);
    }
}

fn redirect_in(module: &Module) {
    redirect_to(&HOOKS, module);
}

fn redirect_to(hooks: &[&[&Hook]], module: &Module) {
    // The archive shares a module with its client.
    if cfg!(feature = "libc") && is_ours(module) {
        return;
    }
    imports::redirect(module, &|name| {
        let hook = (hooks.iter().copied().flatten()).find(|hook| hook.name == name)?;
        Some(Redirection {
            real: Some(hook.real.load(SeqCst)).filter(|&real| real != 0)?,
            replacement: (hook.ours)(),
            is_due: hook.is_first[usize::from(module.is_program())].load(SeqCst),
        })
    });
}
