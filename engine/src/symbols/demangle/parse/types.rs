//! Types.

use super::super::tree::Qualifiers;
use super::{Node, NodeId, NodeList, Parser};

fn builtin(code: u8) -> Option<&'static str> {
    Some(match code {
        b'a' => "signed char",
        b'b' => "bool",
        b'c' => "char",
        b'd' => "double",
        b'e' => "long double",
        b'f' => "float",
        b'g' => "__float128",
        b'h' => "unsigned char",
        b'i' => "int",
        b'j' => "unsigned int",
        b'l' => "long",
        b'm' => "unsigned long",
        b'n' => "__int128",
        b'o' => "unsigned __int128",
        b's' => "short",
        b't' => "unsigned short",
        b'v' => "void",
        b'w' => "wchar_t",
        b'x' => "long long",
        b'y' => "unsigned long long",
        b'z' => "...",
        _ => return None,
    })
}

/// Those whose code starts with `D`.
fn newer_builtin(code: u8) -> Option<&'static str> {
    Some(match code {
        b'a' => "auto",
        b'c' => "decltype(auto)",
        b'd' => "decimal64",
        b'e' => "decimal128",
        b'f' => "decimal32",
        b'h' => "half",
        b'i' => "char32_t",
        b'n' => "decltype(nullptr)",
        b's' => "char16_t",
        b'u' => "char8_t",
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn type_(&mut self) -> Option<NodeId> {
        let (name, length) = match self.peek_pair() {
            [b'D', b'F' | b'B' | b'U'] => return self.descend(Self::sized_builtin),
            [b'D', code] => (newer_builtin(code), 2),
            [code, _] => (builtin(code), 1),
        };
        if let Some(name) = name {
            self.take(length);
            return Some(self.add(Node::Builtin(name)));
        }
        if self.peek() == b'S' && self.peek_at(1) != b't' {
            let start = self.rest;
            let earlier = self.substitution()?;
            let node = self.tree[earlier];
            match node {
                Node::Module(_) => self.rest = start,
                _ if self.peek() != b'I' => return Some(earlier),
                Node::TemplateParameter { .. } if !self.parameter_has_arguments(earlier) => {
                    return Some(earlier);
                }
                _ => {
                    let class = self.descend(|parser| parser.specialization(earlier))?;
                    self.substitutions.push(class);
                    return Some(class);
                }
            }
        }
        let compound = self.descend(Self::compound_type)?;
        self.substitutions.push(compound);
        Some(compound)
    }

    /// A type that later substitutions can refer to.
    #[inline(always)]
    fn compound_type(&mut self) -> Option<NodeId> {
        let node = match self.peek_pair() {
            [b'N' | b'Z' | b'S' | b'W' | b'L' | b'0'..=b'9', _] | [b'U', b't' | b'l' | b'b'] => {
                return self.entity_name();
            }
            [b'P', _] => {
                self.next();
                Node::Pointer(self.type_()?)
            }
            [code @ (b'R' | b'O'), _] => {
                self.next();
                Node::Reference {
                    target: self.type_()?,
                    is_rvalue: code == b'O',
                }
            }
            [b'r' | b'V' | b'K' | b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'] => {
                let qualifiers = self.cv_qualifiers();
                match self.peek_pair() {
                    [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'] => {
                        return self.function_type(qualifiers);
                    }
                    _ => Node::Qualified(self.type_()?, qualifiers),
                }
            }
            [b'T', b'_' | b'L' | b'0'..=b'9'] => {
                let parameter = self.template_parameter()?;
                if !self.parameter_has_arguments(parameter) {
                    return Some(parameter);
                }
                self.substitutions.push(parameter);
                return self.specialization(parameter);
            }
            _ => return self.rare_type(),
        };
        Some(self.add(node))
    }

    #[inline(never)]
    fn rare_type(&mut self) -> Option<NodeId> {
        if matches!(self.rest, [b'D', b't' | b'T', ..]) {
            return self.decltype();
        }
        let node = match self.next()? {
            b'A' => Node::Array {
                length: self.dimension()?,
                element: self.type_()?,
            },
            b'M' => Node::MemberPointer {
                class: self.type_()?,
                member: self.type_()?,
            },
            b'D' if self.eat("p") => Node::PackExpansion(self.type_()?),
            b'D' if self.eat("v") => return self.vector_type(),
            b'D' if self.eat("k") => return self.phrase_of("$0 auto", Self::entity_name),
            b'D' if self.eat("K") => return self.phrase_of("$0 decltype(auto)", Self::entity_name),
            b'T' if self.eat("s") => return self.phrase_of("struct $0", Self::entity_name),
            b'T' if self.eat("u") => return self.phrase_of("union $0", Self::entity_name),
            b'T' if self.eat("e") => return self.phrase_of("enum $0", Self::entity_name),
            b'C' => return self.phrase_of("$0 _Complex", Self::type_),
            b'G' => return self.phrase_of("$0 _Imaginary", Self::type_),
            b'U' => {
                let qualifier = self.simple_id()?;
                let inner = self.type_()?;
                return Some(self.phrase("$0 $1", &[inner, qualifier]));
            }
            b'u' => {
                let name = self.source_name()?;
                if !self.eat("I") {
                    return Some(name);
                }
                let arguments = self.list_until("E", Self::template_argument)?;
                return Some(self.phrase("$0($1)", &[name, arguments]));
            }
            _ => return None,
        };
        Some(self.add(node))
    }

    #[inline(never)]
    fn sized_builtin(&mut self) -> Option<NodeId> {
        match self.take(2)? {
            b"DB" => self.phrase_of("_BitInt($0)", Self::dimension),
            b"DU" => self.phrase_of("unsigned _BitInt($0)", Self::dimension),
            _ if self.eat("16b") => Some(self.add(Node::Builtin("std::bfloat16_t"))),
            _ => {
                let bits = self.number()?;
                let bits = self.add(Node::Number(bits));
                match self.next()? {
                    b'_' => Some(self.phrase("_Float$0", &[bits])),
                    b'x' => Some(self.phrase("_Float$0x", &[bits])),
                    _ => None,
                }
            }
        }
    }

    fn vector_type(&mut self) -> Option<NodeId> {
        // GCC puts an underscore before an expression too.
        self.eat("_");
        let length = self.dimension()?;
        let element = match self.eat("p") {
            true => self.text("pixel"),
            false => self.type_()?,
        };
        Some(self.phrase("$0 __vector($1)", &[element, length]))
    }

    /// A number, an expression or nothing, and then an underscore.
    fn dimension(&mut self) -> Option<NodeId> {
        let length = match self.peek() {
            b'_' | b'0'..=b'9' => {
                let digits = self.take_while(u8::is_ascii_digit);
                self.add(Node::Identifier(digits))
            }
            _ => self.expression()?,
        };
        self.expect("_").and(Some(length))
    }

    #[inline(never)]
    pub(super) fn decltype(&mut self) -> Option<NodeId> {
        self.take(2);
        let of_expression = self.phrase_of("decltype ($0)", Self::expression)?;
        self.expect("E").and(Some(of_expression))
    }

    #[inline(never)]
    fn function_type(&mut self, mut qualifiers: Qualifiers) -> Option<NodeId> {
        let exceptions = if self.eat("Do") {
            self.text(" noexcept")
        } else if self.eat("DO") {
            let condition = self.phrase_of(" noexcept($0)", Self::expression)?;
            self.expect("E").and(Some(condition))?
        } else if self.eat("Dw") {
            self.phrase_of(" throw($0)", |parser| parser.list_until("E", Self::type_))?
        } else {
            NodeId::EMPTY
        };
        if self.eat("Dx") {
            qualifiers = qualifiers.with(Qualifiers::TRANSACTION_SAFE);
        }
        self.expect("F")?;
        // Stands for `extern "C"`.
        self.eat("Y");
        let result = Some(self.type_()?);
        let parameters = self.parameters()?;
        let qualifiers = qualifiers.with(self.ref_qualifier());
        self.expect("E")?;
        Some(self.add(Node::Function {
            result,
            parameters,
            qualifiers,
            exceptions,
        }))
    }

    pub(super) fn parameters(&mut self) -> Option<NodeList> {
        let is_end = |rest: &[u8]| {
            matches!(
                rest,
                [] | [b'E' | b'.' | b'Q' | b'_', ..] | [b'R' | b'O', b'E', ..]
            )
        };
        match self.rest {
            rest if is_end(rest) => None,
            [b'v', rest @ ..] if is_end(rest) => {
                self.rest = rest;
                Some(NodeList::default())
            }
            _ => self.list_while(|parser| !is_end(parser.rest), Self::type_),
        }
    }

    #[inline]
    pub(super) fn cv_qualifiers(&mut self) -> Qualifiers {
        self.qualifier("r", Qualifiers::RESTRICT)
            .with(self.qualifier("V", Qualifiers::VOLATILE))
            .with(self.qualifier("K", Qualifiers::CONST))
    }

    #[inline]
    pub(super) fn ref_qualifier(&mut self) -> Qualifiers {
        match self.eat("R") {
            true => Qualifiers::LVALUE,
            false => self.qualifier("O", Qualifiers::RVALUE),
        }
    }

    #[inline(always)]
    fn qualifier(&mut self, code: &str, meaning: Qualifiers) -> Qualifiers {
        match self.eat(code) {
            true => meaning,
            false => Qualifiers::default(),
        }
    }
}
