use arrow::datatypes::TimeUnit;

use super::{TIMESTAMP, TIMESTAMP_NS, TIMESTAMPTZ, TestTable, assert_true_in, column};
use crate::Type;

const ZURICH: &str = "Europe/Zurich";

#[test]
fn a_date_is_its_midnight() {
    column(Type::Date, &["2020-01-01", "2020-01-02"])
        .check("x < TIMESTAMP '2020-01-01 10:00:00'", &[0])
        .check("x = TIMESTAMP '2020-01-01 10:00:00'", &[])
        .check("x >= TIMESTAMP '2020-01-02'", &[1]);
    column(TIMESTAMP, &["2020-01-01 00:00:00", "2020-01-01 00:00:01"]).check("x <= DATE '2020-01-01'", &[0]);
}

#[test]
fn nanoseconds_are_kept() {
    column(TIMESTAMP_NS, &["2031-02-03 04:05:06.000000100", "2031-02-03 04:05:06.000000900"])
        .check("x > TIMESTAMP_NS '2031-02-03 04:05:06.000000500'", &[1])
        .check("x > TIMESTAMP '2031-02-03 04:05:06'", &[0, 1]);
    column(Type::Timestamp(TimeUnit::Second), &["1969-12-31 23:59:59", "1970-01-01 00:00:00"])
        .check("x < TIMESTAMP '1969-12-31 23:59:59.5'", &[0]);
    column(Type::Time(TimeUnit::Microsecond), &["10:00:00", "24:00:00"])
        .check("x >= TIME_NS '10:00:00.000000001'", &[1]);
}

#[test]
fn infinities_lie_beyond_every_finite_time() {
    column(TIMESTAMP_NS, &["-infinity", "2020-01-01", "infinity"])
        .check("x > DATE '9999-01-01'", &[2])
        .check("x < DATE '0001-01-01'", &[0])
        .check("x = DATE 'infinity' - INTERVAL 1 DAY", &[2])
        .check("x::DATE > '-infinity'", &[1, 2])
        .check("year(x) > 0", &[1])
        .check("year(x) IS NULL", &[0, 2]);
}

#[test]
fn a_month_stops_at_the_last_day() {
    column(Type::Date, &["2032-02-28", "2032-02-29"]).check("x < DATE '2032-03-31' - INTERVAL 1 MONTH", &[0]);
    assert_true_in("UTC", "DATE '2024-02-29' + INTERVAL '1' YEAR = '2025-02-28'");
    assert_true_in("UTC", "TIMESTAMP '2020-03-31 01:00:00' - INTERVAL '1 month 1 day 2 hours' = '2020-02-27 23:00:00'");
}

#[test]
fn a_day_keeps_the_time_on_the_clock_and_24_hours_do_not() {
    assert_true_in(ZURICH, "TIMESTAMPTZ '2020-03-28 12:00:00' + INTERVAL 1 DAY = '2020-03-29 12:00:00+02'");
    assert_true_in(ZURICH, "TIMESTAMPTZ '2020-03-28 12:00:00' + INTERVAL 24 HOURS = '2020-03-29 13:00:00+02'");
    assert_true_in(
        ZURICH,
        "TIMESTAMPTZ '2020-03-31 01:00:00' - INTERVAL '1 month 1 day 2 hours' = '2020-02-28 23:00:00'",
    );
}

#[test]
fn today_is_the_zones() {
    assert_true_in("UTC", "current_date = '2024-03-31' AND current_timestamp = now() AND today() - 31 = '2024-02-29'");
    assert_true_in(ZURICH, "current_date = '2024-04-01' AND now()::DATE = today()");
    assert_true_in(ZURICH, "localtimestamp = '2024-04-01 00:30:00'");
    assert_true_in(ZURICH, "date_trunc('quarter', now()) = '2024-03-31 22:00:00+00'");
    assert_true_in("UTC", "date_trunc('week', current_date) = '2024-03-25' AND year(now()) = 2024");
}

#[test]
fn times_can_be_made_from_numbers_and_moved_between_zones() {
    assert_true_in(ZURICH, "to_timestamp(1.5) = '1970-01-01 00:00:01.5+00' AND epoch_ms(1000) = '1970-01-01 00:00:01'");
    assert_true_in("UTC", "make_date(2020, 1, 31) - DATE '2020-01-01' = 30");
    assert_true_in("UTC", "TIMESTAMP '2020-01-01 10:00:00' AT TIME ZONE 'Asia/Kolkata' = '2020-01-01 04:30:00'");
}

#[test]
fn wall_clock_rows_become_instants_even_where_the_clocks_change() {
    let skipped = ["2020-03-29 01:59:00", "2020-03-29 02:10:00", "2020-03-29 02:50:00", "2020-03-29 03:10:00"];
    column(TIMESTAMP, &skipped)
        .in_zone(ZURICH)
        .check("x < TIMESTAMPTZ '2020-03-29 01:30:00+00'", &[0, 1, 3])
        .check("x IN (TIMESTAMPTZ '2020-03-29 01:10:00+00')", &[1, 3]);
    column(TIMESTAMP, &["2020-10-25 01:59:00", "2020-10-25 02:10:00"])
        .in_zone(ZURICH)
        .check("x < TIMESTAMPTZ '2020-10-25 02:30:00+02'", &[0])
        .check("x < TIMESTAMPTZ '2020-10-25 02:30:00+01'", &[0, 1]);
}

#[test]
fn the_date_and_year_of_an_instant_are_the_zones() {
    let table = column(TIMESTAMPTZ, &["2023-12-31 22:59:59", "2023-12-31 23:00:00", "NULL"]);
    table.check("x::DATE = '2023-12-31' AND year(x) = 2023", &[0, 1]);
    table.in_zone(ZURICH).check("CAST(x AS DATE) IN ('2024-01-01')", &[1]).check("year(x) <> 2024", &[0]);
    // These clocks went back from a minute past midnight, so the day began twice.
    column(TIMESTAMPTZ, &["2006-10-29 02:30:30", "2006-10-29 03:00:00", "2006-10-29 03:30:00"])
        .in_zone("America/St_Johns")
        .check("x::DATE = '2006-10-29'", &[0, 2]);
}

#[test]
fn time_columns_of_different_types_compare() {
    TestTable::default()
        .with("day", Type::Date, &["2020-01-01", "infinity"])
        .with("tick", TIMESTAMP_NS, &["2020-01-01 00:00:00.000000001", "infinity"])
        .with("seen", TIMESTAMPTZ, &["2019-12-31 23:00:00", "2020-01-01"])
        .in_zone(ZURICH)
        .check("day < tick", &[0])
        .check("day = tick", &[1])
        .check("day = seen", &[0]);
}

#[test]
fn intervals_count_a_month_as_30_days() {
    column(Type::Interval, &["1 month", "720 hours", "29 days", "1 month -1 day"])
        .check("x = INTERVAL 30 DAY", &[0, 1])
        .check("x > '29 days'", &[0, 1, 3]);
}

#[test]
fn the_zone_is_reported_only_where_it_has_a_say() {
    let table = column(TIMESTAMPTZ, &[]).with("day", Type::Date, &[]);
    for (sql, expected) in [
        ("x < '2020-01-01'", true),
        ("x < now() - INTERVAL 1 DAY", true),
        ("day < current_date", true),
        ("day < x", true),
        ("x < '2020-01-01 00:00:00+00'", false),
        ("x < now() - INTERVAL 24 HOUR", false),
        ("day < '2020-01-01'", false),
    ] {
        assert_eq!(table.bind(sql).unwrap().uses_zone(), expected, "{sql}");
    }
}

#[test]
fn an_instant_in_a_range_or_list_makes_its_strings_instants() {
    column(TIMESTAMP, &["2024-01-31 10:00:00", "2024-01-31 19:00:00"])
        .in_zone("Asia/Tokyo")
        .check("x BETWEEN '2024-01-31T05:00:00Z' AND now()", &[1])
        .check("x IN ('2024-01-31T10:00:00Z', now())", &[1])
        .check("x BETWEEN now() - INTERVAL 1 YEAR AND '9999-12-31'", &[0, 1])
        .check("x IN ('2024-01-31 10:00:00', now())", &[0]);
    assert!(column(TIMESTAMPTZ, &[]).bind("x IN ('2024-01-31 10:00:00.0000004+00')").is_err());
}

#[test]
fn a_time_with_a_zone_must_be_given_in_utc() {
    let table = column(Type::TimeTz, &["10:00:00+00"]);
    table.check("x = '10:00:00'", &[0]);
    assert!(table.bind("x = '11:00:00+01'").is_err());
    let abroad = table.in_zone(ZURICH);
    abroad.check("x = '10:00:00+00'", &[0]);
    assert!(abroad.bind("x = '10:00:00'").is_err());
}

#[test]
fn the_calendar_reaches_as_far_as_a_date_does() {
    assert_true_in("UTC", "year(make_date(5000000, 2, 29)) = 5000000");
    assert_true_in("UTC", "date_trunc('quarter', DATE '280000-01-31' + INTERVAL 4 MONTH) = DATE '280000-04-01'");
    column(Type::Timestamp(TimeUnit::Second), &["-200000000000-01-01", "200000000000-01-01", "infinity"])
        .check("year(x) = 200000000000", &[1])
        .check("year(x) BETWEEN -9223372036854775808 AND 9223372036854775806", &[0, 1]);
}
