//! Lengths of time as people type them: `0s`, `36h`, `90d`.

use std::time::Duration;

/// Largest first. `m` is minutes, and nothing stands for months, whose length varies.
const UNITS: [(&str, &str, u64); 5] =
    [("w", "week", 604_800), ("d", "day", 86_400), ("h", "hour", 3_600), ("m", "minute", 60), ("s", "second", 1)];

/// The error says how to write one.
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start();
    let is_unit = |short: &str, long: &str| unit == short || unit.strip_suffix('s').unwrap_or(unit) == long;
    let scale = UNITS.into_iter().find(|(short, long, _)| is_unit(short, long)).map(|(.., scale)| scale);
    let seconds = number.parse::<u64>().ok().zip(scale).and_then(|(number, scale)| number.checked_mul(scale));
    seconds.map(Duration::from_secs).ok_or_else(|| {
        "write a whole number and one of the units s, m (minutes), h, d and w, such as 0s, 36h or 90d".to_owned()
    })
}

/// In days, or the largest smaller unit that is exact.
pub fn text(age: Duration) -> String {
    let seconds = age.as_secs();
    let exact = UNITS[1..].iter().find(|(.., scale)| seconds > 0 && seconds.is_multiple_of(*scale));
    exact.map_or_else(|| "0s".to_owned(), |(short, _, scale)| format!("{}{short}", seconds / scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_a_number_and_a_unit_that_cannot_be_mistaken() {
        let read = ["0s", "90m", "36h", "48h", "2w", "7 days"].map(|age| text(parse(age).unwrap()));
        assert_eq!(read, ["0s", "90m", "36h", "2d", "14d", "7d"]);
        for age in ["", "7", "d", "-1d", "1.5h", "3M", "1 month", "5ms", "1d2h", "99999999999999999w"] {
            assert!(parse(age).is_err(), "{age}");
        }
    }
}
