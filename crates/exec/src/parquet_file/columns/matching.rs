//! Which of a file's columns holds a field, at one level of nesting.

use lakecull_core::{ColumnLookup, Field, FieldId, NameMapping};

/// How the fields of one struct, or the table's own columns, are found.
#[derive(Clone, Copy, Debug)]
pub(super) enum Matching<'a> {
    Ids,
    Names(&'a [NameMapping]),
    Position,
    /// By name: the last resort for the members of a struct that has neither ids nor a mapping.
    SameName,
}

/// One of the columns to choose from: its name and its field id.
pub(super) type Candidate<'a> = (&'a str, Option<i32>);

impl<'a> Matching<'a> {
    pub(super) fn top_level(lookup: &'a ColumnLookup, file_has_ids: bool) -> Self {
        match lookup {
            ColumnLookup::Names(names) => Self::Names(names),
            _ if file_has_ids => Self::Ids,
            ColumnLookup::IdsElseNames(names) => Self::Names(names),
            ColumnLookup::IdsElsePosition => Self::Position,
        }
    }

    /// The index of the column that holds `field`, one of `siblings`, and the matching for what is nested in it.
    pub(super) fn find<'n>(
        self,
        field: &Field,
        siblings: &[Field],
        mut columns: impl Iterator<Item = Candidate<'n>> + Clone,
    ) -> Option<(usize, Self)> {
        match self {
            Self::Ids if columns.clone().any(|(_, id)| id.is_some()) => {
                columns.position(|(_, id)| id == Some(field.id.0)).map(|index| (index, Self::Ids))
            }
            Self::Ids | Self::SameName => {
                let exact = columns.clone().position(|(name, _)| name == field.name);
                let alike = || columns.position(|(name, _)| name.eq_ignore_ascii_case(&field.name));
                exact.or_else(alike).map(|index| (index, self))
            }
            Self::Names(names) => names.iter().filter(|entry| entry.field == field.id).find_map(|entry| {
                let index = columns.clone().position(|(name, _)| name == entry.name)?;
                Some((index, Self::Names(&entry.children)))
            }),
            Self::Position => {
                let index = siblings.iter().position(|sibling| sibling.id == field.id)?;
                columns.nth(index).map(|_| (index, Self::SameName))
            }
        }
    }

    /// The matching inside a list's element or a map's key or value. Those are known by their place, not their name.
    pub(super) fn inside(self, part: FieldId) -> Self {
        match self {
            Self::Names(names) => {
                let entry = names.iter().find(|entry| entry.field == part);
                entry.map_or(Self::SameName, |entry| Self::Names(&entry.children))
            }
            other => other,
        }
    }
}
