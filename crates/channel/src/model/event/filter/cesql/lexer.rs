//! Splits an expression into words, strings and symbols.

use crate::model::event::filter::Mistake;

/// Each comes before those that it starts with.
const SYMBOLS: [&str; 15] = ["<=", ">=", "<>", "!=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub offset: usize,
    /// As it was written, so a string has its quotes. It is empty at the end of the expression.
    pub text: &'a str,
}

pub(super) fn tokens(source: &str) -> Result<Vec<Token<'_>>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), source);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n']);
        let offset = source.len() - rest.len();
        let length = match rest.chars().next() {
            None => return Ok(tokens),
            Some('\'' | '"') => {
                string_length(rest.as_bytes()).ok_or_else(|| Mistake::at(offset, "this string has no end"))?
            }
            Some(first) if is_in_word(first) => rest.find(|next| !is_in_word(next)).unwrap_or(rest.len()),
            Some(first) => match SYMBOLS.iter().find(|symbol| rest.starts_with(*symbol)) {
                Some(symbol) => symbol.len(),
                None => return Err(Mistake::at(offset, format!("unexpected character {first:?}"))),
            },
        };
        tokens.push(Token { offset, text: &rest[..length] });
        rest = &rest[length..];
    }
}

pub(super) fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The length of the string that `text` starts with. Neither a shielded nor a doubled quote ends it.
fn string_length(text: &[u8]) -> Option<usize> {
    let (quote, mut end) = (*text.first()?, 1);
    loop {
        end += match *text.get(end)? {
            byte if byte == quote && text.get(end + 1) != Some(&quote) => return Some(end + 1),
            byte if byte == quote || byte == b'\\' => 2,
            _ => 1,
        };
    }
}

impl Token<'_> {
    /// The content, if this is a string. Only the backslash before the enclosing quote is taken out.
    pub(super) fn string(self) -> Option<String> {
        let quote = self.text.chars().next().filter(|first| matches!(first, '\'' | '"'))?;
        Some(self.text[1..self.text.len() - 1].replace(&format!("\\{quote}"), &quote.to_string()))
    }

    pub(super) fn is_digits(self) -> bool {
        !self.text.is_empty() && self.text.bytes().all(|byte| byte.is_ascii_digit())
    }
}
