//! Another Rust archive, with its own copy of the runtime, which must still unwind.

#[unsafe(no_mangle)]
pub extern "C" fn catches_its_panic() -> bool {
    std::panic::catch_unwind(|| panic!("on purpose")).is_err()
}
