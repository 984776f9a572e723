//! Compiles the library's C and sets the shared library's link options.

const C_SOURCE: &str = "src/sys/support.c";

fn main() {
    println!("cargo:rerun-if-changed={C_SOURCE}");
    cc::Build::new()
        .file(C_SOURCE)
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        .compile("support");
    // Signal handlers and cached strings point into the library, so it must never unload.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,liboutwards.so.0,-z,nodelete");
}
