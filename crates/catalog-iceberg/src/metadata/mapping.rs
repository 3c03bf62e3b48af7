//! The name mapping as it was under an older schema. The metadata holds only the present one.

use lakecull_core::{ColumnLookup, FieldId, NameMapping, Result, Schema};

use super::Metadata;

impl Metadata {
    /// How fields were found in files while the table had this schema.
    ///
    /// When a field takes a name that another had, writers move the name to it in the mapping. Those moves are reversed.
    pub(crate) fn lookup_under(&self, schema_id: i32) -> Result<ColumnLookup> {
        Ok(match self.lookup()? {
            ColumnLookup::IdsElseNames(names) if schema_id != self.schema_id => {
                ColumnLookup::IdsElseNames(self.names_under(schema_id, None, &names).into())
            }
            present => present,
        })
    }

    /// `names` are those of the fields directly within `parent`, or of the columns.
    fn names_under(&self, schema_id: i32, parent: Option<FieldId>, names: &[NameMapping]) -> Vec<NameMapping> {
        let restore = |mapped: &NameMapping| {
            let holders = || {
                self.schemas
                    .iter()
                    .filter_map(|version| Some((version.id, named(&version.schema, parent, &mapped.name)?)))
            };
            let was_moved = holders().any(|(version, holder)| version > schema_id && holder == mapped.field);
            let earlier = holders().filter(|(version, _)| *version <= schema_id).max_by_key(|(version, _)| *version);
            let field = earlier.filter(|_| was_moved).map_or(mapped.field, |(_, holder)| holder);
            let children = &names.iter().find(|other| other.field == field).unwrap_or(mapped).children;
            NameMapping {
                name: mapped.name.clone(),
                field,
                children: self.names_under(schema_id, Some(field), children),
            }
        };
        names.iter().map(restore).collect()
    }
}

fn named(schema: &Schema, parent: Option<FieldId>, name: &str) -> Option<FieldId> {
    let siblings = match parent {
        Some(parent) => schema.field(parent).ok()?.ty.children(),
        None => schema.fields.iter().collect(),
    };
    siblings.into_iter().find(|field| field.name == name).map(|field| field.id)
}
