//! Describes single entries in the engine's terms, for a caller that walks manifests itself.

use std::sync::Arc;

use lakecull_core::partition::Transform;
use lakecull_core::{ColumnFacts, DataFile, Facts, Result, TableState, Value};

use super::deletes::DeleteIndex;
use super::{FileSelector, facts};
use crate::manifest::{Entry, ManifestFile, bound};
use crate::metadata::{Metadata, Spec};

/// Writers cut the bounds of strings to this many characters, unless the table says otherwise.
const USUAL_BOUND_LENGTH: usize = 16;

pub(crate) struct Describer {
    selector: FileSelector,
    no_deletes: DeleteIndex,
}

impl Describer {
    pub(crate) fn new(metadata: &Arc<Metadata>, state: &TableState) -> Result<Self> {
        Ok(Self { selector: FileSelector::new(metadata, state)?, no_deletes: DeleteIndex::new(Arc::clone(metadata)) })
    }

    /// Whether the entry's metrics and partition leave room for a row that matches.
    pub(crate) fn may_match(&self, spec: &Spec, entry: &mut Entry<'_>) -> Result<bool> {
        if self.selector.has_registered_files {
            entry.note_if_registered();
        }
        Ok(!self.selector.rules_out(&facts::of_file(&self.selector.columns, spec, entry)?))
    }

    /// Whether one of the entry's own bounds or partition values is a value that a matching row could have.
    pub(crate) fn shows_match(&self, spec: &Spec, entry: &Entry<'_>) -> Result<bool> {
        let columns = &self.selector.columns;
        let known = facts::of_file(columns, spec, entry)?;
        for column in columns {
            let metrics = entry.metrics(column.id)?;
            let bounds =
                [metrics.lower, metrics.upper].into_iter().filter_map(|bytes| bound::decode(bytes?, &column.ty));
            let partitions = spec.fields.iter().zip(&entry.partition.values).filter(|(field, value)| {
                field.source == column.id && field.transform == Transform::Identity && !value.is_null()
            });
            for value in bounds.chain(partitions.map(|(_, value)| value.clone())) {
                let mut facts = Facts::default();
                for other in columns.iter().filter(|other| other.id != column.id) {
                    facts.learn(other.id, known.column(other.id).clone());
                }
                facts.learn(column.id, values_starting_with(value));
                if !self.selector.rules_out(&facts) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether the manifest is partitioned by a column of the predicate, and its summary leaves room for a match.
    pub(crate) fn summary_may_match(&self, spec: &Spec, manifest: &ManifestFile) -> Result<bool> {
        let is_tested = |id| self.selector.columns.iter().any(|column| column.id == id);
        Ok(spec.fields.iter().any(|field| is_tested(field.source)) && self.selector.may_match(manifest)?)
    }

    /// A data file without its deletes. Call [`may_match`](Self::may_match) on the entry first.
    pub(crate) fn data_file(&self, spec: &Spec, entry: Entry<'_>) -> Result<DataFile> {
        let columns = &self.selector.columns;
        let facts = facts::fit_for_deleting(facts::of_file(columns, spec, &entry)?, columns, &entry)?;
        self.selector.file(0, spec, entry, facts, &self.no_deletes)
    }
}

/// The value itself; or, for a bound that may have been cut short, every value that it may have been cut from.
fn values_starting_with(value: Value) -> ColumnFacts {
    let max = match &value {
        Value::Bytes(start) if start.len() >= USUAL_BOUND_LENGTH => {
            Value::Bytes([start, char::MAX.to_string().as_bytes()].concat().into())
        }
        whole => whole.clone(),
    };
    ColumnFacts { min: Some(value), max: Some(max), may_have_null: false, may_have_nan: false, ..ColumnFacts::UNKNOWN }
}
