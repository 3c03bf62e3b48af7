use lakecull_core::Result;
use lakecull_core::predicate::Predicate;
use lakecull_exec::ops::KeyList;
use lakecull_input::{Input, KeyInput, KeyName};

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
}

impl Keys {
    /// The keys that these columns of the input make.
    pub fn new(input: Input, on: impl IntoIterator<Item = impl Into<KeyName>>) -> Self {
        Self { input, on: on.into_iter().map(Into::into).collect(), filter: None }
    }

    /// Deletes only those rows for which this is TRUE as well.
    pub fn filter(self, predicate: impl IntoPredicate) -> Self {
        Self { filter: Some(narrowed(self.filter, predicate)), ..self }
    }

    pub(crate) fn into_list(self) -> Result<KeyList> {
        Ok(KeyList { source: Box::new(KeyInput { input: self.input, on: self.on }), filter: self.filter.transpose()? })
    }
}
