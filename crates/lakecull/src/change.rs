use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use lakecull_core::{Isolation, Result, WriteMode, Zone};
use lakecull_exec::ops::{Cancel, Options, Progress, ProgressCallback, Report, Runner};

use crate::RowLimit;

/// A change to a table, with its options. Await it to make the change and get its [`Report`].
///
/// The change is one snapshot or none. After an error the table is unchanged and the files that were written are gone,
/// or else named by [`Error::files_left`](crate::Error::files_left). The one exception is
/// [`CommitUnknown`](crate::ErrorKind::CommitUnknown).
///
/// Dropping the future is safe, but leaves the outcome untold; [`cancel_with`](Self::cancel_with) tells it.
#[must_use = "a change does nothing until it is awaited"]
pub struct Change<T = Report> {
    start: Box<dyn FnOnce(Options) -> BoxFuture<'static, Result<T>> + Send>,
    pub(crate) options: Options,
    cluster: ClusterChoice,
}

#[derive(Default)]
struct ClusterChoice {
    address: Option<String>,
    secret: Option<Vec<u8>>,
    root_certificate: Option<PathBuf>,
}

impl<T> Change<T> {
    pub(crate) fn new<F>(start: impl FnOnce(Options) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self {
            start: Box::new(|options| Box::pin(start(options))),
            options: Options::default(),
            cluster: ClusterChoice::default(),
        }
    }

    /// Reports the exact counts and what would become of the files, and writes nothing at all.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.options.dry_run = dry_run;
        self
    }

    /// Has a [dry run](Self::dry_run) put up to this many of the stored rows that it would delete or update in
    /// [`Report::sample`]. An erasure and maintenance ignore this.
    pub fn sample(mut self, rows: usize) -> Self {
        self.options.sample = rows;
        self
    }

    /// Fails with [`Guard`](crate::ErrorKind::Guard) rather than delete and update more rows than this, on every attempt.
    /// For an append or an undo it limits the rows added too.
    pub fn max_rows(mut self, rows: u64) -> Self {
        self.options.max_rows = Some(rows);
        self
    }

    /// Like [`max_rows`](Self::max_rows), with a limit that may be a percentage of the table's live rows. If a change is
    /// given both a number and a percentage, the lower holds.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table) -> lakecull::Result<()> {
    /// events.delete("ts < now() - INTERVAL 90 DAY").row_limit(lakecull::RowLimit::Percent(10.0)).await?;
    /// # Ok(()) }
    /// ```
    pub fn row_limit(mut self, limit: RowLimit) -> Self {
        limit.set(&mut self.options);
        self
    }

    /// Starts again after a conflict, up to this often. The default is never.
    ///
    /// A retry scans only files that it has not seen. From the second on it claims the lake before it loads, so on a
    /// DuckLake a few retries are enough under any load.
    pub fn retries(mut self, retries: u32) -> Self {
        self.options.retries = retries;
        self
    }

    /// Which concurrent changes a delete, an update or a dedupe tolerates. An overwrite or a merge is always
    /// serializable, and the rest ignore this.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.options.isolation = isolation;
        self
    }

    /// Lets an overwrite go ahead with input that has no rows. Other changes ignore this.
    pub fn allow_empty(mut self, allow: bool) -> Self {
        self.options.allow_empty = allow;
        self
    }

    /// Lets NULL equal NULL in the key of a merge, a dedupe or [`Replace::On`](crate::Replace::On). Without this, such a
    /// row is refused. Other changes ignore this.
    pub fn match_nulls(mut self, match_nulls: bool) -> Self {
        self.options.match_nulls = match_nulls;
        self
    }

    /// Lets an undo go ahead although a later change may have replaced or meant to delete the same rows, and an
    /// erasure although some stored rows may be earlier versions of its own, which then stay. Other changes ignore this.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    /// Masks rows or rewrites their files, whatever an Iceberg table's properties say. A DuckLake always masks.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.options.mode = Some(mode);
        self
    }

    /// The bytes of rows and keys that a merge or a dedupe holds in memory before it turns to temporary files. The default
    /// is 256 MiB. Decoding and writing take memory of their own.
    pub fn spill_after(mut self, bytes: usize) -> Self {
        self.options.spill_after = bytes;
        self
    }

    /// The zone of times without an offset, in the predicate and in the input. The default is UTC.
    pub fn time_zone(mut self, zone: Zone) -> Self {
        (self.options.zone, self.options.zone_is_given) = (zone, true);
        self
    }

    /// Records who made the change.
    pub fn author(mut self, author: impl Into<String>) -> Self {
        self.options.author = Some(author.into());
        self
    }

    /// Records why.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.options.message = Some(message.into());
        self
    }

    /// If a snapshot of the table already carries this key, commits nothing and reports that snapshot's result.
    ///
    /// The key of a different request is an error, and so is one whose change has been undone. A key lasts until its
    /// snapshot expires.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.options.idempotency_key = Some(key.into());
        self
    }

    /// Has the Ballista cluster at `df://HOST:PORT` scan and rewrite the files of a delete, an update, a compaction or an
    /// erasure. This process still plans and commits.
    ///
    /// It needs the `cluster` feature. Subqueries run here, and the executors get their answers.
    ///
    /// ```
    /// # async fn example(events: lakecull::Table, secret: String) -> lakecull::Result<()> {
    /// events.compact().cluster("df://scheduler:50050").cluster_certificate("cluster.pem").cluster_secret(secret).await?;
    /// # Ok(()) }
    /// ```
    pub fn cluster(mut self, address: &str) -> Self {
        self.cluster.address = Some(address.to_owned());
        self
    }

    /// The secret that the [cluster](Self::cluster)'s scheduler asks for. The default is `LAKECULL_CLUSTER_SECRET`. It
    /// leaves this machine only over TLS.
    pub fn cluster_secret(mut self, secret: impl Into<String>) -> Self {
        self.cluster.secret = Some(secret.into().into_bytes());
        self
    }

    /// Reaches the [cluster](Self::cluster) over TLS, and trusts only the certificates in this PEM file: the scheduler's
    /// own, or its authority's. The default is the file that `LAKECULL_CLUSTER_CA` names.
    pub fn cluster_certificate(mut self, file: impl Into<PathBuf>) -> Self {
        self.cluster.root_certificate = Some(file.into());
        self
    }

    /// Calls this as the work goes on. It should return quickly.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.options.progress = Some(ProgressCallback(Arc::new(callback)));
        self
    }

    /// Stops the change when this is cancelled, unless its commit has been sent.
    pub fn cancel_with(mut self, cancel: &Cancel) -> Self {
        self.options.cancel = cancel.clone();
        self
    }
}

impl ClusterChoice {
    #[cfg(feature = "cluster")]
    fn into_runner(self) -> Result<Option<Arc<dyn Runner>>> {
        use lakecull_ballista::{Access, Cluster};

        let Some(address) = self.address else { return Ok(None) };
        let Access { secret, root_certificate } = Access::from_environment();
        let access =
            Access { secret: self.secret.or(secret), root_certificate: self.root_certificate.or(root_certificate) };
        Ok(Some(Arc::new(Cluster::new(address.parse()?, access))))
    }

    #[cfg(not(feature = "cluster"))]
    fn into_runner(self) -> Result<Option<Arc<dyn Runner>>> {
        const LACKING: &str = "a cluster needs the `cluster` feature, which this build of lakecull lacks";
        self.address.map_or(Ok(None), |_| Err(lakecull_core::Error::unsupported(LACKING)))
    }
}

impl<T> IntoFuture for Change<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(mut self) -> Self::IntoFuture {
        match self.cluster.into_runner() {
            Ok(runner) => self.options.runner = runner,
            Err(error) => return Box::pin(async { Err(error) }),
        }
        (self.start)(self.options)
    }
}

impl<T> fmt::Debug for Change<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("options", &self.options).finish_non_exhaustive()
    }
}
