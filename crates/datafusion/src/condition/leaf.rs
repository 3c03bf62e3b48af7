//! Tests of one column against constants.

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use lakecull_core::predicate::{BoundPredicate, Column, Literal, Predicate, col};
use lakecull_core::{Field, Type, Value};

use super::{Translation, Translator};

/// A column, or a field of a struct.
pub(super) struct Subject<'a> {
    pub(super) column: Column,
    pub(super) ty: &'a Type,
}

impl<'a> Translator<'a> {
    pub(super) fn leaf(&self, expr: &Expr, negated: bool) -> Option<Translation> {
        let predicate = match expr {
            Expr::Literal(ScalarValue::Boolean(Some(value)), _) if *value != negated => Predicate::always(),
            Expr::Literal(value, _) if value.is_null() || value.data_type() == DataType::Boolean => {
                return Some(Translation::exact(BoundPredicate::never(), Some(!Predicate::always())));
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let op = if negated { op.negate()? } else { *op };
                return match (left.as_ref(), right.as_ref()) {
                    (subject, Expr::Literal(constant, _)) => self.comparison(subject, op, constant),
                    (Expr::Literal(constant, _), subject) => self.comparison(subject, op.swap()?, constant),
                    _ => None,
                };
            }
            _ if negated => !self.plain_test(expr)?,
            _ => self.plain_test(expr)?,
        };
        self.exactly(predicate)
    }

    fn plain_test(&self, expr: &Expr) -> Option<Predicate> {
        let (predicate, negated) = match expr {
            Expr::IsNull(inner) => (self.subject(inner)?.column.is_null(), false),
            Expr::IsNotNull(inner) => (self.subject(inner)?.column.is_null(), true),
            Expr::InList(InList { expr, list, negated }) => {
                let subject = self.subject(expr)?;
                // A list tells floats apart by their bits: the two zeros, and one NaN from another.
                let is_plain =
                    |value: &Value| !matches!(value, Value::Float(number) if *number == 0.0 || number.is_nan());
                let member = |item: &Expr| subject.literal(&subject.value(item.as_literal()?).filter(is_plain)?);
                let members =
                    list.iter().map(member).collect::<Option<Vec<_>>>().filter(|members| !members.is_empty())?;
                (subject.column.is_in(members), *negated)
            }
            Expr::Like(Like { negated, expr, pattern, escape_char: None, case_insensitive: false }) => {
                let subject = self.subject(expr).filter(|subject| *subject.ty == Type::Varchar)?;
                // DataFusion takes a backslash for an escape, and DuckDB does not.
                let pattern = pattern.as_literal()?.try_as_str()??;
                ((!pattern.contains('\\')).then(|| subject.column.like(pattern))?, *negated)
            }
            _ => (self.subject(expr).filter(|subject| *subject.ty == Type::Boolean)?.column.eq(true), false),
        };
        Some(if negated { !predicate } else { predicate })
    }

    fn comparison(&self, expr: &Expr, op: Operator, constant: &ScalarValue) -> Option<Translation> {
        let Some(subject) = self.subject(expr) else { return self.through_function(expr, op, constant) };
        let value = subject.value(constant).filter(|value| !value.is_nan())?;
        let test = subject.compare(op, &value)?;
        // The two agree on floats, except that DataFusion puts a NaN with its sign bit set below every number.
        let is_ordering = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
        let Value::Float(number) = value else { return self.exactly(test) };
        match op {
            _ if is_ordering => {}
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom if number == 0.0 => return None,
            _ => return self.exactly(test),
        }
        let is_nan = subject.compare(Operator::Eq, &Value::Float(f64::NAN))?;
        self.except_for(test, is_nan)
    }

    /// A test that is right for every row but the `unsure` ones.
    pub(super) fn except_for(&self, test: Predicate, unsure: Predicate) -> Option<Translation> {
        Some(Translation {
            must: self.bind(test.clone().and(!unsure.clone()))?,
            may: self.bind(test.or(unsure.clone()))?,
            unsure: self.bind(unsure)?,
            equivalent: None,
        })
    }

    /// The scalar column that an expression is, if it is no more than that.
    pub(super) fn subject(&self, expr: &Expr) -> Option<Subject<'a>> {
        let subject = match expr {
            Expr::Cast(cast) if cast.field.data_type().is_string() => {
                self.path(&cast.expr).filter(|subject| *subject.ty == Type::Varchar)?
            }
            _ => self.path(expr)?,
        };
        // DataFusion compares intervals field by field, and DuckDB by their length.
        (!subject.ty.is_nested() && *subject.ty != Type::Interval).then_some(subject)
    }

    fn path(&self, expr: &Expr) -> Option<Subject<'a>> {
        let named = |fields: &'a [Field], name: &str| fields.iter().find(|field| field.name == name);
        match expr {
            Expr::Column(column) => {
                let field = named(&self.table.schema.fields, &column.name)?;
                Some(Subject { column: col(&field.name), ty: &field.ty })
            }
            Expr::ScalarFunction(call) if call.func.inner().downcast_ref::<GetFieldFunc>().is_some() => {
                let (parent, names) = call.args.split_first()?;
                names.iter().try_fold(self.path(parent)?, |parent, name| {
                    let Type::Struct(fields) = parent.ty else { return None };
                    let field = named(fields, name.as_literal()?.try_as_str()??)?;
                    Some(Subject { column: parent.column.field(&field.name), ty: &field.ty })
                })
            }
            _ => None,
        }
    }
}

impl Subject<'_> {
    /// A constant that coercion has given this column's type.
    fn value(&self, constant: &ScalarValue) -> Option<Value> {
        let (own, given) = (self.ty.to_arrow().ok()?, constant.data_type());
        if constant.is_null() {
            return Some(Value::Null);
        }
        let array = (own == given || (own.is_string() && given.is_string())).then(|| constant.to_array().ok())??;
        Value::from_array(&cast(&array, &own).ok()?, 0).ok()
    }

    fn literal(&self, value: &Value) -> Option<Literal> {
        Literal::typed(value, self.ty).ok()
    }

    pub(super) fn compare(&self, op: Operator, value: &Value) -> Option<Predicate> {
        let (column, literal) = (self.column.clone(), self.literal(value)?);
        Some(match op {
            Operator::Eq => column.eq(literal),
            Operator::NotEq => column.not_eq(literal),
            Operator::Lt => column.lt(literal),
            Operator::LtEq => column.lt_eq(literal),
            Operator::Gt => column.gt(literal),
            Operator::GtEq => column.gt_eq(literal),
            Operator::IsDistinctFrom => column.is_distinct_from(literal),
            Operator::IsNotDistinctFrom => column.is_not_distinct_from(literal),
            _ => return None,
        })
    }
}
