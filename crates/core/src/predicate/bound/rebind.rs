//! A key set as text, and for the columns of another table.

use super::key_set::{KeyColumn, KeySet, KeySetBuilder};
use crate::predicate::keys::SortKey;
use crate::{Error, Result, Type, Value};

impl KeySet {
    /// The text of each value of each key. Floats and intervals, which have no one text, are left out.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let types = self.columns().iter().map(|column| &column.ty).cycle();
        self.flattened().zip(types).filter_map(|(key, ty)| key.to_value(ty)?.to_text(ty).ok())
    }

    /// The same keys for as many other columns, and for each its number in this set.
    ///
    /// A key that the new types cannot hold matches no row there, and is left out.
    pub fn for_columns(&self, columns: Vec<KeyColumn>) -> Result<(Self, Vec<u32>)> {
        let types: Vec<(Type, Type)> =
            self.columns().iter().zip(&columns).map(|(old, new)| (old.ty.clone(), new.ty.clone())).collect();
        let has_one_text = |ty: &Type| {
            use Type::{Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Uuid, Varchar};
            matches!(ty, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 | Varchar | Uuid)
        };
        if let Some((old, new)) =
            types.iter().find(|(old, new)| old != new && !(has_one_text(old) && has_one_text(new)))
        {
            return Err(Error::unsupported(format!(
                "keys of type {old} cannot be looked for in a column of type {new}"
            )));
        }
        let (mut builder, mut origins) = (KeySetBuilder::new(columns, self.zone())?, Vec::new());
        for number in (0..=u32::MAX).take(self.len()) {
            let parts = self.values().iter().zip(&types).map(|(column, (old, new))| {
                let key = column.stored.get(number);
                if old == new {
                    return Some(key);
                }
                let value = Value::parse(&key.to_value(old)?.to_text(old).ok()?, new, self.zone()).ok()?;
                Some(SortKey::of(&value).into_owned())
            });
            if let Some(key) = parts.collect::<Option<Vec<_>>>()
                && builder.insert(key.iter().cloned())?
            {
                origins.push(number);
            }
        }
        Ok((builder.finish()?, origins))
    }
}
