//! Evaluates from left to right, and stops at the first error.

use super::{
    Expr, Logic, Operation, Operator,
    value::{Error, Value},
};
use crate::model::event::filter::input::{BYTES_PER_STEP, Input};

impl Expr {
    /// Every result is paid for by its size, which bounds the strings that nested calls can build.
    pub(super) fn evaluate<'a>(&'a self, input: &'a Input) -> Result<Value<'a>, Error> {
        let value = match self {
            Self::Literal(Value::String(text)) => Value::String(text.as_ref().into()),
            Self::Literal(value) => value.clone(),
            Self::Attribute(name) => attribute(name, input).ok_or(Error::MissingAttribute)?,
            Self::Exists(name) => Value::Boolean(input.attribute(name).is_some()),
            Self::Not(operand) => Value::Boolean(!operand.evaluate(input)?.boolean()?),
            Self::Negate(operand) => Value::Integer(operand.evaluate(input)?.integer()?.wrapping_neg()),
            Self::Logic(operands, last) => Value::Boolean(logic(operands, last, input)?),
            Self::Chain(first, operations) => {
                operations.iter().try_fold(first.evaluate(input)?, |left, operation| operation.apply(&left, input))?
            }
            Self::Call(function, arguments) => {
                let function = function.ok_or(Error::MissingFunction)?;
                let arguments = arguments.iter().map(|argument| argument.evaluate(input));
                function.call(&arguments.collect::<Result<Vec<_>, _>>()?, input.budget())?
            }
        };
        let bytes = if let Value::String(text) = &value { text.len() } else { 0 };
        input.budget().spend(1 + bytes / BYTES_PER_STEP)?;
        Ok(value)
    }
}

/// Booleans and integers keep their type in a structured event. Headers have only strings.
fn attribute<'a>(name: &str, input: &'a Input) -> Option<Value<'a>> {
    let text = input.attribute(name)?;
    let typed = || text.parse().map(Value::Boolean).ok().or_else(|| text.parse().map(Value::Integer).ok());
    Some(input.attributes.is_unquoted(name).then(typed).flatten().unwrap_or(Value::String(text.into())))
}

fn logic(operands: &[(Expr, Logic)], last: &Expr, input: &Input) -> Result<bool, Error> {
    let mut is_inverted = false;
    for (operand, operator) in operands {
        match (operator, operand.evaluate(input)?.boolean()?) {
            (Logic::And, value @ false) | (Logic::Or, value @ true) => return Ok(value != is_inverted),
            (Logic::Xor, value) => is_inverted ^= value,
            _ => {}
        }
    }
    Ok(last.evaluate(input)?.boolean()? != is_inverted)
}

impl Operation {
    fn apply(&self, left: &Value, input: &Input) -> Result<Value<'static>, Error> {
        match self {
            Self::Binary(operator, right) => operator.apply(left, &right.evaluate(input)?),
            Self::Like { pattern, is_negated } => {
                Ok(Value::Boolean(pattern.matches(&left.string(), input.budget())? != *is_negated))
            }
            Self::In { items, is_negated } => {
                for item in items {
                    if left.equals(&item.evaluate(input)?)? {
                        return Ok(Value::Boolean(!is_negated));
                    }
                }
                Ok(Value::Boolean(*is_negated))
            }
        }
    }
}

impl Operator {
    fn apply(self, left: &Value, right: &Value) -> Result<Value<'static>, Error> {
        let divisor = || Some(right.integer()).filter(|divisor| *divisor != Ok(0)).unwrap_or(Err(Error::Math));
        Ok(match self {
            Self::Equal => Value::Boolean(right.equals(left)?),
            Self::NotEqual => Value::Boolean(!right.equals(left)?),
            Self::Less => Value::Boolean(left.integer()? < right.integer()?),
            Self::LessOrEqual => Value::Boolean(left.integer()? <= right.integer()?),
            Self::Greater => Value::Boolean(left.integer()? > right.integer()?),
            Self::GreaterOrEqual => Value::Boolean(left.integer()? >= right.integer()?),
            Self::Add => Value::Integer(left.integer()?.wrapping_add(right.integer()?)),
            Self::Subtract => Value::Integer(left.integer()?.wrapping_sub(right.integer()?)),
            Self::Multiply => Value::Integer(left.integer()?.wrapping_mul(right.integer()?)),
            Self::Divide => Value::Integer(left.integer()?.wrapping_div(divisor()?)),
            Self::Remainder => Value::Integer(left.integer()?.wrapping_rem(divisor()?)),
        })
    }
}
