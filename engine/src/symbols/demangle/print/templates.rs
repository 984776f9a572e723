//! Template arguments, and what template parameters stand for.

use super::{Node, NodeId, NodeList, Printer};

/// The meaning of template parameters within part of a name.
#[derive(Clone, Copy)]
pub enum Bindings {
    /// A function's template arguments, and the context in which they were written.
    Arguments(NodeList, Context),
    /// A closure's signature, with the parameters that it declares. The others are `auto`.
    Closure(NodeList),
    Constraint,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Context {
    /// An index into the printer's bindings.
    bindings: u32,
    /// Which element of its packs the innermost expansion is at.
    element: u32,
}

const NONE: u32 = u32::MAX;

impl Context {
    pub const OUTERMOST: Self = Self {
        bindings: NONE,
        element: NONE,
    };

    fn at_element(self, element: u32) -> Self {
        Self { element, ..self }
    }
}

impl Printer<'_> {
    pub(super) fn bind(&mut self, bindings: Bindings) -> Context {
        self.bindings.push(bindings);
        Context {
            bindings: self.bindings.len() as u32 - 1,
            element: NONE,
        }
    }

    pub(super) fn bindings(&mut self, context: Context) -> Option<Bindings> {
        self.context_uses += 1;
        self.bindings.get(context.bindings as usize).copied()
    }

    /// Follows template parameters to their arguments. Stops at one that stands for itself.
    #[inline]
    pub(super) fn resolve(&mut self, id: NodeId, context: Context) -> Option<(NodeId, Context)> {
        match self.tree[id] {
            Node::TemplateParameter { .. } => self.argument(id, context),
            _ => Some((id, context)),
        }
    }

    fn argument(&mut self, mut id: NodeId, mut context: Context) -> Option<(NodeId, Context)> {
        while let Node::TemplateParameter { level, index } = self.tree[id] {
            self.spend()?;
            let (Bindings::Arguments(arguments, outer), 0) = (self.bindings(context)?, level)
            else {
                break;
            };
            id = *self.tree.items(arguments).get(index as usize)?;
            if let Node::List(pack) = self.tree[id]
                && context.element != NONE
            {
                let pack = self.tree.items(pack);
                self.pack_length.get_or_insert(pack.len());
                id = *pack.get(context.element as usize).unwrap_or(&NodeId::EMPTY);
            }
            context = outer;
        }
        Some((id, context))
    }

    pub(super) fn unbound_parameter(&mut self, level: u32, index: u32, context: Context) {
        let (level, index) = (level as usize, index as usize);
        let declarations = match self.bindings(context) {
            Some(Bindings::Closure(declarations)) => self.tree.items(declarations),
            Some(Bindings::Constraint) => {
                // As in the symbol: `T`, `T0`, and `TL0_` for a member template's first.
                self.write("T");
                if level > 0 {
                    self.write("L");
                    self.number(level - 1);
                    self.write("_");
                }
                if index > 0 {
                    self.number(index - 1);
                }
                return;
            }
            _ => &[],
        };
        if let Some(&Node::Declaration { kind, .. }) =
            declarations.get(index).map(|&id| &self.tree[id])
        {
            self.write(kind);
            self.number(index);
        } else {
            self.write("auto:");
            self.number(index + 1);
        }
    }

    #[inline(always)]
    pub(super) fn specialization(
        &mut self,
        template: NodeId,
        arguments: NodeList,
        context: Context,
    ) -> Option<()> {
        // A conversion operator's type is written in terms of the arguments that follow it.
        let (scope, name) = match self.tree[template] {
            Node::Nested(scope, name) => (Some(scope), name),
            _ => (None, template),
        };
        match self.tree[name] {
            Node::Conversion(_) | Node::Marked { .. } => {
                self.name_with_own_arguments(scope, name, arguments, context)?;
            }
            _ => self.node(template, context)?,
        }
        if self.ends_with(b'<') {
            self.write(" ");
        }
        self.write("<");
        self.list(arguments, context)?;
        // GNU's tools keep two closing brackets apart, unless an empty pack stands between them.
        if self.ends_with(b'>') && self.last_empty_pack != self.text.len() {
            self.write(" ");
        }
        self.write(">");
        Some(())
    }

    #[inline(never)]
    fn name_with_own_arguments(
        &mut self,
        scope: Option<NodeId>,
        name: NodeId,
        arguments: NodeList,
        context: Context,
    ) -> Option<()> {
        if let Some(scope) = scope {
            self.phrase("$0::", &[scope], context)?;
        }
        let own = self.bind(Bindings::Arguments(arguments, context));
        self.node(name, own)
    }

    #[inline(never)]
    pub(super) fn closure(
        &mut self,
        declarations: NodeList,
        signature: NodeId,
        number: u32,
    ) -> Option<()> {
        // Nothing in here depends on the context outside.
        let context_uses = self.context_uses;
        let context = self.bind(Bindings::Closure(declarations));
        self.write("{lambda");
        let declarations = self.tree.items(declarations);
        for (index, &declaration) in declarations.iter().enumerate() {
            let text = if index == 0 { "<$0 " } else { ", $0 " };
            self.phrase(text, &[declaration], context)?;
            self.unbound_parameter(0, index as u32, context);
        }
        if !declarations.is_empty() {
            self.write(">");
        }
        self.phrase("$0#", &[signature], context)?;
        self.number(number as usize);
        self.write("}");
        self.context_uses = context_uses;
        Some(())
    }

    /// Prints the pattern for each element of the packs that it names. Printing the first is what
    /// finds them.
    #[inline(never)]
    pub(super) fn pack_expansion(&mut self, pattern: NodeId, context: Context) -> Option<()> {
        let outer = self.pack_length.take();
        let start = self.text.len();
        self.node(pattern, context.at_element(0))?;
        match self.pack_length {
            None => {
                if self.needs_parentheses(pattern, context) {
                    self.text.insert(start, b'(');
                    self.generation += 1;
                    self.write(")");
                }
                self.write("...");
            }
            Some(0) => {
                self.text.truncate(start);
                self.last_empty_pack = 0;
                self.generation += 1;
            }
            Some(length) => {
                for element in 1..length as u32 {
                    self.phrase(", $0", &[pattern], context.at_element(element))?;
                }
            }
        }
        self.pack_length = outer;
        Some(())
    }

    pub(super) fn pack_size(&mut self, pack: NodeId, context: Context) -> Option<()> {
        let context = context.at_element(NONE);
        match self.tree[self.resolve(pack, context)?.0] {
            Node::List(elements) => self.number(self.tree.items(elements).len()),
            _ => self.phrase("sizeof...($0)", &[pack], context)?,
        }
        Some(())
    }
}
