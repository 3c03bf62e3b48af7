//! Expiry and cleanup, which give space back and add no snapshot.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lakecull_core::{Result, TableName};
use lakecull_exec::ops::{Cancel, CleanupReport, Engine, ExpireReport, Options, Orphans, Progress, ProgressCallback};

use crate::{Lake, Table};

impl Lake {
    /// Removes old snapshots from the catalog, and never the newest. On Iceberg it covers every table.
    ///
    /// What has expired can no longer be read or undone. No file is removed: [`cleanup`](Self::cleanup) does that.
    /// After any error, running it again is safe.
    ///
    /// ```
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// let week = std::time::Duration::from_secs(7 * 24 * 60 * 60);
    /// let expired = lake.expire().older_than(week).await?;
    /// println!("{} snapshots went", expired.snapshots.len());
    /// # Ok(()) }
    /// ```
    pub fn expire(&self) -> Expire {
        Expire(Request::new(&self.engine, None))
    }

    /// Removes the files that no snapshot has needed for a while, from the folders of every table.
    ///
    /// It never removes a file that a snapshot names. If the listing or the catalog cannot be read, it removes none.
    /// If some removals fail, [`Error::files_left`](crate::Error::files_left) names them, and running it again is safe.
    ///
    /// ```
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// for file in lake.cleanup().dry_run(true).await?.files {
    ///     println!("{} would go", file.location);
    /// }
    /// println!("{} bytes freed", lake.cleanup().await?.bytes_freed);
    /// # Ok(()) }
    /// ```
    pub fn cleanup(&self) -> Cleanup {
        Cleanup { request: Request::new(&self.engine, None), orphans: Orphans::Own }
    }
}

impl Table {
    /// Like [`Lake::expire`], for one Iceberg table. A DuckLake refuses it, since its snapshots belong to the lake.
    pub fn expire(&self) -> Expire {
        Expire(Request::new(&self.engine, Some(self.name.clone())))
    }

    /// Like [`Lake::cleanup`], in this table's folder only.
    pub fn cleanup(&self) -> Cleanup {
        Cleanup { request: Request::new(&self.engine, Some(self.name.clone())), orphans: Orphans::Own }
    }
}

#[derive(Debug)]
struct Request {
    engine: Engine,
    table: Option<TableName>,
    older_than: Option<Duration>,
    options: Options,
}

impl Request {
    fn new(engine: &Engine, table: Option<TableName>) -> Self {
        Self { engine: engine.clone(), table, older_than: None, options: Options::default() }
    }
}

/// An expiry, with its options. Await it to get its [`ExpireReport`].
#[derive(Debug)]
#[must_use = "an expiry does nothing until it is awaited"]
pub struct Expire(Request);

impl Expire {
    /// The age past which a snapshot goes. The default is a DuckLake's `expire_older_than` option, without which this
    /// is required, or an Iceberg table's `history.expire.max-snapshot-age-ms`.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.0.older_than = Some(age);
        self
    }

    /// Reports what would go, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.0.options.dry_run = dry_run;
        self
    }
}

impl IntoFuture for Expire {
    type Output = Result<ExpireReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Request { engine, table, older_than, options } = self.0;
        Box::pin(async move { engine.expire(table, older_than, &options).await })
    }
}

/// A cleanup, with its options. Await it to get its [`CleanupReport`].
#[derive(Debug)]
#[must_use = "a cleanup does nothing until it is awaited"]
pub struct Cleanup {
    request: Request,
    orphans: Orphans,
}

impl Cleanup {
    /// The grace: how long a file stays after the catalog released it or, if it is an orphan, after it was written.
    ///
    /// The default is a DuckLake's `delete_older_than` option or two days, and three days on Iceberg. It must be longer
    /// than any running change, whose files are orphans until it commits.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.request.older_than = Some(age);
        self
    }

    /// Whether to remove files that the catalog does not know, as by default. Without them, only the files that a
    /// DuckLake has released go, which is safe beside writers at any grace.
    pub fn orphans(self, orphans: bool) -> Self {
        Self { orphans: if orphans { Orphans::Own } else { Orphans::None }, ..self }
    }

    /// Also removes the orphans that DuckDB left in a DuckLake. They look like the live files of another lake with the
    /// same data path and table name, so ask for this only if there is none.
    pub fn all_orphans(self) -> Self {
        Self { orphans: Orphans::All, ..self }
    }

    /// Reports what would go, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.request.options.dry_run = dry_run;
        self
    }

    /// Calls this as the work goes on. It should return quickly.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.request.options.progress = Some(ProgressCallback(Arc::new(callback)));
        self
    }

    /// Stops when this is cancelled, with an error that says how many files had gone.
    pub fn cancel_with(mut self, cancel: &Cancel) -> Self {
        self.request.options.cancel = cancel.clone();
        self
    }
}

impl IntoFuture for Cleanup {
    type Output = Result<CleanupReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { request: Request { engine, table, older_than, options }, orphans } = self;
        Box::pin(async move { engine.cleanup(table, older_than, orphans, &options).await })
    }
}
