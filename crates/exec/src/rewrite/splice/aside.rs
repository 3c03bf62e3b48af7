//! The files of the rows that a splice sets aside.
//!
//! DuckDB's change feed looks up when a row was deleted by its id within the file. So where two sources hold versions of
//! one row, a new file begins.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use lakecull_core::{NewDataFile, Result, Value};
use lakecull_storage::Uploads;
use roaring::RoaringTreemap;
use tokio::sync::mpsc;

use super::cutter::{self, Cutter, GroupQueue};
use super::{row_count, writer_stopped};
use crate::rewrite::GroupBudget;
use crate::write::{FileOptions, WriterConfig};

pub(super) struct Aside {
    config: Arc<WriterConfig>,
    budget: GroupBudget,
    /// None before the first row.
    cutter: Option<Cutter>,
    /// The ids of the rows that the cutter has had.
    row_ids: RoaringTreemap,
    queues: mpsc::Sender<GroupQueue>,
}

impl Aside {
    /// It, and the work of storing its rows, which ends once it has [finished](Self::finish).
    pub(super) fn new(
        config: Arc<WriterConfig>,
        budget: GroupBudget,
        partition: Vec<Value>,
        uploads: &Uploads,
    ) -> (Self, impl Future<Output = Result<Vec<NewDataFile>>>) {
        let (queues, mut waiting) = mpsc::channel(1);
        let aside = Self { config: Arc::clone(&config), budget, cutter: None, row_ids: RoaringTreemap::new(), queues };
        let stored = async move {
            let mut files = Vec::new();
            while let Some(queue) = waiting.recv().await {
                let (config, partition) = (Arc::clone(&config), partition.clone());
                files.extend(cutter::store(config, queue, partition, FileOptions::default(), uploads).await?);
            }
            Ok(files)
        };
        (aside, stored)
    }

    pub(super) async fn push_rows(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        if row_count(&columns) == 0 {
            return Ok(());
        }
        let ids = columns.get(self.config.table.fields.len()).and_then(|ids| ids.as_primitive_opt::<Int64Type>());
        let ids: RoaringTreemap = ids.into_iter().flatten().flatten().map(i64::cast_unsigned).collect();
        if !self.row_ids.is_disjoint(&ids) {
            self.end_file().await?;
        }
        self.row_ids |= ids;
        let cutter = match &mut self.cutter {
            Some(cutter) => cutter,
            None => {
                let (cutter, queue) = Cutter::new(Arc::clone(&self.config), self.budget.clone());
                self.queues.send(queue).await.map_err(|_| writer_stopped())?;
                self.cutter.insert(cutter)
            }
        };
        cutter.push_rows(columns).await
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        self.end_file().await
    }

    async fn end_file(&mut self) -> Result<()> {
        self.row_ids.clear();
        match self.cutter.take() {
            Some(mut cutter) => cutter.cut().await,
            None => Ok(()),
        }
    }
}
