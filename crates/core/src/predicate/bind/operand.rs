//! The sides of a test: columns, and constants once folded.

use std::borrow::Cow;

use super::{Binder, Wanted};
use crate::predicate::bound::{BoundPredicate, Node};
use crate::predicate::calendar::Ticks;
use crate::predicate::constant::Constant;
use crate::predicate::derived::{Derived, Part};
use crate::predicate::expr::{Expr, Function, Kind, too_deep};
use crate::predicate::fold::Folder;
use crate::predicate::membership::Membership;
use crate::predicate::names;
use crate::predicate::parse::unsupported;
use crate::predicate::ranges::Ranges;
use crate::predicate::tokens::abridged;
use crate::{Error, Field, Result, Type};

pub(super) enum Operand<'a> {
    Column(Subject<'a>),
    Constant(Cow<'a, Constant>),
}

/// A column as a test sees it.
#[derive(Clone)]
pub(super) struct Subject<'a> {
    pub(super) field: &'a Field,
    /// A FLOAT that is compared at the width of DOUBLE.
    pub(super) widened: bool,
    /// The part of it that is tested, if not the whole.
    pub(super) derived: Option<Derived>,
}

impl Subject<'_> {
    pub(super) fn ty(&self) -> &Type {
        match &self.derived {
            Some(derived) => derived.ty(),
            None if self.widened => &Type::Float64,
            None => &self.field.ty,
        }
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        error.context(format!("column \"{}\"", self.field.name))
    }

    /// A test that is TRUE for values in the set, `outside` for other values, and `on_null` for NULL.
    pub(super) fn test(
        &self,
        set: Ranges,
        outside: Option<bool>,
        on_null: Option<bool>,
        wanted: Wanted,
    ) -> Result<BoundPredicate> {
        let set = match (wanted.true_, wanted.has(outside)) {
            (true, false) => set,
            (false, true) => set.complement(),
            (both, _) => Ranges::uniform(both),
        };
        let on_null = wanted.has(on_null);
        let set = match &self.derived {
            Some(derived) => derived.sources(set, on_null)?,
            None => set,
        };
        Ok(BoundPredicate::of(Node::Membership(Membership::new(self.field.id, &self.field.ty, set, on_null))))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn operand<'e>(&self, expr: &'e Expr) -> Result<Operand<'e>>
    where
        'a: 'e,
    {
        let folded = match &expr.kind {
            Kind::Constant(constant) => return Ok(Operand::Constant(Cow::Borrowed(constant))),
            Kind::Name(parts) => return self.name(parts),
            Kind::Field(..) => return self.field(expr).and_then(column),
            Kind::Cast(inner, ty) => match self.operand(inner)? {
                Operand::Constant(constant) => self.folder.cast(&constant, ty),
                Operand::Column(subject) if subject.ty() == &**ty => return Ok(Operand::Column(subject)),
                Operand::Column(subject) => {
                    let date = self.derive(subject, Part::Date).filter(|_| **ty == Type::Date);
                    return date.ok_or_else(|| computed("a cast of a column", expr));
                }
            },
            Kind::Call(Function::Year, arguments) if arguments.len() == 1 => match self.operand(&arguments[0])? {
                Operand::Constant(constant) => self.folder.call(Function::Year, std::slice::from_ref(&constant)),
                Operand::Column(subject) => {
                    let error = subject.explain(Error::invalid(format!("year() needs a date, not {}", subject.ty())));
                    return self.derive(subject, Part::Year).ok_or(error);
                }
            },
            Kind::Call(function, arguments) => {
                let what = format!("the function {}() of a column", function.name());
                self.constants(arguments, &what, expr).and_then(|arguments| self.folder.call(*function, &arguments))
            }
            Kind::Negate(inner) if matches!(&inner.kind, Kind::Cast(_, ty) if is_unsigned(ty)) => {
                Err(Error::invalid(format!("{} is unsigned, and cannot take a sign", abridged(&inner.to_string()))))
            }
            Kind::Negate(inner) => self
                .constants(std::slice::from_ref(inner), "arithmetic on a column", expr)
                .and_then(|inner| Folder::negate(&inner[0])),
            Kind::Arithmetic(operator, sides) => self
                .constants(&**sides, "arithmetic on a column", expr)
                .and_then(|sides| self.folder.arithmetic(&sides[0], *operator, &sides[1])),
            Kind::TooDeep => Err(too_deep()),
            _ => Err(computed("a condition used as a value", expr)),
        };
        folded.map(|constant| Operand::Constant(Cow::Owned(constant)))
    }

    /// None unless the subject is a date or a timestamp.
    fn derive<'e>(&self, subject: Subject<'e>, part: Part) -> Option<Operand<'e>> {
        let ticks = Ticks::of(subject.ty()).and(Ticks::of(&subject.field.ty))?;
        let zone = matches!(subject.field.ty, Type::TimestampTz(_)).then(|| self.folder.zone());
        Some(Operand::Column(Subject { derived: Some(Derived { part, ticks, zone }), ..subject }))
    }

    fn constants(&self, exprs: &[Expr], what: &str, whole: &Expr) -> Result<Vec<Constant>> {
        let mut constants = Vec::with_capacity(exprs.len());
        for expr in exprs {
            match self.operand(expr)? {
                Operand::Constant(constant) => constants.push(constant.into_owned()),
                Operand::Column(_) => return Err(computed(what, whole)),
            }
        }
        Ok(constants)
    }

    /// A column hides a function such as `current_date`.
    fn name(&self, parts: &[String]) -> Result<Operand<'a>> {
        match (names::resolve(parts, self.table, self.schema), parts) {
            (Ok(field), _) => column(field),
            (Err(error), [only]) => {
                let function = Function::without_parentheses(only).ok_or(error)?;
                Ok(Operand::Constant(Cow::Owned(self.folder.call(function, &[])?)))
            }
            (Err(error), _) => Err(error),
        }
    }

    fn field(&self, expr: &Expr) -> Result<&'a Field> {
        match &expr.kind {
            Kind::Name(parts) => names::resolve(parts, self.table, self.schema),
            Kind::Field(parent, name) => names::field_of(self.field(parent)?, name),
            _ => Err(computed("a field of anything but a column", expr)),
        }
    }
}

fn is_unsigned(ty: &Type) -> bool {
    matches!(ty, Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64)
}

fn column(field: &Field) -> Result<Operand<'_>> {
    if matches!(field.ty, Type::Opaque(_)) {
        return Err(unsupported(&format!("column \"{}\" of type {}", field.name, field.ty)));
    }
    Ok(Operand::Column(Subject { field, widened: false, derived: None }))
}

pub(super) fn computed(what: &str, expr: &Expr) -> Error {
    unsupported(&format!("{what}, as in {},", abridged(&expr.to_string())))
}
