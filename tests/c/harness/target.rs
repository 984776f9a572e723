//! The machine that the C programs are built for.

use std::env;
use std::process::Command;
use std::sync::LazyLock;

static HOST: LazyLock<String> = LazyLock::new(|| {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(rustc)
        .args(["--print", "host-tuple"])
        .output()
        .expect("cannot run rustc");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
});

static CROSS: LazyLock<Option<String>> = LazyLock::new(|| {
    env::var("OUTWARDS_TEST_TARGET")
        .ok()
        .filter(|triple| !triple.is_empty())
});

/// The Rust target, if it is not the host.
pub fn cross() -> Option<&'static str> {
    CROSS.as_deref()
}

/// The Rust target, such as `x86_64-unknown-linux-gnu`.
pub fn triple() -> &'static str {
    cross().unwrap_or(&HOST)
}

/// The processor, such as `x86_64`.
pub fn arch() -> &'static str {
    triple().split('-').next().unwrap()
}

/// The words of the command that runs a program of the target; none if the host can.
pub fn runner() -> Vec<String> {
    let command = env::var("OUTWARDS_TEST_RUNNER").unwrap_or_default();
    command.split_whitespace().map(str::to_owned).collect()
}

/// How often to repeat something: less often under an emulator.
pub fn rounds(natively: usize) -> usize {
    natively.div_ceil(if runner().is_empty() { 1 } else { 10 })
}

/// PowerPC's `_start` jumps to the C library, and so leaves no frame.
pub fn outermost_function() -> &'static str {
    match arch() {
        "powerpc" | "powerpc64" | "powerpc64le" => "__libc_start_main",
        _ => "_start",
    }
}

/// The processor in libunwind's symbols.
pub fn libunwind_processor() -> &'static str {
    match arch() {
        "i686" => "x86",
        "armv7" => "arm",
        "powerpc" => "ppc32",
        "powerpc64" | "powerpc64le" => "ppc64",
        "riscv64gc" => "riscv",
        same => same,
    }
}

/// Whether a case of a C program cannot run here, which it then says.
pub fn excludes(case: &str) -> bool {
    let cases = env::var("OUTWARDS_TEST_EXCLUDED_CASES").unwrap_or_default();
    let is_excluded = cases.split(' ').any(|name| name == case);
    if is_excluded {
        eprintln!("not run: {case}");
    }
    is_excluded
}

/// The C or C++ compiler that `scripts/test-cross` chose.
pub fn chosen_compiler(is_cpp: bool) -> Option<std::ffi::OsString> {
    env::var_os(["OUTWARDS_TEST_CC", "OUTWARDS_TEST_CXX"][usize::from(is_cpp)])
}

/// The target's tools, which honour `CC`, `CXX`, `AR` and their per-target forms.
pub fn toolchain() -> cc::Build {
    let mut tools = cc::Build::new();
    tools
        .host(&HOST)
        .target(triple())
        .opt_level(2)
        .debug(false)
        .cargo_metadata(false)
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false);
    if let Some(compiler) = chosen_compiler(false) {
        tools.compiler(compiler);
    }
    tools
}
