//! Ranges of quantities and versions, such as `>=4` or `>=1.30 <1.32`.

use std::{cmp::Ordering, str::FromStr};

use serde::Deserialize;

/// Comparisons that must all hold.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String", bound = "T: FromStr<Err = String>")]
pub(super) struct Range<T>(Vec<(&'static [Ordering], T)>);

/// Each operator, with the orderings that it accepts. One that begins another comes after it.
const OPERATORS: [(&str, &[Ordering]); 8] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("==", &[Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
    ("=", &[Ordering::Equal]),
    ("", &[Ordering::Equal]),
];

impl<T> Range<T> {
    /// Whether a value is in the range. `compare` orders that value against one bound.
    pub(super) fn contains(&self, compare: impl Fn(&T) -> Ordering) -> bool {
        self.0.iter().all(|(accepted, bound)| accepted.contains(&compare(bound)))
    }
}

impl<T: FromStr<Err = String>> TryFrom<String> for Range<T> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_separator = |c: char| c == ',' || c.is_whitespace();
        let (mut rest, mut comparisons) = (text.trim(), Vec::new());
        while let Some((operand, accepted)) = OPERATORS
            .iter()
            .find_map(|&(operator, accepted)| Some((rest.strip_prefix(operator)?.trim_start(), accepted)))
        {
            let (bound, after) = operand.split_once(is_separator).unwrap_or((operand, ""));
            let bound = bound.parse().map_err(|cause| format!("cannot read the range {text:?}: {cause}"))?;
            comparisons.push((accepted, bound));
            rest = after.trim_start_matches(is_separator);
            if rest.is_empty() {
                break;
            }
        }
        if comparisons.len() > 1 && comparisons.iter().any(|&(accepted, _)| accepted == [Ordering::Equal]) {
            return Err(format!(
                "in the range {text:?} every comparison must hold, so an exact value must stand alone"
            ));
        }
        Ok(Self(comparisons))
    }
}

/// A Kubernetes quantity, in billionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quantity(i128);

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        billionths(text).map(Self).ok_or_else(|| format!("{text:?} is not a quantity such as 4, 500m, 1.5G or 256Gi"))
    }
}

fn billionths(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).find(|&(name, _)| name == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..).find(|&(name, _)| name == suffix);
    let (factor, exponent) = match (binary, decimal) {
        (Some((_, power)), _) => (1024_i128.pow(power), 0),
        (_, Some((_, power))) => (1, 3 * power),
        (None, None) => (1, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?)),
    };
    let exponent = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let (value, scale) = (digits.checked_mul(factor)?, 10_i128.checked_pow(exponent.unsigned_abs())?);
    if exponent < 0 { Some(value / scale) } else { value.checked_mul(scale) }
}

/// The one to three numbers of a version.
#[derive(Debug)]
pub(super) struct Version(Vec<u64>);

impl Version {
    /// The version in a text that a Node reports, such as `v1.31.4-eks-1` or `containerd://2.1.4`.
    pub(super) fn find_in(text: &str) -> Option<Self> {
        let text = text.rsplit("://").next()?.trim_start_matches('v');
        let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.split('.');
        let numbers: Vec<_> = numbers.map_while(|number| number.parse().ok()).take(3).collect();
        (!numbers.is_empty()).then_some(Self(numbers))
    }

    /// Compares only as many numbers as `bound` has, so that 1.31.4 equals 1.31.
    pub(super) fn compare(&self, bound: &Self) -> Ordering {
        self.0.iter().chain(&[0, 0]).take(bound.0.len()).cmp(&bound.0)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<_>, _> =
            text.strip_prefix(['v', 'V']).unwrap_or(text).split('.').map(str::parse).collect();
        match numbers {
            Ok(numbers) if numbers.len() <= 3 => Ok(Self(numbers)),
            _ => Err(format!("{text:?} is not a version such as 1.30 or v1.31.4")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_compared_by_value_in_any_unit() {
        for (range, value, expected) in [
            (">=4", "4", true),
            (">= 4", "3999m", false),
            ("4", "4000m", true),
            ("!=0", "0", false),
            (">256Gi", "268435456Ki", false),
            (">256Gi", "268435457Ki", true),
            (">256G", "263856200Ki", true),
            (">=1.5Gi, <2Gi", "1536Mi", true),
            ("=1e3", "1k", true),
            ("<.5", "499m", true),
            ("<1E", "1Ei", false),
        ] {
            let (parsed, value) =
                (Range::<Quantity>::try_from(range.to_owned()).unwrap(), value.parse::<Quantity>().unwrap());
            assert_eq!(parsed.contains(|bound| value.cmp(bound)), expected, "{value:?} {range}");
        }
    }

    #[test]
    fn versions_are_compared_by_as_many_numbers_as_the_bound_has() {
        for (range, text, expected) in [
            (">=1.30 <1.32", "v1.31.4-eks-1", true),
            (">=1.30 <1.32", "v1.30.0-gke.100", true),
            (">=1.30 <1.32", "v1.32.0-rc.1", false),
            (">=1.30", "v1.4.0", false),
            ("1.30", "v1.30.9+k3s1", true),
            ("1.30", "v1.34.0", false),
            ("<=v1.31", "v1.31.4", true),
            (">1.31", "v1.31.4", false),
            (">6.8.0", "6.12.46-66.121.amzn2023.x86_64", true),
            (">=2.0.0", "containerd://2", true),
        ] {
            let (parsed, version) =
                (Range::<Version>::try_from(range.to_owned()).unwrap(), Version::find_in(text).unwrap());
            assert_eq!(parsed.contains(|bound| version.compare(bound)), expected, "{text} {range}");
        }
        assert!(Version::find_in("").is_none());
    }

    #[test]
    fn an_empty_or_malformed_range_is_refused() {
        for text in ["", ">", "=>4", "256GB", "256gi", "256 Gi", "1.2.3", "1,5", "1e99", &"9".repeat(40)] {
            assert!(Range::<Quantity>::try_from(text.to_owned()).is_err(), "{text}");
        }
        for text in ["", ">=", "1.x", "^1.30", "1.30 1.31", "1.30 - 1.32", "<1.30 || >1.32", "1.2.3.4"] {
            assert!(Range::<Version>::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
