//! Bound predicates on their way to another process. Hash tables and sieves are left out, and built again there.

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::bound::{BoundPredicate, Node};
use super::key::Key;
use super::key_set::{KeyColumn, KeySet, KeySetBuilder};
use crate::Zone;

/// Fails if the predicate holds an [`OpaqueTest`](super::OpaqueTest).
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
        (self.columns(), self.zone(), KeysOf(self)).serialize(serializer)
    }
}

struct KeysOf<'a>(&'a KeySet);

impl Serialize for KeysOf<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut parts = serializer.serialize_seq(Some(self.0.len() * self.0.columns().len()))?;
        self.0.keys().try_for_each(|part| parts.serialize_element(&part))?;
        parts.end()
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (columns, zone, parts) = <(Vec<KeyColumn>, Zone, Vec<Key<'_>>)>::deserialize(deserializer)?;
        let width = columns.len();
        let mut keys = KeySetBuilder::new(columns, zone).map_err(de::Error::custom)?;
        for key in parts.chunks(width) {
            if key.len() != width || !keys.insert(key.iter().cloned()).map_err(de::Error::custom)? {
                return Err(de::Error::custom("a key is repeated or incomplete"));
            }
        }
        drop(parts);
        keys.finish().map_err(de::Error::custom)
    }
}
