//! A walk of this process never calls the program's global allocator, which a signal handler may not.

use outwards::{End, Frame, ThisProcess};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_int};
use std::process::Command;
use std::sync::OnceLock;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    /// The last walk's calls of the allocator, its number of frames, and its end.
    static WALK: Cell<Option<(usize, usize, End)>> = const { Cell::new(None) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Made before any plugin is loaded.
static PROCESS: OnceLock<ThisProcess> = OnceLock::new();

const PLUGIN: &str = r#"
#include <string.h>
#include <sys/mman.h>

typedef int callback(void);

int through(callback *walk) { return walk() + 1; }

int through_copy(callback *walk)
{
    int (*volatile original)(callback *) = through;
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)original, 64);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, code + 64);
    return ((int (*)(callback *))code)(walk) + 1;
}
"#;

extern "C" fn walk() -> c_int {
    let (process, mut frames) = (PROCESS.get().unwrap(), [Frame::default(); 128]);
    let before = CALLS.get();
    let (count, end) = process.trace(&Default::default(), &mut frames);
    WALK.set(Some((CALLS.get() - before, count, end)));
    0
}

/// Takes the first walk through a function of a new plugin, which has `depth` frames.
#[inline(never)]
fn check(flags: &str, function: &CStr, depth: usize) {
    PROCESS.get_or_init(ThisProcess::new);
    let folder = tempfile::tempdir().unwrap();
    let [source, plugin] = ["plugin.c", "plugin.so"].map(|name| folder.path().join(name));
    std::fs::write(&source, PLUGIN).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args([
        "-Wall",
        "-Wextra",
        "-Werror",
        "-O1",
        "-shared",
        "-fPIC",
        "-fomit-frame-pointer",
    ]);
    compiler
        .args(flags.split(' '))
        .arg(source)
        .arg("-o")
        .arg(&plugin);
    assert!(compiler.status().unwrap().success());

    let path = CString::new(plugin.to_str().unwrap()).unwrap();
    // SAFETY: the plugin has no constructor, and both its functions have this type.
    let through: extern "C" fn(extern "C" fn() -> c_int) -> c_int = unsafe {
        let symbol = libc::dlsym(
            libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
            function.as_ptr(),
        );
        assert!(!symbol.is_null());
        std::mem::transmute(symbol)
    };
    through(walk);
    let first = WALK.take();
    std::hint::black_box(walk as extern "C" fn() -> c_int)();
    let (_, direct_count, _) = WALK.take().unwrap();
    assert_eq!(first, Some((0, direct_count + depth, End::Outermost)));
}

#[test]
fn through_a_new_library() {
    check("-fasynchronous-unwind-tables -Wl,--build-id", c"through", 1);
}

#[test]
fn through_a_new_library_without_a_build_id() {
    check(
        "-fasynchronous-unwind-tables -Wl,--build-id=none",
        c"through",
        1,
    );
}

#[test]
fn through_a_new_library_without_tables() {
    check(
        "-fno-asynchronous-unwind-tables -fno-unwind-tables -g0",
        c"through",
        1,
    );
}

#[test]
fn through_a_new_library_with_only_debug_frame() {
    check(
        "-fno-asynchronous-unwind-tables -fno-unwind-tables -g",
        c"through",
        1,
    );
}

/// Elsewhere a function's address is not that of its bytes, or its code cannot simply be moved.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn through_generated_code() {
    check("-fasynchronous-unwind-tables", c"through_copy", 2);
}
