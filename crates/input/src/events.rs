//! An input as the events of a merge.
//!
//! An event differs from a new row in three ways: it may lack any column outside its key, it may have columns that the
//! table lacks if a rule reads them, and NOT NULL is not its concern, since it may be a delete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::TimeUnit;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakecull_core::predicate::{BoundPredicate, Columns};
use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Schema, Type, Value};
use lakecull_exec::source::{EventBatch, EventRequest, EventSource, EventStream, Fingerprint, RowRequest};

use crate::names::NameIndex;
use crate::part::Chunk;
use crate::target::Target;
use crate::{Input, defaults, schema};

/// The columns that every event needs a value in.
pub(crate) struct EventRules {
    /// The positions of the key's columns; none if they may be blank.
    key: Vec<usize>,
    order: Option<usize>,
}

/// The columns that events are read into, and the rules bound to them.
struct EventColumns {
    /// The table's columns, then those of the input that the rules read.
    schema: Schema,
    delete_when: BoundPredicate,
    order: Option<Field>,
}

#[async_trait]
impl EventSource for Input {
    async fn fingerprint(&mut self) -> Result<Fingerprint> {
        self.fingerprint_with(&[]).await
    }

    async fn events(mut self: Box<Self>, request: EventRequest) -> Result<EventStream> {
        let own = EventColumns::bind(&request, Vec::new());
        // Only then is the input read an extra time, for the types of its other columns.
        let columns = match own {
            Ok(own) => Ok(own),
            Err(_) => self.infer_schema().await.and_then(|input| EventColumns::with_extras(&request, input)),
        };
        match columns {
            Ok(columns) => columns.read(*self, request),
            Err(error) => {
                // A batch without rows is routine in a change feed, and shows no types.
                self.options.ignore_extra_columns = true;
                let plain = EventColumns {
                    schema: without_rules(&request.schema),
                    delete_when: BoundPredicate::never(),
                    order: None,
                };
                let mut events = plain.read(*self, request)?;
                match events.batches.next().await {
                    None => Ok(EventStream { batches: stream::empty().boxed(), ..events }),
                    Some(_) => Err(error),
                }
            }
        }
    }
}

impl EventColumns {
    fn bind(request: &EventRequest, extras: Vec<Field>) -> Result<Self> {
        let mut schema = without_rules(&request.schema);
        schema.fields.extend(extras);
        let delete_when = match &request.rules.delete_when {
            Some(condition) => condition
                .bind(&request.table, &schema, request.clock)
                .map_err(|error| error.context("`Merge::delete_when`"))?,
            None => BoundPredicate::never(),
        };
        let order = request.rules.order_by.as_ref().map(|name| schema.column(name)).transpose();
        let order = order.map_err(|error| error.context("`Merge::order_by`"))?.cloned();
        Ok(Self { schema, delete_when, order })
    }

    /// Adds those of the input's own columns that a rule reads. Any other is then refused as unknown.
    fn with_extras(request: &EventRequest, input: Schema) -> Result<Self> {
        let names = NameIndex::new(&request.schema.fields);
        let mut extras: Vec<Field> =
            input.fields.into_iter().filter(|field| names.any(&field.name).is_none()).collect();
        let (mut unnumbered, mut id): (Vec<&mut Field>, _) =
            (extras.iter_mut().collect(), greatest_id(&request.schema.fields.iter().collect::<Vec<_>>()));
        while let Some(field) = unnumbered.pop() {
            id = id.saturating_add(1);
            field.id = FieldId(id);
            unnumbered.extend(schema::children_mut(&mut field.ty));
        }
        let all = match Self::bind(request, extras.clone()) {
            Ok(all) => all,
            Err(error) => Self::with_one_retyped(request, &extras).ok_or(error)?,
        };
        let (read, mut extras) = (all.read_by_rules()?, all.schema.fields[request.schema.fields.len()..].to_vec());
        extras.retain(|field| read.contains(&field.id));
        Self::bind(request, extras)
    }

    /// One batch's values can suggest another type than the condition needs: a column may be empty, or all digits.
    /// Reading still refuses any value that the new type cannot hold.
    fn with_one_retyped(request: &EventRequest, extras: &[Field]) -> Option<Self> {
        let types = [Type::Boolean, Type::Int64, Type::TimestampTz(TimeUnit::Microsecond), Type::Varchar];
        let mut candidates = (0..extras.len()).flat_map(|at| types.iter().map(move |ty| (at, ty)));
        candidates.find_map(|(at, ty)| {
            let mut extras = extras.to_vec();
            extras[at].ty = ty.clone();
            let id = extras[at].id;
            Self::bind(request, extras).ok().filter(|bound| bound.order.as_ref().is_none_or(|order| order.id != id))
        })
    }

    /// The top-level columns that the rules read.
    fn read_by_rules(&self) -> Result<Vec<FieldId>> {
        let mut read = self.schema.columns_holding(self.delete_when.columns())?;
        read.extend(self.order.iter().map(|order| order.id));
        Ok(read)
    }

    fn read(self, input: Input, request: EventRequest) -> Result<EventStream> {
        let read_by_rules = self.read_by_rules()?;
        let Self { schema, delete_when, order } = self;
        let (schema, width) = (Arc::new(schema), request.schema.fields.len());
        let position = |id: &FieldId| schema.fields.iter().position(|field| field.id == *id);
        let order_at = order.as_ref().and_then(|order| position(&order.id));
        let key = request.key_columns.iter().filter(|_| !request.match_nulls).filter_map(position).collect();
        if delete_when.uses_zone() {
            request.notes.note_zone();
        }
        let rows = RowRequest {
            schema: Arc::clone(&schema),
            clock: request.clock,
            key_columns: request.key_columns.clone(),
            partition_columns: Vec::new(),
            // A struct is replaced whole, so it must have all of its fields.
            replaces_rows: true,
            allow_empty: true,
            notes: request.notes.clone(),
        };
        let chunks = input.origin.chunks(Target::for_events(rows, EventRules { key, order: order_at }, input.options));

        let watched = read_by_rules.iter().filter_map(position).map(|at| (at, AtomicBool::new(false)));
        let watched: Arc<[(usize, AtomicBool)]> = watched.collect();
        let any_rows = Arc::new(AtomicBool::new(false));
        let end = confirm_given(Arc::clone(&schema), Arc::clone(&watched), Arc::clone(&any_rows));
        let arrow = schema.to_arrow(&schema.column_ids())?;
        let event_batch = move |Chunk { mut columns, mut given, .. }| {
            any_rows.store(true, Ordering::Relaxed);
            for (at, is_given) in watched.iter() {
                is_given.fetch_or(given[*at].count_set_bits() > 0, Ordering::Relaxed);
            }
            let batch = RecordBatch::try_new(Arc::clone(&arrow), columns.clone())?;
            let deletes = delete_when.evaluate(&Columns::from_batch(&schema, &batch, delete_when.columns())?)?;
            // The table's column keeps its value where a row lacks it, so the condition must not take it for NULL.
            let decides_blindly = |at: &usize| *at < width && (&deletes & &!&given[*at]).count_set_bits() > 0;
            if let Some(at) = watched.iter().map(|(at, _)| *at).find(decides_blindly) {
                return Err(Error::invalid(format!(
                    "`Merge::delete_when` reads column \"{}\", and is TRUE for a row of the input that lacks it; give \
                     the column in every row, with null if that is meant",
                    schema.fields[at].name
                )));
            }
            let order = order_at.map(|at| Arc::clone(&columns[at]));
            columns.truncate(width);
            given.truncate(width);
            Ok(EventBatch { columns, given, deletes, order })
        };
        let chunks = chunks.try_filter(|chunk| {
            future::ready(chunk.given.first().is_some_and(|rows: &BooleanBuffer| !rows.is_empty()))
        });
        let batches = chunks.and_then(move |chunk| future::ready(event_batch(chunk)));
        let batches = batches.chain(stream::once(end).filter_map(|end| future::ready(end.err().map(Err))));
        Ok(EventStream { batches: batches.boxed(), order, defaults: defaults::column })
    }
}

/// A condition on a column that the input never gives would be NULL for every row, and so turn deletes into updates.
async fn confirm_given(
    schema: Arc<Schema>,
    watched: Arc<[(usize, AtomicBool)]>,
    any_rows: Arc<AtomicBool>,
) -> Result<()> {
    let lacking = watched.iter().find(|(_, is_given)| !is_given.load(Ordering::Relaxed));
    match lacking.filter(|_| any_rows.load(Ordering::Relaxed)) {
        Some((at, _)) => Err(Error::invalid(format!(
            "`Merge::delete_when` reads the input, which has no column \"{}\"; add it there",
            schema.fields[*at].name
        ))),
        None => Ok(()),
    }
}

fn greatest_id(fields: &[&Field]) -> i32 {
    fields.iter().map(|field| field.id.0.max(greatest_id(&field.ty.children()))).max().unwrap_or(0)
}

/// The table's columns without NOT NULL and defaults, which apply only to the rows that a merge writes.
fn without_rules(table: &Schema) -> Schema {
    let plain =
        |field: &Field| Field { nullable: true, write_default: ColumnDefault::Value(Value::Null), ..field.clone() };
    Schema { fields: table.fields.iter().map(plain).collect() }
}

impl EventRules {
    /// The first row that lacks a value, and why it needs one.
    pub(crate) fn first_fault(&self, fields: &[Field], columns: &[ArrayRef]) -> Option<(usize, String)> {
        let first_null = |at: &usize| {
            let nulls = columns[*at].nulls().filter(|nulls| nulls.null_count() > 0)?;
            Some((nulls.iter().position(|is_valid| !is_valid)?, *at))
        };
        // Exports often write a missing text as "". Beside a part that has a value, it is an ordinary value.
        let first_empty = || {
            let texts = self.key.iter().map(|at| columns[*at].as_string_opt::<i32>()).collect::<Option<Vec<_>>>()?;
            let row = (0..texts.first()?.len()).find(|row| texts.iter().all(|text| text.value_length(*row) == 0))?;
            Some((row, self.key[0]))
        };
        if let Some((row, at)) = self.key.iter().filter_map(first_null).min().or_else(first_empty) {
            let why = format!(
                "there is no value in the key column \"{}\"; fill it in, or use `Change::match_nulls` if it is to match \
                 the stored rows that have none",
                fields[at].name
            );
            return Some((row, why));
        }
        let (row, at) = self.order.as_ref().and_then(first_null)?;
        Some((row, format!("there is no value in column \"{}\", which `Merge::order_by` names", fields[at].name)))
    }
}
