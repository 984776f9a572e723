use std::format;
use std::string::String;

use super::*;

fn text(symbol: &str) -> Option<String> {
    demangle(symbol.as_bytes()).map(|name| String::from_utf8(name).unwrap())
}

/// Each line has a symbol, a space and its name.
const NAMES: &str = include_str!("names.txt");

fn names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = NAMES.lines().filter(|line| line.starts_with('_'));
    lines.map(|line| line.split_once(' ').unwrap())
}

#[test]
fn known_names() {
    for (symbol, name) in names() {
        assert_eq!(text(symbol).as_deref(), Some(name), "{symbol}");
    }
}

#[test]
fn malformed_symbols_have_no_name() {
    let symbols = "f _Z _ZERO _Z1 _Z3f _ZN1a _Z1fS_ _Z1fT_ _Z1fIiEvT0_ _Z1fIT_EvT_ _ZC1v _Z1fvE \
        _GLOBAL_OFFSET_TABLE_ _GLOBAL__sub_I_main _Z4294967297fv";
    for symbol in symbols.split_whitespace() {
        assert_eq!(text(symbol), None, "{symbol}");
    }
}

/// The start, the part that opens a level, the middle, the part that closes a level, and the end.
const NESTINGS: [[&str; 5]; 14] = [
    ["_Z1f", "P", "i", "", ""],
    ["_Z1f", "1aI", "i", "E", ""],
    ["_Z1f", "N1aI", "i", "E1bE", ""],
    ["_Z1f", "PF", "v", "vE", ""],
    ["_Z1f", "PFv", "i", "E", ""],
    ["_Z1f", "A1_", "i", "", ""],
    ["_Z1fI", "J", "i", "E", "Evv"],
    ["_Z1fIiEDT", "ng", "Li1E", "", "Ev"],
    ["_Z1fIiEDT", "cl", "Li1E", "E", "Ev"],
    ["_Z1fIiEDT", "sr1aIX", "Li1E", "EE1b", "Ev"],
    ["_Z", "Z", "1fv", "E1gv", ""],
    ["_Z1f", "N1aUl", "i", "E_E", ""],
    ["_Z", "Thn8_", "1fv", "", ""],
    ["_ZN", "1a", "", "", "Ev"],
];

#[test]
fn nesting_is_read_to_a_limit_that_the_stack_can_hold() {
    // Unoptimised frames are several times as large.
    let stack = if cfg!(debug_assertions) {
        8 << 20
    } else {
        512 << 10
    };
    let check = || {
        for [start, open, middle, close, end] in NESTINGS {
            let nested = |n| [start, &open.repeat(n), middle, &close.repeat(n), end].concat();
            assert!(text(&nested(100)).is_some(), "{open}");
            assert!(text(&nested(3000)).is_none(), "{open}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(stack);
    thread.spawn(check).unwrap().join().unwrap();
}

#[test]
fn exponential_symbols_are_refused() {
    let doubling = |pattern: &str| -> String {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
        digits
            .map(|n| pattern.replace('#', &format!("S{n}_")))
            .collect()
    };
    assert_eq!(text(&format!("_Z1f1aIiE{}", doubling("S_I##E"))), None);
    assert_eq!(text(&format!("_Z1fIiEvT_{}", doubling("Fv##E"))), None);
    let conversions = format!("_ZN1acv{}i{}Ev", "T_IN1acv".repeat(40), "EE".repeat(40));
    assert_eq!(text(&conversions), None);
}

#[test]
fn damaged_symbols_are_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let symbols: Vec<_> = names().map(|(symbol, _)| symbol.as_bytes()).collect();
    let mut read = 0;
    for _ in 0..20_000 {
        let [first, second] = [(); 2].map(|()| *random.choice(&symbols).unwrap());
        let (cut, from) = (random.usize(2..=first.len()), random.usize(..second.len()));
        let piece = &second[from..second.len().min(from + random.usize(..12))];
        let rest = &first[first.len().min(cut + random.usize(..4))..];
        let symbol = [&first[..cut], piece, rest].concat();
        read += usize::from(demangle(&symbol).is_some_and(|name| !name.is_empty()));
    }
    assert!((1000..19_000).contains(&read), "{read}");
}

/// Compares with GNU's and LLVM's demanglers, on the symbols of installed libraries.
#[cfg(feature = "all-tests")]
#[test]
fn agrees_with_both_tools() {
    use std::process::Command;
    let output = |script: &str| {
        let output = Command::new("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}");
        String::from_utf8(output.stdout).unwrap()
    };
    for list in [
        "nm -Dj $(c++ -print-file-name=libstdc++.so)",
        "nm -Dj $(llvm-config --libdir)/libLLVM.so",
        "nm -Dj $(llvm-config --libdir)/libclang-cpp.so.*",
    ] {
        let [symbols, gnu, llvm] = ["cat", "c++filt -i", "llvm-cxxfilt"]
            .map(|tool| output(&format!("{list} | sed -n 's/@.*//; /^_Z/p' | {tool}")));
        assert!(symbols.lines().count() > 5000, "{list}");
        for ((symbol, gnu), llvm) in symbols.lines().zip(gnu.lines()).zip(llvm.lines()) {
            let ours = text(symbol);
            if gnu != symbol && gnu == llvm {
                assert_eq!(ours.as_deref(), Some(gnu), "{symbol}");
            }
            assert!(
                ours.is_some() || gnu == symbol && llvm == symbol,
                "{symbol}"
            );
        }
    }
}
