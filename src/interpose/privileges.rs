//! The calls with which a program gives up its access to files, or says who may trace it.

use super::{hooks, is_on};
use core::ffi::{c_char, c_int};
use libc::uid_t;
use outwards::internals::report::crash::confinement::{before_chroot, before_setuid};
use outwards::internals::report::crash::note_prctl;

hooks! {
    exported fn setuid(user: uid_t) -> c_int = real {
        becoming(user);
        real(user)
    }
    exported fn seteuid(user: uid_t) -> c_int = real {
        becoming(user);
        real(user)
    }
    exported fn setreuid(owner: uid_t, user: uid_t) -> c_int = real {
        becoming(user);
        real(owner, user)
    }
    exported fn setresuid(owner: uid_t, user: uid_t, saved: uid_t) -> c_int = real {
        becoming(user);
        real(owner, user, saved)
    }
    exported fn chroot(folder: *const c_char) -> c_int = real {
        if is_on() {
            before_chroot();
        }
        real(folder)
    }
    redirected fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int = real {
        type Variadic = unsafe extern "C" fn(c_int, ...) -> c_int;
        let result = core::mem::transmute::<Real, Variadic>(real)(option, a, b, c, d);
        if result == 0 {
            note_prctl(option, a);
        }
        result
    }
}

fn becoming(user: uid_t) {
    if is_on() {
        before_setuid(user);
    }
}
