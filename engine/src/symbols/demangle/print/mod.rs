//! From a tree to text. Methods give `None` past a limit, or for a template parameter that has no
//! argument.

mod declarators;
mod expressions;
mod templates;

use alloc::vec;
use alloc::vec::Vec;

use super::MAX_NAME_LENGTH;
use super::tree::{Node, NodeId, NodeList, Tree};
use templates::{Bindings, Context};

/// Nodes within each other. Substitutions make this deeper than the symbol.
const MAX_DEPTH: u32 = 1024;
/// Nodes that may be visited for each byte of the symbol, and beyond that.
const WORK_PER_BYTE: usize = 64;
const BASE_WORK: usize = 16 << 10;

/// Where a node's text stands in the output, for substitutions to copy.
#[derive(Clone, Copy, Default)]
struct Printed {
    start: u32,
    end: u32,
    generation: u32,
}

struct Printer<'a> {
    tree: &'a Tree<'a>,
    text: Vec<u8>,
    /// By node.
    printed: Vec<Printed>,
    /// Changes when text is taken back or moved.
    generation: u32,
    /// Changes when something is printed that may read otherwise in another context.
    context_uses: u32,
    bindings: Vec<Bindings>,
    /// The length of the pack that the innermost expansion has come upon.
    pack_length: Option<usize>,
    /// Where in the text an empty pack was last left out of a list.
    last_empty_pack: usize,
    depth: u32,
    work_left: usize,
}

pub fn print(tree: &Tree, root: NodeId, symbol_length: usize) -> Option<Vec<u8>> {
    let mut printer = Printer {
        tree,
        text: Vec::with_capacity(4 * symbol_length + 32),
        printed: vec![Printed::default(); tree.node_count()],
        generation: 1,
        context_uses: 0,
        bindings: Vec::new(),
        pack_length: None,
        last_empty_pack: 0,
        depth: 0,
        work_left: BASE_WORK + symbol_length * WORK_PER_BYTE,
    };
    printer.node(root, Context::OUTERMOST)?;
    (printer.text.len() <= MAX_NAME_LENGTH).then_some(printer.text)
}

impl Printer<'_> {
    #[inline(always)]
    fn write(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    #[inline(never)]
    fn number(&mut self, number: usize) {
        if number >= 10 {
            self.number(number / 10);
        }
        self.text.push(b'0' + (number % 10) as u8);
    }

    fn ends_with(&self, byte: u8) -> bool {
        self.text.last() == Some(&byte)
    }

    #[inline]
    fn spend(&mut self) -> Option<()> {
        self.work_left = self.work_left.checked_sub(1)?;
        (self.text.len() <= MAX_NAME_LENGTH).then_some(())
    }

    /// Every cycle of calls passes through here.
    #[inline(always)]
    fn descend(&mut self, print: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.spend()?;
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        print(self)?;
        self.depth -= 1;
        Some(())
    }

    fn node(&mut self, id: NodeId, context: Context) -> Option<()> {
        match self.tree[id] {
            Node::Identifier(text) => self.text.extend_from_slice(text),
            Node::Builtin(text) => self.write(text),
            _ => return self.descend(|printer| printer.copy_or_print(id, context)),
        }
        self.spend()
    }

    #[inline(always)]
    fn copy_or_print(&mut self, id: NodeId, context: Context) -> Option<()> {
        let earlier = self.printed[id.index()];
        if earlier.generation == self.generation {
            self.text
                .extend_from_within(earlier.start as usize..earlier.end as usize);
            return Some(());
        }
        let (start, context_uses) = (self.text.len() as u32, self.context_uses);
        match self.tree[id] {
            Node::Nested(scope, name) => {
                self.node(scope, context)?;
                self.write("::");
                self.node(name, context)?;
            }
            Node::Specialization(template, arguments) => {
                self.specialization(template, arguments, context)?;
            }
            Node::List(items) => return self.list(items, context),
            _ => self.other_node(id, context)?,
        }
        if self.context_uses == context_uses && self.text.len() > start as usize {
            self.printed[id.index()] = Printed {
                start,
                end: self.text.len() as u32,
                generation: self.generation,
            };
        }
        Some(())
    }

    #[inline(never)]
    fn other_node(&mut self, id: NodeId, context: Context) -> Option<()> {
        match self.tree[id] {
            Node::Number(number) => self.number(number as usize),
            Node::Abbreviation(abbreviation) => self.write(abbreviation.short),
            Node::Phrase(text, ref parts) => self.phrase(text, parts, context)?,
            Node::Local(function, entity) => {
                self.encoding(function, false, context)?;
                self.write("::");
                self.node(entity, context)?;
            }
            Node::Marked { whole: inner, .. }
            | Node::Module(inner)
            | Node::Constructor(inner)
            | Node::Declaration {
                introducer: inner, ..
            } => self.node(inner, context)?,
            Node::Destructor(class) => self.phrase("~$0", &[class], context)?,
            Node::Conversion(target) => self.phrase("operator $0", &[target], context)?,
            Node::Operator(operator) => {
                self.write("operator");
                self.write(operator.symbol);
            }
            Node::Closure {
                declarations,
                signature,
                number,
            } => self.closure(declarations, signature, number)?,
            Node::Encoding { .. } => self.encoding(id, true, context)?,
            Node::TemplateParameter { level, index } => match self.resolve(id, context)? {
                (argument, outer) if argument != id || outer != context => {
                    self.node(argument, outer)?;
                }
                _ => self.unbound_parameter(level, index, context),
            },
            Node::PackExpansion(pattern) => self.pack_expansion(pattern, context)?,
            Node::PackSize(pack) => self.pack_size(pack, context)?,
            Node::FunctionParameter(number) => {
                self.write("{parm#");
                self.number(number as usize);
                self.write("}");
            }
            Node::Literal { of_type, value } => self.literal(of_type, value, context)?,
            Node::Binary(operator, left, right) => self.binary(operator, left, right, context)?,
            Node::Constraint(condition) => {
                let context = self.bind(Bindings::Constraint);
                self.node(condition, context)?;
            }
            Node::Qualified(..)
            | Node::Pointer(_)
            | Node::Reference { .. }
            | Node::MemberPointer { .. }
            | Node::Array { .. }
            | Node::Function { .. } => {
                self.before_name(id, context)?;
                self.after_name(id, context)?;
            }
            Node::Identifier(_)
            | Node::Builtin(_)
            | Node::List(_)
            | Node::Nested(..)
            | Node::Specialization(..) => {
                self.node(id, context)?;
            }
        }
        Some(())
    }

    #[inline(never)]
    fn phrase(&mut self, text: &str, parts: &[NodeId], context: Context) -> Option<()> {
        let mut rest = text.as_bytes();
        while let Some(&byte) = rest.split_off_first() {
            match (byte, rest.first()) {
                (b'$' | b'@', Some(digit @ b'0'..=b'2')) => {
                    let part = parts[usize::from(digit - b'0')];
                    rest = &rest[1..];
                    match byte {
                        b'$' => self.node(part, context)?,
                        _ => self.operand(part, context)?,
                    }
                }
                _ => self.text.push(byte),
            }
        }
        Some(())
    }

    /// Leaves out empty packs.
    #[inline]
    fn list(&mut self, items: NodeList, context: Context) -> Option<()> {
        let start = self.text.len();
        for &item in self.tree.items(items) {
            let before_comma = self.text.len();
            if before_comma > start {
                self.write(", ");
            }
            self.node(item, context)?;
            if before_comma > start && self.text.len() == before_comma + 2 {
                self.text.truncate(before_comma);
                self.last_empty_pack = before_comma;
            }
        }
        Some(())
    }
}
