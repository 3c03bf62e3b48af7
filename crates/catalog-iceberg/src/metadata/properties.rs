//! What a table's properties ask of a writer. Defaults are those of Iceberg's Java library.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use lakecull_core::{
    Codec, ColumnLookup, DeleteEncoding, Error, Layout, Lineage, ModeSetting, Operation, ParquetFlavor, Result,
    TableSettings, WriteMode, WriteModes,
};

use super::{Metadata, schema};

/// How the names of our data and delete files start.
pub(crate) const FILE_PREFIX: &str = "lakecull-";
const ROW_GROUP_ROWS: usize = 122_880;
const NAME_MAPPING: &str = "schema.name-mapping.default";
const DEFAULT_METRICS: MetricsMode = MetricsMode::Bounds(16);

/// How hard a commit tries when others keep getting in first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryBudget {
    pub(crate) retries: u32,
    pub(crate) min_wait: Duration,
    pub(crate) max_wait: Duration,
    pub(crate) total: Duration,
}

/// What a manifest may say about a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MetricsMode {
    None,
    Counts,
    /// Counts, and bounds cut to this many characters or bytes.
    Bounds(usize),
}

impl Metadata {
    pub(super) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// These numbers only tune, so one that cannot be read gives way to the default.
    pub(super) fn number<T: FromStr>(&self, key: &str, default: T) -> T {
        self.property(key).and_then(|value| value.parse().ok()).unwrap_or(default)
    }

    /// The properties, with the format version among them as Spark shows it.
    pub(crate) fn settings(&self) -> TableSettings {
        let version = ("format-version".to_owned(), self.version.to_string());
        let properties = self.properties.clone().into_iter().chain([version]).collect();
        TableSettings { properties, sort_order: self.sort_order.clone(), branches: self.branches() }
    }

    pub(crate) fn check_not_encrypted(&self) -> Result<()> {
        if self.property("encryption.key-id").is_some() {
            return Err(Error::unsupported("it is encrypted (encryption.key-id is set), and lakecull holds no keys"));
        }
        Ok(())
    }

    pub(crate) fn metadata_folder(&self) -> String {
        self.folder(&["write.metadata.path"], "metadata")
    }

    pub(super) fn data_folder(&self) -> String {
        self.folder(&["write.data.path", "write.object-storage.path", "write.folder-storage.path"], "data")
    }

    fn folder(&self, keys: &[&str], default: &str) -> String {
        match keys.iter().find_map(|key| self.property(key)) {
            Some(folder) => format!("{}/", folder.trim_end_matches('/')),
            None => format!("{}/{default}/", self.table_location.trim_end_matches('/')),
        }
    }

    /// The table's folder, and any that its properties put elsewhere.
    pub(crate) fn folders(&self) -> Vec<String> {
        let root = format!("{}/", self.table_location.trim_end_matches('/'));
        let mut folders = vec![self.data_folder(), self.metadata_folder()];
        folders.retain(|folder| !folder.starts_with(&root));
        folders.push(root);
        folders
    }

    /// How new files are written. The modes are those of a snapshot without delete files.
    pub(crate) fn layout(&self) -> Result<Layout> {
        let codec = |key| self.property(key).and_then(Codec::from_name);
        let data_codec = codec("write.parquet.compression-codec").unwrap_or(Codec::Zstd);
        let deletes = match self.version {
            1 => DeleteEncoding::Refused(
                "Iceberg format version 1 has no delete files; use copy-on-write, or set the table's format-version to 2"
                    .to_owned(),
            ),
            2 => DeleteEncoding::Positions(codec("write.delete.parquet.compression-codec").unwrap_or(data_codec)),
            _ => DeleteEncoding::Vector,
        };
        Ok(Layout {
            folder: self.data_folder(),
            file_prefix: FILE_PREFIX.to_owned(),
            file_mark: None,
            landmarks: Vec::new(),
            partitioning: self.current_spec()?.to_core(),
            partition_folders: true,
            sort_order: self.sort_order.clone(),
            target_file_size: self.number("write.target-file-size-bytes", 512_u64 << 20).max(1),
            row_group_rows: self.number("write.parquet.row-group-limit", ROW_GROUP_ROWS).max(1),
            codec: data_codec,
            flavor: ParquetFlavor::Iceberg,
            is_encrypted: false,
            deletes,
            modes: Some(self.write_modes(false)),
            lineage: if self.version >= 3 { Lineage::KeepsIdsAndVersions } else { Lineage::Fresh },
        })
    }

    /// An unset mode means copy-on-write to Spark, whose changelog fails on a table with delete files. So such a table
    /// never gets its first delete file from us, but one that has some already is masked.
    pub(crate) fn write_modes(&self, has_delete_files: bool) -> WriteModes {
        let setting = |key: &str| match self.property(key) {
            _ if self.version == 1 => WriteMode::CopyOnWrite.into(),
            Some(mode) if mode.eq_ignore_ascii_case("merge-on-read") => WriteMode::MergeOnRead.into(),
            Some(_) => WriteMode::CopyOnWrite.into(),
            None if has_delete_files => WriteMode::MergeOnRead.into(),
            None => ModeSetting { mode: WriteMode::CopyOnWrite, unset_property: Some(key.to_owned()) },
        };
        WriteModes {
            delete: setting("write.delete.mode"),
            update: setting("write.update.mode"),
            merge: setting("write.merge.mode"),
        }
    }

    /// Whether existing files may have been registered. Spark and pyiceberg set a name mapping whenever they do that.
    pub(crate) fn has_registered_files(&self) -> bool {
        self.property(NAME_MAPPING).is_some()
    }

    pub(crate) fn lookup(&self) -> Result<ColumnLookup> {
        let mapping = self.property(NAME_MAPPING).map(schema::name_mapping).transpose()?;
        Ok(ColumnLookup::IdsElseNames(mapping.unwrap_or_default().into()))
    }

    /// Whether the table asks that rows added meanwhile conflict with this kind of change.
    pub(crate) fn is_serializable(&self, operation: Option<Operation>) -> bool {
        let key = match operation {
            Some(Operation::Update) => "write.update.isolation-level",
            _ => "write.delete.isolation-level",
        };
        !self.property(key).is_some_and(|level| level.eq_ignore_ascii_case("snapshot"))
    }

    pub(crate) fn retry_budget(&self) -> RetryBudget {
        let millis = |key, default| Duration::from_millis(self.number(key, default));
        RetryBudget {
            retries: self.number("commit.retry.num-retries", 4),
            min_wait: millis("commit.retry.min-wait-ms", 100),
            max_wait: millis("commit.retry.max-wait-ms", 60_000),
            total: millis("commit.retry.total-timeout-ms", 1_800_000),
        }
    }

    /// The metrics mode of the field with this dotted name, within the top-level column at `index`.
    pub(crate) fn metrics_mode(&self, name: &str, index: usize) -> MetricsMode {
        let mode = |key: &str| self.property(key).and_then(parse_metrics_mode);
        let inferred = index < self.number("write.metadata.metrics.max-inferred-column-defaults", 100);
        mode(&format!("write.metadata.metrics.column.{name}"))
            .or_else(|| mode("write.metadata.metrics.default"))
            .unwrap_or(if inferred { DEFAULT_METRICS } else { MetricsMode::None })
    }
}

/// Whether the place that a location names depends on the working folder.
pub(crate) fn is_relative(location: &str) -> bool {
    !location.contains("://") && Path::new(location.strip_prefix("file:").unwrap_or(location)).is_relative()
}

fn parse_metrics_mode(text: &str) -> Option<MetricsMode> {
    Some(match text.to_ascii_lowercase().as_str() {
        "none" => MetricsMode::None,
        "counts" => MetricsMode::Counts,
        "full" => MetricsMode::Bounds(usize::MAX),
        other => MetricsMode::Bounds(other.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok()?),
    })
}
