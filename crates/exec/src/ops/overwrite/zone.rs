//! Whether UTC may stand in for a time zone that nobody has given.
//!
//! DuckDB takes the day of an instant in its session's zone, and records that zone nowhere. Replacing the days of the
//! wrong zone deletes rows of their neighbours. The catalog refuses a zone that the files contradict; this module
//! covers the tables whose files fit several.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lakecull_core::partition::{Period, Transform};
use lakecull_core::predicate::{Columns, KeyColumn};
use lakecull_core::{Error, ErrorKind, FieldId, Result, Schema, TableState, Type, Value, Zone, value};

use crate::ops::context::ChangeContext;

/// The whole hours east of UTC that zones span.
const WESTMOST: i32 = -12;
const EASTMOST: i32 = 14;

/// Why UTC is in doubt.
#[derive(Clone, Copy)]
pub(super) enum ZoneDoubt {
    /// The new rows fill fewer partitions in this zone, and the table's files allow it.
    InputFits(Zone),
    /// The table's files allow other zones too, so nothing says which partition an inlined row belongs to.
    NoEvidence,
}

impl ZoneDoubt {
    /// Fails if the doubt concerns rows that would be replaced.
    pub(super) fn refuse(
        self,
        table: &TableState,
        replaces_file_rows: bool,
        replaces_inlined_rows: bool,
    ) -> Result<()> {
        let reason = match self {
            Self::InputFits(zone) if replaces_file_rows || replaces_inlined_rows => {
                format!("the new rows fit {zone} better than UTC")
            }
            Self::NoEvidence if replaces_inlined_rows => "its files do not show that zone".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::invalid(format!(
            "the partitions of {} follow their writer's time zone, and {reason}; give it with `Change::time_zone`, \
             even if it is UTC",
            table.name
        )))
    }
}

/// Watches the instants that the new rows are partitioned by.
pub(super) struct InstantWatcher {
    field: FieldId,
    ty: Type,
    /// The calendar fields of the partition key, largest first.
    periods: Vec<Period>,
    /// The hours that the new rows touch, and one instant of each.
    hours: HashSet<[i64; 4]>,
    samples: Vec<Value>,
}

impl InstantWatcher {
    /// None if the partition key does not depend on a zone.
    pub(super) fn of(key: &[KeyColumn]) -> Option<Self> {
        let period = |column: &KeyColumn| match (&column.transform, &column.ty) {
            (Transform::Calendar(period), Type::TimestampTz(_)) => Some(*period),
            _ => None,
        };
        let first = key.iter().find(|column| period(column).is_some())?;
        let periods = key.iter().filter(|column| column.field == first.field).filter_map(period).collect();
        Some(Self { field: first.field, ty: first.ty.clone(), periods, hours: HashSet::new(), samples: Vec::new() })
    }

    pub(super) fn add(&mut self, schema: &Schema, batch: &RecordBatch) -> Result<()> {
        let columns = Columns::from_batch(schema, batch, &[self.field])?;
        let instants = columns.get(self.field)?;
        let field = |period| Transform::Calendar(period).apply(instants, &self.ty, Zone::UTC);
        let fields = [field(Period::Year)?, field(Period::Month)?, field(Period::Day)?, field(Period::Hour)?];
        let fields = fields.each_ref().map(|field| field.as_primitive::<Int64Type>());
        for row in (0..batch.num_rows()).filter(|row| fields[0].is_valid(*row)) {
            if self.hours.insert(fields.map(|field| field.value(row))) {
                self.samples.push(Value::from_array(instants, row)?);
            }
        }
        Ok(())
    }

    pub(super) async fn doubt(&self, context: &ChangeContext, table: &TableState) -> Result<Option<ZoneDoubt>> {
        let files_allow = async |zone| match context.engine.catalog.confirm_partition_zone(table, zone).await {
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let in_utc = self.partitions_in(Zone::UTC)?;
        for hours_east in WESTMOST..=EASTMOST {
            let zone = fixed_zone(hours_east)?;
            if self.partitions_in(zone)? < in_utc && files_allow(zone).await? {
                return Ok(Some(ZoneDoubt::InputFits(zone)));
            }
        }
        let allows_others = files_allow(fixed_zone(-1)?).await? || files_allow(fixed_zone(1)?).await?;
        Ok(allows_others.then_some(ZoneDoubt::NoEvidence))
    }

    /// How many periods the new rows fall in.
    fn partitions_in(&self, zone: Zone) -> Result<usize> {
        let instants = value::to_array(&self.samples, &self.ty)?;
        let mut keys = vec![Vec::new(); instants.len()];
        for period in &self.periods {
            let fields = Transform::Calendar(*period).apply(&instants, &self.ty, zone)?;
            keys.iter_mut().zip(fields.as_primitive::<Int64Type>()).for_each(|(key, field)| key.push(field));
        }
        Ok(keys.into_iter().collect::<HashSet<_>>().len())
    }
}

fn fixed_zone(hours_east: i32) -> Result<Zone> {
    format!("{hours_east:+03}:00").parse()
}
