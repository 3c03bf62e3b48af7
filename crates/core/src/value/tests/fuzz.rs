use std::time::{Duration, Instant};

use fastrand::Rng;

use super::random::{any_type, any_value, any_zone};
use super::*;
use crate::partition::PartitionRequest;

const PIECES: &[&str] = &[
    "0",
    "9",
    "-",
    "+",
    ".",
    "e",
    ":",
    " ",
    "T",
    "Z",
    ",",
    "'",
    "''",
    "\"",
    "\\",
    r"\x",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "=",
    "é",
    "\0",
    "NULL",
    " (BC)",
    "infinity",
    "24:00:00",
    "+23:59:59",
    " ago",
    " years",
    " Pacific/Apia",
    "CAST('",
    "' AS DATE)",
    "bucket(",
    "999999999",
    "999999999999999999",
    "e-400",
    "2147483648",
];

/// Whatever the text, no parser panics, and a value that is accepted survives being shown and read again.
#[test]
fn fuzz_the_text_parsers() {
    let seconds = std::env::var("LAKECULL_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut accepted = 0;
    for seed in (0..).take_while(|seed| *seed < 20_000 || Instant::now() < deadline) {
        let rng = &mut Rng::with_seed(seed);
        let (ty, zone) = (any_type(rng, 2), any_zone(rng));
        let mut text: Vec<char> = any_value(rng, &ty).to_text(&ty).unwrap().chars().collect();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..=text.len());
            let end = text.len().min(start + rng.usize(..3));
            let piece = if rng.u8(..4) == 0 { "" } else { rng.choice(PIECES).unwrap() };
            text.splice(start..end, piece.chars());
        }
        let text: String = text.into_iter().collect();
        let ty = if rng.u8(..5) == 0 { any_type(rng, 1) } else { ty };

        let parse = if rng.bool() { Value::parse } else { Value::parse_sql_struct };
        if let Ok(value) = parse(&text, &ty, zone) {
            let shown = value.to_text(&ty).unwrap();
            assert_eq!(Value::parse(&shown, &ty, zone).ok(), Some(value), "seed {seed}: {text:?} as {ty}");
            accepted += 1;
        }
        if seed % 64 == 0 {
            assert!(text.parse::<Zone>().ok().is_none_or(|zone| super::zone(&zone.to_string()) == zone));
            assert!(PartitionRequest::parse_list(&text).ok().is_none_or(|keys| !keys.is_empty()));
        }
    }
    assert!(accepted > 1_000, "only {accepted} texts were accepted");
}
