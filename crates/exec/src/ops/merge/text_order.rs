//! The order of texts in an order column that the table lacks, so that nobody has said that they are mere text.

use std::cmp::Ordering;

/// None if the order of their bytes may not be the order that they stand for.
pub(super) fn compare(left: &str, right: &str) -> Option<Ordering> {
    if let Some((left, right)) = position_in_log(left).zip(position_in_log(right)) {
        return Some(left.cmp(&right));
    }
    let is_separator = |byte: u8| !byte.is_ascii_alphanumeric();
    let same_shape = left.len() == right.len()
        && left
            .bytes()
            .zip(right.bytes())
            .all(|(left, right)| left == right || !(is_separator(left) || is_separator(right)));
    (left == right || (same_shape && !may_mislead(left))).then(|| left.cmp(right))
}

/// A whole number, or PostgreSQL's log sequence number, such as `0/16B3748`.
fn position_in_log(text: &str) -> Option<(u32, i128)> {
    match text.split_once('/') {
        Some((high, low)) => Some((u32::from_str_radix(high, 16).ok()?, u32::from_str_radix(low, 16).ok()?.into())),
        None => Some((0, text.parse().ok()?)),
    }
}

/// A negative number, or a date that begins with its day or month.
fn may_mislead(text: &str) -> bool {
    text.find(['/', '.', '-', ' ']).is_some_and(|at| at <= 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_ordered_as_what_they_stand_for_or_not_at_all() {
        for (less, greater) in
            [("9", "10"), ("-5", "-3"), ("0/FFFFFFF", "0/10000000"), ("01HZA", "01HZB"), ("2024-09-13", "2024-10-01")]
        {
            assert_eq!(compare(less, greater), Some(Ordering::Less), "{less}");
        }
        for (one, other) in [("9", "n/a"), ("v9", "v10"), ("10/13/2023", "09/13/2024"), ("9/13/2024", "10/13/2024")] {
            assert_eq!(compare(one, other), None, "{one}");
        }
    }
}
