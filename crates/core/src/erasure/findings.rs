//! What the search after an erasure finds.

use std::fmt;

/// What a catalog's part of the search found, and where it could not look.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// What is still there.
    pub remaining: Vec<Remnant>,
    /// For people: places of this kind of catalog that cannot be searched from here.
    pub not_checked: Vec<String>,
}

/// Copies of erased values that are, or may be, still stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remnant {
    /// The kind of place.
    pub place: Place,
    /// How many files, rows or records of that kind.
    pub count: u64,
    /// Why they are still there, and what removes them. It holds no value and no partition path.
    pub reason: String,
}

impl Remnant {
    /// So many copies in one kind of place.
    #[doc(hidden)]
    pub fn new(place: Place, count: u64, reason: impl Into<String>) -> Self {
        Self { place, count, reason: reason.into() }
    }
}

/// The kinds of place in which a lake keeps values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Place {
    /// A data file that a snapshot holds.
    DataFile,
    /// A delete file that a snapshot holds.
    DeleteFile,
    /// A file that the table has let go of, and that awaits removal.
    ReleasedFile,
    /// A file in the table's folders that no snapshot names.
    OrphanFile,
    /// The original of an imported file.
    ImportedFile,
    /// An old version of an object in a versioned bucket.
    ObjectVersion,
    /// A row that is kept in the catalog.
    InlinedRow,
    /// The bounds of a file's or a table's columns.
    Statistics,
    /// A partition value in the catalog, or in the name of a folder.
    Partition,
    /// A commit's message, condition or idempotency key.
    CommitRecord,
    /// An Iceberg metadata file, manifest list, manifest or statistics file.
    Metadata,
    /// Deleted records in the pages or the log of the catalog's database.
    CatalogPages,
    /// Anywhere, because a step of the search failed.
    Unsearched,
}

impl Place {
    /// Its name in a receipt, such as `orphan_file`.
    pub fn name(self) -> &'static str {
        match self {
            Self::DataFile => "data_file",
            Self::DeleteFile => "delete_file",
            Self::ReleasedFile => "released_file",
            Self::OrphanFile => "orphan_file",
            Self::ImportedFile => "imported_file",
            Self::ObjectVersion => "object_version",
            Self::InlinedRow => "inlined_row",
            Self::Statistics => "statistics",
            Self::Partition => "partition",
            Self::CommitRecord => "commit_record",
            Self::Metadata => "metadata",
            Self::CatalogPages => "catalog_pages",
            Self::Unsearched => "unsearched",
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
