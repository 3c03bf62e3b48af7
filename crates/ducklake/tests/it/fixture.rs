use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use lakecull_core::partition::PartitionRequest;
use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::*;
use lakecull_ducklake::{DuckLake, Options};
use lakecull_sql::{Cell, Connection, Connector, Dialect, ErrorClass, IfMissing, Pool, RowSink, SqlError};
use uuid::Uuid;

/// A lake with one table, `t`, whose id is 1.
pub(crate) struct Fixture {
    pub(crate) lake: DuckLake,
    pub(crate) wire: Arc<Wire>,
    pub(crate) connector: Arc<dyn Connector>,
    _folder: tempfile::TempDir,
}

impl Fixture {
    /// With one BIGINT column, `x`.
    pub(crate) async fn new() -> Self {
        Self::with(Type::Int64, "", Options::default()).await
    }

    pub(crate) async fn with(ty: Type, partition_by: &str, options: Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = format!("sqlite:{}/meta.sqlite", folder.path().display());
        let connector = lakecull_catalog_sqlite::connector(&address).unwrap();
        let wire = Arc::new(Wire::default());
        let tapped = Arc::new(Tapped { inner: Arc::clone(&connector), wire: Arc::clone(&wire) });
        let lake = DuckLake::create(tapped, Options { data_path: Some("/data".into()), ..options }).await.unwrap();
        let schema = Schema { fields: vec![Field::new(FieldId(0), "x", ty)] };
        let partition_by =
            if partition_by.is_empty() { Vec::new() } else { PartitionRequest::parse_list(partition_by).unwrap() };
        assert!(lake.create_table(&NewTable { name: table(), schema, partition_by, data_path: None }).await.unwrap());
        Self { lake, wire, connector, _folder: folder }
    }

    /// Runs statements, and shows the rows of the last with `|` between values.
    pub(crate) async fn sql(&self, script: &str) -> Vec<String> {
        let mut session = Pool::new(Arc::clone(&self.connector), IfMissing::Fail).unwrap().session().await.unwrap();
        let script: Vec<String> = script.split(';').map(str::to_owned).collect();
        let show = |cell: &Cell<'_>| match cell {
            Cell::Null => "-".to_owned(),
            Cell::Integer(number) => number.to_string(),
            Cell::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let mut rows = Vec::new();
        let mut collect = |_, cells: &[Cell<'_>]| rows.push(cells.iter().map(show).collect::<Vec<_>>().join("|"));
        session.stream(&script, &mut collect).await.unwrap();
        rows
    }

    /// Commits a snapshot as another writer would, with `$S` in the script standing for its id.
    pub(crate) async fn foreign(&self, tokens: &str, script: &str) -> i64 {
        let id = self.sql("SELECT MAX(snapshot_id) + 1 FROM ducklake_snapshot").await[0].parse().unwrap();
        self.sql(&format!(
            "INSERT INTO ducklake_snapshot SELECT {id}, snapshot_time, schema_version, next_catalog_id, next_file_id \
             FROM ducklake_snapshot WHERE snapshot_id = {id} - 1;
             INSERT INTO ducklake_snapshot_changes VALUES ({id}, '{tokens}', NULL, NULL, NULL); {}",
            script.replace("$S", &format!("{id}"))
        ))
        .await;
        id
    }

    pub(crate) async fn try_load(&self, condition: &str, at: Option<i64>) -> Result<Arc<TableState>> {
        let filter = |schema: &Schema| {
            let clock = Clock { now: chrono::DateTime::UNIX_EPOCH, zone: Zone::UTC };
            let predicate = Predicate::parse(condition)?.bind(&table(), schema, clock)?;
            Ok(Selection { predicate, output: Vec::new(), zone: Zone::UTC })
        };
        let request = LoadRequest { table: &table(), snapshot: at.map(SnapshotId::new), filter: &filter };
        self.lake.load(request).await.map(Arc::new)
    }

    pub(crate) async fn load(&self) -> Arc<TableState> {
        self.try_load("true", None).await.unwrap()
    }

    pub(crate) async fn claim(&self, expects: &Expectations) -> Result<Box<dyn PendingCommit>> {
        match self.lake.begin(expects).await? {
            Begun::Claimed(pending) => Ok(pending),
            Begun::AlreadyCommitted(earlier) => panic!("already committed: {earlier:?}"),
        }
    }

    pub(crate) async fn commit(&self, base: &Arc<TableState>, changes: ChangeSet) -> Result<i64> {
        let expects = expecting(base, &changes);
        let mut pending = self.claim(&expects).await?;
        let snapshot = pending.snapshot().get();
        pending.stage(&expects, &changes).await?;
        pending.commit().await.map(|()| snapshot)
    }

    pub(crate) async fn append(&self, added: Vec<NewDataFile>) -> i64 {
        self.commit(&self.load().await, ChangeSet { added, ..changing(Vec::new()) }).await.unwrap()
    }

    /// Gives the first file a delete file of this many positions, in place of any that it has.
    pub(crate) async fn mask(&self, count: u64) -> i64 {
        let state = self.load().await;
        self.commit(&state, masking(&state, 0, count)).await.unwrap()
    }

    /// Inlines a row of `x` for each of these values.
    pub(crate) async fn inline(&self, values: &[i64]) {
        let rows: Vec<String> = values.iter().map(|value| format!("({value}, $S, NULL, {value})")).collect();
        self.sql(
            "CREATE TABLE ducklake_inlined_data_1_1 (row_id BIGINT, begin_snapshot BIGINT, end_snapshot BIGINT, x BIGINT);
             INSERT INTO ducklake_inlined_data_tables VALUES (1, 'ducklake_inlined_data_1_1', 1)",
        )
        .await;
        self.foreign("inlined_insert:1", &format!("INSERT INTO ducklake_inlined_data_1_1 VALUES {}", rows.join(",")))
            .await;
    }

    /// Deletes a position of the first file in the catalog.
    pub(crate) async fn inline_delete(&self, position: u64) -> i64 {
        self.sql("CREATE TABLE IF NOT EXISTS ducklake_inlined_delete_1 (file_id BIGINT, row_id BIGINT, begin_snapshot BIGINT)")
            .await;
        self.foreign("inlined_delete:1", &format!("INSERT INTO ducklake_inlined_delete_1 VALUES (0, {position}, $S)"))
            .await
    }
}

pub(crate) fn table() -> TableName {
    "t".parse().unwrap()
}

fn stored() -> StoredFile {
    StoredFile {
        location: format!("/data/main/t/{}.parquet", Uuid::new_v4()),
        size: 100,
        footer_size: Some(50),
        key: None,
    }
}

/// A file of ten rows without NULLs.
pub(crate) fn file_of(min: Value, max: Value) -> NewDataFile {
    let column =
        WrittenColumn { field: FieldId(1), size: 1, values: 10, nulls: 0, nans: 0, min: Some(min), max: Some(max) };
    NewDataFile {
        stored: stored(),
        record_count: 10,
        partition: Vec::new(),
        columns: vec![column],
        lineage: Lineage::Fresh,
        sort_order: None,
    }
}

/// Files of 0 to 9, 10 to 19 and so on.
pub(crate) fn decades(count: i128) -> Vec<NewDataFile> {
    (0..count).map(|decade| file_of(Value::Integer(decade * 10), Value::Integer(decade * 10 + 9))).collect()
}

pub(crate) fn changing(files: Vec<FileChange>) -> ChangeSet {
    let record = CommitRecord::new(Uuid::new_v4(), Operation::Delete);
    ChangeSet { files, ..ChangeSet::new(record) }
}

/// A delete file that takes over these deletes, with its last position dated `latest`.
pub(crate) fn written<'a>(
    old: impl Iterator<Item = &'a ExistingDelete> + Clone,
    latest: SnapshotId,
    count: u64,
) -> WrittenDelete {
    let dates = old.clone().filter_map(|delete| delete.since).min().map(|earliest| earliest..=latest);
    WrittenDelete { stored: stored(), count, blob: None, absorbs: old.map(|delete| delete.id.clone()).collect(), dates }
}

pub(crate) fn masking(state: &TableState, file: usize, count: u64) -> ChangeSet {
    let file = Arc::clone(&state.files[file]);
    let carried = file.deletes.iter().filter(|delete| delete.carry == Carry::Always);
    let with = written(carried, state.next_snapshot.unwrap(), count);
    changing(vec![FileChange::Mask { file, with }])
}

pub(crate) fn retiring<'a>(files: impl IntoIterator<Item = &'a Arc<DataFile>>) -> ChangeSet {
    changing(files.into_iter().map(|file| FileChange::Retire { file: Arc::clone(file), folded: None }).collect())
}

pub(crate) fn expecting(base: &Arc<TableState>, changes: &ChangeSet) -> Expectations {
    Expectations::of(Arc::clone(base), changes, ReadSet::TouchedFiles)
}

/// Counts what goes to the database, and can cut the next COMMIT.
#[derive(Debug, Default)]
pub(crate) struct Wire {
    pub(crate) round_trips: AtomicUsize,
    pub(crate) longest_script: AtomicUsize,
    /// The bytes of text that have come back.
    pub(crate) received: AtomicUsize,
    pub(crate) cut: Mutex<Option<Cut>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cut {
    BeforeCommit,
    AfterCommit,
}

#[derive(Debug)]
struct Tapped<T> {
    inner: T,
    wire: Arc<Wire>,
}

#[async_trait]
impl Connector for Tapped<Arc<dyn Connector>> {
    fn dialect(&self) -> Dialect {
        self.inner.dialect()
    }

    fn address(&self) -> &str {
        self.inner.address()
    }

    async fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        Ok(Box::new(Tapped { inner: self.inner.connect(if_missing).await?, wire: Arc::clone(&self.wire) }))
    }
}

#[async_trait]
impl Connection for Tapped<Box<dyn Connection>> {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        self.wire.round_trips.fetch_add(1, Ordering::Relaxed);
        self.wire.longest_script.fetch_max(script.iter().map(String::len).sum(), Ordering::Relaxed);
        let cut = self.wire.cut.lock().unwrap().take_if(|_| script == ["COMMIT"]);
        let Some(cut) = cut else {
            let received = &self.wire.received;
            let mut counting = |statement: usize, cells: &[Cell<'_>]| {
                let length = |cell: &Cell<'_>| if let Cell::Bytes(bytes) = cell { bytes.len() } else { 0 };
                received.fetch_add(cells.iter().map(length).sum(), Ordering::Relaxed);
                sink(statement, cells);
            };
            return self.inner.run(script, &mut counting).await;
        };
        if cut == Cut::AfterCommit {
            self.inner.run(script, sink).await?;
        }
        Err(SqlError::new(ErrorClass::Lost, "the connection was cut"))
    }

    async fn close(self: Box<Self>) {
        self.inner.close().await;
    }
}
