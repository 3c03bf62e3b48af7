use chrono::NaiveDate;
use fastrand::Rng;
use uuid::Uuid;

use super::model::{random_condition, random_table};
use super::{TIMESTAMP, TestTable, column};
use crate::predicate::{Literal, Predicate, RecordedCondition, col};
use crate::{Field, FieldId, Type, Value};

fn table() -> TestTable {
    let fields = vec![Field::new(FieldId(90), "ts", Type::Varchar), Field::new(FieldId(91), "born", Type::Date)];
    column(Type::Int32, &[])
        .with("email", Type::Varchar, &[])
        .with("ts", TIMESTAMP, &[])
        .with("id", Type::Uuid, &[])
        .with("hash", Type::Blob, &[])
        .with("owner", Type::Struct(fields), &[])
}

#[track_caller]
fn recorded(text: &str) -> RecordedCondition {
    RecordedCondition::parse(text).expect(text)
}

#[test]
fn text_blobs_and_uuids_are_masked_wherever_they_stand() {
    let uuid = Uuid::from_u128(7);
    for (sql, masked) in [
        ("email = 'mia@x.org' AND x<5", "email = <text> AND x < 5"),
        ("email = '2024-01-01' OR '7' = email", "email = <text> OR <text> = email"),
        ("email NOT IN ('a', $$b$$, NULL)", "email NOT IN (<text>, <text>, NULL)"),
        ("email LIKE 'mia!_%' ESCAPE '!'", "email LIKE <text> ESCAPE '!'"),
        ("email BETWEEN 'a' AND TEXT 'b'", "email BETWEEN <text> AND <text>"),
        ("email = 123456789::VARCHAR", "email = <text>"),
        ("email::VARCHAR IS DISTINCT FROM 'a'", "CAST(email AS VARCHAR) IS DISTINCT FROM <text>"),
        ("'5' IN (x, email)", "<text> IN (x, email)"),
        (&format!("id IN ('{uuid}', '{uuid}'::UUID)"), "id IN (<uuid>, <uuid>)"),
        (r"hash = 'ab' OR hash = '\xF0'::BLOB", "hash = <blob> OR hash = <blob>"),
        ("owner.ts = '2024-01-01' OR owner['ts'] = '1'", "owner.ts = <text> OR owner['ts'] = <text>"),
        ("ts = 'mia' OR nothing = '1'", "ts = <text> OR nothing = <text>"),
        ("x = 1 /* mia@x.org */", "x = 1"),
    ] {
        assert_eq!(Predicate::parse(sql).unwrap().masked(&table().schema), masked);
        recorded(masked);
    }
    let varchar = Literal::typed(&Value::Bytes(b"a".as_slice().into()), &Type::Varchar).unwrap();
    let built = col("email").eq(varchar).and(col("id").eq(uuid)).and(col("hash").is_in([b"a"]));
    assert_eq!(built.masked(&table().schema), "email = <text> AND id = <uuid> AND hash IN (<blob>)");
}

#[test]
fn numbers_and_times_stay_readable_even_in_quotes() {
    for sql in [
        "x in (1, '2') and '2024-01-01' > main.t.ts",
        "ts::DATE BETWEEN '2024-01-01' AND DATE '2024-02-01' OR year(ts) = '2020'",
        "owner['born'] < '2000-01-01' AND owner.born > '1990-01-01'",
        "ts < date_trunc('month', now() AT TIME ZONE 'Asia/Tokyo') - INTERVAL '90 days'",
    ] {
        assert_eq!(Predicate::parse(sql).unwrap().masked(&table().schema), sql);
    }
}

#[test]
fn a_masked_test_may_have_had_any_outcome() {
    for (text, widened) in [
        ("x < 5", "x < 5"),
        ("x < 5 AND email = <text>", "x < 5 AND email IS NOT NULL"),
        ("NOT (x < 5 OR email LIKE <text>)", "NOT (x < 5) AND email IS NOT NULL"),
        ("NOT (x < 5 AND id IS NOT DISTINCT FROM <uuid>)", "NOT (x < 5) OR TRUE"),
        ("(x < 5 AND email = <text>) IS NOT TRUE", "TRUE"),
    ] {
        assert_eq!(recorded(text).widened.to_string(), widened);
    }
}

#[test]
fn masked_keys_are_those_that_every_matching_row_has() {
    let text = "a = <text> AND <uuid> = b AND c IN (<text>, <text>) AND d IN (<text>, e) AND f <> <text> \
                AND g NOT IN (<text>) AND h = 1 AND (i = <text> OR x = 1) AND j.k = <text>";
    assert_eq!(recorded(text).masked_keys, [("a".into(), 1), ("b".into(), 1), ("c".into(), 2)]);
    assert_eq!(recorded("\"a b\" = <blob>").masked_keys, [("a b".into(), 1)]);
    assert_eq!(recorded("a = <text> OR b = <text>").masked_keys, []);
}

#[test]
fn the_clock_is_noticed_under_each_of_its_names() {
    for now in ["now()", "today() - 1", "CURRENT_DATE", "localtimestamp", "date_trunc('day', current_timestamp)"] {
        assert!(recorded(&format!("a = <text> OR ts < {now}")).uses_clock, "{now}");
    }
    assert!(!recorded("year(ts) = 2024 AND now = 1").uses_clock);
}

#[test]
fn only_a_whole_condition_is_read_back() {
    for text in
        ["x < 5 AND y < 1…", "x = 'a…", "(id) IN (5 keys)", "(d) IN (2 partitions)", "snapshot 5", "x = <a>", ""]
    {
        assert!(RecordedCondition::parse(text).is_none(), "{text}");
    }
    assert!(Predicate::parse("email = <text>").is_err());
}

#[test]
fn a_widened_condition_matches_every_row_that_the_original_did() {
    let random = &mut Rng::with_seed(11);
    let table = random_table(random, 60);
    let columns = table.columns(0);
    let (mut masked_count, mut rows_ruled_out) = (0, 0);
    for depth in (0..5).cycle().take(2_000) {
        let condition = random_condition(random, &table, depth);
        let masked = Predicate::parse(&condition.sql).unwrap().masked(&table.schema);
        assert!(!masked.contains("abababa") && !masked.contains('é'), "{masked}");
        let widened = table.bind_predicate(&recorded(&masked).widened).expect(&masked).evaluate(&columns).unwrap();
        let is_exact = !masked.contains("<text>");
        for (truth, widened) in condition.truths.iter().zip(&widened) {
            let matched = *truth == Some(true);
            assert!(if is_exact { widened == matched } else { widened || !matched }, "{}", condition.sql);
            rows_ruled_out += usize::from(!is_exact && !widened);
        }
        masked_count += usize::from(!is_exact);
    }
    assert!(masked_count > 200 && rows_ruled_out > 1_000, "{masked_count} masked, {rows_ruled_out} ruled out");
}

#[test]
fn predicates_that_differ_display_differently() {
    let far = |nanos| NaiveDate::from_ymd_opt(2300, 1, 1).unwrap().and_hms_nano_opt(0, 0, 0, nanos).unwrap();
    let (a, b, c) = (|| col("a").eq(1), || col("b").eq(1), || col("c").eq(1));
    let predicates = [
        a().and(b()).or(c()),
        a().and(b().or(c())),
        a().not().and(b()),
        a().and(b()).not(),
        col("a").eq("1"),
        col("a").eq(b"1"),
        col("a").eq(0.7),
        col("a").eq(0.7_f32),
        col("a").eq(col("b")),
        col("a").eq("b"),
        col("a.b").eq(1),
        col("a").field("b").eq(1),
        col("a").is_in(["b", "c"]),
        col("a").is_in(["b', 'c"]),
        col("a").eq(far(1)),
        col("a").eq(far(2)),
        col("a").eq(far(1).and_utc()),
    ];
    let texts: std::collections::HashSet<String> = predicates.iter().map(ToString::to_string).collect();
    assert_eq!(texts.len(), predicates.len(), "{texts:?}");
}
