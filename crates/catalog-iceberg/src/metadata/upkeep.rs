//! What a table's properties ask of each commit to keep its metadata small, and where maintenance finds its files.

use super::Metadata;

/// Small manifests of neighbouring partitions let a later delete skip most, and rewrite little.
pub(crate) const ENTRIES_PER_MANIFEST: usize = 1000;
pub(super) const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";
const MANIFEST_BYTES: &str = "commit.manifest.target-size-bytes";

/// When manifests are merged, and how far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MergePolicy {
    pub(crate) least_count: usize,
    pub(crate) most_bytes: u64,
    pub(crate) most_files: u64,
}

impl Metadata {
    /// None if the table has turned merging off.
    pub(crate) fn merge_policy(&self) -> Option<MergePolicy> {
        self.flag("commit.manifest-merge.enabled", true).then(|| MergePolicy {
            least_count: self.number("commit.manifest.min-count-to-merge", 100),
            most_bytes: self.number(MANIFEST_BYTES, 8 << 20),
            most_files: self.property(MANIFEST_BYTES).map_or(ENTRIES_PER_MANIFEST as u64, |_| u64::MAX),
        })
    }

    pub(super) fn removes_old_metadata(&self) -> bool {
        self.flag(DELETE_AFTER_COMMIT, false)
    }

    /// Whether the table lets its snapshots expire and its files be removed.
    pub(crate) fn allows_removal(&self) -> bool {
        self.flag("gc.enabled", true)
    }

    /// The folders that writers put the table's files in, or did before its properties named others. The rest of its
    /// location may hold anything, other tables included.
    pub(crate) fn written_folders(&self) -> Vec<String> {
        let root = self.root();
        let mut folders =
            vec![self.data_folder(), self.metadata_folder(), format!("{root}data/"), format!("{root}metadata/")];
        folders.sort_unstable();
        folders.dedup_by(|inner, outer| inner.starts_with(outer.as_str()) && self.holds(outer));
        folders.dedup();
        folders
    }

    /// Whether a folder lies within the table's location.
    pub(crate) fn holds(&self, folder: &str) -> bool {
        folder.strip_prefix(&self.root()).is_some_and(|rest| rest.split('/').all(|part| part != ".."))
    }

    fn root(&self) -> String {
        format!("{}/", self.table_location.trim_end_matches('/'))
    }

    /// As in Java, anything but `true` is false.
    fn flag(&self, key: &str, default: bool) -> bool {
        self.property(key).map_or(default, |flag| flag.eq_ignore_ascii_case("true"))
    }
}
