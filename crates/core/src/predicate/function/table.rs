//! Every operator and function. A test checks the list in `docs/predicates.md` against this table.

use std::cmp::Ordering;

use uuid::Uuid;

use super::arithmetic::{self, Operator};
use super::call::{Call, Signature};
use super::numeric::{self, Rounding};
use super::time::{self, Part};
use super::types::{TIMESTAMP, TIMESTAMPTZ};
use super::{json, list, pattern, text, time_text};
use crate::predicate::error::unsupported;
use crate::value::excerpt;
use crate::value::time_math::MICROSECOND;
use crate::{Result, Type};

pub(crate) struct Function {
    /// Its name and aliases, in lower case, or an operator's symbol.
    pub(crate) names: &'static [&'static str],
    pub(crate) form: Form,
    pub(crate) shows: Shows,
    pub(crate) reads_clock: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// It is computed from the values of all its arguments.
    Kernel(fn(&Call<'_>) -> Result<Signature>),
    /// This and the others are forms of CASE, so they compute an argument only where it is needed.
    Coalesce,
    NullIf,
    If,
}

/// Which of its constant arguments a table's history may show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shows {
    /// Numbers and times, as anywhere else.
    Numbers,
    /// Also the first argument, which names a unit or a time zone.
    Unit,
    /// None, since it turns them into text.
    Nothing,
}

const fn of(names: &'static [&'static str], resolve: fn(&Call<'_>) -> Result<Signature>) -> Function {
    lazy(names, Form::Kernel(resolve))
}

const fn lazy(names: &'static [&'static str], form: Form) -> Function {
    Function { names, form, shows: Shows::Numbers, reads_clock: false }
}

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    of(&["+"], |call| arithmetic::binary(call, Operator::Add)),
    of(&["-"], arithmetic::minus),
    of(&["*"], |call| arithmetic::binary(call, Operator::Multiply)),
    of(&["/"], |call| arithmetic::binary(call, Operator::Divide)),
    of(&["//"], |call| arithmetic::binary(call, Operator::IntegerDivide)),
    of(&["%", "mod"], |call| arithmetic::binary(call, Operator::Remainder)),
    of(&["&"], |call| arithmetic::bitwise(call, |left, right| left & right)),
    of(&["|"], |call| arithmetic::bitwise(call, |left, right| left | right)),
    of(&["||"], text::concatenate).showing(Shows::Nothing),

    lazy(&["coalesce", "ifnull"], Form::Coalesce),
    lazy(&["nullif"], Form::NullIf),
    lazy(&["if"], Form::If),
    of(&["greatest"], |call| numeric::extreme(call, Ordering::Greater)),
    of(&["least"], |call| numeric::extreme(call, Ordering::Less)),

    of(&["abs"], numeric::abs),
    of(&["sign"], numeric::sign),
    of(&["round"], |call| numeric::round(call, Rounding::Nearest)),
    of(&["trunc"], |call| numeric::round(call, Rounding::TowardsZero)),
    of(&["floor"], |call| numeric::round(call, Rounding::Down)),
    of(&["ceil", "ceiling"], |call| numeric::round(call, Rounding::Up)),
    of(&["sqrt"], numeric::sqrt),
    of(&["pow", "power"], numeric::power),
    of(&["exp"], numeric::exp),
    of(&["ln"], |_| numeric::logarithm(f64::ln)),
    of(&["log", "log10"], |_| numeric::logarithm(f64::log10)),
    of(&["isnan"], |_| numeric::test(f64::is_nan)),
    of(&["isinf"], |_| numeric::test(f64::is_infinite)),
    of(&["isfinite"], |_| numeric::test(f64::is_finite)),

    of(&["lower", "lcase"], |_| text::change_case(false)),
    of(&["upper", "ucase"], |_| text::change_case(true)),
    of(&["trim"], |call| text::trim(call, true, true)),
    of(&["ltrim"], |call| text::trim(call, true, false)),
    of(&["rtrim"], |call| text::trim(call, false, true)),
    of(&["length", "len", "char_length"], text::length),
    of(&["strlen"], |_| text::byte_length(Type::Varchar)),
    of(&["octet_length"], |_| text::byte_length(Type::Blob)),
    of(&["substring", "substr"], text::substring),
    of(&["left"], |call| text::one_end(call, true)),
    of(&["right"], |call| text::one_end(call, false)),
    of(&["lpad"], |_| text::pad(true)),
    of(&["rpad"], |_| text::pad(false)),
    of(&["repeat"], text::repeat),
    of(&["reverse"], text::reverse),
    of(&["strip_accents"], text::strip_accents),
    of(&["replace"], text::replace),
    of(&["translate"], text::translate),
    of(&["split_part"], text::split_part),
    of(&["string_split"], text::split),
    of(&["concat"], |call| text::concat(call, 0)).showing(Shows::Nothing),
    of(&["concat_ws"], |call| text::concat(call, 1)).showing(Shows::Nothing),
    of(&["contains"], text::contains),
    of(&["starts_with", "prefix"], |_| text::test(<[u8]>::starts_with)),
    of(&["ends_with", "suffix"], |_| text::test(<[u8]>::ends_with)),
    of(&["strpos", "instr"], text::position),
    of(&["ascii"], text::ascii),
    of(&["chr"], text::chr).showing(Shows::Nothing),
    of(&["md5"], text::digest::<md5::Md5>),
    of(&["sha256"], text::digest::<sha2::Sha256>),
    of(&["uuid", "uuidv4", "gen_random_uuid"], |_| text::uuid(Uuid::new_v4)),
    of(&["uuidv7"], |_| text::uuid(Uuid::now_v7)),

    of(&["like_escape"], pattern::like),
    of(&["regexp_matches"], |call| pattern::matches(call, false)),
    of(&["regexp_full_match"], |call| pattern::matches(call, true)),
    of(&["regexp_extract"], pattern::extract),
    of(&["regexp_replace"], pattern::replace),

    of(&["now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"], |call| time::now(call, TIMESTAMPTZ))
        .reading_clock(),
    of(&["today", "current_date"], |call| time::now(call, Type::Date)).reading_clock(),
    of(&["current_localtimestamp"], |call| time::now(call, TIMESTAMP)).reading_clock(),
    of(&["date"], time::date),
    of(&["date_part", "datepart"], time::date_part).showing(Shows::Unit),
    of(&["millennium"], |call| time::part(call, Part::Millennium)),
    of(&["century"], |call| time::part(call, Part::Century)),
    of(&["decade"], |call| time::part(call, Part::Decade)),
    of(&["year"], |call| time::part(call, Part::Year)),
    of(&["isoyear"], |call| time::part(call, Part::IsoYear)),
    of(&["quarter"], |call| time::part(call, Part::Quarter)),
    of(&["month"], |call| time::part(call, Part::Month)),
    of(&["week", "weekofyear"], |call| time::part(call, Part::Week)),
    of(&["day", "dayofmonth"], |call| time::part(call, Part::Day)),
    of(&["dayofweek", "weekday"], |call| time::part(call, Part::Weekday)),
    of(&["isodow"], |call| time::part(call, Part::IsoWeekday)),
    of(&["dayofyear"], |call| time::part(call, Part::DayOfYear)),
    of(&["hour"], |call| time::part(call, Part::Hour)),
    of(&["minute"], |call| time::part(call, Part::Minute)),
    of(&["second"], |call| time::part(call, Part::Second)),
    of(&["millisecond"], |call| time::part(call, Part::Millisecond)),
    of(&["microsecond"], |call| time::part(call, Part::Microsecond)),
    of(&["dayname"], |call| time_text::name(call, "%A")),
    of(&["monthname"], |call| time_text::name(call, "%B")),
    of(&["last_day"], time::last_day),
    of(&["date_trunc", "datetrunc"], time::date_trunc).showing(Shows::Unit),
    of(&["date_add"], |call| arithmetic::binary(call, Operator::Add)),
    of(&["date_diff", "datediff"], time::date_diff).showing(Shows::Unit),
    of(&["timezone"], time::timezone).showing(Shows::Unit),
    of(&["strftime"], time_text::strftime).showing(Shows::Nothing),
    of(&["strptime"], |call| time_text::strptime(call, false)),
    of(&["try_strptime"], |call| time_text::strptime(call, true)),
    of(&["epoch"], |call| time::epoch(call, 0)),
    of(&["epoch_ms"], time::epoch_ms),
    of(&["epoch_us"], |call| time::epoch_in(call, MICROSECOND)),
    of(&["epoch_ns"], |call| time::epoch_in(call, 1)),
    of(&["to_timestamp"], time::to_timestamp),
    of(&["make_date"], time::make_date),
    of(&["make_timestamp"], time::make_timestamp),
    of(&["to_years"], |_| time::to_interval(12, 0, 0)),
    of(&["to_months"], |_| time::to_interval(1, 0, 0)),
    of(&["to_weeks"], |_| time::to_interval(0, 7, 0)),
    of(&["to_days"], |_| time::to_interval(0, 1, 0)),
    of(&["to_hours"], |_| time::to_interval(0, 0, 3_600_000_000)),
    of(&["to_minutes"], |_| time::to_interval(0, 0, 60_000_000)),
    of(&["to_seconds"], |_| time::to_interval(0, 0, 1_000_000)),

    of(&["->", "json_extract"], |call| json::extract(call, Type::Json)),
    of(&["->>", "json_extract_string"], |call| json::extract(call, Type::Varchar)),
    of(&["json_valid"], json::valid),
    of(&["json_array_length"], json::array_length),
    of(&["{}"], list::pack_struct),
    of(&["list_has_any"], list::has_any),
    of(&["list_value"], list::value),
    of(&["list_extract"], list::extract),
    of(&["list_contains", "list_has", "array_contains", "array_has"], list::contains),
    of(&["array_length"], list::length),
    of(&["= ANY"], list::equals_any),
];

impl Function {
    const fn showing(self, shows: Shows) -> Self {
        Self { shows, ..self }
    }

    const fn reading_clock(self) -> Self {
        Self { reads_clock: true, ..self }
    }

    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        Self::find(name).ok_or_else(|| {
            let names = FUNCTIONS.iter().flat_map(|function| function.names).copied();
            let error = unsupported(&format!("the function {}()", excerpt(name)));
            // Only a slip of the finger gets a hint, since most unknown names are real functions that mean something else.
            let is_near = |known: &&str| name.len() > 3 && name.len() < 64 && strsim::osa_distance(name, known) == 1;
            crate::Error::unsupported(match names.into_iter().find(is_near) {
                Some(near) => format!("{error}; did you mean {near}()?"),
                None => format!("{error}; `lakecull sql` has DataFusion's functions"),
            })
        })
    }

    /// The function that SQL calls by this name alone, without parentheses.
    pub(crate) fn without_parentheses(name: &str) -> Option<&'static str> {
        match name.to_ascii_lowercase().as_str() {
            "current_timestamp" => Some("now"),
            "current_date" => Some("today"),
            "localtimestamp" => Some("current_localtimestamp"),
            _ => None,
        }
    }
}
