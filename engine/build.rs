//! Refuses other targets, and compiles the engine's C.

const C_SOURCE: &str = "src/sys/support.c";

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

/// How Rust would begin the symbol of a function in `outwards::v1_2_3`. With it the C functions
/// clash neither with a program's own nor with those of another version of this crate.
fn symbol_prefix() -> String {
    let version = env!("CARGO_PKG_VERSION").replace(['.', '-', '+'], "_");
    format!("_RNvNtC8outwards{}v{version}", version.len() + 1)
}

fn main() {
    if !is_target_supported() {
        let target = std::env::var("TARGET").unwrap_or_default();
        println!("cargo::error=outwards does not support {target}: see docs/platforms.md");
        return;
    }
    println!("cargo::rerun-if-changed={C_SOURCE}");
    let prefix = symbol_prefix();
    println!("cargo::rustc-env=OUTWARDS_SYMBOL_PREFIX={prefix}");
    cc::Build::new()
        .file(C_SOURCE)
        .define("SYMBOL_PREFIX", format!("\"{prefix}\"").as_str())
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        .compile("outwards_support");
}
