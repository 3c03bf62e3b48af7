//! The columns of a new table. Text is read to its end, and gets a type only if every value keeps its meaning in it.

use arrow::datatypes::TimeUnit;
use foldhash::HashMap;
use lakecull_core::{Error, Field, FieldId, Result, Schema, Type};

use crate::json::{self, Object};
use crate::json_value::SPECIAL_FLOATS;
use crate::names::folded;
use crate::source::{Opened, Source};
use crate::target::Target;
use crate::text::{CellKind, Documents, Grid, Text};
use crate::values::{Number, ValueParser};
use crate::{ReadOptions, ipc, parquet, schema, workbook};

const MOST_FIELDS: usize = 10_000;
/// JSON that is nested deeper stays JSON.
const DEEPEST: usize = 16;
/// A DOUBLE keeps this many digits of any number.
const DOUBLE_DIGITS: usize = 15;

/// The first Parquet or Arrow file decides. Without one, all the text does. The columns of folders come last.
pub(crate) fn from_files(sources: &[Source], options: &ReadOptions) -> Result<Schema> {
    let target = Target::for_inference(options.clone());
    let mut fields = fields_in_files(sources, &target)?;
    let mut in_folders = Members::default();
    for folder in sources.iter().flat_map(|source| source.folders(options)).rev().filter(|folder| folder.is_partition) {
        let column = in_folders.named(&folder.key)?;
        if let Some(text) = folder.text()?.filter(|text| !text.is_empty() && !options.is_null(text)) {
            column.see_text(text, &target);
        }
    }
    if !fields.is_empty() {
        let taken: foldhash::HashSet<String> = fields.iter().map(|field| folded(&field.name)).collect();
        fields.extend(in_folders.into_fields().into_iter().filter(|field| !taken.contains(&folded(&field.name))));
    }
    schema::from_fields(fields)
}

fn fields_in_files(sources: &[Source], target: &Target) -> Result<Vec<Field>> {
    let mut columns = Members::default();
    for source in sources {
        match source.open(&target.options)? {
            Opened::Parquet(file) => return Ok(parquet::schema(&file, &source.name)?.fields),
            Opened::Arrow(ipc) => return Ok(ipc::schema(ipc, &source.name)?.fields),
            Opened::Json(text) => scan_json(text, target, &mut columns)?,
            Opened::Delimited(text) => scan_grid(Grid::of_text(text, target)?, target, &mut columns)?,
            Opened::Workbook(file) => {
                workbook::with_sheet(&file, &source.name, target, |grid| scan_grid(grid, target, &mut columns))?;
            }
        }
    }
    Ok(columns.into_fields())
}

fn scan_grid(Grid { file, mut next_records }: Grid<'_>, target: &Target, columns: &mut Members) -> Result<()> {
    let is_new = |name: &String| !columns.indexes.contains_key(&folded(name));
    if !columns.members.is_empty() && !file.names.is_empty() && file.names.iter().all(is_new) {
        return Err(file.fault("this line names no column of the files before it; give each file the header"));
    }
    let mut seen = foldhash::HashSet::default();
    for name in &file.names {
        if !seen.insert(folded(name)) {
            return Err(Error::invalid(format!("the header has the column name \"{name}\" twice; rename one")));
        }
        columns.named(name)?;
    }
    while let Some(records) = next_records()? {
        let rows = file.rows(&records, target)?;
        for (name, position) in file.names.iter().zip(&file.positions) {
            let column = columns.named(name)?;
            for cell in rows.iter().map(|row| row.cell(*position)) {
                match (cell.kind, cell.trimmed()) {
                    (CellKind::Null, _) | (_, "") => {}
                    (_, text) if target.options.is_null(text) => {}
                    (CellKind::Number { .. }, text) => column.see_number(text),
                    (_, text) => column.see_text(text, target),
                }
            }
        }
    }
    Ok(())
}

fn scan_json(mut text: Text, target: &Target, columns: &mut Members) -> Result<()> {
    let mut splitter = Documents::new(&text);
    while let Some(lines) = splitter.next_records(&mut text, target.task_rows)? {
        for (index, document) in json::documents(&lines) {
            let seen = Object::parse_row(&document).and_then(|object| columns.see(&object, 0, target));
            seen.map_err(|error| error.context(lines.location(Some(index))))?;
        }
    }
    Ok(())
}

/// Columns or struct fields, in order of appearance.
#[derive(Default)]
struct Members {
    indexes: HashMap<String, usize>,
    members: Vec<Member>,
    /// How many JSON objects have been seen, and how many values they had together.
    objects: usize,
    values: usize,
}

impl Members {
    fn named(&mut self, name: &str) -> Result<&mut Member> {
        let index = *self.indexes.entry(folded(name)).or_insert(self.members.len());
        if index == MOST_FIELDS {
            return Err(Error::invalid("there are more than 10,000 column names; create the table first"));
        } else if index == self.members.len() {
            self.members.push(Member {
                name: name.trim().to_owned(),
                guess: Guess::Nothing,
                with_comma: Guess::Nothing,
            });
        }
        Ok(&mut self.members[index])
    }

    fn see(&mut self, object: &Object<'_>, depth: usize, target: &Target) -> Result<()> {
        self.objects += 1;
        self.values += object.names.len();
        for (name, json) in object.names.iter().zip(&object.values) {
            let member = self.named(name)?;
            member.with_comma = Guess::Text;
            member.guess.see_json(json, depth, target)?;
        }
        Ok(())
    }

    /// Whether the objects have so few of so many names that the names must be data. As a struct, each row would hold
    /// a NULL for every name of every other row.
    fn is_sparse(&self) -> bool {
        self.members.len() > 1_000 && self.values / self.objects.max(1) < self.members.len() / 20
    }

    fn into_fields(self) -> Vec<Field> {
        self.members.into_iter().map(Member::into_field).collect()
    }
}

/// A column has one decimal separator, so its values are tried under both.
struct Member {
    name: String,
    guess: Guess,
    with_comma: Guess,
}

impl Member {
    fn see_text(&mut self, text: &str, target: &Target) {
        let given = target.options.decimal_separator;
        for (guess, separator) in [(&mut self.guess, '.'), (&mut self.with_comma, ',')] {
            if !matches!(guess, Guess::Text) {
                guess.widen(Guess::of_text(text, given.unwrap_or(separator), target));
            }
        }
        if !matches!(self.with_comma, Guess::Integer { .. } | Guess::Double) {
            self.with_comma = Guess::Text;
        }
    }

    /// A workbook's number, which has a point whatever the text beside it has.
    fn see_number(&mut self, text: &str) {
        self.guess.widen(Guess::of_number(text));
        self.with_comma.widen(Guess::of_number(text));
    }

    /// Values that fit both separators, such as `1,234`, are settled or refused when the rows are read.
    fn into_field(self) -> Field {
        let guess = if matches!(self.guess, Guess::Text) { self.with_comma } else { self.guess };
        Field::new(FieldId(0), self.name, guess.into_type())
    }
}

/// The narrowest type for the values so far.
enum Guess {
    Nothing,
    Boolean,
    Integer { fits_double: bool },
    Double,
    Date,
    Timestamp,
    Instant,
    Text,
    List(Box<Guess>),
    Struct(Members),
    Json,
}

impl Guess {
    fn of_text(text: &str, separator: char, target: &Target) -> Self {
        // Phone numbers and addresses such as 10.200.100.100 can pass for numbers.
        let is_grouped = text.contains(' ') || (text.matches('.').count() > 1 && !text.contains(','));
        let is_code = text.starts_with('+') || (is_grouped && target.options.decimal_separator.is_none());
        match Number::split(text).and_then(|number| number.plain(separator)) {
            Some(plain) if !is_code => Self::of_number(&plain),
            _ => Self::of_word(text, target),
        }
    }

    fn of_number(plain: &str) -> Self {
        let unsigned = plain.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, ""));
        let digits = |text: &str| text.replace('.', "").trim_matches('0').to_owned();
        // 007 and the hexadecimal 12e3 are codes, which a number would not give back.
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

    fn of_word(text: &str, target: &Target) -> Self {
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is(&["true", "false"]) {
            Self::Boolean
        } else if is(&["nan", "inf", "-inf", "infinity", "-infinity"]) {
            Self::Double
        } else {
            Self::of_moment(text, target)
        }
    }

    /// Only ISO 8601 is taken for a date, unless the caller has said how dates are written.
    fn of_moment(text: &str, target: &Target) -> Self {
        let is_iso = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..]);
        let fits = |ty: Type| ValueParser::could_be(text, &ty, target);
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

    fn see_json(&mut self, json: &str, depth: usize, target: &Target) -> Result<()> {
        match (json.as_bytes().first(), &mut *self) {
            (Some(b'n'), _) | (_, Self::Json) => {}
            (Some(b'{' | b'['), Self::Nothing) if depth < DEEPEST => {
                *self = if json.starts_with('{') {
                    Self::Struct(Members::default())
                } else {
                    Self::List(Box::new(Self::Nothing))
                };
                self.see_json(json, depth, target)?;
            }
            (Some(b'{'), Self::Struct(members)) => {
                members.see(&Object::parse(json)?, depth + 1, target)?;
                if members.is_sparse() {
                    *self = Self::Json;
                }
            }
            (Some(b'['), Self::List(element)) => {
                json::items(json)?.into_iter().try_for_each(|item| element.see_json(item.get(), depth + 1, target))?;
            }
            (Some(b'{' | b'['), _) | (_, Self::Struct(_) | Self::List(_)) => *self = Self::Json,
            (_, Self::Text) => {}
            (Some(b'"'), _) => match json::string(json)? {
                text if target.options.is_null(&text) => {}
                text if SPECIAL_FLOATS.iter().any(|(word, _)| *word == text) => self.widen(Self::Double),
                text => self.widen(Self::of_moment(&text, target)),
            },
            (Some(b't' | b'f'), _) => self.widen(Self::Boolean),
            _ => self.widen(Self::of_number(json)),
        }
        Ok(())
    }

    fn widen(&mut self, other: Self) {
        use Guess::{Boolean, Date, Double, Instant, Integer, Nothing, Text, Timestamp};
        *self = match (std::mem::replace(self, Nothing), other) {
            (Nothing, only) => only,
            (Boolean, Boolean) => Boolean,
            (Integer { fits_double: left }, Integer { fits_double: right }) => Integer { fits_double: left && right },
            (Double | Integer { fits_double: true }, Double | Integer { fits_double: true }) => Double,
            (Date, Date) => Date,
            (Date | Timestamp, Date | Timestamp) => Timestamp,
            (Date | Timestamp | Instant, Date | Timestamp | Instant) => Instant,
            _ => Text,
        };
    }

    fn into_type(self) -> Type {
        match self {
            Self::Nothing | Self::Text => Type::Varchar,
            Self::Boolean => Type::Boolean,
            Self::Integer { .. } => Type::Int64,
            Self::Double => Type::Float64,
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp(TimeUnit::Microsecond),
            Self::Instant => Type::TimestampTz(TimeUnit::Microsecond),
            Self::List(element) => Type::List(Box::new(Field::new(FieldId(0), "element", element.into_type()))),
            Self::Struct(members) if !members.members.is_empty() => Type::Struct(members.into_fields()),
            Self::Struct(_) | Self::Json => Type::Json,
        }
    }
}
