//! The patterns of `LIKE`.

use crate::model::event::filter::input::{BYTES_PER_STEP, Budget, OverBudget};

pub(super) struct Pattern(Vec<Piece>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    AnyRun,
    AnyCharacter,
    Character(char),
}

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        let mut characters = text.chars().peekable();
        let next = || {
            Some(match characters.next()? {
                '%' => Piece::AnyRun,
                '_' => Piece::AnyCharacter,
                '\\' => Piece::Character(characters.next_if(|next| matches!(next, '%' | '_')).unwrap_or('\\')),
                character => Piece::Character(character),
            })
        };
        Self(std::iter::from_fn(next).collect())
    }

    /// After a mismatch the last `%` takes one more character. The earlier ones never need to.
    pub(super) fn matches(&self, text: &str, budget: &Budget) -> Result<bool, OverBudget> {
        let (mut pieces, mut rest) = (self.0.as_slice(), text.chars());
        let (mut last_run, mut compared) = (None, 0_usize);
        loop {
            compared += 1;
            if compared.is_multiple_of(BYTES_PER_STEP) {
                budget.spend(1)?;
            }
            match pieces {
                [Piece::AnyRun] => return Ok(true),
                [Piece::AnyRun, later @ ..] => (pieces, last_run) = (later, Some((later, rest.clone()))),
                _ => match (pieces.split_first(), rest.next(), &mut last_run) {
                    (_, None, _) => return Ok(pieces.is_empty()),
                    (Some((Piece::AnyCharacter, later)), ..) => pieces = later,
                    (Some((&piece, later)), Some(found), _) if piece == Piece::Character(found) => pieces = later,
                    (.., Some((later, after_run))) => {
                        after_run.next();
                        (pieces, rest) = (*later, after_run.clone());
                    }
                    (.., None) => return Ok(false),
                },
            }
        }
    }
}
