fn main() {
    println!("cargo::rerun-if-changed=src/libunwind.c");
    cc::Build::new()
        .file("src/libunwind.c")
        .warnings_into_errors(true)
        .compile("peer");
    println!("cargo::rustc-link-lib=unwind-x86_64");
}
