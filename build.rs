//! Compiles the library's C and sets the shared library's link options.

const C_SOURCES: [&str; 2] = ["src/sys/support.c", "src/sys/stand_ins.c"];

/// Processor, byte order and word size, as Cargo names them.
const PROCESSORS: [[&str; 3]; 9] = [
    ["x86_64", "little", "64"],
    ["x86", "little", "32"],
    ["aarch64", "little", "64"],
    ["arm", "little", "32"],
    ["powerpc", "big", "32"],
    ["powerpc64", "big", "64"],
    ["powerpc64", "little", "64"],
    ["riscv64", "little", "64"],
    ["s390x", "big", "64"],
];

fn target(key: &str) -> String {
    std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default()
}

fn is_target_supported() -> bool {
    let processor = ["ARCH", "ENDIAN", "POINTER_WIDTH"].map(target);
    target("OS") == "linux"
        && ["gnu", "musl"].contains(&target("ENV").as_str())
        && PROCESSORS.iter().any(|known| processor == *known)
}

fn main() {
    if !is_target_supported() {
        let target = std::env::var("TARGET").unwrap_or_default();
        println!("cargo::error=outwards does not support {target}: see docs/platforms.md");
        return;
    }
    println!("cargo::rustc-check-cfg=cfg(has_libunwind)");
    if target("ENDIAN") == "little" && target("ARCH") != "riscv64" {
        println!("cargo::rustc-cfg=has_libunwind");
    }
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
