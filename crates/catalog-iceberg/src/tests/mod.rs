//! The catalog against SQLite and a local folder. No data or delete file exists: the catalog never opens one.

mod codecs;
mod commits;
mod expiry;
mod loads;
mod moves;
mod outcomes;
mod rewrites;
mod upkeep;

use std::collections::BTreeSet;
use std::sync::Arc;

use lakecull_core::partition::PartitionRequest;
use lakecull_core::predicate::{Clock, Predicate};
use lakecull_core::*;
use lakecull_sql::{IfMissing, Pool};
use lakecull_storage::Storage;
use serde_json::Value as Json;
use tempfile::TempDir;
use uuid::Uuid;

use crate::load::{TableNotes, notes};
use crate::metadata::{Metadata, Summary};
use crate::{IcebergCatalog, Options};

/// The table `n.t (p INTEGER, x BIGINT)`, partitioned by `p`.
struct Lake {
    catalog: IcebergCatalog,
    pool: Pool,
    name: TableName,
    folder: TempDir,
}

type Change = (Expectations, ChangeSet);

impl Lake {
    async fn new(version: u8) -> Self {
        let folder = TempDir::new().unwrap();
        let address = format!("sqlite:{}/catalog.db", folder.path().display());
        let pool = Pool::new(lakecull_catalog_sqlite::connector(&address).unwrap(), IfMissing::Create).unwrap();
        let mut options = Options::default();
        options.set("format-version", &version.to_string()).unwrap();
        options.set("property.commit.retry.min-wait-ms", "1").unwrap();
        let catalog = IcebergCatalog::sql(pool.clone(), Storage::default(), options);
        let lake = Self { catalog, pool, name: TableName::new(["n"], "t"), folder };
        assert!(lake.catalog.create_table(&lake.definition("n.t")).await.unwrap());
        lake
    }

    fn definition(&self, name: &str) -> NewTable {
        let fields = vec![Field::new(FieldId(0), "p", Type::Int32), Field::new(FieldId(0), "x", Type::Int64)];
        NewTable {
            name: name.parse().unwrap(),
            schema: Schema { fields },
            partition_by: PartitionRequest::parse_list("p").unwrap(),
            data_path: Some(self.folder.path().display().to_string()),
        }
    }

    async fn try_load(&self, name: &str, condition: &str) -> Result<Arc<TableState>> {
        let clock = Clock { now: chrono::DateTime::UNIX_EPOCH, zone: Zone::UTC };
        let filter = |schema: &Schema| {
            let predicate = Predicate::parse(condition)?.bind(&self.name, schema, clock)?;
            Ok(Selection { predicate, ..Selection::nothing() })
        };
        self.catalog.load(LoadRequest { table: &name.parse()?, snapshot: None, filter: &filter }).await.map(Arc::new)
    }

    async fn load(&self, condition: &str) -> Arc<TableState> {
        self.try_load("n.t", condition).await.unwrap()
    }

    async fn metadata(&self) -> Arc<Metadata> {
        self.catalog.registry.load(&self.name, None).await.unwrap().unwrap()
    }

    async fn summary(&self) -> Summary {
        self.metadata().await.ancestry().next().unwrap().summary()
    }

    async fn manifests(&self) -> Vec<Arc<str>> {
        let state = self.load("false").await;
        notes::<TableNotes>(&state.payload).unwrap().manifests.iter().map(|one| Arc::clone(&one.path)).collect()
    }

    /// Adds a file of ten rows for each partition.
    async fn appending(&self, partitions: &[i128]) -> Change {
        let base = self.load("false").await;
        let file = |partition: &i128| NewDataFile {
            stored: stored(&base, "parquet"),
            record_count: 10,
            partition: vec![Value::Integer(*partition)],
            columns: vec![WrittenColumn {
                field: FieldId(2),
                size: 80,
                values: 10,
                nulls: 0,
                nans: 0,
                min: Some(Value::Integer(0)),
                max: Some(Value::Integer(9)),
            }],
            lineage: Lineage::Fresh,
            sort_order: None,
        };
        let changes = ChangeSet { added: partitions.iter().map(file).collect(), ..no_change(Operation::Append) };
        (Expectations { adds_rows: true, ..Expectations::new(base) }, changes)
    }

    async fn dropping(&self, condition: &str) -> Change {
        self.deleting(condition, |_, file| FileChange::Retire { file, folded: None }).await
    }

    /// Gives each file that may match a delete file of `count` positions.
    async fn masking(&self, condition: &str, count: u64) -> Change {
        self.deleting(condition, |base, file| {
            let carried = file.deletes.iter().filter(|old| old.carry == Carry::Always);
            let with = WrittenDelete {
                stored: stored(base, "deletes"),
                count,
                blob: (base.layout.deletes == DeleteEncoding::Vector).then_some(4..46),
                absorbs: carried.map(|old| old.id.clone()).collect(),
                dates: None,
            };
            FileChange::Mask { file, with }
        })
        .await
    }

    async fn deleting(&self, condition: &str, change: impl Fn(&TableState, Arc<DataFile>) -> FileChange) -> Change {
        let base = self.load(condition).await;
        assert!(!base.files.is_empty());
        let files = base.files.iter().map(|file| change(&base, Arc::clone(file))).collect();
        let changes = ChangeSet { files, ..no_change(Operation::Delete) };
        (Expectations { files: base.files.clone(), ..Expectations::new(base) }, changes)
    }

    async fn append(&self, partitions: &[i128]) -> SnapshotId {
        self.commit(&self.appending(partitions).await).await.unwrap()
    }

    async fn stage(&self, (expects, changes): &Change) -> Result<Box<dyn PendingCommit>> {
        let Begun::Claimed(mut pending) = self.catalog.begin(expects).await? else { panic!("already committed") };
        pending.stage(expects, changes).await?;
        Ok(pending)
    }

    async fn commit(&self, change: &Change) -> Result<SnapshotId> {
        let pending = self.stage(change).await?;
        let snapshot = pending.snapshot();
        pending.commit().await.map(|()| snapshot)
    }

    /// Commits an edit of the metadata, as another engine would.
    async fn edit(&self, edit: impl FnOnce(&mut Json)) {
        let mut document = self.document().await;
        edit(&mut document);
        let path = format!("{}/n/t/metadata/00099-{}.metadata.json", self.folder.path().display(), Uuid::new_v4());
        std::fs::write(&path, document.to_string()).unwrap();
        self.sql(&format!("UPDATE iceberg_tables SET metadata_location = 'file://{path}'")).await;
    }

    async fn set(&self, properties: &[(&str, &str)]) {
        self.edit(|table| properties.iter().for_each(|(key, value)| table["properties"][key] = (*value).into())).await;
    }

    async fn document(&self) -> Json {
        serde_json::from_slice(&self.catalog.storage.read(&self.metadata().await.location).await.unwrap()).unwrap()
    }

    async fn sql(&self, statement: &str) {
        self.pool.session().await.unwrap().query(statement).await.unwrap();
    }

    fn files(&self) -> BTreeSet<String> {
        let listing = std::fs::read_dir(self.folder.path().join("n/t/metadata")).unwrap();
        listing.map(|entry| format!("file://{}", entry.unwrap().path().display())).collect()
    }

    /// Fails unless the metadata folder holds exactly what the table's history names.
    async fn assert_no_orphans(&self) {
        let known = self.catalog.inventory(&*self.load("false").await).await.unwrap().known;
        let named: BTreeSet<String> = known.into_iter().filter(|file| file.contains("/n/t/metadata/")).collect();
        assert_eq!(self.files(), named);
    }
}

fn stored(table: &TableState, extension: &str) -> StoredFile {
    StoredFile {
        location: format!("{}{}.{extension}", table.layout.folder, Uuid::new_v4()),
        size: 100,
        footer_size: None,
        key: None,
    }
}

fn no_change(operation: Operation) -> ChangeSet {
    ChangeSet::new(CommitRecord::new(Uuid::new_v4(), operation))
}

#[track_caller]
fn conflict<T>(outcome: Result<T>) -> (ConflictReason, Option<SnapshotId>) {
    let error = outcome.map(drop).unwrap_err();
    let conflict = error.conflict().unwrap_or_else(|| panic!("{error}"));
    (conflict.reason(), conflict.winner())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}
