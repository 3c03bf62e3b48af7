//! Hides the literals that may identify a person, before a condition goes into a table's history.

use crate::predicate::bind::field_of;
use crate::predicate::syntax::{Constant, Expr, Function, Kind, Mask};
use crate::predicate::unbound::Predicate;
use crate::schema::NameIndex;
use crate::{Field, Schema, Type, Value, Zone};

impl Predicate {
    /// The text that a table's history records: each text, blob and UUID literal shows as `<text>`, `<blob>` or
    /// `<uuid>`. A quoted literal stays only where the schema shows it to be a number, a boolean or a time.
    #[doc(hidden)]
    pub fn masked(&self, schema: &Schema) -> String {
        let mut copy = Expr::clone(&self.expr);
        Masker { columns: NameIndex::new(&schema.fields) }.mask(&mut copy, None);
        if copy.has_mask() { copy.to_string() } else { self.to_string() }
    }
}

struct Masker<'a> {
    columns: NameIndex<'a>,
}

impl<'a> Masker<'a> {
    /// `read_as` is the type that a quoted literal takes at this point of the tree, if that is known.
    fn mask(&self, expr: &mut Expr, read_as: Option<&Type>) {
        match &mut expr.kind {
            Kind::Constant(constant) => {
                if let Some(mask) = mask_of_constant(constant, read_as) {
                    *expr = Expr::new(Kind::Masked(mask));
                }
            }
            Kind::Cast(inner, ty) => match mask_of_type(ty) {
                // The digits in `123456789::VARCHAR` are text too.
                Some(mask) if !inner.contains(&|kind| matches!(kind, Kind::Name(_))) => {
                    *expr = Expr::new(Kind::Masked(mask));
                }
                _ => self.mask(inner, Some(ty)),
            },
            // The first argument names a unit or a time zone.
            Kind::Call(Function::DateTrunc | Function::Timezone, arguments) => {
                for argument in arguments.iter_mut().skip(1) {
                    self.mask(argument, None);
                }
            }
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
                for child in other.children_mut() {
                    self.mask(child, None);
                }
            }
        }
    }

    /// Masks an operand and those that it is compared with. A quoted literal takes the type of the other side.
    fn mask_compared(&self, subject: &mut Expr, others: &mut [Expr]) {
        let subject_type = self.type_of(subject);
        let others_type = all_equal(others.iter().map(|other| self.type_of(other))).flatten();
        self.mask(subject, others_type.as_ref());
        for other in others {
            self.mask(other, subject_type.as_ref());
        }
    }

    fn type_of(&self, expr: &Expr) -> Option<Type> {
        match &expr.kind {
            Kind::Cast(_, ty) => Some((**ty).clone()),
            Kind::Call(Function::Year, _) => Some(Type::Int64),
            _ => self.field(expr).map(|field| field.ty.clone()),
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
        _ => None,
    }
}

/// The first item, if there is one and every other equals it.
fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.all(|item| item == first).then_some(first)
}
