//! What a workbook's numbers, dates and faulty cells become in a column. Its text is read like a CSV file's.

use lakecull_core::value::excerpt;
use lakecull_core::{Error, Field, Result, Type, Value};

use super::records::{Cell, CellKind};
use crate::values::{ValueParser, is_numeric};

/// A spreadsheet keeps 15 digits of what is typed, and shows no more.
const FIRST_WITH_16_DIGITS: f64 = 1e15;

/// None for a cell of text.
pub(super) fn value(cell: Cell<'_>, field: &Field, parser: &ValueParser<'_>) -> Option<Result<Value>> {
    let refuse = |why: &str| Err(Error::invalid(why));
    Some(match cell.kind {
        CellKind::Bare | CellKind::Quoted | CellKind::Null => return None,
        CellKind::Merged => {
            refuse("the cell is merged with another, whose value it may share or not; unmerge and fill it")
        }
        CellKind::Uncalculated => {
            refuse("the cell's formula has not been calculated; open the workbook in a spreadsheet program and save it")
        }
        CellKind::Total => refuse("the cell's formula sums up its own column, so this is a row of totals; remove it"),
        _ if parser.target.options.is_null(cell.text) => Ok(Value::Null),
        CellKind::Error => {
            let text = excerpt(cell.text);
            refuse(&format!(
                "the cell has the error {text}; if that stands for NULL, use `ReadOptions::null({text:?})`"
            ))
        }
        CellKind::Number { is_as_shown } => number(cell.text, is_as_shown, field, parser),
        CellKind::Date { is_as_shown: false } if field.ty == Type::Varchar && parser.target.selects_rows(field) => {
            refuse(&format!(
                "the key is text, but the cell holds the date {}, which it shows in another way; type the keys into \
                 cells of the format Text, or give them the format yyyy-mm-dd",
                cell.text
            ))
        }
        CellKind::Date { .. } => parser.for_iso_dates().value(cell.text, field),
    })
}

fn number(text: &str, is_as_shown: bool, field: &Field, parser: &ValueParser<'_>) -> Result<Value> {
    let number: f64 = text.parse().map_err(|_| Error::invalid(format!("'{}' is not a number", excerpt(text))))?;
    if number.abs() >= FIRST_WITH_16_DIGITS && !field.ty.is_float() && !parser.target.options.allow_exponent {
        return Err(Error::invalid(format!(
            "the number {} may have been rounded, since a spreadsheet keeps 15 digits; enter it again in a cell of the \
             format Text, or use `ReadOptions::allow_exponent` to take it as it is",
            excerpt(text)
        )));
    }
    // Formulas leave noise beyond those digits, as in 0.1 + 0.2.
    let rounded = format!("{number:.14e}").parse().ok().filter(|_| number.fract() != 0.0).unwrap_or(number);
    match field.ty {
        Type::Varchar if !is_as_shown => Err(Error::invalid(format!(
            "the column is text, but the cell holds the number {rounded}, which it shows in another way; give it the \
             format General, or enter it again in a cell of the format Text"
        ))),
        Type::Varchar if rounded.to_bits() == number.to_bits() => parser.literal(text, field),
        Type::Varchar => parser.literal(&rounded.to_string(), field),
        _ if is_numeric(&field.ty) => {
            parser.literal(&number.to_string(), field).or_else(|_| parser.literal(&rounded.to_string(), field))
        }
        _ => parser.literal(&number.to_string(), field),
    }
}
