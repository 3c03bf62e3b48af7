//! Creating lakes and tables.

mod lake;
mod table;

pub(crate) use self::lake::lake;
pub(crate) use self::table::table;
