//! The built-in functions. Lengths and positions count characters.

use super::value::{Error, Kind, Value};
use crate::model::event::filter::input::{BYTES_PER_STEP, Budget};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Length,
    Lower,
    Upper,
    Trim,
    Concat,
    ConcatWs,
    Left,
    Right,
    Substring,
    Abs,
    Int,
    Bool,
    String,
    IsInt,
    IsBool,
}

impl Function {
    pub(super) fn find(name: &str, arguments: usize) -> Option<Self> {
        Some(match (name.to_ascii_uppercase().as_str(), arguments) {
            ("LENGTH", 1) => Self::Length,
            ("LOWER", 1) => Self::Lower,
            ("UPPER", 1) => Self::Upper,
            ("TRIM", 1) => Self::Trim,
            ("CONCAT", _) => Self::Concat,
            ("CONCAT_WS", 1..) => Self::ConcatWs,
            ("LEFT", 2) => Self::Left,
            ("RIGHT", 2) => Self::Right,
            ("SUBSTRING", 2 | 3) => Self::Substring,
            ("ABS", 1) => Self::Abs,
            ("INT", 1) => Self::Int,
            ("BOOL", 1) => Self::Bool,
            ("STRING", 1) => Self::String,
            ("IS_INT", 1) => Self::IsInt,
            ("IS_BOOL", 1) => Self::IsBool,
            _ => return None,
        })
    }

    /// The type of the result.
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Length | Self::Abs | Self::Int => Kind::Integer,
            Self::Bool | Self::IsInt | Self::IsBool => Kind::Boolean,
            _ => Kind::String,
        }
    }

    pub(super) fn call(self, arguments: &[Value], budget: &Budget) -> Result<Value<'static>, Error> {
        let string = |text: String| Value::String(text.into());
        let count = |value: &Value| usize::try_from(value.integer()?).map_err(|_| Error::FunctionEvaluation);
        Ok(match (self, arguments) {
            (Self::Length, [text]) => Value::Integer(text.string().chars().count().try_into().unwrap_or(i32::MAX)),
            (Self::Lower, [text]) => string(text.string().to_lowercase()),
            (Self::Upper, [text]) => string(text.string().to_uppercase()),
            (Self::Trim, [text]) => string(text.string().trim().to_owned()),
            (Self::Concat, parts) => string(parts.iter().map(Value::string).collect()),
            (Self::ConcatWs, [separator, parts @ ..]) => {
                // The parts were paid for when they were evaluated, and the separator only once.
                budget.spend(separator.string().len().saturating_mul(parts.len()) / BYTES_PER_STEP)?;
                string(parts.iter().map(Value::string).collect::<Vec<_>>().join(&separator.string()))
            }
            (Self::Left, [text, most]) => string(text.string().chars().take(count(most)?).collect()),
            (Self::Right, [text, most]) => {
                let text = text.string();
                string(text.chars().skip(text.chars().count().saturating_sub(count(most)?)).collect())
            }
            (Self::Substring, [text, position, most @ ..]) => {
                let (position, most) = (position.integer()?, most.first().map_or(Ok(usize::MAX), count)?);
                string(substring(&text.string(), position, most).ok_or(Error::FunctionEvaluation)?)
            }
            (Self::Abs, [number]) => Value::Integer(number.integer()?.checked_abs().ok_or(Error::Math)?),
            (Self::Int, [value]) => Value::Integer(value.integer()?),
            (Self::Bool, [value]) => Value::Boolean(value.boolean()?),
            (Self::String, [value]) => string(value.string().into_owned()),
            (Self::IsInt, [value]) => Value::Boolean(value.integer().is_ok()),
            (Self::IsBool, [value]) => Value::Boolean(value.boolean().is_ok()),
            _ => return Err(Error::MissingFunction),
        })
    }
}

/// `position` counts from 1, or from the end if it is negative. `None` if it is outside the text.
fn substring(text: &str, position: i32, most: usize) -> Option<String> {
    let distance = position.unsigned_abs() as usize;
    let from_end = text.chars().count().checked_sub(distance)?;
    let skipped = if position > 0 { distance - 1 } else { from_end };
    Some(text.chars().skip(skipped).take(most).collect())
}
