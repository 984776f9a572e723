//! A parsed C++ symbol. Substitutions share nodes, and a node refers only to earlier ones.

use alloc::vec::Vec;
use core::ops::Index;

use super::operators::Operator;

#[derive(Clone, Copy, PartialEq)]
pub struct NodeId(u32);

impl NodeId {
    /// An empty list, which prints as nothing.
    pub const EMPTY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct NodeList {
    start: u32,
    length: u32,
}

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Identifier(&'a [u8]),
    Number(u32),
    /// Text in which `$0` to `$2` stand for the parts. `@0` to `@2` do too, as operands that may
    /// need parentheses.
    Phrase(&'static str, [NodeId; 3]),
    /// Items with commas between them. As a template argument, a pack.
    List(NodeList),

    /// `scope::name`
    Nested(NodeId, NodeId),
    /// `function::entity`
    Local(NodeId, NodeId),
    /// A template and its arguments.
    Specialization(NodeId, NodeList),
    /// A name with an ABI tag, a module or another such mark, which its constructors go without.
    Marked {
        name: NodeId,
        whole: NodeId,
    },
    Module(NodeId),
    Abbreviation(&'static Abbreviation),
    Constructor(NodeId),
    Destructor(NodeId),
    Operator(&'static Operator),
    Conversion(NodeId),
    Closure {
        declarations: NodeList,
        signature: NodeId,
        number: u32,
    },
    /// Declares a template parameter of a closure. `kind` starts the name that is made up for it.
    Declaration {
        introducer: NodeId,
        kind: &'static str,
    },
    /// A function's name and its type. `suffix` holds attributes and constraints.
    Encoding {
        name: NodeId,
        function: NodeId,
        suffix: NodeId,
    },

    Builtin(&'static str),
    Qualified(NodeId, Qualifiers),
    Pointer(NodeId),
    Reference {
        target: NodeId,
        is_rvalue: bool,
    },
    MemberPointer {
        class: NodeId,
        member: NodeId,
    },
    Array {
        element: NodeId,
        length: NodeId,
    },
    Function {
        result: Option<NodeId>,
        parameters: NodeList,
        qualifiers: Qualifiers,
        exceptions: NodeId,
    },
    /// What this stands for depends on where it is printed, since a substitution may repeat it
    /// within another function.
    TemplateParameter {
        level: u32,
        index: u32,
    },
    PackExpansion(NodeId),

    FunctionParameter(u32),
    Literal {
        of_type: NodeId,
        value: &'a [u8],
    },
    Binary(&'static Operator, NodeId, NodeId),
    /// `sizeof...`
    PackSize(NodeId),
    /// An expression whose template parameters belong to declarations that the symbol leaves out.
    Constraint(NodeId),
}

/// One of the ABI's short forms for a class of the standard library.
pub struct Abbreviation {
    pub short: &'static str,
    /// How its constructors and destructors spell the class.
    pub full: &'static str,
    pub constructor: &'static str,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Qualifiers(u8);

impl Qualifiers {
    pub const CONST: Self = Self(1);
    pub const VOLATILE: Self = Self(2);
    pub const RESTRICT: Self = Self(4);
    pub const LVALUE: Self = Self(8);
    pub const RVALUE: Self = Self(16);
    pub const TRANSACTION_SAFE: Self = Self(32);
    /// The first parameter is declared with `this`.
    pub const EXPLICIT_OBJECT: Self = Self(64);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    items: Vec<NodeId>,
}

impl<'a> Tree<'a> {
    pub fn with_capacity(nodes: usize) -> Self {
        let mut tree = Self {
            nodes: Vec::with_capacity(nodes),
            items: Vec::with_capacity(nodes),
        };
        tree.add(Node::List(NodeList::default()));
        tree
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn add(&mut self, node: Node<'a>) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    pub fn add_list(&mut self, items: &[NodeId]) -> NodeList {
        let start = self.items.len() as u32;
        self.items.extend(items.iter().copied());
        NodeList {
            start,
            length: items.len() as u32,
        }
    }

    pub fn items(&self, list: NodeList) -> &[NodeId] {
        &self.items[list.start as usize..][..list.length as usize]
    }

    /// The last component of a name, without its template arguments and marks.
    pub fn unqualified(&self, mut name: NodeId) -> NodeId {
        while let Node::Nested(_, inner)
        | Node::Local(_, inner)
        | Node::Specialization(inner, _)
        | Node::Marked { name: inner, .. } = self[name]
        {
            name = inner;
        }
        name
    }

    /// The template arguments of a name's last component.
    pub fn template_arguments(&self, mut name: NodeId) -> Option<NodeList> {
        loop {
            match self[name] {
                Node::Local(_, inner) | Node::Nested(_, inner) => name = inner,
                Node::Specialization(_, arguments) => return Some(arguments),
                _ => return None,
            }
        }
    }
}

impl<'a> Index<NodeId> for Tree<'a> {
    type Output = Node<'a>;

    #[inline]
    fn index(&self, id: NodeId) -> &Node<'a> {
        &self.nodes[id.index()]
    }
}
