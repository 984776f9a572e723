//! The operators that a function can be named for.

pub struct Operator {
    code: [u8; 2],
    pub symbol: &'static str,
    /// For an operator that stands between two operands, how tightly it binds them.
    pub precedence: Option<u8>,
}

const fn infix(code: &[u8; 2], symbol: &'static str, precedence: u8) -> Operator {
    Operator {
        code: *code,
        symbol,
        precedence: Some(precedence),
    }
}

const fn other(code: &[u8; 2], symbol: &'static str) -> Operator {
    Operator {
        code: *code,
        symbol,
        precedence: None,
    }
}

/// In the order of their codes.
static OPERATORS: [Operator; 50] = [
    infix(b"aN", "&=", 1),
    infix(b"aS", "=", 1),
    infix(b"aa", "&&", 3),
    other(b"ad", "&"),
    infix(b"an", "&", 6),
    other(b"aw", " co_await"),
    other(b"cl", "()"),
    infix(b"cm", ",", 0),
    other(b"co", "~"),
    infix(b"dV", "/=", 1),
    other(b"da", " delete[]"),
    other(b"de", "*"),
    other(b"dl", " delete"),
    infix(b"ds", ".*", 13),
    infix(b"dv", "/", 12),
    infix(b"eO", "^=", 1),
    infix(b"eo", "^", 5),
    infix(b"eq", "==", 7),
    infix(b"ge", ">=", 8),
    infix(b"gt", ">", 8),
    other(b"ix", "[]"),
    infix(b"lS", "<<=", 1),
    infix(b"le", "<=", 8),
    infix(b"ls", "<<", 10),
    infix(b"lt", "<", 8),
    infix(b"mI", "-=", 1),
    infix(b"mL", "*=", 1),
    infix(b"mi", "-", 11),
    infix(b"ml", "*", 12),
    other(b"mm", "--"),
    other(b"na", " new[]"),
    infix(b"ne", "!=", 7),
    other(b"ng", "-"),
    other(b"nt", "!"),
    other(b"nw", " new"),
    infix(b"oR", "|=", 1),
    infix(b"oo", "||", 2),
    infix(b"or", "|", 4),
    infix(b"pL", "+=", 1),
    infix(b"pl", "+", 11),
    infix(b"pm", "->*", 13),
    other(b"pp", "++"),
    other(b"ps", "+"),
    other(b"pt", "->"),
    other(b"qu", "?"),
    infix(b"rM", "%=", 1),
    infix(b"rS", ">>=", 1),
    infix(b"rm", "%", 12),
    infix(b"rs", ">>", 10),
    infix(b"ss", "<=>", 9),
];

pub fn find(code: [u8; 2]) -> Option<&'static Operator> {
    let index = OPERATORS.binary_search_by_key(&code, |operator| operator.code);
    Some(&OPERATORS[index.ok()?])
}
