//! The columns of a new table. Text is read to its end, and gets a type only if every value keeps its meaning in it.

use arrow::datatypes::{Schema as ArrowSchema, TimeUnit};
use foldhash::HashMap;
use lakecull_core::predicate::Clock;
use lakecull_core::value::type_of;
use lakecull_core::{Error, Field, FieldId, Result, Schema, Type, Value, Zone};

use super::json::{self, Object};
use super::names::folded;
use super::source::{Opened, Source};
use super::target::Target;
use super::text::{Spelling, Splitter, Table, Text};
use super::{Notes, ReadOptions, parquet};

const MOST_FIELDS: usize = 10_000;
/// JSON that is nested deeper stays JSON.
const DEEPEST: usize = 16;
/// A DOUBLE keeps this many digits of any number.
const DOUBLE_DIGITS: usize = 15;

pub(crate) fn from_arrow(schema: &ArrowSchema) -> Result<Schema> {
    let fields = schema.fields().iter().map(|field| {
        let ty = type_of(field).map_err(|error| error.context(format!("column \"{}\"", field.name())))?;
        Ok(Field::new(FieldId(0), field.name(), ty))
    });
    new_schema(fields.collect::<Result<_>>()?)
}

/// The first Parquet file decides. Without one, all the text does.
pub(crate) fn from_files(sources: &mut [Source], options: &ReadOptions) -> Result<Schema> {
    let clock = Clock { now: chrono::Utc::now(), zone: Zone::UTC };
    // Reading the rows will make the same notes again.
    let target = Target::for_rows(&Schema::default(), clock, options.clone(), Notes::default());
    let mut columns = Members::default();
    for source in sources {
        source.make_repeatable()?;
        match source.open(options, &target.notes)? {
            Opened::Parquet(file) => return parquet::schema(&file, &source.name()),
            Opened::JsonLines(text) => scan_json(text, &target, &mut columns)?,
            Opened::Delimited(text) => scan_delimited(text, &target, &mut columns)?,
        }
    }
    new_schema(columns.into_fields()?)
}

fn new_schema(mut fields: Vec<Field>) -> Result<Schema> {
    fn settle(fields: Vec<&mut Field>, last: &mut i32) -> Result<()> {
        let mut seen = foldhash::HashSet::default();
        for field in fields {
            if field.name.trim().is_empty() || !seen.insert(folded(&field.name)) {
                return Err(Error::invalid(format!(
                    "the column name \"{}\" is blank or used twice; rename it",
                    field.name
                )));
            }
            *last += 1;
            field.id = FieldId(*last);
            // Neither format can keep such times in a file. Values that need the digits are refused when read.
            if field.ty == Type::Time(TimeUnit::Nanosecond) {
                field.ty = Type::Time(TimeUnit::Microsecond);
            }
            settle(children_mut(&mut field.ty), last)?;
        }
        Ok(())
    }
    if fields.is_empty() {
        return Err(Error::invalid("the input is empty, so there are no columns to create a table with"));
    }
    settle(fields.iter_mut().collect(), &mut 0)?;
    Ok(Schema { fields })
}

pub(crate) fn children_mut(ty: &mut Type) -> Vec<&mut Field> {
    match ty {
        Type::List(element) => vec![element],
        Type::Struct(fields) => fields.iter_mut().collect(),
        Type::Map { key, value } => vec![key, value],
        _ => Vec::new(),
    }
}

fn scan_delimited(mut text: Text, target: &Target, columns: &mut Members) -> Result<()> {
    let table = Table::read(&mut text, target)?;
    let spelling = table.spelling(target);
    let mut seen = foldhash::HashSet::default();
    for name in &table.names {
        if !seen.insert(folded(name)) {
            return Err(Error::invalid(format!("the header has the column name \"{name}\" twice; rename one")));
        }
        columns.named(name)?;
    }
    let mut splitter = table.splitter();
    while let Some(records) = splitter.next_job(&mut text)? {
        let rows = table.rows(&records, target)?;
        for (name, position) in table.names.iter().zip(&table.positions) {
            let guess = columns.named(name)?;
            // Asking for a number gets the trimmed text, and leaves doubts about strings to the later reading.
            let cells =
                rows.iter().filter_map(|row| Some((row, table.value(*row, *position, &Type::Int64, target).ok()??)));
            let cells: Vec<_> = cells.collect();
            let numbers = spelling.plain_numbers(cells.iter().map(|(_, text)| *text));
            for ((row, text), number) in cells.iter().zip(numbers) {
                if let Guess::Text = guess {
                    break;
                }
                guess.widen(match number {
                    Ok(Some(plain)) if !is_code(text, target) => Guess::of_number(&plain),
                    Ok(_) => Guess::of_word(text, &spelling, target),
                    Err(doubt) => Guess::Doubtful(doubt.context(format!("{}, column \"{name}\"", row.place()))),
                });
            }
        }
    }
    Ok(())
}

/// Phone numbers and addresses such as 10.200.100.100 can pass for numbers.
fn is_code(text: &str, target: &Target) -> bool {
    let is_grouped = text.contains(' ') || (text.matches('.').count() > 1 && !text.contains(','));
    text.starts_with('+') || (is_grouped && target.options.decimal_separator.is_none())
}

fn scan_json(mut text: Text, target: &Target, columns: &mut Members) -> Result<()> {
    let spelling = Spelling::new(target, false);
    let mut splitter = Splitter::new(None);
    while let Some(lines) = splitter.next_job(&mut text)? {
        for (index, document) in json::documents(&lines) {
            let seen = Object::parse_line(&document).and_then(|object| columns.see(&object, 0, &spelling, target));
            seen.map_err(|error| error.context(lines.place(Some(index))))?;
        }
    }
    Ok(())
}

/// Columns or struct fields, in order of appearance.
#[derive(Default)]
struct Members {
    indexes: HashMap<String, usize>,
    guesses: Vec<(String, Guess)>,
}

impl Members {
    fn named(&mut self, name: &str) -> Result<&mut Guess> {
        let index = *self.indexes.entry(folded(name)).or_insert(self.guesses.len());
        if index == MOST_FIELDS {
            return Err(Error::invalid("there are more than 10,000 column names; create the table first"));
        } else if index == self.guesses.len() {
            self.guesses.push((name.trim().to_owned(), Guess::Nothing));
        }
        Ok(&mut self.guesses[index].1)
    }

    fn see(&mut self, object: &Object<'_>, depth: usize, spelling: &Spelling<'_>, target: &Target) -> Result<()> {
        let mut members = object.names.iter().zip(&object.values);
        members.try_for_each(|(name, json)| self.named(name)?.see(json, depth, spelling, target))
    }

    fn into_fields(self) -> Result<Vec<Field>> {
        self.guesses.into_iter().map(|(name, guess)| Ok(Field::new(FieldId(0), name, guess.into_type()?))).collect()
    }
}

/// The narrowest type for the values so far.
enum Guess {
    Nothing,
    Boolean,
    Integer {
        fits_double: bool,
    },
    Double,
    /// Numbers whose decimal separator is unclear. Other values may yet make them text.
    Doubtful(Error),
    Date,
    Timestamp,
    Instant,
    Text,
    List(Box<Guess>),
    Struct(Members),
    Json,
}

impl Guess {
    fn of_number(plain: &str) -> Self {
        let unsigned = plain.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
        let digits = |text: &str| text.replace('.', "").trim_matches('0').to_owned();
        // Codes: 007, or the hexadecimal 12e3.
        if matches!(mantissa.as_bytes(), [b'0', b'0'..=b'9', ..])
            || (!mantissa.contains('.') && exponent.starts_with(|letter: char| letter.is_ascii_digit()))
        {
            return Self::Text;
        }
        if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            let fits_double = unsigned.len() <= DOUBLE_DIGITS;
            return plain.parse::<i64>().map_or(Self::Text, |_| Self::Integer { fits_double });
        }
        let Some(double) = unsigned.parse::<f64>().ok().filter(|double| double.is_finite()) else { return Self::Text };
        let reads_back = || {
            let given = digits(mantissa);
            let shown = format!("{double:.*e}", given.len().clamp(1, 17) - 1);
            given == digits(shown.split('e').next().unwrap_or_default())
        };
        if (mantissa.len() <= DOUBLE_DIGITS && exponent.is_empty()) || reads_back() { Self::Double } else { Self::Text }
    }

    fn of_word(text: &str, spelling: &Spelling<'_>, target: &Target) -> Self {
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is(&["true", "false"]) {
            Self::Boolean
        } else if is(&["nan", "inf", "-inf", "infinity", "-infinity"]) {
            Self::Double
        } else {
            Self::of_moment(text, spelling, target)
        }
    }

    /// Only ISO 8601 is taken for a date, unless the caller has said how dates are written.
    fn of_moment(text: &str, spelling: &Spelling<'_>, target: &Target) -> Self {
        let is_iso = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..]);
        let fits = |ty: Type| spelling.value(text, &ty).is_ok_and(|value| value != Value::Null);
        let time = text.find(':').map(|colon| &text[colon..]);
        match time {
            _ if !is_iso && target.options.date_format.is_none() => Self::Text,
            None if fits(Type::Date) => Self::Date,
            _ if !fits(Type::TimestampTz(TimeUnit::Microsecond)) => Self::Text,
            Some(time) if time.contains(['+', '-', 'Z', 'z', '/', 'U']) => Self::Instant,
            _ if fits(Type::Timestamp(TimeUnit::Microsecond)) => Self::Timestamp,
            _ => Self::Instant,
        }
    }

    fn see(&mut self, json: &str, depth: usize, spelling: &Spelling<'_>, target: &Target) -> Result<()> {
        match (json.as_bytes().first(), &mut *self) {
            (Some(b'n'), _) | (_, Self::Json) => {}
            (Some(b'{' | b'['), Self::Nothing) if depth < DEEPEST => {
                *self = if json.starts_with('{') {
                    Self::Struct(Members::default())
                } else {
                    Self::List(Box::new(Self::Nothing))
                };
                self.see(json, depth, spelling, target)?;
            }
            (Some(b'{'), Self::Struct(members)) => members.see(&Object::parse(json)?, depth + 1, spelling, target)?,
            (Some(b'['), Self::List(element)) => {
                json::items(json)?
                    .into_iter()
                    .try_for_each(|item| element.see(item.get(), depth + 1, spelling, target))?;
            }
            (Some(b'{' | b'['), _) | (_, Self::Struct(_) | Self::List(_)) => *self = Self::Json,
            (_, Self::Text) => {}
            (Some(b'"'), _) => match json::string(json)? {
                text if target.options.is_null(&text) => {}
                text if json::SPECIAL_FLOATS.contains(&&*text) => self.widen(Self::Double),
                text => self.widen(Self::of_moment(&text, spelling, target)),
            },
            (Some(b't' | b'f'), _) => self.widen(Self::Boolean),
            _ => self.widen(Self::of_number(json)),
        }
        Ok(())
    }

    fn widen(&mut self, other: Self) {
        use Guess::{Boolean, Date, Double, Doubtful, Instant, Integer, Nothing, Text, Timestamp};
        *self = match (std::mem::replace(self, Nothing), other) {
            (Nothing, only) => only,
            (Boolean, Boolean) => Boolean,
            (Integer { fits_double: left }, Integer { fits_double: right }) => Integer { fits_double: left && right },
            (Double | Integer { fits_double: true }, Double | Integer { fits_double: true }) => Double,
            (Doubtful(doubt), Double | Integer { .. } | Doubtful(_)) | (Double | Integer { .. }, Doubtful(doubt)) => {
                Doubtful(doubt)
            }
            (Date, Date) => Date,
            (Date | Timestamp, Date | Timestamp) => Timestamp,
            (Date | Timestamp | Instant, Date | Timestamp | Instant) => Instant,
            _ => Text,
        };
    }

    fn into_type(self) -> Result<Type> {
        Ok(match self {
            Self::Nothing | Self::Text => Type::Varchar,
            Self::Boolean => Type::Boolean,
            Self::Integer { .. } => Type::Int64,
            Self::Double => Type::Float64,
            Self::Doubtful(doubt) => return Err(doubt),
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp(TimeUnit::Microsecond),
            Self::Instant => Type::TimestampTz(TimeUnit::Microsecond),
            Self::List(element) => Type::List(Box::new(Field::new(FieldId(0), "element", element.into_type()?))),
            Self::Struct(members) if !members.guesses.is_empty() => Type::Struct(members.into_fields()?),
            Self::Struct(_) | Self::Json => Type::Json,
        })
    }
}
