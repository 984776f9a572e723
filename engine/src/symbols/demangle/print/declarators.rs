//! Types and functions. C's declarators put part of a type before the name and part after it, as
//! in `void (*name)(int)`.

use super::super::tree::Qualifiers;
use super::{Bindings, Context, Node, NodeId, Printer};

/// What a pointer or a reference leads to, and how it is spelt.
struct Indirection {
    target: NodeId,
    context: Context,
    symbol: &'static str,
}

impl Printer<'_> {
    /// A function with its parameters, or any other entity. A function that is a scope goes
    /// without its result.
    #[inline(never)]
    pub(super) fn encoding(&mut self, id: NodeId, has_result: bool, outer: Context) -> Option<()> {
        let Node::Encoding {
            name,
            function,
            suffix,
        } = self.tree[id]
        else {
            return self.node(id, outer);
        };
        let Node::Function { result, .. } = self.tree[function] else {
            return None;
        };
        let result = result.filter(|_| has_result);
        let arguments = self.tree.template_arguments(name);
        let inner = arguments.map_or(outer, |own| self.bind(Bindings::Arguments(own, outer)));
        let before_result = self.context_uses;
        if let Some(result) = result {
            self.result_before_name(result, inner)?;
        }
        // The signature reaches the outer context only through the name's arguments.
        if arguments.is_some() {
            self.context_uses = before_result;
        }
        self.node(name, outer)?;
        let after_name = self.context_uses;
        self.parameters(function, inner)?;
        if let Some(result) = result {
            self.after_name(result, inner)?;
        }
        if suffix != NodeId::EMPTY {
            self.node(suffix, inner)?;
        }
        if arguments.is_some() {
            self.context_uses = after_name;
        }
        Some(())
    }

    fn result_before_name(&mut self, result: NodeId, context: Context) -> Option<()> {
        self.before_name(result, context)?;
        if !self.surrounds_name(result, context)? {
            self.write(" ");
        }
        Some(())
    }

    fn parameters(&mut self, function: NodeId, context: Context) -> Option<()> {
        let Node::Function {
            parameters,
            qualifiers,
            exceptions,
            ..
        } = self.tree[function]
        else {
            return None;
        };
        self.write("(");
        if qualifiers.has(Qualifiers::EXPLICIT_OBJECT) {
            self.write("this ");
        }
        self.list(parameters, context)?;
        self.write(")");
        self.qualifiers(qualifiers);
        if exceptions != NodeId::EMPTY {
            self.node(exceptions, context)?;
        }
        Some(())
    }

    fn qualifiers(&mut self, qualifiers: Qualifiers) {
        for (qualifier, text) in [
            (Qualifiers::CONST, " const"),
            (Qualifiers::VOLATILE, " volatile"),
            (Qualifiers::RESTRICT, " restrict"),
            (Qualifiers::LVALUE, " &"),
            (Qualifiers::RVALUE, " &&"),
            (Qualifiers::TRANSACTION_SAFE, " transaction_safe"),
        ] {
            if qualifiers.has(qualifier) {
                self.write(text);
            }
        }
    }

    /// The type under any qualifiers, with all of them.
    fn unqualified(
        &mut self,
        id: NodeId,
        context: Context,
    ) -> Option<(NodeId, Context, Qualifiers)> {
        let (mut id, mut context) = self.resolve(id, context)?;
        let mut all = Qualifiers::default();
        while let Node::Qualified(inner, qualifiers) = self.tree[id] {
            self.spend()?;
            all = all.with(qualifiers);
            (id, context) = self.resolve(inner, context)?;
        }
        Some((id, context, all))
    }

    /// For a pointer or a reference. References to references collapse.
    fn indirection(&mut self, mut id: NodeId, mut context: Context) -> Option<Indirection> {
        let mut symbol = "&&";
        match self.tree[id] {
            Node::Pointer(target) | Node::MemberPointer { member: target, .. } => {
                (id, symbol) = (target, "*");
            }
            _ => {
                while let Node::Reference { target, is_rvalue } = self.tree[id] {
                    self.spend()?;
                    symbol = if is_rvalue { symbol } else { "&" };
                    (id, context) = self.resolve(target, context)?;
                }
            }
        }
        Some(Indirection {
            target: id,
            context,
            symbol,
        })
    }

    /// Whether any of the type comes after the name.
    fn surrounds_name(&mut self, mut id: NodeId, mut context: Context) -> Option<bool> {
        loop {
            self.spend()?;
            (id, context) = self.resolve(id, context)?;
            id = match self.tree[id] {
                Node::Array { .. } | Node::Function { .. } => return Some(true),
                Node::Qualified(inner, _)
                | Node::Pointer(inner)
                | Node::Reference { target: inner, .. }
                | Node::MemberPointer { member: inner, .. } => inner,
                _ => return Some(false),
            };
        }
    }

    pub(super) fn before_name(&mut self, id: NodeId, context: Context) -> Option<()> {
        self.descend(|printer| {
            let (id, context, qualifiers) = printer.unqualified(id, context)?;
            match printer.tree[id] {
                Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                    printer.indirection_before_name(id, context)?;
                }
                Node::Array { element, .. } => printer.before_name(element, context)?,
                Node::Function { result, .. } => {
                    // A qualifier on a function has no effect.
                    return printer.result_before_name(result?, context);
                }
                _ => printer.node(id, context)?,
            }
            if qualifiers != Qualifiers::default() {
                printer.qualifiers(qualifiers);
            }
            Some(())
        })
    }

    fn indirection_before_name(&mut self, id: NodeId, context: Context) -> Option<()> {
        let to = self.indirection(id, context)?;
        self.before_name(to.target, to.context)?;
        let is_member = matches!(self.tree[id], Node::MemberPointer { .. });
        match self.tree[self.unqualified(to.target, to.context)?.0] {
            Node::Function { .. } if self.ends_with(b' ') || self.ends_with(b'*') && !is_member => {
                self.write("(");
            }
            Node::Function { .. } | Node::Array { .. } => self.write(" ("),
            _ if is_member => self.write(" "),
            _ => {}
        }
        if let Node::MemberPointer { class, .. } = self.tree[id] {
            self.node(class, context)?;
            self.write("::");
        }
        self.write(to.symbol);
        Some(())
    }

    pub(super) fn after_name(&mut self, id: NodeId, context: Context) -> Option<()> {
        if !self.surrounds_name(id, context)? {
            return Some(());
        }
        self.descend(|printer| {
            let (id, context, _) = printer.unqualified(id, context)?;
            match printer.tree[id] {
                Node::Array { element, length } => {
                    let text = if printer.ends_with(b']') {
                        "[$0]"
                    } else {
                        " [$0]"
                    };
                    printer.phrase(text, &[length], context)?;
                    printer.after_name(element, context)
                }
                Node::Function { result, .. } => {
                    printer.parameters(id, context)?;
                    printer.after_name(result?, context)
                }
                _ => {
                    let to = printer.indirection(id, context)?;
                    let target = printer.unqualified(to.target, to.context)?.0;
                    if let Node::Array { .. } | Node::Function { .. } = printer.tree[target] {
                        printer.write(")");
                    }
                    printer.after_name(to.target, to.context)
                }
            }
        })
    }
}
