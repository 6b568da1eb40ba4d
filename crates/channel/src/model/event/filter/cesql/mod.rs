//! CloudEvents SQL 1.0, with the grammar and the casts that it has in Knative.

mod evaluate;
mod function;
#[cfg(test)]
mod kit;
mod lexer;
mod like;
mod parser;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeSet;

use self::{
    function::Function,
    like::Pattern,
    value::{Error, Kind, Value},
};
use super::{Mistake, OverBudget, input::Input};

/// An expression that is fit to be a filter.
pub(super) struct Program {
    expr: Expr,
    /// How many operators, calls, arguments and list items it has.
    pub terms: usize,
    pub attributes: BTreeSet<String>,
}

/// Runs of operators are lists, so that only parentheses, calls and unary operators make the tree deeper.
enum Expr {
    Literal(Value<'static>),
    Attribute(String),
    Exists(String),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// Groups to the right: each operand with the operator after it, and then the last operand.
    Logic(Vec<(Expr, Logic)>, Box<Expr>),
    /// Groups to the left.
    Chain(Box<Expr>, Vec<Operation>),
    /// `None` is a function that does not exist.
    Call(Option<Function>, Vec<Expr>),
}

#[derive(Clone, Copy)]
enum Logic {
    And,
    Or,
    Xor,
}

/// What is done to the value on its left.
enum Operation {
    Binary(Operator, Expr),
    Like { pattern: Pattern, is_negated: bool },
    In { items: Vec<Expr>, is_negated: bool },
}

#[derive(Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Program {
    pub(super) fn compile(text: &str) -> Result<Self, Mistake> {
        match parser::parse(text)? {
            (_, Some(unknown_function)) => Err(unknown_function),
            (program, None) if program.expr.kind().is_none_or(|kind| kind == Kind::Boolean) => Ok(program),
            _ => Err(Mistake::at(0, "the result must be true or false")),
        }
    }

    /// The standard lets no event pass whose evaluation ends in an error.
    pub(super) fn passes(&self, input: &Input) -> Result<bool, OverBudget> {
        match self.expr.evaluate(input) {
            Err(Error::OverBudget) => Err(OverBudget),
            result => Ok(result == Ok(Value::Boolean(true))),
        }
    }
}

impl Expr {
    /// The type of the result, if that is the same for every event.
    fn kind(&self) -> Option<Kind> {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        match self {
            Self::Literal(value) => Some(value.kind()),
            Self::Attribute(_) => None,
            Self::Exists(_) | Self::Not(_) | Self::Logic(..) => Some(Kind::Boolean),
            Self::Negate(_) => Some(Kind::Integer),
            Self::Chain(_, operations) => match operations.last()? {
                Operation::Binary(Add | Subtract | Multiply | Divide | Remainder, _) => Some(Kind::Integer),
                _ => Some(Kind::Boolean),
            },
            Self::Call(function, _) => function.map(Function::kind),
        }
    }
}
