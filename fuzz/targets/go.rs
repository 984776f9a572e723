#![no_main]

libfuzzer_sys::fuzz_target!(|input| outwards_fuzz::go(input));
