//! Operators and literals.
//!
//! GNU's notation puts nearly every operand in parentheses. Constraints, which are long and which
//! only LLVM's tools read, have them only where C++ needs them, as there.

use super::super::operators::Operator;
use super::{Bindings, Context, Node, NodeId, Printer};

impl Printer<'_> {
    fn is_in_constraint(&mut self, context: Context) -> bool {
        matches!(self.bindings(context), Some(Bindings::Constraint))
    }

    pub(super) fn needs_parentheses(&mut self, operand: NodeId, context: Context) -> bool {
        match self.tree[operand] {
            Node::Identifier(_) | Node::Nested(..) | Node::FunctionParameter(_) => false,
            Node::Phrase(text, _) if text.ends_with('}') => false,
            Node::Phrase(text, _) if text.contains('?') => true,
            Node::Binary(..) => true,
            _ => !self.is_in_constraint(context),
        }
    }

    pub(super) fn operand(&mut self, operand: NodeId, context: Context) -> Option<()> {
        match self.needs_parentheses(operand, context) {
            true => self.phrase("($0)", &[operand], context),
            false => self.node(operand, context),
        }
    }

    #[inline(never)]
    pub(super) fn binary(
        &mut self,
        operator: &Operator,
        left: NodeId,
        right: NodeId,
        context: Context,
    ) -> Option<()> {
        if self.is_in_constraint(context) {
            match self.tree[left] {
                Node::Binary(inner, ..) if inner.precedence >= operator.precedence => {
                    self.node(left, context)?;
                }
                _ => self.operand(left, context)?,
            }
            self.write(" ");
            self.write(operator.symbol);
            self.write(" ");
            return match self.tree[right] {
                Node::Binary(inner, ..) if inner.precedence > operator.precedence => {
                    self.node(right, context)
                }
                _ => self.operand(right, context),
            };
        }
        // Alone, it would seem to end a list of template arguments.
        if operator.symbol == ">" {
            return self.phrase("(@0>@1)", &[left, right], context);
        }
        self.operand(left, context)?;
        self.write(operator.symbol);
        self.operand(right, context)
    }

    #[inline(never)]
    pub(super) fn literal(
        &mut self,
        of_type: NodeId,
        value: &[u8],
        context: Context,
    ) -> Option<()> {
        let builtin = match self.tree[of_type] {
            Node::Builtin(name) => name,
            _ => "",
        };
        let (value, suffix): (&[u8], _) = match (builtin, value) {
            ("bool", b"0") => (b"false", ""),
            ("bool", b"1") => (b"true", ""),
            ("int", _) => (value, ""),
            ("unsigned int", _) => (value, "u"),
            ("long", _) => (value, "l"),
            ("unsigned long", _) => (value, "ul"),
            ("long long", _) => (value, "ll"),
            ("unsigned long long", _) => (value, "ull"),
            // The value is the number's bits, in hexadecimal.
            ("float" | "double" | "long double" | "__float128" | "half", _) => {
                self.phrase("($0)[", &[of_type], context)?;
                (value, "]")
            }
            _ => {
                self.phrase("($0)", &[of_type], context)?;
                (value, "")
            }
        };
        let magnitude = value.strip_prefix(b"n").inspect(|_| self.write("-"));
        self.text.extend_from_slice(magnitude.unwrap_or(value));
        self.write(suffix);
        Some(())
    }
}
