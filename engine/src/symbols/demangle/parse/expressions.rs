//! Expressions, which appear in template arguments, `decltype` and constraints.

use super::super::operators;
use super::super::tree::Qualifiers;
use super::{Dialect, Node, NodeId, Parser};

#[derive(Clone, Copy)]
enum Operand {
    Expression,
    /// Up to an `E`.
    Expressions,
    Type,
    Identifier,
    Operator,
    /// Up to an `E`.
    TemplateArguments,
}

/// The expressions that are a code and a fixed row of operands, with their phrases.
fn regular_form(code: [u8; 2]) -> Option<(&'static [Operand], &'static str)> {
    use Operand::{Expression, Expressions, Identifier, Operator, TemplateArguments, Type};
    Some(match &code {
        b"ps" => (&[Expression], "+@0"),
        b"ng" => (&[Expression], "-@0"),
        b"de" => (&[Expression], "*@0"),
        b"co" => (&[Expression], "~@0"),
        b"nt" => (&[Expression], "!@0"),
        b"pp" => (&[Expression], "@0++"),
        b"mm" => (&[Expression], "@0--"),
        b"gs" => (&[Expression], "::$0"),
        b"aw" => (&[Expression], "co_await @0"),
        b"dl" => (&[Expression], "delete @0"),
        b"da" => (&[Expression], "delete[] @0"),
        b"tw" => (&[Expression], "throw @0"),
        b"tr" => (&[], "throw"),
        b"sz" => (&[Expression], "sizeof @0"),
        b"st" => (&[Type], "sizeof ($0)"),
        b"az" => (&[Expression], "alignof @0"),
        b"at" => (&[Type], "alignof ($0)"),
        b"te" => (&[Expression], "typeid ($0)"),
        b"ti" => (&[Type], "typeid ($0)"),
        b"nx" => (&[Expression], "noexcept ($0)"),
        b"dt" => (&[Expression, Expression], "@0.@1"),
        b"pt" => (&[Expression, Expression], "@0->@1"),
        b"ix" => (&[Expression, Expression], "@0[$1]"),
        b"qu" => (&[Expression, Expression, Expression], "@0?@1 : @2"),
        b"cp" => (&[Expression, Expressions], "($0)($1)"),
        b"dc" => (&[Type, Expression], "dynamic_cast<$0>($1)"),
        b"sc" => (&[Type, Expression], "static_cast<$0>($1)"),
        b"cc" => (&[Type, Expression], "const_cast<$0>($1)"),
        b"rc" => (&[Type, Expression], "reinterpret_cast<$0>($1)"),
        b"il" => (&[Expressions], "{$0}"),
        b"tl" => (&[Type, Expressions], "$0{$1}"),
        b"di" => (&[Identifier, Expression], ".$0=@1"),
        b"dx" => (&[Expression, Expression], "[$0]=@1"),
        b"dX" => (&[Expression, Expression, Expression], "[$0 ... $1]=@2"),
        b"fl" => (&[Operator, Expression], "(...$0@1)"),
        b"fr" => (&[Operator, Expression], "(@1$0...)"),
        b"fL" | b"fR" => (&[Operator, Expression, Expression], "(@1$0...$0@2)"),
        b"sP" => (&[TemplateArguments], "sizeof...($0)"),
        _ => return None,
    })
}

impl Parser<'_> {
    #[inline(never)]
    pub(super) fn expression(&mut self) -> Option<NodeId> {
        let outer = core::mem::take(&mut self.in_conversion);
        let expression = self.descend(|parser| match parser.rest {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => {
                let parameter = parser.template_parameter()?;
                parser.maybe_specialized(parameter)
            }
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => parser.function_parameter(),
            [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..] => parser.unresolved_name(None),
            [b'u', ..] => {
                parser.next();
                parser.operands(&[Operand::Identifier, Operand::TemplateArguments], "$0($1)")
            }
            [b'p', b'p', b'_', ..] | [b'm', b'm', b'_', ..] => {
                let is_increment = parser.take(3)? == b"pp_";
                parser.phrase_of(if is_increment { "++@0" } else { "--@0" }, Self::expression)
            }
            _ => {
                let code = parser.take(2)?.try_into().ok()?;
                match regular_form(code) {
                    Some((operands, text)) => parser.operands(operands, text),
                    None => parser.irregular_form(code),
                }
            }
        });
        self.in_conversion = outer;
        expression
    }

    fn expressions(&mut self) -> Option<NodeId> {
        self.list_until("E", Self::expression)
    }

    fn operands(&mut self, operands: &[Operand], text: &'static str) -> Option<NodeId> {
        let mut parts = [NodeId::EMPTY; 3];
        for (part, operand) in parts.iter_mut().zip(operands) {
            *part = match operand {
                Operand::Expression => self.expression()?,
                Operand::Expressions => self.expressions()?,
                Operand::Type => self.type_()?,
                Operand::Identifier => self.source_name()?,
                Operand::TemplateArguments => self.list_until("E", Self::template_argument)?,
                Operand::Operator => {
                    let operator = operators::find(self.take(2)?.try_into().ok()?)?;
                    self.text(operator.symbol)
                }
            };
        }
        Some(self.phrase(text, &parts))
    }

    fn irregular_form(&mut self, code: [u8; 2]) -> Option<NodeId> {
        let node = match &code {
            b"sr" => return self.scoped_unresolved_name(),
            b"nw" => return self.new_expression("new $0$1$2"),
            b"na" => return self.new_expression("new[] $0$1$2"),
            b"rq" => return self.phrase_of("requires {$0 }", Self::requirements),
            b"rQ" => {
                let parameters = self.parameters()?;
                let parameters = self.add(Node::List(parameters));
                self.expect("_")?;
                let body = self.requirements()?;
                return Some(self.phrase("requires ($0) {$1 }", &[parameters, body]));
            }
            b"so" | b"mc" => return self.adjusted_constant(&code == b"so"),
            b"ad" => return self.address(),
            b"cl" => {
                let mut callee = self.expression()?;
                if let Node::Encoding { name, .. } = self.tree[callee] {
                    callee = name;
                }
                let arguments = self.expressions()?;
                return Some(self.phrase("@0($1)", &[callee, arguments]));
            }
            b"cv" => {
                let target = self.type_()?;
                let (text, operand) = match self.eat("_") {
                    true => ("($0)($1)", self.expressions()?),
                    false => ("($0)@1", self.expression()?),
                };
                return Some(self.phrase(text, &[target, operand]));
            }
            b"sp" => Node::PackExpansion(self.expression()?),
            b"sZ" => Node::PackSize(self.expression()?),
            _ => {
                let operator = operators::find(code).filter(|it| it.precedence.is_some())?;
                Node::Binary(operator, self.expression()?, self.expression()?)
            }
        };
        Some(self.add(node))
    }

    fn address(&mut self) -> Option<NodeId> {
        let mut operand = self.expression()?;
        // A plain member function goes without its parameters, as in the source.
        if let Node::Encoding { name, function, .. } = self.tree[operand]
            && let Node::Nested(..) = self.tree[name]
            && let Node::Function { qualifiers, .. } = self.tree[function]
            && qualifiers == Qualifiers::default()
        {
            operand = name;
        }
        Some(self.phrase("&@0", &[operand]))
    }

    fn literal(&mut self) -> Option<NodeId> {
        self.expect("L")?;
        // Older versions of GCC leave out the underscore.
        let literal = if self.eat("_Z") || self.eat("Z") {
            self.encoding()?
        } else if self.rest.starts_with(b"Ul") {
            self.unnamed_entity()?
        } else {
            let of_type = self.type_()?;
            match (self.take_while(|&byte| byte != b'E'), self.tree[of_type]) {
                ([], Node::Array { .. }) => self.phrase("\"<$0>\"", &[of_type]),
                ([], _) => of_type,
                (value, _) => self.add(Node::Literal { of_type, value }),
            }
        };
        self.expect("E").and(Some(literal))
    }

    fn function_parameter(&mut self) -> Option<NodeId> {
        if self.eat("fpT") {
            return Some(self.text("this"));
        }
        if self.take(2)? == b"fL" {
            self.number()?;
            self.expect("p")?;
        }
        self.cv_qualifiers();
        let index = self.index(10)?;
        Some(self.add(Node::FunctionParameter(index + 1)))
    }

    pub(super) fn simple_id(&mut self) -> Option<NodeId> {
        let name = self.source_name()?;
        self.maybe_specialized(name)
    }

    fn unresolved_name(&mut self, scope: Option<NodeId>) -> Option<NodeId> {
        let name = if self.eat("dn") {
            let class = match self.peek() {
                b'0'..=b'9' => self.simple_id()?,
                _ => self.type_()?,
            };
            let name = self.add(Node::Destructor(class));
            self.within(scope, name)
        } else {
            self.eat("on");
            self.name_in(scope, None)?
        };
        self.maybe_specialized(name)
    }

    fn scoped_unresolved_name(&mut self) -> Option<NodeId> {
        self.is_ambiguous |= matches!(self.peek(), b'N' | b'0'..=b'9');
        let mut scope = match (self.peek(), self.dialect) {
            (b'0'..=b'9', Dialect::Unknown | Dialect::Clang) => {
                self.dialect = Dialect::Clang;
                None
            }
            (b'N', Dialect::Clang) => {
                self.next();
                Some(self.type_()?)
            }
            _ => {
                let scope = self.type_()?;
                return self.unresolved_name(Some(scope));
            }
        };
        while !self.eat("E") {
            let level = self.name_in(scope, None)?;
            scope = Some(self.maybe_specialized(level)?);
        }
        self.unresolved_name(scope)
    }

    fn new_expression(&mut self, text: &'static str) -> Option<NodeId> {
        let placement = match self.eat("_") {
            true => NodeId::EMPTY,
            false => self.phrase_of("($0) ", |parser| parser.list_until("_", Self::expression))?,
        };
        let of_type = self.type_()?;
        let initializer = if self.eat("E") {
            NodeId::EMPTY
        } else if self.eat("pi") {
            self.phrase_of("($0)", Self::expressions)?
        } else {
            self.expression()?
        };
        Some(self.phrase(text, &[placement, of_type, initializer]))
    }

    /// A subobject of a constant, or a pointer to a member that was converted to another class's.
    fn adjusted_constant(&mut self, is_subobject: bool) -> Option<NodeId> {
        let (of_type, whole) = (self.type_()?, self.expression()?);
        let sign = if self.eat("n") { "-" } else { "" };
        let offset = self.number().unwrap_or(0);
        let (sign, offset) = (self.text(sign), self.add(Node::Number(offset)));
        let offset = self.phrase("$0$1", &[sign, offset]);
        // Members of unions on the way, and a mark for one past the end.
        self.take_while(|byte| matches!(byte, b'_' | b'0'..=b'9' | b'p'));
        self.expect("E")?;
        let text = match is_subobject {
            true => "$1.<$0 at offset $2>",
            false => "($0)($1)",
        };
        Some(self.phrase(text, &[of_type, whole, offset]))
    }

    fn requirements(&mut self) -> Option<NodeId> {
        let mut all = NodeId::EMPTY;
        while !self.eat("E") {
            let requirement = match self.next()? {
                b'T' => self.phrase_of("typename $0", Self::type_)?,
                b'Q' => self.phrase_of("requires $0", Self::expression)?,
                b'X' => self.expression_requirement()?,
                _ => return None,
            };
            all = self.phrase("$0 $1;", &[all, requirement]);
        }
        Some(all)
    }

    fn expression_requirement(&mut self) -> Option<NodeId> {
        let expression = self.expression()?;
        let (is_noexcept, has_result) = (self.eat("N"), self.eat("R"));
        let result = match has_result {
            true => self.phrase_of(" -> $0", Self::entity_name)?,
            false => NodeId::EMPTY,
        };
        let text = match (is_noexcept, has_result) {
            (true, _) => "{$0} noexcept$1",
            (false, true) => "{$0}$1",
            (false, false) => return Some(expression),
        };
        Some(self.phrase(text, &[expression, result]))
    }
}
