//! From a symbol to a tree. Methods are named for the productions of the Itanium ABI's grammar,
//! and give `None` where the symbol does not match.

mod encodings;
mod expressions;
mod names;
mod templates;
mod types;

use alloc::vec::Vec;

use super::tree::{Node, NodeId, NodeList, Tree};

/// Types, expressions and functions within each other.
const MAX_DEPTH: u32 = 320;
/// Productions that may be tried for each byte. Only a conversion operator parses anything twice.
const WORK_PER_BYTE: usize = 8;

/// GCC writes the scope of a dependent name (`sr`) as a type, where the ABI and Clang have a list
/// of names. Some symbols can be read both ways, with different substitutions.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Unknown,
    Clang,
    Gcc,
}

struct Parser<'a> {
    rest: &'a [u8],
    tree: Tree<'a>,
    substitutions: Vec<NodeId>,
    /// The items of the lists that are being parsed, innermost last.
    open_lists: Vec<NodeId>,
    depth: u32,
    work_left: usize,
    dialect: Dialect,
    /// Whether the other dialect would have read something differently.
    is_ambiguous: bool,
    /// Whether template arguments after a type may be those of a conversion operator.
    in_conversion: bool,
}

pub fn parse(symbol: &[u8]) -> Option<(Tree<'_>, NodeId)> {
    for dialect in [Dialect::Unknown, Dialect::Gcc, Dialect::Clang] {
        let capacity = symbol.len() / 3 + 8;
        let mut parser = Parser {
            rest: symbol,
            tree: Tree::with_capacity(capacity),
            substitutions: Vec::with_capacity(capacity),
            open_lists: Vec::with_capacity(32),
            depth: 0,
            work_left: symbol.len() * WORK_PER_BYTE,
            dialect,
            is_ambiguous: false,
            in_conversion: false,
        };
        match parser.symbol() {
            Some(root) => return Some((parser.tree, root)),
            None if parser.is_ambiguous => {}
            None => break,
        }
    }
    None
}

impl<'a> Parser<'a> {
    /// Zero past the end.
    #[inline]
    fn peek_at(&self, offset: usize) -> u8 {
        self.rest.get(offset).copied().unwrap_or(0)
    }

    #[inline]
    fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    #[inline]
    fn peek_pair(&self) -> [u8; 2] {
        [self.peek(), self.peek_at(1)]
    }

    #[inline]
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    fn take_while(&mut self, accept: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|byte| accept(byte)).count();
        self.take(length).unwrap_or_default()
    }

    #[inline]
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    #[inline(always)]
    fn eat(&mut self, text: &str) -> bool {
        let rest = self.rest.strip_prefix(text.as_bytes());
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    #[inline(always)]
    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    #[inline]
    fn number(&mut self) -> Option<u32> {
        let mut value = char::from(self.peek()).to_digit(10)?;
        self.next();
        while let Some(digit) = char::from(self.peek()).to_digit(10) {
            value = value.checked_mul(10)?.checked_add(digit)?;
            self.next();
        }
        Some(value)
    }

    /// `_` is 0, `0_` is 1, and so on. Leaves room to count from 1.
    #[inline]
    fn index(&mut self, radix: u32) -> Option<u32> {
        if self.eat("_") {
            return Some(0);
        }
        let mut value = 0;
        while !self.eat("_") {
            let digit = self.next().filter(|digit| !digit.is_ascii_lowercase())?;
            value = value * radix + char::from(digit).to_digit(radix)?;
            if value > 1 << 24 {
                return None;
            }
        }
        Some(value + 1)
    }

    /// A signed number that no name shows.
    fn skip_offset(&mut self) {
        self.eat("n");
        self.take_while(u8::is_ascii_digit);
    }

    #[inline]
    fn add(&mut self, node: Node<'a>) -> NodeId {
        self.tree.add(node)
    }

    fn text(&mut self, text: &'static str) -> NodeId {
        self.add(Node::Identifier(text.as_bytes()))
    }

    #[inline(never)]
    fn phrase(&mut self, text: &'static str, parts: &[NodeId]) -> NodeId {
        let part = |index| parts.get(index).copied().unwrap_or(NodeId::EMPTY);
        self.add(Node::Phrase(text, core::array::from_fn(part)))
    }

    /// A phrase around what `production` reads.
    #[inline(never)]
    fn phrase_of(&mut self, text: &'static str, production: Production<'a>) -> Option<NodeId> {
        let part = production(self)?;
        Some(self.phrase(text, &[part]))
    }

    /// Every cycle of productions passes through here.
    #[inline(always)]
    fn descend(&mut self, production: impl FnOnce(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        self.work_left = self.work_left.checked_sub(1)?;
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let node = production(self);
        self.depth -= 1;
        node
    }

    #[inline]
    fn list_while(
        &mut self,
        has_more: impl Fn(&mut Self) -> bool,
        item: impl Fn(&mut Self) -> Option<NodeId>,
    ) -> Option<NodeList> {
        let start = self.open_lists.len();
        while has_more(self) {
            let item = item(self)?;
            self.open_lists.push(item);
        }
        let list = self.tree.add_list(&self.open_lists[start..]);
        self.open_lists.truncate(start);
        Some(list)
    }

    /// Items up to `end`, which is consumed.
    #[inline(never)]
    fn list_until(&mut self, end: &str, item: Production<'a>) -> Option<NodeId> {
        let list = self.list_while(|parser| !parser.eat(end), item)?;
        Some(self.add(Node::List(list)))
    }
}

type Production<'a> = fn(&mut Parser<'a>) -> Option<NodeId>;
