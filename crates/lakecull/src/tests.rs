//! What a change does when its runner misbehaves.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::StreamExt;
use lakecull_exec::ops::{Job, OnRows, Options, Runner, Task, TaskOutput, TaskResults};
use lakecull_storage::Uploads;

use crate::{Input, Lake, Predicate, TableDefinition};

/// Scans two files, and then answers under the indexes that it holds.
#[derive(Debug)]
struct Garbling(&'static [usize]);

impl Runner for Garbling {
    fn run<'a>(
        &'a self,
        job: Job,
        tasks: Vec<Task>,
        uploads: &'a Uploads,
        on_rows: OnRows<'a>,
    ) -> TaskResults<'a, TaskOutput> {
        let answers = job.run(tasks, uploads, on_rows).zip(futures::stream::iter(self.0));
        answers.map(|(answer, &index)| Ok((index, answer?.1))).boxed()
    }
}

#[tokio::test]
async fn a_missing_second_or_stray_answer_is_an_error_and_never_no_match() {
    let folder = tempfile::tempdir().unwrap();
    let address = format!("ducklake:sqlite:{}", folder.path().join("lake.sqlite").display());
    let lake = Lake::builder(address).create(true).open().await.unwrap();
    let rows =
        RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..100)) as ArrayRef)]).unwrap();
    let table = lake.create_table("t", TableDefinition::new(&rows.schema()).unwrap()).await.unwrap();
    for _ in 0..2 {
        table.append(Input::batches([rows.clone()])).await.unwrap();
    }
    for (indexes, complaint) in [(&[][..], "no answer"), (&[0], "no answer"), (&[0, 0], "two"), (&[0, 2], "not given")]
    {
        let mut options = Options::default();
        options.runner = Some(Arc::new(Garbling(indexes)));
        let error = table.engine.delete(&table.name, Predicate::parse("id = 7").unwrap(), options).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
        assert_eq!((table.scan().count().await.unwrap(), table.check().await.unwrap().len()), (200, 0));
    }
}
