//! How many Nodes a rollout changes at a time.

use std::{fmt, num::NonZeroUsize, str::FromStr};

/// A number of Nodes, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchSize {
    amount: NonZeroUsize,
    is_percentage: bool,
}

impl BatchSize {
    /// Whether it is 100%.
    pub fn is_unlimited(self) -> bool {
        self.is_percentage && self.amount.get() == 100
    }

    /// The size for a rollout to that many Nodes. It is at least 1, so that a small group moves too.
    pub fn of(self, nodes: usize) -> usize {
        if self.is_percentage { (nodes * self.amount.get()).div_ceil(100).max(1) } else { self.amount.get() }
    }
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percentage = text.trim().strip_suffix('%');
        let amount = percentage.unwrap_or(text).trim().parse::<NonZeroUsize>().ok();
        let amount = amount.filter(|amount| percentage.is_none() || amount.get() <= 100);
        let amount = amount.ok_or("expected a count above zero, or a whole percentage from 1% to 100%")?;
        Ok(Self { amount, is_percentage: percentage.is_some() })
    }
}

impl fmt::Display for BatchSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.amount, if self.is_percentage { "%" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_up() {
        for (text, nodes, size) in [("10%", 300, 30), (" 10 % ", 11, 2), ("1%", 3, 1), ("1%", 0, 1), ("7", 3, 7)] {
            assert_eq!(text.parse::<BatchSize>().unwrap().of(nodes), size, "{text}");
        }
    }
}
