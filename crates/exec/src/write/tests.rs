mod sorting;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Int64Type, TimeUnit};
use lakecull_core::partition::{PartitionField, PartitionSpec, Transform};
use lakecull_core::value::to_array;
use lakecull_core::{
    Codec, DeleteEncoding, Field, FieldId, Layout, ParquetFlavor, Payload, Schema, Selection, SortOrder, TableId,
    TableName, Type, Value, WrittenColumn,
};
use lakecull_storage::{Storage, Uploads};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Repetition, Type as Physical};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tempfile::TempDir;

use super::*;

const TIGHT: Limits =
    Limits { buffered_bytes: 16 << 10, row_group_bytes: 4 << 10, in_flight_bytes: 8 << 10, open_files: 2, ..LIMITS };

struct Fixture {
    folder: TempDir,
    table: TableState,
    uploads: Uploads,
    limits: Limits,
}

fn field(id: i32, name: &str, ty: Type) -> Field {
    Field::new(FieldId(id), name, ty)
}

fn required(field: Field) -> Field {
    Field { nullable: false, ..field }
}

impl Fixture {
    fn new(fields: Vec<Field>) -> Self {
        let folder = TempDir::new().unwrap();
        let layout = Layout {
            folder: format!("{}/", folder.path().display()),
            file_prefix: "data-".to_owned(),
            file_mark: None,
            landmarks: Vec::new(),
            partitioning: PartitionSpec::default(),
            partition_folders: true,
            sort_order: SortOrder::default(),
            target_file_size: 1 << 30,
            row_group_rows: 100,
            codec: Codec::Snappy,
            flavor: ParquetFlavor::DuckDb,
            is_encrypted: false,
            deletes: DeleteEncoding::DatedPositions,
            modes: None,
            lineage: Lineage::KeepsIds,
        };
        let table = TableState {
            name: TableName::new(["main"], "t"),
            id: TableId::Number(1),
            snapshot: None,
            next_snapshot: None,
            dated_through: None,
            keeps_history: true,
            schema: Arc::new(Schema { fields }),
            selection: Selection::nothing(),
            files: Vec::new(),
            files_skipped: 0,
            row_count: None,
            inlined: Vec::new(),
            layout,
            payload: Payload::default(),
        };
        Self { folder, table, uploads: Uploads::new(Storage::default()), limits: LIMITS }
    }

    fn of(ty: Type) -> Self {
        Self::new(vec![field(1, "x", ty)])
    }

    /// Two BIGINT columns, the first of which is the partition key.
    fn partitioned() -> Self {
        Self::new(vec![field(1, "x", Type::Int64), field(2, "n", Type::Int64)]).by_first_column()
    }

    fn by_first_column(mut self) -> Self {
        let key = PartitionField { source: FieldId(1), transform: Transform::Identity, name: "x".to_owned() };
        self.table.layout.partitioning.fields.push(key);
        self
    }

    fn batch(&self, columns: Vec<ArrayRef>) -> RecordBatch {
        RecordBatch::try_new(self.table.schema.to_arrow(&self.table.schema.column_ids()).unwrap(), columns).unwrap()
    }

    /// Rows of a [`partitioned`](Self::partitioned) table, numbered from 0.
    fn numbered(&self, keys: &[i64], batch_rows: usize) -> Vec<RecordBatch> {
        let numbers = Int64Array::from_iter_values((0..).take(keys.len()));
        let all = self.batch(vec![Arc::new(Int64Array::from(keys.to_vec())), Arc::new(numbers)]);
        (0..keys.len()).step_by(batch_rows).map(|at| all.slice(at, batch_rows.min(keys.len() - at))).collect()
    }

    fn values(&self, texts: &[&str]) -> Vec<Value> {
        let ty = &self.table.schema.fields[0].ty;
        let parse =
            |text: &&str| if *text == "NULL" { Value::Null } else { Value::parse(text, ty, Zone::UTC).unwrap() };
        texts.iter().map(parse).collect()
    }

    async fn write(&self, batches: Vec<RecordBatch>) -> Result<Vec<NewDataFile>> {
        let rows = stream::iter(batches).map(|batch| Ok(batch.columns().to_vec()));
        let config = Arc::new(WriterConfig::new(&self.table, Lineage::Fresh)?);
        write_within(self.limits, config, FileOptions::default(), Zone::UTC, Some(&self.uploads), rows.boxed()).await
    }

    async fn write_texts(&self, texts: &[&str]) -> Result<Vec<NewDataFile>> {
        let column = to_array(&self.values(texts), &self.table.schema.fields[0].ty).unwrap();
        self.write(vec![self.batch(vec![column])]).await
    }
}

fn footer(file: &NewDataFile) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(&file.stored.location).unwrap()).unwrap()
}

fn rows(file: &NewDataFile) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&file.stored.location).unwrap()).unwrap();
    let schema = Arc::clone(reader.schema());
    concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

fn integers(batch: &RecordBatch, column: usize) -> Vec<i64> {
    batch.column(column).as_primitive::<Int64Type>().values().to_vec()
}

fn counts(column: &WrittenColumn) -> (i32, u64, u64, u64) {
    (column.field.0, column.values, column.nulls, column.nans)
}

fn nested() -> Type {
    let list = Type::List(Box::new(required(field(5, "element", Type::Float64))));
    let map =
        Type::Map { key: Box::new(field(7, "key", Type::Varchar)), value: Box::new(field(8, "value", Type::Interval)) };
    Type::Struct(vec![required(field(3, "a", Type::Int32)), field(4, "l", list), field(6, "m", map)])
}

#[tokio::test]
async fn bounds_are_exact_in_every_type_and_across_row_groups() {
    let long = "z".repeat(300);
    let wide = "9".repeat(36) + ".99";
    let cases = [
        (Type::Boolean, ["false", "true", "true"]),
        (Type::Int8, ["-128", "0", "127"]),
        (Type::UInt8, ["0", "1", "255"]),
        (Type::UInt32, ["1", "2147483648", "4294967295"]),
        (Type::UInt64, ["1", "9223372036854775808", "18446744073709551615"]),
        (Type::Float32, ["0.0", "0.1", "inf"]),
        (Type::Float64, ["-1e300", "-1", "-0.0"]),
        (Type::Decimal { precision: 1, scale: 0 }, ["-9", "0", "9"]),
        (Type::Decimal { precision: 18, scale: 3 }, ["-1.001", "0", "999999999999999.999"]),
        (Type::Decimal { precision: 19, scale: 0 }, ["-9999999999999999999", "-1", "9999999999999999999"]),
        (Type::Decimal { precision: 38, scale: 2 }, ["-0.01", "1", &wide]),
        (Type::Date, ["-infinity", "0044-03-15 (BC)", "2024-01-01"]),
        (Type::TimeTz, ["00:00:00+00", "03:00:00+02", "24:00:00+00"]),
        (Type::Timestamp(TimeUnit::Second), ["1969-12-31 23:59:59", "2024-01-01", "infinity"]),
        (Type::Timestamp(TimeUnit::Nanosecond), ["1970-01-01", "2000-01-01", "2024-01-01 00:00:00.000000001"]),
        (Type::Varchar, ["", "a", &long]),
        (Type::Blob, [r"\x00", r"\x7F", r"\xFF"]),
        (Type::Uuid, ["0".repeat(32).leak(), "8".repeat(32).leak(), "f".repeat(32).leak()].map(|text| &*text)),
    ];
    for (ty, [least, middle, greatest]) in cases {
        let mut fixture = Fixture::of(ty.clone());
        fixture.table.layout.row_group_rows = 2;
        let files = fixture.write_texts(&["NULL", "NULL", greatest, middle, "NULL", least]).await.unwrap();
        let column = &files[0].columns[0];
        assert_eq!(counts(column), (1, 3, 3, 0), "{ty}");
        assert_eq!(
            [column.min.clone().unwrap(), column.max.clone().unwrap()],
            *fixture.values(&[least, greatest]),
            "{ty}"
        );
    }
}

#[tokio::test]
async fn a_row_group_with_nan_has_no_bounds_in_the_footer() {
    let mut fixture = Fixture::of(Type::Float64);
    fixture.table.layout.row_group_rows = 2;
    let files = fixture.write_texts(&["1", "nan", "2", "3", "nan", "NULL"]).await.unwrap();
    let column = &files[0].columns[0];
    assert_eq!(
        (counts(column), &column.min, &column.max),
        ((1, 5, 1, 2), &Some(Value::Float(1.0)), &Some(Value::Float(3.0)))
    );
    let footer = footer(&files[0]);
    let statistics = footer.row_groups().iter().map(|group| group.column(0).statistics().unwrap());
    let seen: Vec<_> = statistics.map(|of| (of.max_bytes_opt().is_some(), of.null_count_opt())).collect();
    assert_eq!(seen, [(false, Some(0)), (true, Some(0)), (false, Some(1))]);
}

#[tokio::test]
async fn nested_leaves_have_their_ids_and_counts_in_both_flavors() {
    for (flavor, marked) in
        [(ParquetFlavor::DuckDb, Repetition::OPTIONAL), (ParquetFlavor::Iceberg, Repetition::REQUIRED)]
    {
        let mut fixture = Fixture::of(nested());
        fixture.table.layout.flavor = flavor;
        let texts = ["{'a': 1, 'l': [1.5, nan], 'm': {k=1 month}}", "NULL", "{'a': -2, 'l': [], 'm': NULL}"];
        let files = fixture.write_texts(&texts).await.unwrap();
        let seen: Vec<_> = files[0].columns.iter().map(counts).collect();
        assert_eq!(seen, [(3, 2, 1, 0), (5, 2, 2, 1), (7, 1, 2, 0), (8, 1, 2, 0)]);
        assert_eq!(files[0].columns[0].min, Some(Value::Integer(-2)));

        let footer = footer(&files[0]);
        let schema = footer.file_metadata().schema_descr();
        let column = &schema.root_schema().get_fields()[0];
        let ids: Vec<i32> =
            [column].into_iter().chain(column.get_fields()).map(|node| node.get_basic_info().id()).collect();
        assert_eq!(ids, [1, 3, 4, 6]);
        let leaves = schema.columns().iter().map(|leaf| leaf.self_type().get_basic_info());
        let leaves: Vec<_> = leaves.map(|leaf| (leaf.id(), leaf.repetition())).collect();
        assert_eq!(leaves, [(3, marked), (5, marked), (7, Repetition::REQUIRED), (8, Repetition::OPTIONAL)]);
        let structs = rows(&files[0]);
        let first_field = structs.column(0).as_struct().column(0);
        assert_eq!(Value::from_array(first_field, 2).unwrap(), Value::Integer(-2));
    }
}

#[tokio::test]
async fn not_null_holds_at_any_depth() {
    let error = Fixture::new(vec![required(field(1, "x", Type::Int32))]).write_texts(&["1", "NULL"]).await.unwrap_err();
    assert_eq!(error.to_string(), "column \"x\" is NOT NULL, but a new row has NULL there");
    let error = Fixture::of(nested()).write_texts(&["{'a': 1, 'l': [NULL], 'm': NULL}"]).await.unwrap_err();
    assert!(error.to_string().starts_with("\"element\" in column \"x\" is NOT NULL"), "{error}");
}

#[tokio::test]
async fn an_interval_keeps_its_months_or_is_refused() {
    let mut fixture = Fixture::of(Type::Interval);
    fixture.table.layout.codec = Codec::Uncompressed;
    let files = fixture.write_texts(&["14 months 3 days 00:00:01.5"]).await.unwrap();
    let stored = [14_u32, 3, 1500].map(u32::to_le_bytes).concat();
    assert!(std::fs::read(&files[0].stored.location).unwrap().windows(12).any(|bytes| bytes == stored));
    assert_eq!(files[0].columns[0].min, None);
    for text in ["00:00:00.000001", "-1 day", "2000:00:00"] {
        let error = fixture.write_texts(&[text]).await.unwrap_err();
        assert!(error.to_string().contains(&format!("cannot store '{text}' exactly")), "{error}");
    }
}

#[tokio::test]
async fn times_that_duckdb_could_not_read_back_are_refused() {
    let fixture = Fixture::of(Type::Time(TimeUnit::Nanosecond));
    assert_eq!(fixture.write_texts(&["01:00:00"]).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(fixture.write_texts(&["NULL"]).await.unwrap()[0].record_count, 1);
}

#[tokio::test]
async fn seconds_are_stored_as_microseconds_and_decimals_by_their_precision() {
    let fixture = Fixture::of(Type::Timestamp(TimeUnit::Second));
    let files = fixture.write_texts(&["1970-01-01 00:00:02"]).await.unwrap();
    assert_eq!(Value::from_array(rows(&files[0]).column(0), 0).unwrap(), Value::Integer(2_000_000));
    for (precision, physical) in [(9, Physical::INT32), (18, Physical::INT64), (19, Physical::FIXED_LEN_BYTE_ARRAY)] {
        let fixture = Fixture::of(Type::Decimal { precision, scale: 1 });
        let files = fixture.write_texts(&["-1.5"]).await.unwrap();
        assert_eq!(footer(&files[0]).row_group(0).column(0).column_type(), physical);
    }
    for precision in 1..=38 {
        let fixture = Fixture::of(Type::Decimal { precision, scale: 0 });
        let least = format!("-{}", "9".repeat(precision.into()));
        let files = fixture.write_texts(&[&least]).await.unwrap();
        assert_eq!([Value::from_array(rows(&files[0]).column(0), 0).unwrap()], *fixture.values(&[&least]));
    }
}

#[tokio::test]
async fn any_partition_value_makes_one_safe_folder() {
    let mut fixture = Fixture::of(Type::Varchar).by_first_column();
    fixture.table.layout.flavor = ParquetFlavor::Iceberg;
    let long = "é".repeat(5000);
    let texts = ["../../up", "..", "", "NULL", "a b%2F\0", &long];
    let files = fixture.write_texts(&texts).await.unwrap();
    let folder = |file: &NewDataFile| {
        let folder = Path::new(&file.stored.location).parent().unwrap();
        assert_eq!(folder.parent(), Some(fixture.folder.path()));
        folder.file_name().unwrap().to_str().unwrap().to_owned()
    };
    let shortened = format!("x={}", "%C3%A9".repeat(16));
    let expected = ["x=..%2F..%2Fup", "x=.%2E", "x=", "x=__HIVE_DEFAULT_PARTITION__", "x=a%20b%252F%00", &shortened];
    assert_eq!(files.iter().map(folder).collect::<Vec<_>>(), expected);
    assert_eq!(files.iter().map(|file| file.partition[0].clone()).collect::<Vec<_>>(), fixture.values(&texts));
    assert!(files.iter().all(|file| rows(file).num_rows() == 1));
}

#[tokio::test]
async fn files_follow_the_layout_and_know_their_sizes() {
    let mut fixture = Fixture::partitioned();
    fixture.table.layout.target_file_size = 2000;
    fixture.table.layout.codec = Codec::Uncompressed;
    let files = fixture.write(fixture.numbered(&[7; 1000], 64)).await.unwrap();
    assert_eq!(files.iter().map(|file| file.record_count).collect::<Vec<_>>(), [300, 300, 300, 100]);
    for file in &files {
        let bytes = std::fs::read(&file.stored.location).unwrap();
        assert_eq!(file.stored.size, bytes.len() as u64);
        assert_eq!(file.stored.footer_size.unwrap().to_le_bytes(), bytes[bytes.len() - 8..][..4]);
        let groups = footer(file).row_groups().to_vec();
        assert!(groups.iter().all(|group| group.num_rows() == 100));
        assert_eq!(groups[0].column(1).compression(), Compression::UNCOMPRESSED);
    }
}

#[tokio::test]
async fn in_any_order_each_partition_keeps_its_rows_in_at_most_two_files() {
    let mut random = fastrand::Rng::with_seed(7);
    let orders: [Vec<i64>; 5] = [
        (0..6000).map(|row| row / 500).collect(),
        (0..6000).map(|row| row % 12).collect(),
        (0..6000).map(|row| row / 150 % 12).collect(),
        (0..6000).map(|_| random.i64(0..12)).collect(),
        (0..6000).map(|_| if random.u8(..) > 20 { 0 } else { random.i64(0..12) }).collect(),
    ];
    for (keys, batch_rows) in orders.iter().flat_map(|keys| [(keys, 37), (keys, 2500)]) {
        let fixture = Fixture { limits: TIGHT, ..Fixture::partitioned() };
        let mut expected = BTreeMap::<i64, Vec<i64>>::new();
        keys.iter().zip(0..).for_each(|(key, number)| expected.entry(*key).or_default().push(number));
        let mut found = BTreeMap::<i64, Vec<Vec<i64>>>::new();
        for file in fixture.write(fixture.numbered(keys, batch_rows)).await.unwrap() {
            let rows = rows(&file);
            let key = integers(&rows, 0)[0];
            assert_eq!(integers(&rows, 0), vec![key; rows.num_rows()]);
            assert_eq!((file.partition, file.record_count), (vec![Value::Integer(key.into())], rows.num_rows() as u64));
            found.entry(key).or_default().push(integers(&rows, 1));
        }
        assert!(found.values().all(|files| files.len() <= 2));
        assert_eq!(found.into_iter().map(|(key, files)| (key, files.concat())).collect::<BTreeMap<_, _>>(), expected);
    }
}

#[test]
fn rows_beyond_the_budget_leave_memory() {
    let fixture = Fixture::partitioned();
    let config = Arc::new(WriterConfig::new(&fixture.table, Lineage::Fresh).unwrap());
    let mut router = Router::new(config, Zone::UTC, 100).unwrap();
    let mut buffer = RowBuffer::new(Limits { open_files: 0, ..TIGHT }, 100, false);
    for batch in fixture.numbered(&(0..20_000).map(|row| row % 50).collect::<Vec<_>>(), 100) {
        assert!(buffer.push(router.route(batch.columns().to_vec()).unwrap()).unwrap().is_empty());
    }
    let pieces = buffer.drain().flat_map(|group| group.pieces);
    let (in_memory, on_disk): (Vec<_>, Vec<_>) =
        pieces.partition(|piece| matches!(piece.kept, piece::Kept::InMemory(_)));
    let bytes = |pieces: &[piece::Piece]| pieces.iter().map(piece::Piece::bytes).sum::<usize>();
    assert!(bytes(&in_memory) <= TIGHT.buffered_bytes);
    assert_eq!(bytes(&in_memory) + bytes(&on_disk), 20_000 * 16);
}

#[tokio::test]
async fn row_ids_stay_with_their_rows() {
    let fixture = Fixture::partitioned();
    let batch = fixture.numbered(&[1, 2, 1], 3).remove(0);
    let batches = stream::iter([Ok(FileBatch { batch, row_ids: Some(vec![40, 10, 30].into()) })]).boxed();
    let files = write_rows(&fixture.table, Zone::UTC, Some(&fixture.uploads), batches).await.unwrap();
    assert_eq!(files.iter().map(|file| integers(&rows(file), 2)).collect::<Vec<_>>(), [vec![40, 30], vec![10]]);
    assert!(files[0].lineage == Lineage::KeepsIds && files[0].columns.len() == 2);
    let leaf = footer(&files[0]).file_metadata().schema_descr().column(2);
    assert_eq!((leaf.name(), leaf.self_type().get_basic_info().id()), ("_ducklake_internal_row_id", 2_147_483_540));
}

#[tokio::test]
async fn a_dry_run_counts_and_writes_nothing() {
    let fixture = Fixture::partitioned();
    let batches = stream::iter(fixture.numbered(&[1, 2, 1], 2)).map(|batch| Ok(FileBatch { batch, row_ids: None }));
    let files = write_rows(&fixture.table, Zone::UTC, None, batches.boxed()).await.unwrap();
    assert_eq!(files.iter().map(|file| file.record_count).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(fixture.folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn after_a_failure_the_guard_removes_every_file() {
    let mut fixture = Fixture::partitioned();
    fixture.table.layout.partition_folders = false;
    fixture.table.layout.target_file_size = 2000;
    let mut keys = vec![1; 5000];
    keys.extend(2..20);
    fixture.limits = Limits { partitions: 10, ..TIGHT };
    let error = fixture.write(fixture.numbered(&keys, 50)).await.unwrap_err();
    assert!(error.to_string().contains("more than 10 partitions"), "{error}");
    assert!(fixture.folder.path().read_dir().unwrap().count() > 0);
    assert!(fixture.uploads.discard().await.is_empty());
    assert_eq!(fixture.folder.path().read_dir().unwrap().count(), 0);
}
