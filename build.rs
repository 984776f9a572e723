//! Sets the shared library's link options, and compiles its C.

const C_SOURCES: [&str; 2] = ["src/stand_ins.c", "src/interpose/interpose.c"];

fn target(key: &str) -> String {
    std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default()
}

fn main() {
    for source in C_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    cc::Build::new()
        .files(C_SOURCES)
        // A thread's routine is reached by a jump, whatever the profile.
        .opt_level(2)
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        .compile("stand_ins");
    // Signal handlers and cached strings point into the library, so it must never unload.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,liboutwards.so.0,-z,nodelete");
    // See stand_ins.c. GNU ld has passed its archive by the time that std asks for it.
    println!("cargo:rustc-cdylib-link-arg=-Wl,--undefined=__wrap__Unwind_Resume");
    println!("cargo:rustc-cdylib-link-arg=-Wl,--wrap=_Unwind_Resume");
    // In musl our own thread-local state needs the real one, and some linkers rewrite its calls.
    if target("ARCH") == "x86_64" && target("ENV") == "gnu" {
        println!("cargo:rustc-cdylib-link-arg=-Wl,--wrap=__tls_get_addr");
        // Rust's objects lack the mark, but all calls and returns pair up, and glibc's `longjmp`
        // pops the shadow stack. They do lack landing pads, so there is no mark for IBT or BTI.
        println!("cargo:rustc-cdylib-link-arg=-Wl,-z,shstk");
    }
}
