use std::time::{Duration, Instant};

use fastrand::Rng;

use super::model::{random_condition, random_table};
use super::{TIMESTAMP_NS, TIMESTAMPTZ};
use crate::predicate::Predicate;
use crate::{ErrorKind, Type};

const SEEDS: [&str; 18] = [
    "seen < now ( ) - INTERVAL 90 DAY AND tick >= date_trunc ( 'month' , current_date )",
    "c12 < DATE '2032-03-31' - INTERVAL '1 month' * 2 + INTERVAL ( 1 + 1 ) HOUR",
    "c6 = CAST ( 1.5e3 AS DECIMAL ( 6 , 2 ) ) OR c2 > - 7 // 2 * 1_000 % 3 - 1 / 4",
    "seen :: DATE IN ( '2024-01-01' , make_date ( 2024 , 1 , 31 ) + 1 ) OR year ( seen ) >= 2024",
    "tick BETWEEN epoch_ms ( 1 ) AND to_timestamp ( 1.5 ) AT TIME ZONE 'Asia/Kolkata'",
    "span > - INTERVAL 1.5 SECOND OR seen = TIMESTAMP WITH TIME ZONE '2020-03-29 02:30:00'",
    "main.t.c8 NOT LIKE '%a_!%' ESCAPE '!' /* note */ AND t.\"c9\" [ 'f' ] IS NULL ;",
    "c0 < c4 AND c6 >= c2 OR c12 = seen OR tick > c12 OR c4 = c6",
    "1.5 :: FLOAT * 2 = '3' :: DOUBLE AND DATE '2020-01-01' - today ( ) < 5 :: TINYINT",
    "now ( ) + INTERVAL 1 MONTH > DATE '2020-01-01' :: TIMESTAMP_NS AND 1 + 2.5 * 3 < 4",
    "round ( c6 * c2 , 1 ) % 3 = floor ( c4 / 2 ) OR abs ( - c2 ) // 2 > trunc ( c6 , -1 ) + ( c2 & 1 )",
    "substr ( c8 , 2 , -1 ) || lpad ( c8 , 3 , 'x' ) = split_part ( c8 , 'a' , -1 ) OR right ( c8 , 1 ) ILIKE c8",
    "date_diff ( 'day' , seen , tick ) > week ( c12 + 1 ) OR seen - seen < span * 2 OR c12 - c12 = epoch_ns ( tick )",
    "strftime ( seen + span , '%G %y %j' ) = c8 OR try_strptime ( c8 , '%Y %z' ) < last_day ( tick ) + span / 2",
    "CASE c2 WHEN 1 THEN c4 ELSE greatest ( c6 , 2 ) END :: DECIMAL ( 6 , 2 ) = TRY_CAST ( c8 AS HUGEINT ) * 2",
    "regexp_replace ( c8 , '[a-]' , '' , 'g' ) = '{\"a\":[1]}' ->> '$.a[0]' OR [ 1 , c2 ] [ -1 ] = ANY ( [ 2 ] )",
    "make_timestamp ( 2024 , 1 , c2 , 0 , 0 , 1.5 ) > to_timestamp ( c4 ) OR make_date ( c2 , 1 , 1 ) = date ( tick )",
    "( c2 , c8 ) < ( 1 , 'a' ) OR epoch ( span ) = hour ( tick :: TIME + span ) OR seen :: VARCHAR = chr ( 65 )",
];

const WORDS: &str = "( ) , ' \" -- /* */ $$ \\ \0 é . :: - * / // % + = < NOT AND OR IS IN NULL TRUE INTERVAL YEAR DAY \
    DATE TIMESTAMPTZ TIMESTAMP_S VARCHAR HUGEINT FLOAT UUID BLOB seen tick span c0 c4 c6 c8 c12 0 .5 1e308 1e-32768 \
    0e32767 2147483647 -2147483648 9223372036854775807 170141183460469231731687303715884105727 \
    -170141183460469231731687303715884105727 0.00000000000000000000000000000000000001 '' 'NaN' 'infinity' \
    '-infinity' '5881580-07-10' '294247-01-10' '0001-01-01' 'week'";

fn mutate(random: &mut Rng, sql: &str, vocabulary: &[&str]) -> String {
    let mut words: Vec<&str> = sql.split(' ').collect();
    for _ in 0..random.usize(1..4) {
        let (at, word) = (random.usize(0..words.len()), *random.choice(vocabulary).unwrap());
        match random.u8(0..8) {
            0 => words.insert(at, word),
            1 => words[at] = "",
            2 => words[at] = &words[at][..words[at].floor_char_boundary(random.usize(0..6))],
            3 => words.extend_from_within(at..),
            4 => words[at] = word,
            // A number for a number, or a string for a string, gets past the parser.
            _ => {
                let class = |word: &str| word.chars().last().map(|last| (last.is_ascii_digit(), last == '\''));
                let alike: Vec<usize> = (0..words.len()).filter(|at| class(words[*at]) == class(word)).collect();
                words[random.choice(alike).unwrap_or(at)] = word;
            }
        }
    }
    words.join(" ")
}

/// Runs a fixed number of cases, and then goes on for `LAKECULL_FUZZ_SECONDS`.
#[test]
fn fuzzed_text_binds_or_is_refused_in_few_words() {
    let seconds = std::env::var("LAKECULL_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let random = &mut Rng::with_seed(7);
    let times = ["2020-03-29 01:00:00", "infinity", "-infinity", "NULL"];
    let table = random_table(random, 4)
        .with("seen", TIMESTAMPTZ, &times)
        .with("tick", TIMESTAMP_NS, &times)
        .with("span", Type::Interval, &["1 day", "-1 month", "0 seconds", "NULL"])
        .in_zone("Europe/Zurich");
    let (columns, facts, plain) = (table.columns(0), table.facts(0..4), random_table(random, 1));
    let vocabulary: Vec<&str> = WORDS.split(' ').collect();
    let mut bound_count = 0;
    for _ in (0_u64..).take_while(|case| *case < 10_000 || Instant::now() < deadline) {
        let seed = if random.u8(0..8) == 0 {
            random_condition(random, &plain, 1).sql
        } else {
            random.choice(SEEDS).unwrap().into()
        };
        let sql = mutate(random, &seed, &vocabulary);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let predicate = Predicate::parse(&sql)?.not();
            assert!(predicate.to_string().len() < 20 * sql.len() + 100);
            let bound = table.bind_predicate(&predicate)?;
            bound.verdict(&facts);
            let matches = bound.evaluate(&columns);
            assert!(matches.is_ok() || bound.can_fail());
            matches
        }));
        match outcome.expect(&sql) {
            Ok(_) => bound_count += 1,
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported), "{sql}: {error}");
                assert!(error.to_string().len() < 1_000, "{sql}: {error}");
            }
        }
    }
    assert!(bound_count > 500, "only {bound_count} cases got past binding");
}
