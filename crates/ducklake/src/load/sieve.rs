//! Ruling files out inside the database, so that their entries and bounds are never fetched.
//!
//! The database names the files whose bounds lie outside a range that every matching row is in. Any file that it does
//! not name is judged as usual, so one with missing, unreadable or crossed bounds stays. The lists are subtracted
//! here: a join takes longer than fetching every bound, and may be planned as a quadratic loop.

use std::ops::RangeInclusive;

use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{Error, Field, Result, Type, Value};
use lakecull_sql::{Dialect, Row, Rows};

use super::definition::Definition;
use super::mapping::Mappings;
use crate::db::{Db, Transaction};
use crate::ids::Ids;
use crate::script::{Script, Slot};

/// The years 1 to 9999, whose dates sort as their text does.
const PLAIN_DAYS: RangeInclusive<i128> = -719_162..=2_932_896;
/// Marks the `rowid` of a row of statistics among the ids of files.
const PLACE: char = 'r';
/// Fetching the bounds of fewer files takes no longer than another round trip.
const FEWEST_FILES: usize = 128;
/// Looking up more rows one by one takes longer than a scan.
const MOST_PLACES: usize = 2_000;

/// The columns by whose bounds the database can rule files out, each with its condition on a row of statistics.
pub(super) struct Sieve<'a> {
    table: i64,
    tests: Vec<(&'a Field, String)>,
    /// How many columns the predicate reads.
    columns: usize,
}

/// What is left for the predicate to judge.
pub(super) struct Sifted {
    pub(super) files: Ids,
    /// SQLite's `rowid`s among which the statistics of those files are, which spares a second scan for them.
    pub(super) places: Option<Ids>,
}

impl<'a> Sieve<'a> {
    /// None if the database can rule nothing out.
    pub(super) fn new(dialect: Dialect, definition: &'a Definition, predicate: &BoundPredicate) -> Option<Self> {
        let test = |field: &'a Field| {
            let span = predicate.span_of(field)?;
            Some((field, outside(dialect, field, &definition.columns.types_of(field.id), &span)?))
        };
        let fields = definition.schema.fields.iter().filter(|field| predicate.columns().contains(&field.id));
        let tests: Vec<_> = fields.filter_map(test).collect();
        // Counting the rows of a past snapshot takes more of each file's entry than `ask_sizes` reads.
        let is_useful = !tests.is_empty() && definition.past.is_none();
        is_useful.then_some(Self { table: definition.table.id, tests, columns: predicate.columns().len() })
    }

    pub(super) async fn sift(
        mut self,
        reader: &mut Transaction<'_>,
        mappings: &Mappings,
        files: Ids,
    ) -> Result<Sifted> {
        // An imported file's bounds say nothing of a column that comes from its path, and may misorder dates.
        self.tests.retain(|(field, _)| {
            mappings.is_empty() || (field.ty != Type::Date && mappings.all_read_from_file(field.id))
        });
        if self.tests.is_empty() || files.len() < FEWEST_FILES {
            return Ok(Sifted { files, places: None });
        }
        let gives_places = reader.db.dialect == Dialect::Sqlite && self.tests.len() == self.columns;
        let query = self.query(reader.db, &files, gives_places);
        let (results, slot) = reader.ask(query).await?;
        let (mut ruled_out, mut places) = (Vec::<i64>::new(), Vec::<i64>::new());
        for row in results[slot].iter() {
            for item in items(row, 0)? {
                match item.strip_prefix(PLACE) {
                    Some(place) => places.push(number(place)?),
                    None => ruled_out.push(number(item)?),
                }
            }
        }
        let places = (gives_places && places.len() <= MOST_PLACES).then(|| Ids::from_iter(places));
        Ok(Sifted { files: files.without(&Ids::from_iter(ruled_out)), places })
    }

    fn query(&self, db: &Db, files: &Ids, gives_places: bool) -> String {
        let columns: Ids = self.tests.iter().map(|(field, _)| i64::from(field.id.0)).collect();
        let (columns, files) = (columns.covering("column_id"), files.covering("data_file_id"));
        let from =
            format!("{} WHERE {columns} AND table_id = {} AND {files}", db.table("file_column_stats"), self.table);
        let tests = self.tests.iter().map(|(field, test)| format!("column_id = {} AND {test}", field.id.0));
        let is_outside = tests.collect::<Vec<_>>().join(" OR ");
        if gives_places {
            let value = format!("CASE WHEN {is_outside} THEN data_file_id ELSE '{PLACE}' || rowid END");
            format!("SELECT {} FROM {from}", list_of(db.dialect, &value))
        } else {
            format!("SELECT {} FROM {from} AND ({is_outside})", list_of(db.dialect, "data_file_id"))
        }
    }
}

/// Asks for no more of some files than the table's counts need. `from` is their table, with its WHERE clause.
pub(super) fn ask_sizes(dialect: Dialect, script: &mut Script, from: &str) -> Slot {
    script.add(format!("SELECT {}, {} FROM {from}", list_of(dialect, "data_file_id"), list_of(dialect, "record_count")))
}

/// Each file's id and record count, from the answer to [`ask_sizes`].
pub(super) fn read_sizes(rows: &Rows) -> Result<Vec<(i64, u64)>> {
    let mut sizes = Vec::new();
    for row in rows.iter() {
        let mut counts = items(row, 1)?;
        for id in items(row, 0)? {
            sizes.push((number(id)?, number(counts.next().unwrap_or("NULL"))?));
        }
    }
    Ok(sizes)
}

/// A condition that a row of statistics meets only if both of its bounds are sound, and both are on one side of the span.
fn outside(dialect: Dialect, field: &Field, written: &[Type], span: &RangeInclusive<i128>) -> Option<String> {
    if field.ty == Type::Date && written.iter().all(|ty| *ty == Type::Date) {
        return dates_outside(dialect, span);
    }
    let range = range_of(&field.ty).filter(|_| written.iter().all(|ty| range_of(ty).is_some()))?;
    integers_outside(dialect, &range, span)
}

fn integers_outside(dialect: Dialect, range: &RangeInclusive<i64>, span: &RangeInclusive<i128>) -> Option<String> {
    // Compared with a cast, SQLite reads text that is wholly a number as one, and sorts any other text after all numbers.
    let literal = |number: i64| match dialect {
        Dialect::Sqlite => format!("CAST({number} AS INTEGER)"),
        _ => number.to_string(),
    };
    let bound = |column: &str| match dialect {
        Dialect::Sqlite => column.to_owned(),
        Dialect::Postgres => format!("CAST({column} AS BIGINT)"),
        Dialect::MySql => format!("CAST({column} AS SIGNED)"),
        Dialect::DuckDb => format!("TRY_CAST({column} AS BIGINT)"),
    };
    let (min, max) = (bound("min_value"), bound("max_value"));
    let limit = |end: &i128| i64::try_from(*end).ok().map(literal);
    let mut test = beyond(&min, &max, limit(span.start()), limit(span.end()))?;
    // A writer that takes unsigned values for signed ones leaves bounds that the type cannot hold.
    test.extend((*range.start() > i64::MIN).then(|| format!(" AND {min} >= {}", literal(*range.start()))));
    test.extend((*range.end() < i64::MAX).then(|| format!(" AND {max} <= {}", literal(*range.end()))));
    let are_numbers = match dialect {
        Dialect::Sqlite => return Some(format!("{test} AND min_value <= CAST(max_value AS INTEGER)")),
        // Negative bounds are left to the client, since a regular expression takes longer here than fetching does.
        Dialect::Postgres => {
            "octet_length(min_value) BETWEEN 1 AND 18 AND octet_length(max_value) BETWEEN 1 AND 18 \
             AND ltrim(textsend(min_value || max_value), '0123456789') = ''"
        }
        Dialect::MySql => "min_value REGEXP '^-?[0-9]{1,18}$' AND max_value REGEXP '^-?[0-9]{1,18}$'",
        Dialect::DuckDb => "regexp_full_match(min_value, '-?[0-9]+') AND regexp_full_match(max_value, '-?[0-9]+')",
    };
    // Only CASE keeps a cast from being tried first, and failing.
    Some(format!("CASE WHEN {are_numbers} THEN {test} AND {min} <= {max} ELSE FALSE END"))
}

fn dates_outside(dialect: Dialect, span: &RangeInclusive<i128>) -> Option<String> {
    let is_date = |column: &str| match dialect {
        Dialect::Sqlite => Some(format!("length({column}) = 10 AND date(julianday({column})) = {column}")),
        Dialect::DuckDb => {
            Some(format!("length({column}) = 10 AND CAST(TRY_CAST({column} AS DATE) AS VARCHAR) = {column}"))
        }
        // Whether their casts refuse a bad date, or fail on it, depends on the server's version and settings.
        Dialect::Postgres | Dialect::MySql => None,
    };
    let limit = |day: &i128| {
        let text = PLAIN_DAYS.contains(day).then(|| Value::Integer(*day).to_text(&Type::Date))?;
        text.and_then(|text| dialect.text(&text)).ok()
    };
    let test = beyond("min_value", "max_value", limit(span.start()), limit(span.end()))?;
    Some(format!("{test} AND min_value <= max_value AND {} AND {}", is_date("min_value")?, is_date("max_value")?))
}

fn beyond(min: &str, max: &str, low: Option<String>, high: Option<String>) -> Option<String> {
    let (below, above) = (low.map(|low| format!("{max} < {low}")), high.map(|high| format!("{min} > {high}")));
    let sides: Vec<String> = below.into_iter().chain(above).collect();
    (!sides.is_empty()).then(|| format!("({})", sides.join(" OR ")))
}

/// The values of an integer type, as far as every database can compare them.
fn range_of(ty: &Type) -> Option<RangeInclusive<i64>> {
    Some(match ty {
        Type::Int8 => i8::MIN.into()..=i8::MAX.into(),
        Type::Int16 => i16::MIN.into()..=i16::MAX.into(),
        Type::Int32 => i32::MIN.into()..=i32::MAX.into(),
        Type::Int64 => i64::MIN..=i64::MAX,
        Type::UInt8 => 0..=u8::MAX.into(),
        Type::UInt16 => 0..=u16::MAX.into(),
        Type::UInt32 => 0..=u32::MAX.into(),
        Type::UInt64 => 0..=i64::MAX,
        _ => return None,
    })
}

/// The values of all rows as one text, with commas between them.
fn list_of(dialect: Dialect, value: &str) -> String {
    match dialect {
        Dialect::Sqlite => format!("group_concat({value})"),
        Dialect::Postgres | Dialect::DuckDb => format!("string_agg(CAST({value} AS TEXT), ',')"),
        // It would cut a long list short, so there each row is a list of one.
        Dialect::MySql => value.to_owned(),
    }
}

fn items(row: Row<'_>, column: usize) -> Result<impl Iterator<Item = &str>> {
    Ok(row.optional_text(column)?.unwrap_or_default().split_terminator(','))
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| {
        let start: String = text.chars().take(60).collect();
        Error::corrupt(format!("the catalog holds {start:?} where a data file's id or a count of its rows belongs"))
    })
}
