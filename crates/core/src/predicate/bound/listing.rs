//! The keys of a set one by one, in the order in which they were added.

use super::key_set::{KeySet, KeySetBuilder};
use crate::predicate::keys::{SortKey, float_of_key};
use crate::{Error, Result, Type, Value};

impl KeySet {
    /// The place of each key, from zero.
    pub fn places(&self) -> impl Iterator<Item = u32> + use<> {
        (0..=u32::MAX).take(self.len())
    }

    /// What [`numbers`](Self::numbers) gives for the key at this place. For text keys that is the place itself.
    pub fn number_of(&self, place: u32) -> u32 {
        match self.values() {
            [only] if only.filter.is_exact() && !only.has_null() => {
                only.stored.get(place).as_integer().and_then(|key| only.filter.bit_of_member(key)).unwrap_or(place)
            }
            _ => place,
        }
    }

    /// Each value of the key at this place, as text that reads back as that value. NULL is empty.
    pub fn key_as_text(&self, place: u32) -> Result<Vec<String>> {
        let text = |(key, ty): (SortKey<'_>, &Type)| match key {
            SortKey::Null => Ok(String::new()),
            SortKey::Integer(key) if ty.is_float() => Value::Float(float_of_key(key)).to_text(ty),
            SortKey::Integer(key) if *ty == Type::Interval => interval_of_key(key)?.to_text(ty),
            SortKey::Integer(key) => Value::Integer(key).to_text(ty),
            SortKey::Bytes(key) => Value::Bytes((*key).into()).to_text(ty),
        };
        self.key(place).zip(self.values().iter().map(|column| &column.stored.ty)).map(text).collect()
    }

    pub(super) fn key(&self, place: u32) -> impl Iterator<Item = SortKey<'_>> + Clone {
        self.values().iter().map(move |column| column.stored.get(place))
    }

    /// A builder that has these keys, in their places.
    pub(super) fn to_builder(&self) -> Result<KeySetBuilder> {
        let mut builder = KeySetBuilder::new(self.columns().to_vec(), self.zone())?;
        builder.inputs = self.inputs().to_vec();
        self.places().try_for_each(|place| builder.insert(self.key(place)).map(drop))?;
        Ok(builder)
    }
}

/// An interval that has this [key](crate::predicate::keys::interval_key), whose parts each have a sign of their own.
fn interval_of_key(key: i128) -> Result<Value> {
    let months = (key + (1 << 63)) >> 64;
    let days = (key - (months << 64) + (1 << 39)) >> 40;
    let micros = key - (months << 64) - (days << 40);
    let parts = (i32::try_from(months), i32::try_from(days), i64::try_from(micros));
    let (Ok(months), Ok(days), Ok(micros)) = parts else {
        return Err(Error::unsupported("an interval is too long to print"));
    };
    Ok(Value::Interval { months, days, micros })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::predicate::keys::interval_key;

    #[test]
    fn an_interval_comes_back_from_its_key_whatever_its_signs() {
        for (months, days, micros) in [(0, 0, 0), (1, -1, 5), (-14, 29, -86_399_999_999), (0, 0, -1)] {
            assert_eq!(
                interval_of_key(interval_key(months, days, micros)).unwrap(),
                Value::Interval { months, days, micros }
            );
        }
    }
}
