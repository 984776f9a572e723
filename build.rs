//! Compiles the library's C and sets the shared library's link options.

const C_SOURCES: [&str; 2] = ["src/sys/support.c", "src/sys/stand_ins.c"];

fn main() {
    for source in C_SOURCES {
        println!("cargo:rerun-if-changed={source}");
    }
    cc::Build::new()
        .files(C_SOURCES)
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        .compile("support");
    // Signal handlers and cached strings point into the library, so it must never unload.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,liboutwards.so.0,-z,nodelete");
    // See stand_ins.c.
    println!("cargo:rustc-cdylib-link-arg=-Wl,--wrap=_Unwind_Resume,--wrap=__tls_get_addr");
}
