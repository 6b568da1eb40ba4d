//! Parses an expression, checks its names, and makes it pay for its work.
//!
//! No standard function costs or yields more than a multiple of the size of its arguments. So it is enough to charge
//! for each value where it is read, once for every call that it then passes through, and for each turn of a loop.

use std::mem::take;

use ::cel::{
    IdedExpr, ParseErrors,
    common::{
        ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
        decls::FunctionDecl,
    },
    parser::{
        PrattParser,
        pratt_parser::{Lexer, Token, TokenKind},
    },
};

use super::{ENV, LOOP, MATCHES, OPERAND, Program, READ, pattern::Pattern};
use crate::model::event::{
    check_name,
    filter::{Mistake, input::BYTES_PER_STEP},
};

/// The crate's evaluation recurses, and takes many kilobytes of stack for each level.
const MAX_DEPTH: usize = 32;
/// The parser limits how brackets nest, but not a run such as `a.b.c` or `a ? b : c ? d : e`, on which it recurses too.
const MAX_TOKENS: usize = 1000;
const COMPARISONS: [&str; 6] = [op::EQUALS, op::NOT_EQUALS, op::LESS, op::LESS_EQUALS, op::GREATER, op::GREATER_EQUALS];
const ARITHMETIC: [&str; 6] = [op::ADD, op::SUBSTRACT, op::MULTIPLY, op::DIVIDE, op::MODULO, op::NEGATE];

/// The crate's default parser is not used, as it is far larger, and fills a global cache from its input.
pub(super) fn compile(text: &str) -> Result<Program, Mistake> {
    let mut lexer = Lexer::new(text);
    let tokens = std::iter::repeat_with(|| lexer.lex()).take_while(|token| token.kind != TokenKind::TokEnd);
    let tokens = tokens.filter(|token| !matches!(token.kind, TokenKind::TokWhitespace | TokenKind::TokComment));
    let tokens: Vec<_> = tokens.take(MAX_TOKENS + 1).collect();
    if let Some(excess) = tokens.get(MAX_TOKENS) {
        return Err(Mistake::at(excess.start, format!("at most {MAX_TOKENS} names, values and symbols are allowed")));
    }
    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    let parser = parser.max_recursion_depth(MAX_DEPTH.try_into().unwrap_or(u16::MAX));
    let mut expr = parser.parse(text).map_err(|errors| syntax_error(text, &errors))?;
    let mut compiler = Compiler { text, tokens, program: Program::default(), bound: Vec::new(), depth: 0, steps: 0 };
    if compiler.is_never_boolean(&expr.expr) {
        return Err(Mistake::at(0, "the result must be true or false"));
    }
    compiler.value(&mut expr, 0)?;
    Ok(Program { expr, ..compiler.program })
}

fn syntax_error(text: &str, errors: &ParseErrors) -> Mistake {
    let first = errors.errors.iter().find(|error| error.pos.0 > 0 || error.msg.contains("recursion limit"));
    let Some(error) = first.filter(|error| error.pos.0 > 0) else { return Mistake::too_deep(0, MAX_DEPTH) };
    let [line, column] = [error.pos.0, error.pos.1].map(|number| number.unsigned_abs().saturating_sub(1));
    let line_start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    Mistake::at(line_start + column, format!("{:.120}", error.msg.trim_start_matches("Syntax error: ")))
}

struct Compiler<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    program: Program,
    /// The variables of the enclosing loops.
    bound: Vec<String>,
    depth: usize,
    /// What one evaluation of all that has been visited costs, apart from the values that it reads.
    steps: usize,
}

impl Compiler<'_> {
    /// Where a name is first written. The parser keeps no positions.
    fn offset_of(&self, name: &str) -> usize {
        let token = self.tokens.iter().find(|token| self.text.get(token.start..token.end) == Some(name));
        token.map_or(0, |token| token.start)
    }

    /// Visits an expression whose value passes through this many `calls`.
    fn value(&mut self, expr: &mut IdedExpr, calls: usize) -> Result<(), Mistake> {
        let is_read = match &expr.expr {
            // The crate appends in place only to an accumulator that it finds as the parser left it.
            Expr::Ident(name) => !name.starts_with('@'),
            Expr::Select(select) => !select.test,
            Expr::Call(call) => call.func_name == op::INDEX,
            Expr::Comprehension(_) => true,
            _ => false,
        };
        self.visit(expr, calls)?;
        if is_read {
            *expr = call(READ, vec![take(expr), number(calls.max(1))]);
        }
        Ok(())
    }

    /// Visits an expression, and does not charge for its own value. A look-up reads only a part of that.
    fn visit(&mut self, expr: &mut IdedExpr, calls: usize) -> Result<(), Mistake> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::too_deep(0, MAX_DEPTH));
        }
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        match &mut expr.expr {
            Expr::Literal(LiteralValue::String(text)) => self.steps += text.len() * calls / BYTES_PER_STEP,
            Expr::Literal(LiteralValue::Bytes(data)) => self.steps += data.inner().len() * calls / BYTES_PER_STEP,
            Expr::Literal(_) => {}
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => {
                self.steps += select.field.len() * self.depth / BYTES_PER_STEP;
                self.visit(&mut select.operand, calls)?;
            }
            Expr::List(list) => {
                self.steps += list.elements.len() * calls.saturating_sub(1);
                list.elements.iter_mut().try_for_each(|item| self.value(item, calls))?;
            }
            Expr::Map(map) => {
                self.steps += map.entries.len() * calls;
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.value(&mut entry.key, calls)?;
                        self.value(&mut entry.value, calls)?;
                    }
                }
            }
            Expr::Call(call) => self.call(call, calls)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::Struct(_) | Expr::Unspecified => {
                return Err(Mistake::at(self.offset_of("{"), "a message cannot be made here"));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn is_attribute(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Ident(name) if check_name(name).is_ok() && !self.is_declared(name))
    }

    /// Whether a name is that of the data, of a loop's variable or of a type. `type` itself is the attribute.
    fn is_declared(&self, name: &str) -> bool {
        name == "data"
            || name.starts_with('@')
            || self.bound.iter().any(|bound| bound == name)
            || (name != "type" && ENV.types().find_type(name).is_some())
    }

    fn is_never_boolean(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Literal(literal) => !matches!(literal, LiteralValue::Boolean(_)),
            Expr::Call(call) => ARITHMETIC.contains(&call.func_name.as_str()),
            Expr::List(_) | Expr::Map(_) => true,
            _ => self.is_attribute(expr),
        }
    }

    fn variable(&mut self, name: &str) -> Result<(), Mistake> {
        self.steps += name.len() * self.depth / BYTES_PER_STEP;
        if !self.is_declared(name) {
            let unknown = |_| format!("{name:.64} is neither data nor an attribute, whose names are in lower case");
            check_name(name).map_err(|error| Mistake::at(self.offset_of(name), unknown(error)))?;
            self.program.attributes.insert(name.to_owned());
        }
        Ok(())
    }

    fn call(&mut self, written: &mut CallExpr, calls: usize) -> Result<(), Mistake> {
        self.program.terms += 1;
        match (written.func_name.as_str(), written.args.as_mut_slice()) {
            (op::LOGICAL_AND | op::LOGICAL_OR, operands) => operands.iter_mut().try_for_each(|it| self.operand(it)),
            (op::LOGICAL_NOT | op::NOT_STRICTLY_FALSE | op::CONDITIONAL, operands) => {
                operands.iter_mut().try_for_each(|operand| self.value(operand, calls))
            }
            (op::INDEX, [container, index]) => self.visit(container, calls).and_then(|()| self.value(index, 1)),
            ("matches", _) => self.matches(written),
            _ => {
                self.check_call(written)?;
                let mut arguments = written.target.as_deref_mut().into_iter().chain(&mut written.args);
                arguments.try_for_each(|argument| self.value(argument, calls + 1))
            }
        }
    }

    fn check_call(&self, CallExpr { func_name: name, target, args }: &CallExpr) -> Result<(), Mistake> {
        if let (true, [left, right]) = (COMPARISONS.contains(&name.as_str()), args.as_slice()) {
            for pair in [(&left.expr, &right.expr), (&right.expr, &left.expr)] {
                if let (Expr::Ident(attribute), Expr::Literal(literal)) = pair
                    && self.is_attribute(pair.0)
                    && !matches!(literal, LiteralValue::String(_))
                {
                    let cause = format!("{attribute:.64} is text: compare it with text, or convert it as int() does");
                    return Err(Mistake::at(self.offset_of(attribute), cause));
                }
            }
        }
        let is_operator = name.contains(|character: char| !character.is_alphanumeric() && !"_.".contains(character));
        let signature = (target.is_some(), args.len() + usize::from(target.is_some()));
        let mut overloads = ENV.function(name).into_iter().flat_map(FunctionDecl::overloads);
        if is_operator || overloads.any(|it| (it.is_member_function(), it.arg_types().len()) == signature) {
            return Ok(());
        }
        Err(Mistake::unknown_function(self.offset_of(name), name, args.len()))
    }

    fn operand(&mut self, expr: &mut IdedExpr) -> Result<(), Mistake> {
        self.value(expr, 0)?;
        let stays = match &expr.expr {
            Expr::Call(call) => matches!(call.func_name.as_str(), op::LOGICAL_AND | op::LOGICAL_OR),
            other => matches!(other, Expr::Ident(_)),
        };
        if !stays {
            let index = number(self.program.operands.len());
            self.program.operands.push(std::mem::replace(expr, call(OPERAND, vec![index])));
        }
        Ok(())
    }

    fn matches(&mut self, written: &mut CallExpr) -> Result<(), Mistake> {
        let offset = self.offset_of("matches");
        let mut args: Vec<_> = written.target.take().map(|it| *it).into_iter().chain(take(&mut written.args)).collect();
        let [text, IdedExpr { expr: Expr::Literal(LiteralValue::String(pattern)), .. }] = args.as_mut_slice() else {
            return Err(Mistake::at(offset, "matches takes a text, and a pattern that is written in quotes"));
        };
        let invalid = |cause| Mistake::at(offset, format!("the pattern {:.64} is refused: {cause}", pattern.inner()));
        let pattern = Pattern::new(pattern).map_err(invalid)?;
        self.value(text, 1)?;
        let args = vec![take(text), number(self.program.patterns.len())];
        *written = CallExpr { func_name: MATCHES.to_owned(), target: None, args };
        self.program.terms += pattern.terms();
        self.program.patterns.push(pattern);
        Ok(())
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr) -> Result<(), Mistake> {
        let ComprehensionExpr { iter_range, iter_var, loop_step, .. } = comprehension;
        self.value(iter_range, 1)?;
        let outside = take(&mut self.steps);
        self.bound.push(iter_var.clone());
        self.visit(loop_step, 0)?;
        self.bound.pop();
        let turn = std::mem::replace(&mut self.steps, outside) + iter_var.len() / BYTES_PER_STEP;
        *iter_range = call(LOOP, vec![take(iter_range), number(turn)]);
        Ok(())
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }) }
}

fn number(value: usize) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(i64::try_from(value).unwrap_or(i64::MAX).into())) }
}
