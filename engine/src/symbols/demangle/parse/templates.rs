//! Template arguments, parameters and constraints.

use super::{Node, NodeId, Parser};

impl Parser<'_> {
    /// `name`, with the template arguments that follow it, if any do.
    #[inline]
    pub(super) fn maybe_specialized(&mut self, name: NodeId) -> Option<NodeId> {
        match self.peek() {
            b'I' => self.specialization(name),
            _ => Some(name),
        }
    }

    pub(super) fn specialization(&mut self, template: NodeId) -> Option<NodeId> {
        self.expect("I")?;
        let outer = core::mem::take(&mut self.in_conversion);
        let arguments = self.list_while(
            |parser| !matches!(parser.peek(), b'E' | b'Q'),
            Self::template_argument,
        )?;
        // It belongs to the template's declaration, which a name does not show.
        if self.eat("Q") {
            self.constraint()?;
        }
        self.in_conversion = outer;
        self.expect("E")?;
        Some(self.add(Node::Specialization(template, arguments)))
    }

    pub(super) fn template_argument(&mut self) -> Option<NodeId> {
        while self.at_declaration() {
            self.declaration()?;
        }
        match self.peek() {
            b'X' => {
                self.next();
                let value = self.expression()?;
                self.expect("E").and(Some(value))
            }
            b'L' => self.expression(),
            // Older versions of GCC start a pack with `I`.
            b'J' | b'I' => {
                self.next();
                self.descend(|parser| parser.list_until("E", Self::template_argument))
            }
            _ => self.type_(),
        }
    }

    pub(super) fn template_parameter(&mut self) -> Option<NodeId> {
        self.expect("T")?;
        let level = if self.eat("L") { self.index(10)? } else { 0 };
        let index = self.index(10)?;
        Some(self.add(Node::TemplateParameter { level, index }))
    }

    /// Whether the template arguments that follow are a template parameter's. After a conversion
    /// operator's type they are the operator's, unless more follow them.
    pub(super) fn parameter_has_arguments(&mut self, parameter: NodeId) -> bool {
        if self.peek() != b'I' || !self.in_conversion {
            return self.peek() == b'I';
        }
        let (rest, substitutions) = (self.rest, self.substitutions.len());
        let open_lists = self.open_lists.len();
        self.substitutions.push(parameter);
        let has_more = self.specialization(parameter).is_some() && self.peek() == b'I';
        self.rest = rest;
        self.substitutions.truncate(substitutions);
        self.open_lists.truncate(open_lists);
        self.in_conversion = true;
        has_more
    }

    #[inline]
    pub(super) fn at_declaration(&self) -> bool {
        matches!(self.rest, [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
    }

    #[inline(never)]
    pub(super) fn declaration(&mut self) -> Option<NodeId> {
        self.descend(|parser| {
            let (introducer, kind) = match parser.take(2)? {
                b"Ty" => (parser.text("typename"), "$T"),
                b"Tk" => (parser.entity_name()?, "$T"),
                b"Tn" => (parser.type_()?, "$N"),
                b"Tt" => (parser.template_template_declaration()?, "$TT"),
                b"Tp" => {
                    let element = parser.declaration()?;
                    let Node::Declaration { introducer, kind } = parser.tree[element] else {
                        return None;
                    };
                    (parser.phrase("$0...", &[introducer]), kind)
                }
                _ => return None,
            };
            Some(parser.add(Node::Declaration { introducer, kind }))
        })
    }

    fn template_template_declaration(&mut self) -> Option<NodeId> {
        let parameters = self.list_while(|parser| parser.at_declaration(), Self::declaration)?;
        let parameters = self.add(Node::List(parameters));
        let constraint = self.requires_clause(" requires $0")?;
        self.expect("E")?;
        Some(self.phrase("template<$0>$1 class", &[parameters, constraint]))
    }

    /// Empty if there is none.
    pub(super) fn requires_clause(&mut self, text: &'static str) -> Option<NodeId> {
        match self.eat("Q") {
            true => self.phrase_of(text, Self::constraint),
            false => Some(NodeId::EMPTY),
        }
    }

    #[inline(never)]
    pub(super) fn constraint(&mut self) -> Option<NodeId> {
        let condition = self.expression()?;
        Some(self.add(Node::Constraint(condition)))
    }
}
