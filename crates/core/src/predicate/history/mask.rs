//! Hides the literals that may identify a person, before a condition goes into a table's history.

use std::cell::Cell;
use std::sync::Arc;

use crate::predicate::bind::{self, Answers, Clock, Context, field_of};
use crate::predicate::expression::Assignment;
use crate::predicate::function::{Function, Shows};
use crate::predicate::syntax::{Constant, Expr, Kind, Mask, Query};
use crate::predicate::unbound::Predicate;
use crate::schema::NameIndex;
use crate::{Field, Schema, TableName, Type, Value, Zone};

impl Predicate {
    /// The text that a table's history records: each text, blob and UUID literal shows as `<text>`, `<blob>` or
    /// `<uuid>`. A quoted literal stays only where the schema shows it to be a number, a boolean or a time.
    #[doc(hidden)]
    pub fn masked(&self, schema: &Schema) -> String {
        let (mut copy, masker) = (Expr::clone(&self.expr), Masker::new(schema));
        masker.mask(&mut copy, None);
        if masker.has_masked.get() { copy.to_string() } else { self.to_string() }
    }
}

impl Assignment {
    /// The text that a table's history records, as [`Predicate::masked`] gives it.
    #[doc(hidden)]
    pub fn masked(&self, schema: &Schema) -> String {
        let (mut value, masker) = (Expr::clone(&self.value.0), Masker::new(schema));
        let target = schema
            .column(self.column())
            .and_then(|column| self.fields.iter().try_fold(column, |parent, name| field_of(parent, name)));
        match target.map(|field| &field.ty) {
            Ok(ty) => masker.mask_as(&mut value, ty),
            Err(_) => masker.mask_all(&mut value, Mask::Text),
        }
        format!("{} = {value}", self.target())
    }
}

struct Masker<'a> {
    schema: &'a Schema,
    columns: NameIndex<'a>,
    has_masked: Cell<bool>,
}

impl<'a> Masker<'a> {
    fn new(schema: &'a Schema) -> Self {
        Self { schema, columns: NameIndex::new(&schema.fields), has_masked: Cell::new(false) }
    }

    fn hide(&self, expr: &mut Expr, mask: Mask) {
        self.has_masked.set(true);
        *expr = Expr::new(Kind::Masked(mask));
    }

    /// `read_as` is the type that a quoted literal takes at this point of the tree, if that is known.
    fn mask(&self, expr: &mut Expr, read_as: Option<&Type>) {
        // In `phone::BIGINT = 5551234` the number is the column's text.
        let is_logic = matches!(expr.kind, Kind::Not(_) | Kind::Junction(..) | Kind::Is(..) | Kind::InQuery(..));
        if !is_logic && expr.kind.children().any(|child| self.computes_from_text(child)) {
            return expr.kind.children_mut().for_each(|child| self.mask_all(child, Mask::Text));
        }
        match &mut expr.kind {
            Kind::Constant(constant) => {
                if let Some(mask) = mask_of_constant(constant, read_as) {
                    self.hide(expr, mask);
                }
            }
            Kind::Cast(inner, ty) | Kind::TryCast(inner, ty) => match mask_of_type(ty) {
                Some(mask) if !reads_column(inner) => self.hide(expr, mask),
                _ => self.mask_as(inner, ty),
            },
            Kind::Call(name, arguments) => match Function::find(name).map_or(Shows::Nothing, |function| function.shows)
            {
                Shows::Nothing => arguments.iter_mut().for_each(|argument| self.mask_all(argument, Mask::Text)),
                shows => {
                    let is_unit = |first: &Expr| shows == Shows::Unit && matches!(first.kind, Kind::Constant(_));
                    let shown = usize::from(arguments.first().is_some_and(is_unit));
                    arguments[shown..].iter_mut().for_each(|argument| self.mask(argument, None));
                }
            },
            Kind::Compare(_, sides) | Kind::NotDistinct(sides) => {
                let [left, right] = &mut **sides;
                self.mask_compared(left, std::slice::from_mut(right));
            }
            Kind::Between(operands) => {
                let [subject, bounds @ ..] = &mut **operands;
                self.mask_compared(subject, bounds);
            }
            Kind::In(subject, list) => self.mask_compared(subject, list),
            other => {
                other.children_mut().for_each(|child| self.mask(child, None));
                if let Kind::Scalar(query) | Kind::InQuery(_, query) = other {
                    self.mask_query(Arc::make_mut(query));
                }
            }
        }
    }

    fn computes_from_text(&self, expr: &Expr) -> bool {
        match &expr.kind {
            Kind::Row(items) => items.iter().any(|item| self.computes_from_text(item)),
            Kind::Name(_) | Kind::Field(..) => self.field(expr).is_none() && matches!(expr.kind, Kind::Field(..)),
            _ => self.reads_text(expr),
        }
    }

    /// Whether a value comes from a column that is, or may be, text. A condition passes on only its truth.
    fn reads_text(&self, expr: &Expr) -> bool {
        let is_builtin =
            |name: &str| Function::without_parentheses(name).is_some() || name.eq_ignore_ascii_case("rowid");
        match (&expr.kind, self.field(expr)) {
            (_, Some(field)) => mask_of_type(&field.ty).is_some(),
            (Kind::Name(parts), None) => !parts.last().is_some_and(|name| is_builtin(name)),
            _ => !expr.is_condition() && expr.kind.children().any(|child| self.reads_text(child)),
        }
    }

    /// The other table's columns are not known here, so no quoted literal counts as a number or a time.
    fn mask_query(&self, query: &mut Query) {
        let no_columns = Schema::default();
        let inner = Masker::new(&no_columns);
        query
            .outputs
            .iter_mut()
            .chain(&mut query.filter)
            .chain(&mut query.groups)
            .for_each(|expr| inner.mask(expr, None));
        self.has_masked.set(self.has_masked.get() || inner.has_masked.get());
    }

    /// Masks a value that is converted to this type. The digits in `123456789::VARCHAR` are text too.
    fn mask_as(&self, expr: &mut Expr, ty: &Type) {
        match mask_of_type(ty) {
            Some(mask) => self.mask_all(expr, mask),
            None => self.mask(expr, Some(ty)),
        }
    }

    /// Masks every constant that may end up in a value, numbers and times included.
    fn mask_all(&self, expr: &mut Expr, mask: Mask) {
        match &expr.kind {
            Kind::Constant(Constant::Null) => {}
            Kind::Scalar(_) => self.mask(expr, None),
            _ if expr.is_condition() => self.mask(expr, None),
            _ if !reads_column(expr) => self.hide(expr, mask),
            _ => expr.kind.children_mut().for_each(|child| self.mask_all(child, mask)),
        }
    }

    /// Masks an operand and those that it is compared with. A quoted literal takes the type of the other side.
    fn mask_compared(&self, subject: &mut Expr, others: &mut [Expr]) {
        let is_quoted = |expr: &Expr| matches!(expr.kind, Kind::Constant(Constant::Text(_)));
        let subject_type = others.iter().any(is_quoted).then(|| self.type_of(subject)).flatten();
        let others_type =
            is_quoted(subject).then(|| all_equal(others.iter().map(|other| self.type_of(other)))).flatten().flatten();
        self.mask(subject, others_type.as_ref());
        for other in others {
            self.mask(other, subject_type.as_ref());
        }
    }

    fn type_of(&self, expr: &Expr) -> Option<Type> {
        match &expr.kind {
            Kind::Cast(_, ty) | Kind::TryCast(_, ty) => Some((**ty).clone()),
            Kind::Name(_) | Kind::Field(..) => self.field(expr).map(|field| field.ty.clone()),
            // Without the table's name a dotted one could be misread, so an expression that has one gets no type.
            Kind::Call(..) | Kind::Case(_)
                if !expr.contains(&|kind| matches!(kind, Kind::Name(parts) if parts.len() > 1)) =>
            {
                let (table, clock) =
                    (&TableName::new(Vec::<String>::new(), ""), Clock { now: Default::default(), zone: Zone::UTC });
                let context = Context { table, schema: self.schema, clock, answers: &Answers::default() };
                bind::bind_value(expr, context, None).ok().map(|value| value.ty().clone())
            }
            _ => None,
        }
    }

    fn field(&self, expr: &Expr) -> Option<&'a Field> {
        match &expr.kind {
            // The table's name is not known here, so a dotted name counts only if it can be read in just one way.
            Kind::Name(parts) => all_equal((0..parts.len()).filter_map(|skipped| {
                let column = self.columns.find(&parts[skipped])?;
                parts[skipped + 1..].iter().try_fold(column, |parent, name| field_of(parent, name).ok())
            })),
            Kind::Field(parent, name) => field_of(self.field(parent)?, name).ok(),
            _ => None,
        }
    }
}

fn reads_column(expr: &Expr) -> bool {
    expr.contains(&|kind| matches!(kind, Kind::Name(_)))
}

/// None for a constant that stays readable.
fn mask_of_constant(constant: &Constant, read_as: Option<&Type>) -> Option<Mask> {
    match (constant, read_as) {
        (Constant::Text(text), Some(ty)) => match mask_of_type(ty) {
            None if !ty.is_nested() && Value::parse(text, ty, Zone::UTC).is_ok() => None,
            mask => Some(mask.unwrap_or(Mask::Text)),
        },
        (Constant::Text(_) | Constant::Varchar(_), _) => Some(Mask::Text),
        (Constant::Blob(_), _) => Some(Mask::Blob),
        (Constant::Uuid(_), _) => Some(Mask::Uuid),
        _ => None,
    }
}

fn mask_of_type(ty: &Type) -> Option<Mask> {
    match ty {
        Type::Varchar | Type::Json => Some(Mask::Text),
        Type::Blob | Type::Fixed(_) => Some(Mask::Blob),
        Type::Uuid => Some(Mask::Uuid),
        _ => ty.children().into_iter().find_map(|child| mask_of_type(&child.ty)),
    }
}

/// The first item, if there is one and every other equals it.
fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
