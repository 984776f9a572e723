#![no_main]

libfuzzer_sys::fuzz_target!(|input| outwards_fuzz::jit_object(input));
libfuzzer_sys::fuzz_mutator!(|file: &mut [u8], size: usize, _room: usize, seed: u32| {
    outwards_fuzz::mutate_in_place(file, size, seed)
});
