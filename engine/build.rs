//! Refuses other targets, compiles the engine's C, and lists the target's system calls.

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

/// The names by number, between commas. As one string they need no relocations.
fn system_calls() -> String {
    use syscall_numbers::*;
    let name = match target("ARCH").as_str() {
        "x86_64" => x86_64::sys_call_name,
        "x86" => x86::sys_call_name,
        "aarch64" => aarch64::sys_call_name,
        "arm" => arm::sys_call_name,
        "powerpc" => powerpc::sys_call_name,
        "powerpc64" => powerpc64::sys_call_name,
        "riscv64" => riscv64::sys_call_name,
        _ => s390x::sys_call_name,
    };
    let names: Vec<_> = (0..1024).map(|it| name(it).unwrap_or_default()).collect();
    names.join(",").trim_end_matches(',').to_owned()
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
    println!("cargo::rustc-env=OUTWARDS_SYSTEM_CALLS={}", system_calls());
    cc::Build::new()
        .file(C_SOURCE)
        .define("SYMBOL_PREFIX", format!("\"{prefix}\"").as_str())
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        .compile("outwards_support");
}
