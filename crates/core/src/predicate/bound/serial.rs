//! Sends bound predicates to another process. Hash tables and bitmap filters are left out, and built again there.

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::key_set::{KeyColumn, KeySet, KeySetBuilder};
use super::term::BoundExpression;
use super::tree::{BoundPredicate, Node};
use crate::predicate::keys::SortKey;
use crate::{FieldId, Zone};

/// Fails if the predicate holds an [`OpaqueTest`](super::tree::OpaqueTest).
impl Serialize for BoundPredicate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.node(), self.uses_zone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for BoundPredicate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (node, uses_zone) = <(Node, bool)>::deserialize(deserializer)?;
        Ok(Self::of(node).using_zone(uses_zone))
    }
}

/// Each key keeps its number.
impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.columns(), self.inputs(), self.zone(), KeysOf(self)).serialize(serializer)
    }
}

struct KeysOf<'a>(&'a KeySet);

impl Serialize for KeysOf<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut values = serializer.serialize_seq(Some(self.0.len() * self.0.columns().len()))?;
        self.0.flattened().try_for_each(|value| values.serialize_element(&value))?;
        values.end()
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type Inputs = Vec<(FieldId, BoundExpression)>;
        let (columns, inputs, zone, values) =
            <(Vec<KeyColumn>, Inputs, Zone, Vec<SortKey<'_>>)>::deserialize(deserializer)?;
        let width = columns.len();
        let mut keys = KeySetBuilder::new(columns, zone).map_err(de::Error::custom)?;
        keys.inputs = inputs;
        for key in values.chunks(width) {
            if key.len() != width || !keys.insert(key.iter().cloned()).map_err(de::Error::custom)? {
                return Err(de::Error::custom("a key is repeated or incomplete"));
            }
        }
        drop(values);
        keys.finish().map_err(de::Error::custom)
    }
}
