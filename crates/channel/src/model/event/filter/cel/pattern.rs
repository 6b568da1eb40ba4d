//! The regular expressions of `matches`. The `cel` crate's own would be compiled for every event, and to any size.

use regex_lite::{Regex, RegexBuilder};

use crate::model::event::filter::input::{Budget, OverBudget};

/// The sizes, in bytes, into which a pattern is tried to be compiled. The first that fits says what a search can cost.
const SIZES: [usize; 6] = [512, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10];
/// A search keeps a position for each group in each state.
const MAX_GROUPS: usize = 32;

pub(super) struct Pattern {
    regex: Regex,
    size: usize,
}

impl Pattern {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let mut cause = String::new();
        for size in SIZES {
            match RegexBuilder::new(text).size_limit(size).build() {
                Ok(regex) if regex.captures_len() > 1 + MAX_GROUPS => {
                    return Err(format!("it has more than {MAX_GROUPS} groups"));
                }
                Ok(regex) => return Ok(Self { regex, size }),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(cause)
    }

    /// How many comparisons it counts for.
    pub(super) fn terms(&self) -> usize {
        self.size / 128
    }

    pub(super) fn is_match(&self, text: &str, budget: &Budget) -> Result<bool, OverBudget> {
        budget.spend((text.len() + 1).saturating_mul(self.size) / 512)?;
        Ok(self.regex.is_match(text))
    }
}
