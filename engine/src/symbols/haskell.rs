//! GHC's symbols: `[package_]Module_name[_unique]_kind`, with each part z-encoded.

use alloc::string::String;
use alloc::vec::Vec;

const KINDS: [&str; 7] = [
    "_con_info",
    "_con_entry",
    "_info",
    "_entry",
    "_slow",
    "_fast",
    "_ret",
];

/// `Module.name` for a symbol of GHC's shape. C names can have that shape too, so the caller
/// must know that the image holds Haskell code. Allocates.
pub fn decode(symbol: &[u8]) -> Option<String> {
    let symbol = str::from_utf8(symbol).ok()?;
    let stem = KINDS.iter().find_map(|kind| symbol.strip_suffix(kind))?;
    let is_module = |part: &str| part.starts_with(|first: char| first.is_ascii_uppercase());
    let (module, name, unique) = match *stem.splitn(5, '_').collect::<Vec<_>>() {
        // The runtime's own closures, such as `stg_PAP_entry`.
        ["stg", ..] => return None,
        [module, name] if is_module(module) => (module, name, None),
        [_, module, name] if is_module(module) => (module, name, None),
        [module, name, unique] | [_, module, name, unique] if is_module(module) => {
            (module, name, Some(unique))
        }
        _ => return None,
    };
    let mut text = String::new();
    z_decode(module, &mut text)?;
    text.push('.');
    z_decode(name, &mut text)?;
    text.extend(unique.into_iter().flat_map(|unique| ["_", unique]));
    Some(text)
}

/// Whether a string table names anything of GHC's runtime, which all Haskell code refers to.
pub fn mentions_runtime(strings: &[u8]) -> bool {
    strings
        .split(|&byte| byte == 0)
        .any(|name| name.starts_with(b"stg_"))
}

fn z_decode(mut encoded: &str, text: &mut String) -> Option<()> {
    while let Some((plain, escape)) = encoded.find(['z', 'Z']).map(|at| encoded.split_at(at)) {
        text.push_str(plain);
        let (escape, rest) = escape.split_at_checked(1)?;
        encoded = if !rest.starts_with(|next: char| next.is_ascii_digit()) {
            let (letters, meanings) = match escape {
                "z" => ("zabcdeghilmnpqrstuv", "z&|^$=>#.<-!+'\\/*_%"),
                _ => ("ZLRMNC", "Z()[]:"),
            };
            let (letter, rest) = rest.split_at_checked(1)?;
            text.push(meanings.chars().nth(letters.find(letter)?)?);
            rest
        } else if escape == "z" {
            let (code, rest) = rest.split_once('U')?;
            text.push(char::from_u32(u32::from_str_radix(code, 16).ok()?)?);
            rest
        } else {
            tuple(rest, text)?
        };
    }
    text.push_str(encoded);
    Some(())
}

/// Decodes the `3T` of `(,,)` or the `2H` of `(#,#)`, and returns what follows it.
fn tuple<'a>(encoded: &'a str, text: &mut String) -> Option<&'a str> {
    let (arity, rest) = encoded.split_at(encoded.find(['T', 'H'])?);
    let (kind, rest) = rest.split_at(1);
    let (open, close) = if kind == "T" {
        ("(", ")")
    } else {
        ("(#", "#)")
    };
    text.push_str(open);
    text.extend((1..arity.parse::<u8>().ok()?).map(|_| ','));
    text.push_str(close);
    Some(rest)
}
