//! Names, their scopes, and substitutions.

use super::super::operators;
use super::super::tree::{Abbreviation, Qualifiers};
use super::{Node, NodeId, Parser};

macro_rules! abbreviation {
    ($short:literal, $template:literal $(, $arguments:literal)?) => {
        &Abbreviation {
            short: concat!("std::", $short),
            full: concat!("std::", $template $(, "<char, std::char_traits<char>", $arguments, " >")?),
            constructor: $template,
        }
    };
}

impl Parser<'_> {
    /// A name, and the qualifiers that it has if it is a member function's.
    pub(super) fn name(&mut self) -> Option<(NodeId, Qualifiers)> {
        if self.eat("N") {
            self.nested_name()
        } else if self.eat("Z") {
            self.local_name()
        } else {
            Some((self.unscoped_name()?, Qualifiers::default()))
        }
    }

    pub(super) fn entity_name(&mut self) -> Option<NodeId> {
        Some(self.name()?.0)
    }

    fn unscoped_name(&mut self) -> Option<NodeId> {
        let scope = self.eat("St").then(|| self.text("std"));
        let mut module = None;
        if self.peek() == b'S' {
            let earlier = self.substitution()?;
            match self.tree[earlier] {
                Node::Module(_) => module = Some(earlier),
                _ if scope.is_some() => return None,
                _ => return self.maybe_specialized(earlier),
            }
        }
        let name = self.name_in(scope, module)?;
        if self.peek() == b'I' {
            self.substitutions.push(name);
        }
        self.maybe_specialized(name)
    }

    fn nested_name(&mut self) -> Option<(NodeId, Qualifiers)> {
        let qualifiers = match self.eat("H") {
            true => Qualifiers::EXPLICIT_OBJECT,
            false => self.cv_qualifiers().with(self.ref_qualifier()),
        };
        let mut prefix = self.eat("St").then(|| self.text("std"));
        loop {
            let name = match (self.peek(), prefix) {
                (b'I', Some(template)) => self.specialization(template)?,
                (b'T', None) => self.template_parameter()?,
                (b'D', None) if matches!(self.peek_at(1), b't' | b'T') => self.decltype()?,
                // Says only that what went before is a variable, whose initializer is the scope.
                (b'M', Some(_)) => {
                    self.next();
                    continue;
                }
                (b'S', _) => {
                    let earlier = self.substitution()?;
                    match self.tree[earlier] {
                        Node::Module(_) => self.name_in(prefix, Some(earlier))?,
                        _ if prefix.replace(earlier).is_none() => continue,
                        _ => return None,
                    }
                }
                _ => self.name_in(prefix, None)?,
            };
            if self.eat("E") {
                return Some((name, qualifiers));
            }
            self.substitutions.push(name);
            prefix = Some(name);
        }
    }

    #[inline(never)]
    fn local_name(&mut self) -> Option<(NodeId, Qualifiers)> {
        let function = self.encoding()?;
        self.expect("E")?;
        let mut qualifiers = Qualifiers::default();
        let entity = self.descend(|parser| {
            if parser.eat("s") {
                return Some(parser.text("string literal"));
            }
            let argument = match parser.peek_pair() {
                [b'd', b'_' | b'0'..=b'9'] => {
                    parser.next();
                    Some(parser.phrase_of("{default arg#$0}", Self::ordinal)?)
                }
                _ => None,
            };
            let entity;
            (entity, qualifiers) = parser.name()?;
            Some(parser.within(argument, entity))
        })?;
        self.skip_discriminator();
        Some((self.add(Node::Local(function, entity)), qualifiers))
    }

    fn skip_discriminator(&mut self) {
        match self.rest {
            [b'_', b'_', b'0'..=b'9', ..] => {
                self.take(2);
                self.take_while(u8::is_ascii_digit);
                self.eat("_");
            }
            // Older versions of GCC write any number after one underscore.
            [b'_', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
                self.rest = &[];
            }
            [b'_', b'0'..=b'9', rest @ ..] => self.rest = rest,
            _ => {}
        }
    }

    fn ordinal(&mut self) -> Option<NodeId> {
        let index = self.index(10)?;
        Some(self.add(Node::Number(index + 1)))
    }

    #[inline]
    pub(super) fn within(&mut self, scope: Option<NodeId>, name: NodeId) -> NodeId {
        scope.map_or(name, |scope| self.add(Node::Nested(scope, name)))
    }

    /// An unqualified name, joined to its scope.
    pub(super) fn name_in(
        &mut self,
        mut scope: Option<NodeId>,
        mut module: Option<NodeId>,
    ) -> Option<NodeId> {
        if self.peek() == b'W' {
            module = self.module(module)?;
        }
        let is_friend = scope.is_some() && self.eat("F");
        let is_internal = self.eat("L");
        let mut name = match self.peek_pair() {
            [b'0'..=b'9', _] => self.source_name()?,
            [b'C', _] | [b'D', b'0'..=b'9'] => self.constructor_or_destructor(scope.as_mut()?)?,
            [b'D' | b'U', _] => self.unnamed_entity()?,
            _ => self.operator_name()?,
        };
        if is_internal {
            self.skip_discriminator();
        }
        if let Some(module) = module {
            name = self.marked("$0@$1", name, module);
        }
        if self.peek() == b'B' {
            name = self.abi_tags(name)?;
        }
        if is_friend {
            name = self.marked("friend $0", name, NodeId::EMPTY);
        }
        Some(self.within(scope, name))
    }

    #[inline]
    pub(super) fn source_name(&mut self) -> Option<NodeId> {
        let length = self.number().filter(|&length| length > 0)?;
        let text = self.take(length as usize)?;
        Some(match text.strip_prefix(b"_GLOBAL_") {
            Some([b'.' | b'_' | b'$', b'N', ..]) => self.text("(anonymous namespace)"),
            _ => self.add(Node::Identifier(text)),
        })
    }

    fn marked(&mut self, text: &'static str, name: NodeId, mark: NodeId) -> NodeId {
        let whole = self.phrase(text, &[name, mark]);
        let name = self.tree.unqualified(name);
        self.add(Node::Marked { name, whole })
    }

    #[inline(never)]
    fn abi_tags(&mut self, mut name: NodeId) -> Option<NodeId> {
        while self.eat("B") {
            let tag = self.source_name()?;
            name = self.marked("$0[abi:$1]", name, tag);
        }
        Some(name)
    }

    /// Any further parts of a module's name.
    #[inline(never)]
    pub(super) fn module(&mut self, mut module: Option<NodeId>) -> Option<Option<NodeId>> {
        while self.eat("W") {
            let text = match (self.eat("P"), module) {
                (true, _) => "$0:$1",
                (false, Some(_)) => "$0.$1",
                (false, None) => "$1",
            };
            let part = self.source_name()?;
            let name = self.phrase(text, &[module.unwrap_or(NodeId::EMPTY), part]);
            module = Some(self.add(Node::Module(name)));
            self.substitutions.extend(module);
        }
        Some(module)
    }

    #[inline(never)]
    fn constructor_or_destructor(&mut self, class: &mut NodeId) -> Option<NodeId> {
        let mut name = self.tree.unqualified(*class);
        if let Node::Abbreviation(abbreviation) = self.tree[name] {
            if name == *class {
                *class = self.text(abbreviation.full);
            }
            name = self.text(abbreviation.constructor);
        }
        let is_inherited = self.rest.starts_with(b"CI");
        let node = match self.take(2 + usize::from(is_inherited))? {
            [b'C', .., b'1'..=b'5'] => Node::Constructor(name),
            [b'D', b'0'..=b'5'] => Node::Destructor(name),
            _ => return None,
        };
        if is_inherited {
            self.type_()?;
        }
        Some(self.add(node))
    }

    #[inline(never)]
    pub(super) fn unnamed_entity(&mut self) -> Option<NodeId> {
        match self.take(2)? {
            b"Ut" => self.phrase_of("{unnamed type#$0}", Self::ordinal),
            b"Ub" => self.phrase_of("{block#$0}", Self::ordinal),
            b"Ul" => self.descend(Self::closure),
            b"DC" => self.phrase_of("[$0]", |parser| parser.list_until("E", Self::source_name)),
            _ => None,
        }
    }

    fn closure(&mut self) -> Option<NodeId> {
        let declarations = self.list_while(|parser| parser.at_declaration(), Self::declaration)?;
        let before = self.requires_clause(" requires $0 ")?;
        let parameters = self.parameters()?;
        let parameters = self.add(Node::List(parameters));
        let after = self.requires_clause(" requires $0")?;
        self.expect("E")?;
        let signature = self.phrase("$0($1)$2", &[before, parameters, after]);
        let number = self.index(10)? + 1;
        Some(self.add(Node::Closure {
            declarations,
            signature,
            number,
        }))
    }

    #[inline(never)]
    pub(super) fn operator_name(&mut self) -> Option<NodeId> {
        match self.take(2)? {
            b"cv" => {
                let outer = core::mem::replace(&mut self.in_conversion, true);
                let target = self.type_();
                self.in_conversion = outer;
                Some(self.add(Node::Conversion(target?)))
            }
            b"li" => self.phrase_of("operator\"\" $0", Self::source_name),
            [b'v', b'0'..=b'9'] => self.phrase_of("operator $0", Self::source_name),
            code => Some(self.add(Node::Operator(operators::find([code[0], code[1]])?))),
        }
    }

    pub(super) fn substitution(&mut self) -> Option<NodeId> {
        self.expect("S")?;
        let abbreviation = match self.peek() {
            b'a' => abbreviation!("allocator", "allocator"),
            b'b' => abbreviation!("basic_string", "basic_string"),
            b's' => abbreviation!("string", "basic_string", ", std::allocator<char>"),
            b'i' => abbreviation!("istream", "basic_istream", ""),
            b'o' => abbreviation!("ostream", "basic_ostream", ""),
            b'd' => abbreviation!("iostream", "basic_iostream", ""),
            _ => {
                let index = self.index(36)?;
                return self.substitutions.get(index as usize).copied();
            }
        };
        self.next();
        let mut name = self.add(Node::Abbreviation(abbreviation));
        if self.peek() == b'B' {
            name = self.abi_tags(name)?;
            self.substitutions.push(name);
        }
        Some(name)
    }
}
