//! The sides of a test: columns, and constants once folded.

use std::borrow::Cow;

use super::binder::Binder;
use super::extract::{DatePart, Extract};
use super::fold::ConstantFolder;
use super::names::field_of;
use super::truth::TruthSet;
use crate::predicate::bound::{BoundPredicate, Node, RangeTest};
use crate::predicate::error::unsupported;
use crate::predicate::keys::Ranges;
use crate::predicate::syntax::{Constant, Expr, Function, Kind, too_deep};
use crate::value::excerpt;
use crate::value::time_math::TimeScale;
use crate::{Error, Field, Result, Type};

/// A value expression after binding. Whatever is neither of these is refused in [`Binder::operand`].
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
    pub(super) field: &'a Field,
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
        error.context(format!("column \"{}\"", self.field.name))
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
    pub(super) fn operand<'e>(&self, expr: &'e Expr) -> Result<BoundOperand<'e>>
    where
        'a: 'e,
    {
        let folded = match &expr.kind {
            Kind::Constant(constant) => return Ok(BoundOperand::Constant(Cow::Borrowed(constant))),
            Kind::Name(parts) => return self.name(parts),
            Kind::Field(..) => return column(self.field(expr)?),
            Kind::Cast(inner, ty) => match self.operand(inner)? {
                BoundOperand::Constant(constant) => self.folder.cast(&constant, ty),
                BoundOperand::Column(subject) => {
                    return self.cast_column(subject, ty).ok_or_else(|| unsupported_in("a cast of a column", expr));
                }
            },
            Kind::Call(Function::Year, arguments) if arguments.len() == 1 => match self.operand(&arguments[0])? {
                BoundOperand::Constant(constant) => self.folder.call(Function::Year, std::slice::from_ref(&constant)),
                BoundOperand::Column(subject) => {
                    let error =
                        subject.in_context(Error::invalid(format!("year() needs a date, not {}", subject.ty())));
                    return self.extract_part(subject, DatePart::Year).ok_or(error);
                }
            },
            Kind::Call(function, arguments) => {
                let what = format!("the function {}() of a column", function.name());
                self.folder.call(*function, &self.constants(arguments, &what, expr)?)
            }
            Kind::Negate(inner) if matches!(&inner.kind, Kind::Cast(_, ty) if is_unsigned(ty)) => {
                Err(Error::invalid(format!("{} is unsigned, and cannot take a sign", excerpt(&inner.to_string()))))
            }
            Kind::Negate(inner) => {
                let constants = self.constants(std::slice::from_ref(inner), "arithmetic on a column", expr)?;
                ConstantFolder::negate(&constants[0])
            }
            Kind::Arithmetic(operator, sides) => {
                let constants = self.constants(&**sides, "arithmetic on a column", expr)?;
                self.folder.arithmetic(&constants[0], *operator, &constants[1])
            }
            Kind::TooDeep => Err(too_deep()),
            _ => Err(unsupported_in("a condition used as a value", expr)),
        };
        Ok(BoundOperand::Constant(Cow::Owned(folded?)))
    }

    /// None unless the cast changes nothing, or takes the date of a timestamp.
    fn cast_column<'e>(&self, subject: ColumnOperand<'e>, ty: &Type) -> Option<BoundOperand<'e>> {
        match ty {
            _ if subject.ty() == ty => Some(BoundOperand::Column(subject)),
            Type::Date => self.extract_part(subject, DatePart::Date),
            _ => None,
        }
    }

    /// None unless the subject is a date or a timestamp.
    fn extract_part<'e>(&self, subject: ColumnOperand<'e>, part: DatePart) -> Option<BoundOperand<'e>> {
        TimeScale::of(subject.ty())?;
        let scale = TimeScale::of(&subject.field.ty)?;
        let zone = matches!(subject.field.ty, Type::TimestampTz(_)).then(|| self.folder.zone());
        Some(BoundOperand::Column(ColumnOperand { extract: Some(Extract { part, scale, zone }), ..subject }))
    }

    /// Folds each expression. If one reads a column, the error says that `what` is not supported in `whole`.
    fn constants(&self, exprs: &[Expr], what: &str, whole: &Expr) -> Result<Vec<Constant>> {
        let mut constants = Vec::with_capacity(exprs.len());
        for expr in exprs {
            match self.operand(expr)? {
                BoundOperand::Constant(constant) => constants.push(constant.into_owned()),
                BoundOperand::Column(_) => return Err(unsupported_in(what, whole)),
            }
        }
        Ok(constants)
    }

    /// A name is a column if the table has one of that name, and otherwise may be a function such as `current_date`.
    fn name(&self, parts: &[String]) -> Result<BoundOperand<'a>> {
        if let [only] = parts
            && !self.scope.has_column(only)
            && let Some(function) = Function::without_parentheses(only)
        {
            return Ok(BoundOperand::Constant(Cow::Owned(self.folder.call(function, &[])?)));
        }
        column(self.scope.resolve(parts)?)
    }

    fn field(&self, expr: &Expr) -> Result<&'a Field> {
        match &expr.kind {
            Kind::Name(parts) => self.scope.resolve(parts),
            Kind::Field(parent, name) => field_of(self.field(parent)?, name),
            _ => Err(unsupported_in("a field of anything but a column", expr)),
        }
    }
}

fn is_unsigned(ty: &Type) -> bool {
    matches!(ty, Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64)
}

fn column(field: &Field) -> Result<BoundOperand<'_>> {
    if matches!(field.ty, Type::Opaque(_)) {
        return Err(unsupported(&format!("column \"{}\" of type {}", field.name, field.ty)));
    }
    Ok(BoundOperand::Column(ColumnOperand { field, widened: false, extract: None }))
}

/// The error for a construct that is not supported, with the expression that has it.
pub(super) fn unsupported_in(what: &str, expr: &Expr) -> Error {
    unsupported(&format!("{what}, as in {},", excerpt(&expr.to_string())))
}
