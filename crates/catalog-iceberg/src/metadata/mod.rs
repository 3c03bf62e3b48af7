//! A table's metadata file.

mod branch;
mod columns;
mod draft;
mod erased;
mod mapping;
mod properties;
mod retention;
mod schema;
mod sort;
mod spec;
mod successor;
mod travel;
mod upkeep;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use lakecull_core::{Error, Field, FieldId, Result, Schema, SortOrder, TableId};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

pub(crate) use self::draft::Draft;
pub(crate) use self::erased::{ErasureMark, NewHistory, RevisedSnapshot};
pub(crate) use self::properties::{FILE_PREFIX, MetricsMode, is_relative};
pub(crate) use self::retention::{Expiry, Removal};
pub(crate) use self::spec::{Spec, SpecField};
pub(crate) use self::successor::Successor;
pub(crate) use self::upkeep::{ENTRIES_PER_MANIFEST, MergePolicy};
use crate::avro::read_at_most;
use crate::blocking;
use crate::vended::Vended;

pub(crate) const MAIN: &str = "main";

/// The parts of one version of a table's metadata that lakecull reads, and the whole text for writing the next.
pub(crate) struct Metadata {
    /// The location of the metadata file.
    pub(crate) location: String,
    pub(crate) version: u8,
    pub(crate) uuid: Option<String>,
    /// The branch that is read and committed to: `main`, unless it was [switched](Self::switch_to).
    pub(crate) branch: String,
    /// The snapshot that the branch's next commit follows.
    pub(crate) head: Option<i64>,
    pub(crate) schema_id: i32,
    pub(crate) last_sequence_number: i64,
    pub(crate) last_updated_ms: i64,
    pub(crate) next_row_id: i64,
    /// The storage settings that the catalog sent with the metadata.
    pub(crate) vended: Vended,
    /// False if the catalog serves only the newest snapshot, so that a summary is lost at the next commit.
    pub(crate) keeps_history: bool,
    /// The earlier metadata files, oldest first.
    pub(crate) log: Vec<LoggedFile>,
    /// Branches and tags, by name. The main branch is among them if it has a snapshot.
    pub(crate) refs: BTreeMap<String, Reference>,
    table_location: String,
    /// Newest first.
    schemas: Vec<SchemaVersion>,
    specs: BTreeMap<i32, Arc<Spec>>,
    spec_id: i32,
    properties: HashMap<String, String>,
    snapshots: HashMap<i64, Snapshot>,
    sort_order: SortOrder,
    text: Bytes,
}

/// A branch or a tag, with its retention settings.
pub(crate) type Reference = serde_json::Map<String, Json>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct LoggedFile {
    #[serde(rename = "metadata-file")]
    pub(crate) location: String,
    pub(crate) timestamp_ms: i64,
}

struct SchemaVersion {
    id: i32,
    schema: Arc<Schema>,
    json: Json,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    #[serde(rename = "snapshot-id")]
    pub(crate) id: i64,
    #[serde(rename = "parent-snapshot-id", skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sequence_number: Option<i64>,
    pub(crate) timestamp_ms: i64,
    pub(crate) manifest_list: Option<String>,
    /// Left unparsed: most of a long history is never looked at.
    pub(crate) summary: Option<Box<RawValue>>,
    pub(crate) schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) added_rows: Option<i64>,
}

pub(crate) type Summary = BTreeMap<String, String>;

impl Snapshot {
    pub(crate) fn summary(&self) -> Summary {
        let text = self.summary.as_deref().map_or("{}", RawValue::get);
        let values: BTreeMap<String, Json> = serde_json::from_str(text).unwrap_or_default();
        values.into_iter().filter_map(|(key, value)| Some((key, plain(value)?))).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    format_version: u8,
    table_uuid: Option<String>,
    location: String,
    last_sequence_number: Option<i64>,
    last_updated_ms: i64,
    next_row_id: Option<i64>,
    schema: Option<Json>,
    schemas: Option<Vec<Json>>,
    current_schema_id: Option<i32>,
    partition_spec: Option<Vec<spec::FieldDocument>>,
    partition_specs: Option<Vec<spec::Document>>,
    default_spec_id: Option<i32>,
    properties: Option<HashMap<String, Json>>,
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Snapshot>>,
    refs: Option<BTreeMap<String, Reference>>,
    metadata_log: Option<Vec<LoggedFile>>,
    #[serde(default)]
    sort_orders: Json,
    #[serde(default)]
    default_sort_order_id: Json,
}

impl Metadata {
    pub(crate) async fn parse(location: String, bytes: Bytes) -> Result<Self> {
        blocking(move || {
            Self::decode(&location, bytes).map_err(|error| error.context(format!("cannot read {location}")))
        })
        .await
    }

    pub(crate) fn decode(location: &str, mut text: Bytes) -> Result<Self> {
        if text.starts_with(&[0x1f, 0x8b]) {
            let mut inflated = Vec::new();
            read_at_most(MultiGzDecoder::new(&text[..]), &mut inflated).map_err(not_metadata)?;
            text = inflated.into();
        }
        let document = read_document(&text)?;
        let listed = document.schemas.filter(|schemas| !schemas.is_empty());
        let mut schemas = Vec::new();
        for json in listed.unwrap_or_else(|| document.schema.into_iter().collect()) {
            let id = json["schema-id"].as_i64().and_then(|id| i32::try_from(id).ok()).unwrap_or(0);
            schemas.push(SchemaVersion { id, schema: Arc::new(schema::parse(&json)?), json });
        }
        let schema_id = document.current_schema_id.or(schemas.first().map(|version| version.id)).unwrap_or(0);
        schemas.sort_by_key(|version| std::cmp::Reverse((version.id == schema_id, version.id)));

        let refs = document.refs.unwrap_or_default();
        let head = refs.get(MAIN).and_then(|main| main.get("snapshot-id")?.as_i64()).or(document.current_snapshot_id);
        let properties = document.properties.into_iter().flatten();
        let mut metadata = Self {
            location: location.to_owned(),
            version: document.format_version,
            uuid: document.table_uuid,
            branch: MAIN.to_owned(),
            head: head.filter(|id| *id != -1),
            schema_id,
            last_sequence_number: document.last_sequence_number.unwrap_or(0),
            last_updated_ms: document.last_updated_ms,
            next_row_id: document.next_row_id.unwrap_or(0),
            vended: Vended::default(),
            keeps_history: true,
            table_location: document.location,
            schemas,
            specs: BTreeMap::new(),
            spec_id: document.default_spec_id.unwrap_or(0),
            properties: properties.filter_map(|(key, value)| Some((key, plain(value)?))).collect(),
            snapshots: document.snapshots.into_iter().flatten().map(|snapshot| (snapshot.id, snapshot)).collect(),
            refs,
            log: document.metadata_log.unwrap_or_default(),
            sort_order: SortOrder::default(),
            text,
        };
        let only_spec = || vec![spec::Document { spec_id: 0, fields: document.partition_spec.unwrap_or_default() }];
        for spec in document.partition_specs.filter(|specs| !specs.is_empty()).unwrap_or_else(only_spec) {
            let spec = Spec::resolve(spec, &metadata);
            metadata.specs.insert(spec.id, Arc::new(spec));
        }
        // A counter that lagged behind its snapshots would give out a number twice, or date a delete before its rows.
        for snapshot in metadata.snapshots.values() {
            let rows_end = snapshot.first_row_id.unwrap_or(0).saturating_add(snapshot.added_rows.unwrap_or(0));
            metadata.next_row_id = metadata.next_row_id.max(rows_end);
            metadata.last_sequence_number = metadata.last_sequence_number.max(snapshot.sequence_number.unwrap_or(0));
        }
        let order =
            sort::default_order(&document.sort_orders, &document.default_sort_order_id, metadata.schema(schema_id)?);
        metadata.sort_order = order.unwrap_or_default();
        if let Some(head) = metadata.head {
            metadata.refs.insert(MAIN.to_owned(), metadata.branch_at(head));
        }
        metadata.current_spec()?;
        if let Some(head) = metadata.head.filter(|head| metadata.snapshot(*head).is_none()) {
            return Err(not_metadata(format!("its current snapshot {head} is not listed")));
        }
        Ok(metadata)
    }

    /// Whether no commit lies between the two. A server need not name its metadata file.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (&self.location, self.last_updated_ms, &self.refs, self.snapshots.len())
            == (&other.location, other.last_updated_ms, &other.refs, other.snapshots.len())
    }

    pub(crate) fn id(&self) -> TableId {
        TableId::Name(self.uuid.as_deref().unwrap_or(&self.table_location).into())
    }

    pub(crate) fn schema(&self, id: i32) -> Result<&Arc<Schema>> {
        let found = self.schemas.iter().find(|version| version.id == id);
        found.map(|version| &version.schema).ok_or_else(|| not_metadata(format!("it has no schema {id}")))
    }

    /// A field as it last was, even if it has been dropped.
    pub(crate) fn field(&self, id: FieldId) -> Option<&Field> {
        self.schemas.iter().find_map(|version| version.schema.field(id).ok())
    }

    /// The newest schema that has every source column of a spec, for a manifest's header.
    pub(crate) fn schema_for(&self, spec: &Spec) -> Result<(i32, &Json)> {
        let fits =
            |version: &&SchemaVersion| spec.fields.iter().all(|field| version.schema.field(field.source).is_ok());
        let version = self.schemas.iter().find(fits).or(self.schemas.first());
        version.map(|version| (version.id, &version.json)).ok_or_else(|| not_metadata("it has no schema"))
    }

    pub(crate) fn spec(&self, id: i32) -> Result<&Arc<Spec>> {
        self.specs.get(&id).ok_or_else(|| not_metadata(format!("it has no partition spec {id}")))
    }

    pub(crate) fn current_spec(&self) -> Result<&Arc<Spec>> {
        self.spec(self.spec_id)
    }

    pub(crate) fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.get(&id)
    }

    /// The snapshots of every branch, in no order.
    pub(crate) fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.snapshots.values()
    }

    pub(crate) fn into_snapshots(self) -> impl Iterator<Item = Snapshot> {
        self.snapshots.into_values()
    }

    /// This metadata file, the earlier ones that it logs, and the manifest lists and statistics files that it names.
    pub(crate) fn own_files(&self) -> Result<Vec<String>> {
        let document: Json = serde_json::from_slice(&self.text).map_err(not_metadata)?;
        let keys = [
            ("metadata-log", "metadata-file"),
            ("snapshots", "manifest-list"),
            ("statistics", "statistics-path"),
            ("partition-statistics", "statistics-path"),
        ];
        let named =
            |(list, key)| document[list].as_array().into_iter().flatten().filter_map(move |item| item[key].as_str());
        Ok(keys.into_iter().flat_map(named).chain([self.location.as_str()]).map(str::to_owned).collect())
    }

    /// The head of the branch, then its ancestors until one has expired.
    pub(crate) fn ancestry(&self) -> impl Iterator<Item = &Snapshot> {
        self.ancestors_of(self.head)
    }

    fn ancestors_of(&self, head: Option<i64>) -> impl Iterator<Item = &Snapshot> {
        let find = |id: Option<i64>| self.snapshot(id?);
        // The limit ends a cycle of parents.
        std::iter::successors(find(head), move |snapshot| find(snapshot.parent)).take(self.snapshots.len())
    }

    /// Whether the table has had earlier commits, of which the metadata shows no trace. Expiry does not leave a table so,
    /// because it logs the metadata file that it replaces.
    pub(crate) fn hides_earlier_commits(&self) -> bool {
        let Some(head) = self.ancestry().next() else { return false };
        if !self.log.is_empty() || self.snapshots.len() > 1 || head.parent.is_some_and(|id| id != -1) {
            return false;
        }
        // Version 1 has no sequence numbers, so there the counts must tell.
        let summary = head.summary();
        let count = |key| summary.get(key).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        head.sequence_number > Some(1)
            || count("total-data-files") > count("added-data-files")
            || count("deleted-data-files") > 0
    }

    /// The snapshots that follow `base` on the branch, newest first; none if they do not lead back to it.
    pub(crate) fn since(&self, base: Option<i64>) -> Option<Vec<&Snapshot>> {
        let later: Vec<&Snapshot> = self.ancestry().take_while(|snapshot| Some(snapshot.id) != base).collect();
        let reached = later.last().map_or(self.head, |oldest| oldest.parent.filter(|id| *id != -1));
        (reached == base).then_some(later)
    }
}

/// Whether a file is called as metadata files are.
pub(crate) fn is_metadata_file(location: &str) -> bool {
    location.ends_with(".metadata.json") || location.ends_with(".metadata.json.gz")
}

/// The number that starts the name of a metadata file, and rises with each commit.
pub(crate) fn version_number(location: &str) -> Option<u32> {
    location.rsplit('/').next()?.split_once('-')?.0.parse().ok()
}

fn read_document(text: &[u8]) -> Result<Document> {
    let document = serde_json::from_slice::<Document>(text);
    let version = match &document {
        Ok(document) => Some(document.format_version.into()),
        // A later version may differ in any way.
        Err(_) => serde_json::from_slice::<Json>(text).ok().and_then(|json| json["format-version"].as_u64()),
    };
    match version {
        Some(version) if !(1..=3).contains(&version) => {
            Err(Error::unsupported(format!("it has Iceberg format version {version}, and lakecull knows 1 to 3")))
        }
        _ => document.map_err(not_metadata),
    }
}

/// The text of a value that should have been a string.
fn plain(value: Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

fn not_metadata(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the table's metadata is malformed: {why}"))
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(not_metadata)
}

pub(crate) fn to_raw_json(value: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value).map_err(not_metadata)
}
