use std::time::Duration;

/// How a lake is opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// For [`DuckLake::open`](crate::DuckLake::open), a folder to use instead of the recorded one.
    ///
    /// For [`DuckLake::create`](crate::DuckLake::create), the folder to record. A local path is recorded as an absolute
    /// one. The default is `<catalog file>.files/`, and a catalog on a server has no default.
    pub data_path: Option<String>,
    /// The schema, or MySQL database, that holds the catalog's tables. The default is `public` on PostgreSQL, `main` in
    /// a DuckDB file and the connection's database on MySQL.
    pub metadata_schema: Option<String>,
    /// How long to wait for other writers before giving up.
    pub lock_wait: Duration,
    /// How long an open commit may do nothing before it is rolled back, so that it cannot block the lake for ever.
    pub claim_limit: Duration,
}

impl Default for Options {
    fn default() -> Self {
        // The wait is the longer of the two, so that a waiting writer is still there when a stalled one is rolled back.
        let (lock_wait, claim_limit) = (Duration::from_secs(60), Duration::from_secs(45));
        Self { data_path: None, metadata_schema: None, lock_wait, claim_limit }
    }
}
