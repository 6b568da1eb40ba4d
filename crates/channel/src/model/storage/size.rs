//! Sizes in flags, written as Kubernetes writes quantities.

/// Reads a flag such as `65536`, `500k` or `64Mi`.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor: Option<u64> = match unit.trim_start().trim_end_matches('B') {
        "" => Some(1),
        "k" | "K" => Some(1_000),
        "M" => Some(1_000_000),
        "G" => Some(1_000_000_000),
        "Ki" => Some(1 << 10),
        "Mi" => Some(1 << 20),
        "Gi" => Some(1 << 30),
        "Ti" => Some(1 << 40),
        _ => None,
    };
    let size = factor.zip(digits.parse().ok()).and_then(|(factor, count)| factor.checked_mul(count));
    size.filter(|&size| size > 0 && i64::try_from(size).is_ok()).ok_or_else(|| {
        "expected a whole number above zero, with a unit or none, such as 65536, 500k or 64Mi".to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_writes_them() {
        for (text, bytes) in [("65536", 65_536), ("500k", 500_000), (" 64Mi", 64 << 20), ("2 GiB", 2 << 30)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "0", "Mi", "-1", "1.5Gi", "1m", "99999999Ti"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
