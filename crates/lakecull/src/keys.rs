use std::path::PathBuf;

use lakecull_core::Result;
use lakecull_core::predicate::Predicate;
use lakecull_exec::ops::{KeyList, Spelling, UnmatchedFile};
use lakecull_input::{Input, KeyInput, KeyName};
use lakecull_storage::Storage;

use crate::IntoPredicate;
use crate::convert::narrowed;

/// A list of keys for [`Table::delete_keys`](crate::Table::delete_keys).
///
/// Keys take the types of the table's columns, or of the [expressions](KeyName::expression) that they are compared with, so `007` stays `007` in a text column. A key with a blank part matches
/// nothing.
///
/// ```
/// use lakecull::{Input, KeyName, Keys, ReadOptions};
///
/// // The file's column "uid" holds values of the table's "user_id".
/// let file = Input::files(["leavers.csv"], ReadOptions::default());
/// let keys = Keys::new(file, [KeyName::new("uid", "user_id")]).filter("region = 'eu'");
/// ```
#[derive(Debug)]
#[must_use]
pub struct Keys {
    input: Input,
    on: Vec<KeyName>,
    filter: Option<Result<Predicate>>,
    spelling: Spelling,
    unmatched: Option<PathBuf>,
}

impl Keys {
    /// The keys that these columns of the input make.
    pub fn new(input: Input, on: impl IntoIterator<Item = impl Into<KeyName>>) -> Self {
        Self {
            input,
            on: on.into_iter().map(Into::into).collect(),
            filter: None,
            spelling: Spelling::Unspecified,
            unmatched: None,
        }
    }

    /// Deletes only those rows for which this is TRUE as well.
    pub fn filter(self, predicate: impl IntoPredicate) -> Self {
        Self { filter: Some(narrowed(self.filter, predicate)), ..self }
    }

    /// Matches text keys whatever their letter case, surrounding spaces and Unicode form. The key's columns are read
    /// once more for that, and statistics rule out fewer files.
    pub fn ignore_case(self) -> Self {
        Self { spelling: Spelling::Any, ..self }
    }

    /// Matches text keys byte for byte. That is the default, but without it an erasure stops with
    /// [`ErrorKind::Guard`](crate::ErrorKind::Guard) if the table has a key in another spelling.
    pub fn exact(self) -> Self {
        Self { spelling: Spelling::Exact, ..self }
    }

    /// Lists the keys that match no row in a local CSV file, which is replaced before the commit and in a dry run.
    ///
    /// A change that its idempotency key shows to be done already matches nothing anew, and leaves the file alone.
    pub fn unmatched(self, file: impl Into<PathBuf>) -> Self {
        Self { unmatched: Some(file.into()), ..self }
    }

    pub(crate) fn into_list(self, storage: &Storage) -> Result<KeyList> {
        let Self { input, on, filter, spelling, unmatched } = self;
        let input = input.or_storage(storage);
        // The input's own names let the file be read with the same `on`. A number there only picks a field by position.
        let name =
            |key: &KeyName| if key.input().parse::<usize>().is_ok() { key.table() } else { key.input() }.to_owned();
        let unmatched = unmatched.map(|path| UnmatchedFile { path, header: on.iter().map(name).collect() });
        Ok(KeyList { source: Box::new(KeyInput { input, on }), filter: filter.transpose()?, spelling, unmatched })
    }
}
