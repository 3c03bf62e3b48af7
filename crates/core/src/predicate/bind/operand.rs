//! The sides of a test: columns, constants once folded, and expressions, which stand in as columns.

use std::borrow::Cow;

use super::binder::Binder;
use super::extract::{DatePart, Extract};
use super::names::field_of;
use super::truth::TruthSet;
use super::value::{BYTES_PER_NODE, shown};
use crate::predicate::bound::{BoundExpression, BoundPredicate, Formula, Node, RangeTest, computed_id, computed_index};
use crate::predicate::error::unsupported;
use crate::predicate::function::{Function, Spelling};
use crate::predicate::keys::Ranges;
use crate::predicate::syntax::{Constant, Expr, Kind};
use crate::value::time_math::TimeScale;
use crate::{Error, Field, Result, Type, Value};

/// A value expression after binding.
pub(super) enum BoundOperand<'a> {
    Column(ColumnOperand<'a>),
    Constant(Cow<'a, Constant>),
}

impl BoundOperand<'_> {
    pub(super) fn as_constant(&self) -> Option<&Constant> {
        match self {
            Self::Constant(constant) => Some(constant),
            Self::Column(_) => None,
        }
    }
}

/// A column, or a function of one that can be tested as ranges of the column itself.
#[derive(Clone)]
pub(super) struct ColumnOperand<'a> {
    /// The table's field, or a stand-in with a computed id.
    pub(super) field: Cow<'a, Field>,
    /// Whether it is a FLOAT that is compared at the width of DOUBLE.
    pub(super) widened: bool,
    /// The date or the year, if that is tested instead of the whole value.
    pub(super) extract: Option<Extract>,
}

impl ColumnOperand<'_> {
    pub(super) fn ty(&self) -> &Type {
        match &self.extract {
            Some(extract) => extract.ty(),
            None if self.widened => &Type::Float64,
            None => &self.field.ty,
        }
    }

    /// Puts the column's name in front of an error.
    pub(super) fn in_context(&self, error: Error) -> Error {
        error.context(described(&self.field))
    }

    /// Binds a condition that is TRUE for values in the set, `outside` for other values, and `on_null` for NULL.
    pub(super) fn test(
        &self,
        set: Ranges,
        outside: Option<bool>,
        on_null: Option<bool>,
        wanted: TruthSet,
    ) -> Result<BoundPredicate> {
        let set = match (wanted.true_, wanted.has(outside)) {
            (true, false) => set,
            (false, true) => set.complement(),
            (both, _) => Ranges::uniform(both),
        };
        let on_null = wanted.has(on_null);
        let set = match &self.extract {
            Some(extract) => extract.preimage(set, on_null)?,
            None => set,
        };
        Ok(BoundPredicate::of(Node::Ranges(RangeTest::new(self.field.id, &self.field.ty, set, on_null))))
    }
}

impl<'a> Binder<'a> {
    /// A test that is made from operands must be [closed](Self::close).
    pub(super) fn operand<'e>(&self, expr: &'e Expr) -> Result<BoundOperand<'e>>
    where
        'a: 'e,
    {
        if let Kind::Constant(constant) = &expr.kind {
            return Ok(BoundOperand::Constant(Cow::Borrowed(constant)));
        }
        if let Some(column) = self.plain_column(expr)? {
            return Ok(BoundOperand::Column(column));
        }
        self.value(expr).and_then(|value| self.named_operand(value, || shown(expr)))
    }

    /// A column of the table, or the date or the year of one.
    fn plain_column(&self, expr: &Expr) -> Result<Option<ColumnOperand<'a>>> {
        let is_column =
            |expr: &Expr| matches!(expr.kind, Kind::Name(_) | Kind::Field(..)) && self.clock_function(expr).is_none();
        let is_year = |unit: &Expr| matches!(&unit.kind, Kind::Constant(Constant::Text(unit)) if unit.eq_ignore_ascii_case("year"));
        let (subject, part) = match &expr.kind {
            Kind::Cast(inner, ty) if **ty == Type::Date => (&**inner, Some(DatePart::Date)),
            Kind::Call(name, arguments) => match (&**name, arguments.as_slice()) {
                ("date", [inner]) => (inner, Some(DatePart::Date)),
                ("year", [inner]) => (inner, Some(DatePart::Year)),
                ("date_part", [unit, inner]) if is_year(unit) => (inner, Some(DatePart::Year)),
                _ => return Ok(None),
            },
            _ => (expr, None),
        };
        if !is_column(subject) || self.map_lookup(subject).is_some() {
            return Ok(None);
        }
        let field = self.column(subject)?;
        let extract = match (part, TimeScale::of(&field.ty)) {
            (None, _) => None,
            (Some(_), None) => return Ok(None),
            (Some(part), Some(scale)) => Some(Extract {
                part,
                scale,
                zone: matches!(field.ty, Type::TimestampTz(_)).then(|| self.literals.zone()),
            }),
        };
        Ok(Some(ColumnOperand { field: Cow::Borrowed(field), widened: false, extract }))
    }

    pub(super) fn operand_of(&self, value: BoundExpression) -> Result<BoundOperand<'static>> {
        self.named_operand(value, || "the value".to_owned())
    }

    fn named_operand(&self, value: BoundExpression, name: impl FnOnce() -> String) -> Result<BoundOperand<'static>> {
        let ty = value.ty().clone();
        let constant = match (value.as_constant(), value.spelling()) {
            (Some(Value::Bytes(text)), Spelling::Text) => Constant::Text(String::from_utf8_lossy(text).into()),
            (Some(constant), _) if !ty.is_nested() => Constant::from_value(constant, &ty)?,
            _ => return Ok(BoundOperand::Column(self.stand_in(value, name())?)),
        };
        Ok(BoundOperand::Constant(Cow::Owned(constant)))
    }

    fn stand_in(&self, value: BoundExpression, name: String) -> Result<ColumnOperand<'static>> {
        value.confirm_repeatable()?;
        self.spend(value.size(), BYTES_PER_NODE, "parts")?;
        let mut computed = self.computed.borrow_mut();
        let field =
            Field::new(value.as_column().unwrap_or_else(|| computed_id(computed.len())), name, value.ty().clone());
        computed.push(value);
        Ok(ColumnOperand { field: Cow::Owned(field), widened: false, extract: None })
    }

    /// The operand's values, for a test that needs them computed.
    pub(super) fn value_of(&self, column: &ColumnOperand<'_>) -> Result<BoundExpression> {
        let whole = match computed_index(column.field.id) {
            Some(index) => self.computed.borrow()[index].clone(),
            None => BoundExpression::new(Formula::Column(column.field.id), column.field.ty.clone()),
        };
        match column.extract.map(|extract| extract.part) {
            Some(DatePart::Date) => self.call("date", vec![whole]),
            Some(DatePart::Year) => self.call("year", vec![whole]),
            None => Ok(whole),
        }
    }

    /// The field that holds the operand's values, for a test that cannot be turned into ranges.
    pub(super) fn whole<'e>(&self, column: &ColumnOperand<'e>) -> Result<Cow<'e, Field>> {
        match column.extract {
            Some(_) => Ok(self.stand_in(self.value_of(column)?, column.field.name.clone())?.field),
            None => Ok(column.field.clone()),
        }
    }

    /// Gives a test the expressions behind the stand-ins that it reads.
    pub(super) fn close(&self, test: BoundPredicate) -> BoundPredicate {
        let computed = self.computed.borrow();
        let inputs =
            test.columns().iter().filter_map(|id| Some((*id, computed[computed_index(*id)?].clone()))).collect();
        test.computing(inputs)
    }

    /// The function that a name such as `current_date` means, unless the table has a column of that name.
    pub(super) fn clock_function(&self, expr: &Expr) -> Option<&'static str> {
        let Kind::Name(parts) = &expr.kind else { return None };
        let [only] = parts.as_slice() else { return None };
        Function::without_parentheses(only).filter(|_| !self.scope.has_column(only))
    }

    /// The map column and the key, if this is `map['key']`.
    pub(super) fn map_lookup<'e>(&self, expr: &'e Expr) -> Option<(&'e Expr, &'e str)> {
        let Kind::Field(map, key) = &expr.kind else { return None };
        matches!(self.column(map).ok()?.ty, Type::Map { .. }).then_some((map, key))
    }

    pub(super) fn column(&self, expr: &Expr) -> Result<&'a Field> {
        let field = self.named_field(expr)?;
        if field.ty.has_opaque() {
            return Err(unsupported(&format!("column \"{}\" of type {}", field.name, field.ty)));
        }
        Ok(field)
    }

    fn named_field(&self, expr: &Expr) -> Result<&'a Field> {
        match &expr.kind {
            Kind::Name(parts) if expr.is_quoted_name => self.scope.resolve(parts).map_err(|error| {
                let text = parts.concat().replace('\'', "''");
                Error::invalid(format!("{error} (double quotes name a column; for text, use single quotes: '{text}')"))
            }),
            Kind::Name(parts) => self.scope.resolve(parts),
            Kind::Field(parent, name) => field_of(self.named_field(parent)?, name),
            _ => Err(unsupported_in("a field of anything but a column", expr)),
        }
    }
}

/// A column or a stand-in, as an error message names it.
pub(super) fn described(field: &Field) -> String {
    if computed_index(field.id).is_some() { field.name.clone() } else { format!("column \"{}\"", field.name) }
}

/// The error for a construct that is not supported, with the expression that has it.
pub(super) fn unsupported_in(what: &str, expr: &Expr) -> Error {
    unsupported(&format!("{what}, as in {},", shown(expr)))
}
