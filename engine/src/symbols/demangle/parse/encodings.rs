//! Whole symbols: functions, data, and what compilers make for them.

use super::{Node, NodeId, Parser, Production};

impl<'a> Parser<'a> {
    pub(super) fn symbol(&mut self) -> Option<NodeId> {
        if self.eat("_GLOBAL_") {
            return self.static_initializer();
        }
        if self.eat("___Z") {
            return self.block_invocation();
        }
        self.expect("_Z")?;
        let mut symbol = self.encoding()?;
        while !self.rest.is_empty() {
            let suffix = self.clone_suffix()?;
            symbol = self.phrase("$0 [clone $1]", &[symbol, suffix]);
        }
        Some(symbol)
    }

    /// A word and its numbers, such as `.isra.0`.
    fn clone_suffix(&mut self) -> Option<NodeId> {
        let start = self.rest;
        self.expect(".")?;
        loop {
            self.take_while(|&byte| byte != b'.');
            if !self.peek_at(1).is_ascii_digit() {
                break;
            }
            self.next();
        }
        Some(self.add(Node::Identifier(&start[..start.len() - self.rest.len()])))
    }

    fn static_initializer(&mut self) -> Option<NodeId> {
        let text = match self.take(3)? {
            [b'.' | b'_' | b'$', b'I', b'_'] => "global constructors keyed to $0",
            [b'.' | b'_' | b'$', b'D', b'_'] => "global destructors keyed to $0",
            _ => return None,
        };
        if self.rest.starts_with(b"_Z") {
            return self.phrase_of(text, Self::symbol);
        }
        let key = self.add(Node::Identifier(self.rest));
        (!self.rest.is_empty()).then(|| self.phrase(text, &[key]))
    }

    fn block_invocation(&mut self) -> Option<NodeId> {
        let block = self.phrase_of("invocation function for block in $0", Self::encoding)?;
        self.expect("_block_invoke")?;
        self.take_while(|&byte| byte == b'_' || byte.is_ascii_digit());
        matches!(self.peek(), 0 | b'.').then_some(block)
    }

    pub(super) fn encoding(&mut self) -> Option<NodeId> {
        self.descend(|parser| match parser.peek() {
            b'G' | b'T' => parser.special_name(),
            _ => parser.function_or_data(),
        })
    }

    fn function_or_data(&mut self) -> Option<NodeId> {
        let (name, qualifiers) = self.name()?;
        if matches!(self.peek(), 0 | b'E' | b'.' | b'_') {
            return Some(name);
        }
        let mut suffix = NodeId::EMPTY;
        if self.eat("Ua9enable_ifI") {
            let conditions = self.list_until("E", Self::template_argument)?;
            suffix = self.phrase(" [enable_if:$0]", &[conditions]);
        }
        let has_result = self.tree.template_arguments(name).is_some()
            && !matches!(
                self.tree[self.tree.unqualified(name)],
                Node::Constructor(_) | Node::Destructor(_) | Node::Conversion(_)
            );
        let result = match has_result {
            true => Some(self.type_()?),
            false => None,
        };
        let parameters = self.parameters()?;
        let function = self.add(Node::Function {
            result,
            parameters,
            qualifiers,
            exceptions: NodeId::EMPTY,
        });
        if self.eat("Q") {
            let constraint = self.constraint()?;
            suffix = self.phrase("$0 requires $1", &[suffix, constraint]);
        }
        Some(self.add(Node::Encoding {
            name,
            function,
            suffix,
        }))
    }

    #[inline(never)]
    fn special_name(&mut self) -> Option<NodeId> {
        let (text, subject): (_, Production<'a>) = match self.take(2)? {
            b"TV" => ("vtable for $0", Self::type_),
            b"TT" => ("VTT for $0", Self::type_),
            b"TI" => ("typeinfo for $0", Self::type_),
            b"TS" => ("typeinfo name for $0", Self::type_),
            b"TF" => ("typeinfo fn for $0", Self::type_),
            b"TH" => ("TLS init function for $0", Self::entity_name),
            b"TW" => ("TLS wrapper function for $0", Self::entity_name),
            b"TA" => ("template parameter object for $0", Self::template_argument),
            b"GV" => ("guard variable for $0", Self::entity_name),
            b"GA" => ("hidden alias for $0", Self::encoding),
            b"GT" if self.eat("t") => ("transaction clone for $0", Self::encoding),
            b"GT" if self.eat("n") => ("non-transaction clone for $0", Self::encoding),
            b"GI" => ("initializer for module $0", |parser| parser.module(None)?),
            b"Th" => {
                self.call_offset(b'h')?;
                ("non-virtual thunk to $0", Self::encoding)
            }
            b"Tv" => {
                self.call_offset(b'v')?;
                ("virtual thunk to $0", Self::encoding)
            }
            b"Tc" => {
                for _ in 0..2 {
                    let kind = self.next()?;
                    self.call_offset(kind)?;
                }
                ("covariant return thunk to $0", Self::encoding)
            }
            b"TC" => {
                let derived = self.type_()?;
                self.call_offset(b'h')?;
                let base = self.type_()?;
                return Some(self.phrase("construction vtable for $0-in-$1", &[base, derived]));
            }
            b"GR" => {
                let name = self.entity_name()?;
                // Older compilers give no number.
                let number = match self.peek() {
                    0 | b'.' => 0,
                    _ => self.index(36)?,
                };
                let number = self.add(Node::Number(number));
                return Some(self.phrase("reference temporary #$0 for $1", &[number, name]));
            }
            _ => return None,
        };
        self.phrase_of(text, subject)
    }

    fn call_offset(&mut self, kind: u8) -> Option<()> {
        let offsets = match kind {
            b'h' => 1,
            b'v' => 2,
            _ => return None,
        };
        (0..offsets).try_for_each(|_| {
            self.skip_offset();
            self.expect("_")
        })
    }
}
