//! Compiles the library's C.

fn main() {
    const SOURCE: &str = "../src/sys/support.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).compile("support");
    // cargo-fuzz sets it too, but clippy does not.
    println!("cargo::rustc-cfg=fuzzing");
}
