//! A recursive-descent parser for this grammar:
//!
//! ```text
//! logic   = compare { (AND | OR | XOR) compare }      all of one rank, and grouped to the right
//! compare = sum { (= | != | <> | < | <= | > | >=) sum }
//! sum     = product { (+ | -) product }
//! product = test { (* | / | %) test }
//! test    = unit { [NOT] LIKE string | [NOT] IN list }
//! unit    = NOT unit | - unit | EXISTS attribute | name list | ( logic ) | literal | attribute
//! ```

use std::collections::BTreeSet;

use super::{
    Expr, Logic, Operation, Operator, Program,
    function::Function,
    lexer::{self, Token, is_in_word},
    like::Pattern,
    value::Value,
};
use crate::model::event::filter::Mistake;

const MAX_DEPTH: usize = 64;
const KEYWORDS: [&str; 9] = ["AND", "OR", "XOR", "NOT", "LIKE", "EXISTS", "IN", "TRUE", "FALSE"];
const LOGIC: [(&str, Logic); 3] = [("AND", Logic::And), ("OR", Logic::Or), ("XOR", Logic::Xor)];
/// The binary operators, from those that bind least.
const RANKS: [&[(&str, Operator)]; 3] = [
    &[
        ("=", Operator::Equal),
        ("!=", Operator::NotEqual),
        ("<>", Operator::NotEqual),
        ("<", Operator::Less),
        ("<=", Operator::LessOrEqual),
        (">", Operator::Greater),
        (">=", Operator::GreaterOrEqual),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

/// Also returns the first call of a function that does not exist, which the standard counts as no error of syntax.
pub(super) fn parse(text: &str) -> Result<(Program, Option<Mistake>), Mistake> {
    let (tokens, end) = (lexer::tokens(text)?, Token { offset: text.len(), text: "" });
    let mut parser =
        Parser { tokens: &tokens, end, depth: 0, terms: 0, attributes: BTreeSet::new(), unknown_function: None };
    let expr = parser.logic()?;
    if !parser.tokens.is_empty() {
        return Err(parser.expected("an operator"));
    }
    Ok((Program { expr, terms: parser.terms, attributes: parser.attributes }, parser.unknown_function))
}

struct Parser<'a> {
    /// Those that are left.
    tokens: &'a [Token<'a>],
    end: Token<'a>,
    depth: usize,
    terms: usize,
    attributes: BTreeSet<String>,
    unknown_function: Option<Mistake>,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(ahead).copied().unwrap_or(self.end)
    }

    fn skip(&mut self, count: usize) {
        self.tokens = self.tokens.get(count..).unwrap_or_default();
    }

    /// Skips the next token if it is this keyword or symbol.
    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek(0).text.eq_ignore_ascii_case(text);
        self.skip(is_next.into());
        is_next
    }

    fn take_operator<T: Copy>(&mut self, operators: &[(&str, T)]) -> Option<T> {
        let &(_, operator) = operators.iter().find(|(text, _)| self.take(text))?;
        self.terms += 1;
        Some(operator)
    }

    fn require(&mut self, symbol: &str) -> Result<(), Mistake> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> Mistake {
        match self.peek(0) {
            Token { offset, text: "" } => Mistake::at(offset, format!("expected {what}, but the expression ends")),
            Token { offset, text } => Mistake::at(offset, format!("expected {what}, but found `{text:.32}`")),
        }
    }

    fn logic(&mut self) -> Result<Expr, Mistake> {
        let (mut operands, mut last) = (Vec::new(), self.binary(&RANKS)?);
        while let Some(operator) = self.take_operator(&LOGIC) {
            operands.push((std::mem::replace(&mut last, self.binary(&RANKS)?), operator));
        }
        Ok(if operands.is_empty() { last } else { Expr::Logic(operands, Box::new(last)) })
    }

    fn binary(&mut self, ranks: &[&[(&str, Operator)]]) -> Result<Expr, Mistake> {
        let Some((operators, tighter)) = ranks.split_first() else { return self.test() };
        let (first, mut operations) = (self.binary(tighter)?, Vec::new());
        while let Some(operator) = self.take_operator(operators) {
            operations.push(Operation::Binary(operator, self.binary(tighter)?));
        }
        Ok(chain(first, operations))
    }

    fn test(&mut self) -> Result<Expr, Mistake> {
        let (first, mut operations) = (self.unit()?, Vec::new());
        loop {
            let is_negated = self.take("NOT");
            operations.push(if self.take("LIKE") {
                let pattern = self.peek(0).string().ok_or_else(|| self.expected("a pattern in quotes"))?;
                self.skip(1);
                Operation::Like { pattern: Pattern::new(&pattern), is_negated }
            } else if self.take("IN") {
                self.require("(")?;
                Operation::In { items: self.items()?, is_negated }
            } else if is_negated {
                return Err(self.expected("LIKE or IN"));
            } else {
                return Ok(chain(first, operations));
            });
            self.terms += 1;
        }
    }

    /// One or more items, and the parenthesis after them.
    fn items(&mut self) -> Result<Vec<Expr>, Mistake> {
        let mut items = vec![self.nested(Self::logic)?];
        while self.take(",") {
            items.push(self.nested(Self::logic)?);
        }
        self.terms += items.len() - 1;
        self.require(")").map(|()| items)
    }

    /// All recursion goes through here.
    fn nested(&mut self, parse: fn(&mut Self) -> Result<Expr, Mistake>) -> Result<Expr, Mistake> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::too_deep(self.peek(0).offset, MAX_DEPTH));
        }
        self.depth += 1;
        let expr = parse(self);
        self.depth -= 1;
        expr
    }

    fn unit(&mut self) -> Result<Expr, Mistake> {
        if let Some(value) = self.literal()? {
            return Ok(Expr::Literal(value));
        }
        if self.take("(") {
            let expr = self.nested(Self::logic)?;
            return self.require(")").map(|()| expr);
        }
        let expr = if self.take("NOT") {
            Expr::Not(Box::new(self.nested(Self::unit)?))
        } else if self.take("-") {
            Expr::Negate(Box::new(self.nested(Self::unit)?))
        } else if self.take("EXISTS") {
            Expr::Exists(self.attribute("an attribute")?)
        } else if self.is_name_next() && self.peek(1).text == "(" {
            self.call()?
        } else {
            return self.attribute("a value").map(Expr::Attribute);
        };
        self.terms += 1;
        Ok(expr)
    }

    fn literal(&mut self) -> Result<Option<Value<'static>>, Mistake> {
        let (first, second) = (self.peek(0), self.peek(1));
        // The sign belongs to the number, or the lowest integer could not be written.
        let is_signed = matches!(first.text, "+" | "-") && second.is_digits() && second.offset == first.offset + 1;
        let value = if is_signed || first.is_digits() {
            let digits = if is_signed { [first.text, second.text].concat() } else { first.text.to_owned() };
            Value::Integer(digits.parse().map_err(|_| Mistake::at(first.offset, "this integer does not fit 32 bits"))?)
        } else if let Some(text) = first.string() {
            Value::String(text.into())
        } else if let Ok(value) = first.text.to_ascii_lowercase().parse() {
            Value::Boolean(value)
        } else {
            return Ok(None);
        };
        self.skip(1 + usize::from(is_signed));
        Ok(Some(value))
    }

    fn is_name_next(&self) -> bool {
        let next = self.peek(0);
        let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(next.text));
        next.text.starts_with(is_in_word) && !next.is_digits() && !is_keyword
    }

    fn attribute(&mut self, expected: &str) -> Result<String, Mistake> {
        let Token { offset, text } = self.peek(0);
        if !self.is_name_next() {
            return Err(self.expected(expected));
        }
        if text.contains('_') {
            return Err(Mistake::at(offset, format!("{text:.64} is no attribute name: use letters and digits")));
        }
        self.skip(1);
        let name = text.to_ascii_lowercase();
        // The data is a member of a structured event, but no attribute.
        if name != "data" {
            self.attributes.insert(name.clone());
        }
        Ok(name)
    }

    fn call(&mut self) -> Result<Expr, Mistake> {
        let Token { offset, text: name } = self.peek(0);
        self.skip(2);
        let arguments = if self.take(")") { Vec::new() } else { self.items()? };
        let function = Function::find(name, arguments.len());
        if function.is_none() {
            self.unknown_function.get_or_insert(Mistake::unknown_function(offset, name, arguments.len()));
        }
        Ok(Expr::Call(function, arguments))
    }
}

fn chain(first: Expr, operations: Vec<Operation>) -> Expr {
    if operations.is_empty() { first } else { Expr::Chain(Box::new(first), operations) }
}
