//! Demangling, through libraries that have a function for each name.

use super::*;

/// What the library calls a function with each of these symbols.
fn readable(symbols: &[&str]) -> Vec<String> {
    let define = |(number, symbol)| {
        format!(
            "int f{number}(void) __asm__(\"{symbol}\");\nint f{number}(void) {{ return {number}; }}\n"
        )
    };
    let source = scratch().join("names.c");
    fs::write(
        &source,
        symbols.iter().enumerate().map(define).collect::<String>(),
    )
    .unwrap();
    let object = Build::shared_object(source).flag("-g0").build();
    let functions = functions_of(&object);
    let address = |symbol: &&str| {
        functions
            .iter()
            .find(|(.., name)| name == symbol)
            .unwrap()
            .0
    };
    let answers = probe(&object, &symbols.iter().map(address).collect::<Vec<_>>());
    let name = |(calls, symbol): (Vec<[String; 3]>, &&str)| {
        assert_eq!(calls[0][0], *symbol);
        calls[0][1].clone()
    };
    answers.into_iter().zip(symbols).map(name).collect()
}

#[track_caller]
fn expect_names(names: &[(&str, &str)]) {
    let (symbols, expected): (Vec<_>, Vec<_>) = names.iter().copied().unzip();
    assert_eq!(readable(&symbols), expected);
}

#[test]
fn cpp_and_rust() {
    expect_names(&[
        ("_ZN5shape4areaEPKcd", "shape::area(char const*, double)"),
        ("_Z3runi.cold", "run(int) [clone .cold]"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN3app4main17h0123456789abcdefE.llvm.123", "app::main"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
        ("_ZN1acvT_IiEEv", "a::operator int<int>()"),
        ("f", "f"),
        ("_Zbroken", "_Zbroken"),
        ("SSL_get_info", "SSL_get_info"),
    ]);
}

#[test]
fn haskell() {
    expect_names(&[
        ("stg_upd_frame_info", "stg_upd_frame_info"),
        ("Main_zdwinner_info", "Main.$winner"),
        ("base_GHCziBase_zgzgze_info", "GHC.Base.>>="),
        ("QuickCheckzm2zi14_TestziGen_sizzed_info", "Test.Gen.sized"),
        ("ghczmprim_GHCziTuple_Z3T_con_info", "GHC.Tuple.(,,)"),
        ("Main_z3bbUzq_slow", "Main.λ'"),
        ("Main_sat_s1B2_info", "Main.sat_s1B2"),
        ("ZCMain_main_info", ":Main.main"),
        ("Main_badzy_info", "Main_badzy_info"),
        ("get_thread_info", "get_thread_info"),
    ]);
}

#[test]
fn names_past_the_limits_stay_mangled() {
    let nest = |start: &str, open: &str, middle: &str, close: &str, end: &str| {
        [start, &open.repeat(3000), middle, &close.repeat(3000), end].concat()
    };
    // Each parameter repeats the one before it twice.
    let doubling: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        .chars()
        .map(|n| format!("S_IS{n}_S{n}_E"))
        .collect();
    let symbols = [
        nest("_Z1f", "P", "i", "", ""),
        nest("_Z1f", "1aI", "i", "E", ""),
        nest("_Z1f", "PF", "v", "vE", ""),
        nest("_Z1f", "A1_", "i", "", ""),
        nest("_Z1fIiEDT", "ng", "Li1E", "", "Ev"),
        nest("_Z1fIiEDT", "cl", "Li1E", "E", "Ev"),
        nest("_Z", "Z", "1fv", "E1gv", ""),
        nest("_ZN", "1a", "", "", "Ev"),
        nest("_RINvC1a1f", "R", "u", "", "E"),
        format!("_Z1f1aIiE{doubling}"),
        format!("_Z70000{}v", "a".repeat(70000)),
    ];
    let symbols = symbols.each_ref().map(String::as_str);
    for (name, symbol) in readable(&symbols).iter().zip(symbols) {
        assert!(name == symbol, "{symbol:.40} became {name:.40}");
    }
}
