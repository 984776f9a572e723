//! What optimising compilers and linkers do to debug information.

use super::*;

/// The calls at each byte of `function`, as `name file:line`, innermost first.
fn calls_in(object: &Path, function: &str) -> Vec<Vec<String>> {
    let functions = functions_of(object);
    let &(start, size, _) = functions.iter().find(|it| it.2 == function).unwrap();
    let call = |[_, name, position]: [String; 3]| {
        let place = position
            .rsplit('/')
            .next()
            .unwrap()
            .rsplit_once(':')
            .unwrap()
            .0;
        format!("{name} {place}")
    };
    let answers = probe(
        object,
        &(start & !1..(start & !1) + size).collect::<Vec<_>>(),
    );
    answers
        .into_iter()
        .map(|calls| calls.into_iter().map(call).collect())
        .collect()
}

#[test]
fn inlined_functions_without_linkage_names_have_their_scopes() {
    let object = Build::shared_object("symbols/scopes.cc").build();
    let calls = calls_in(&object, "open_shop");
    let deepest = calls.iter().max_by_key(|calls| calls.len()).unwrap();
    let starts = [
        "shop::(anonymous namespace)::Till::Drawer::count",
        "shop::total",
        "open_shop::",
        "shop::twice<",
        "open_shop ",
    ];
    assert_eq!(deepest.len(), starts.len(), "{deepest:#?}");
    for (call, start) in deepest.iter().zip(starts) {
        assert!(
            call.trim_start_matches("int ").starts_with(start),
            "{deepest:#?}"
        );
    }
}

#[cfg(feature = "all-tests")]
fn library(sources: &[(&str, &str)], flags: &str) -> Artifact {
    let mut paths = sources.iter().map(|(name, text)| {
        fs::write(scratch().join(name), text).unwrap();
        scratch().join(name)
    });
    let first = Build::shared_object(paths.next().unwrap());
    paths
        .fold(first, Build::source)
        .flags(flags.split(' '))
        .build()
}

#[cfg(feature = "all-tests")]
#[test]
fn discarded_functions_name_no_live_code() {
    let spare = |n| format!("HIDDEN void spare_{n}(void) {{ store({n}); store(sink); }}\n");
    let start = "#define HIDDEN __attribute__((visibility(\"hidden\")))\n\
        static volatile int sink; static void store(int n) { sink += n; sink ^= n * 3; }\n\
        __attribute__((hot)) int live(int *p) { int n = 0; while (*p) n += *p++ * sink; return n; }\n";
    let source = start.to_owned() + &(0..300).map(spare).collect::<String>();
    for linker in ["bfd", "gold", "lld"] {
        let flags = format!("-fuse-ld={linker} -Wl,--gc-sections");
        for calls in calls_in(&library(&[("unit.c", &source)], &flags), "live") {
            assert_eq!(calls, ["live unit.c:3"], "{linker}");
        }
    }
}

#[cfg(feature = "all-tests")]
#[test]
fn a_folded_function_has_the_name_and_lines_of_one_original() {
    let fruit = |name: &str, linkage: &str| {
        format!(
            "static int read_{name}(volatile int *p) {{ return *p; }}\n\
             {linkage} int {name}(volatile int *p) {{ return read_{name}(p) + 1; }} void *{name}_at = {name};\n"
        )
    };
    let apple = fruit("apple", "static");
    let pear = fruit("pear", "__attribute__((visibility(\"hidden\")))");
    let both = apple.clone() + &pear;
    let apart = [("a.c", &*apple), ("b.c", &*pear)];
    let cases = [
        (&apart[..], ["b.c:1", "b.c:2"]),
        (&[("a.c", &*both)], ["a.c:3", "a.c:4"]),
    ];
    for linker in ["gold", "lld", "mold"] {
        for (sources, [inner, outer]) in cases {
            let flags = format!("-fuse-ld={linker} -ffunction-sections -fno-ipa-icf -Wl,--icf=all");
            let object = library(sources, &flags);
            let mut kept = functions_of(&object);
            kept.retain(|it| it.2 == "apple" || it.2 == "pear");
            assert!(
                kept.iter().all(|it| it.0 == kept[0].0),
                "{linker} did not fold"
            );
            let calls = calls_in(&object, &kept[0].2)
                .into_iter()
                .max_by_key(Vec::len)
                .unwrap();
            let pear = [format!("read_pear {inner}"), format!("pear {outer}")];
            let is_apple = calls == ["read_apple a.c:1", "apple a.c:2"];
            assert!(is_apple || calls == pear, "{linker}: {calls:?}");
        }
    }
}

#[cfg(feature = "all-tests")]
#[test]
fn merged_code_keeps_its_file() {
    let source = "void stop(void);\nint check(int a, int b) {\n\
        if (a > 5) { stop(); __builtin_unreachable(); }\n\
        if (b > 0) { stop(); __builtin_unreachable(); }\n return a + b; }\n";
    fs::write(scratch().join("check.c"), source).unwrap();
    let object = Build::shared_object(scratch().join("check.c")).compiler("clang");
    let calls = calls_in(&object.build(), "check").concat();
    assert!(calls.contains(&"check check.c:0".into()), "{calls:?}");
}
