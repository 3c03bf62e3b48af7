//! What the catalog proves about the predicate's columns in each file.

use std::cmp::Ordering;

use lakecull_core::partition::Transform;
use lakecull_core::{ColumnDefault, ColumnFacts, Field, Result, Selection, Type, Value, Zone};
use lakecull_sql::{Row, Rows};

use super::bounds::BoundReader;
use super::definition::Definition;
use super::entry::Candidate;
use super::mapping::{Mappings, Source};
use crate::columns::needs_zone;
use crate::db::Db;
use crate::ids::Ids;
use crate::script::{Script, Slot};

/// Turns statistics and partition values into facts.
pub(super) struct FactReader<'a> {
    definition: &'a Definition,
    mappings: &'a Mappings,
    columns: Vec<PredicateColumn<'a>>,
}

/// One of the predicate's columns.
struct PredicateColumn<'a> {
    field: &'a Field,
    is_top_level: bool,
    never_retyped: bool,
    added_at: Option<i64>,
    bounds: BoundReader,
}

impl<'a> FactReader<'a> {
    pub(super) fn new(definition: &'a Definition, mappings: &'a Mappings, selection: &Selection) -> Result<Self> {
        let mut columns = Vec::new();
        for id in selection.predicate.columns() {
            let path = definition.schema.path(*id)?;
            let Some((field, above)) = path.split_last() else { continue };
            // Statistics below a list or a map describe elements, not rows.
            if above.iter().all(|parent| matches!(parent.ty, Type::Struct(_))) {
                let types = definition.columns.types_of(*id);
                columns.push(PredicateColumn {
                    field,
                    is_top_level: above.is_empty(),
                    never_retyped: types.len() == 1,
                    added_at: definition.columns.added_at(*id),
                    bounds: BoundReader::new(field.ty.clone(), types),
                });
            }
        }
        Ok(Self { definition, mappings, columns })
    }

    /// `places` are SQLite's `rowid`s among which the rows are, if those are known.
    pub(super) fn ask_statistics(
        &self,
        db: &Db,
        script: &mut Script,
        files: &Ids,
        places: Option<&Ids>,
    ) -> Option<Slot> {
        let columns: Ids = self.columns.iter().map(|column| column.field.id.0.into()).collect();
        (!columns.is_empty() && !files.is_empty()).then(|| {
            let (table, id) = (db.table("file_column_stats"), self.definition.table.id);
            let (columns, files) = (columns.covering("column_id"), files.covering("data_file_id"));
            let mut from = format!("{table} WHERE {columns} AND table_id = {id} AND {files}");
            from.extend(places.map(|places| format!(" AND {}", places.covering("rowid"))));
            script.add_bulk(db.dialect, "data_file_id, column_id, value_count, null_count, min_value, max_value", &from)
        })
    }

    /// `files` are in id order.
    pub(super) fn learn_statistics(&self, rows: &Rows, files: &mut [Candidate]) -> Result<()> {
        let width = self.columns.len();
        let mut has_row = vec![false; files.len().saturating_mul(width)];
        let mut last = 0;
        for row in rows.iter() {
            let (file_id, column_id) = (row.integer(0)?, row.integer(1)?);
            // Rows nearly always come in the files' order.
            let near = (last..=last + 1).find(|index| files.get(*index).is_some_and(|file| file.id == file_id));
            let file = near.map_or_else(|| files.binary_search_by_key(&file_id, |file| file.id), Ok);
            last = file.unwrap_or(last);
            let column = self.columns.binary_search_by_key(&column_id, |column| column.field.id.0.into());
            let (Ok(file), Ok(column)) = (file, column) else { continue };
            has_row[file * width + column] = true;
            let (file, column) = (&mut files[file], &self.columns[column]);
            if self.source(file, column)? == Source::File {
                file.facts.learn(column.field.id, column.facts(row, file));
            }
        }
        for (file, has_row) in files.iter_mut().zip(has_row.chunks(width.max(1))) {
            // A nested field is NULL under a NULL parent, whatever its default.
            for (column, has_row) in self.columns.iter().zip(has_row).filter(|(column, _)| column.is_top_level) {
                let absent = match self.source(file, column)? {
                    Source::File => file.mapping.is_none() && !has_row && column.added_at > Some(file.latest),
                    Source::Path => false,
                    Source::Nowhere => true,
                };
                if absent && let ColumnDefault::Value(value) = &column.field.initial_default {
                    file.facts.learn(column.field.id, ColumnFacts::constant(value));
                }
            }
        }
        Ok(())
    }

    fn source(&self, file: &Candidate, column: &PredicateColumn<'_>) -> Result<Source> {
        file.mapping.map_or(Ok(Source::File), |id| Ok(self.mappings.get(id)?.source(column.field.id)))
    }

    pub(super) fn ask_partition_values(&self, db: &Db, script: &mut Script, files: &Ids) -> Option<Slot> {
        let mut keys = self.definition.specs.values().flat_map(|spec| spec.values());
        let useful = keys.any(|key| {
            self.columns.iter().any(|column| column.field.id == key.source && column.can_use(&key.transform))
        });
        (useful && !files.is_empty()).then(|| {
            let (table, id) = (db.table("file_partition_value"), self.definition.table.id);
            let from = format!("{table} WHERE table_id = {id} AND {}", files.covering("data_file_id"));
            script.add_bulk(db.dialect, "data_file_id, partition_key_index, partition_value", &from)
        })
    }

    /// Reads a file's partition values under the spec that it was written with.
    pub(super) fn learn_partition<'r>(
        &self,
        spec: Option<i64>,
        values: impl Iterator<Item = Row<'r>>,
        file: &mut Candidate,
    ) -> Result<()> {
        // An imported file's values come from its path, which nothing has compared with its rows.
        let spec = spec.filter(|_| file.mapping.is_none()).and_then(|id| self.definition.specs.get(&id));
        let Some(spec) = spec else { return Ok(()) };
        for row in values {
            let Some(key) = spec.get(&row.integer(1)?) else { continue };
            let usable =
                |column: &&PredicateColumn<'_>| column.field.id == key.source && column.can_use(&key.transform);
            let Some(column) = self.columns.iter().find(usable) else { continue };
            let (Ok(text), Ok(ty)) = (row.optional_text(2), key.transform.result_type(&column.field.ty)) else {
                continue;
            };
            // NULL adds nothing to the statistics, and a writer may put it for a value that it cannot store.
            let Some(text) = text.filter(|text| !needs_zone(text, &ty)) else { continue };
            if let Ok(value) = Value::parse(text, &ty, Zone::UTC)
                && (key.transform != Transform::Identity || allows(file.facts.column(key.source), &value))
            {
                file.facts.learn(key.source, key.transform.source_facts(&value, &column.field.ty));
            }
        }
        Ok(())
    }
}

impl PredicateColumn<'_> {
    fn facts(&self, row: Row<'_>, file: &Candidate) -> ColumnFacts {
        let text = |column| row.optional_text(column).ok().flatten();
        let (min, max) = self.bounds.read(text(4), text(5), file.mapping.is_some());
        // The recorded NaN flag covers only the file's last row group, so NaN is never ruled out by it.
        let mut facts = ColumnFacts { min, max, ..ColumnFacts::UNKNOWN };
        if self.is_top_level
            && !matches!(self.field.ty, Type::Opaque(_) | Type::Interval | Type::TimeTz)
            && let (Ok(values), Ok(nulls)) = (row.count(2), row.count(3))
            && values.checked_add(nulls) == Some(file.record_count)
        {
            facts.may_have_null = nulls > 0;
            (facts.may_have_value, facts.may_have_nan) = (values > 0, values > 0);
        }
        facts
    }

    /// Whether values of this transform are sound, and can say more than bounds do. A change of type changes hashes.
    fn can_use(&self, transform: &Transform) -> bool {
        let ty = &self.field.ty;
        let bounds_fall_short = ty.is_float() || *ty == Type::Varchar;
        let informative =
            matches!(transform, Transform::Bucket(_)) || (*transform == Transform::Identity && bounds_fall_short);
        self.is_top_level && self.never_retyped && informative
    }
}

/// Whether statistics agree that every row could hold this value.
fn allows(facts: &ColumnFacts, value: &Value) -> bool {
    let beyond =
        |bound: &Option<Value>, side: Ordering| bound.as_ref().is_some_and(|at| value.compare(at) == Some(side));
    facts.may_have_value && !beyond(&facts.min, Ordering::Less) && !beyond(&facts.max, Ordering::Greater)
}
