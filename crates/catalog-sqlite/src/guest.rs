//! Precautions for a process that is not ours, such as Python's, which may fork or hold another copy of SQLite.
//!
//! SQLite's file locks belong to the process, so two copies of it neither see nor keep each other's locks
//! (<https://sqlite.org/howtocorrupt.html>, section 2).

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use lakecull_sql::{Connection, ErrorClass, RowSink, SqlError};

static IS_GUEST: AtomicBool = AtomicBool::new(false);

/// From now on, a catalog that another library of this process is using is refused, and a dropped connection has closed
/// before the drop returns, so that a fork finds SQLite at rest.
pub fn share_process() {
    IS_GUEST.store(true, Ordering::Relaxed);
}

fn open_connections() -> MutexGuard<'static, usize> {
    static COUNT: Mutex<usize> = Mutex::new(0);
    COUNT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts as an open connection until it is dropped.
pub(crate) struct Admission(());

impl Admission {
    /// None unless the process is shared.
    pub(crate) fn ask(path: &Path) -> Result<Option<Self>, SqlError> {
        if !IS_GUEST.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let mut open = open_connections();
        // Beside a connection of our own, there is no telling whose a lock is.
        if *open == 0 && is_in_use(path) {
            let message = format!(
                "another SQLite library in this process, such as DuckDB's or sqlite3, is using {}, and the two cannot see \
                 each other's locks; end its transaction or fetch its result first, and in WAL mode close its connection",
                path.display()
            );
            return Err(SqlError::new(ErrorClass::Other, message));
        }
        *open += 1;
        Ok(Some(Self(())))
    }

    pub(crate) fn cover(self, connection: Box<dyn Connection>) -> Box<dyn Connection> {
        Box::new(GuestConnection { inner: Some(connection), _admission: self })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        *open_connections() -= 1;
    }
}

struct GuestConnection {
    inner: Option<Box<dyn Connection>>,
    _admission: Admission,
}

#[async_trait]
impl Connection for GuestConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let inner = self.inner.as_mut().ok_or_else(|| SqlError::new(ErrorClass::Lost, "the connection is closed"))?;
        inner.run(script, sink).await
    }

    async fn close(self: Box<Self>) {}
}

impl Drop for GuestConnection {
    fn drop(&mut self) {
        if let Some(inner) = self.inner.take() {
            // The connection has a thread of its own, so this needs no runtime.
            futures::executor::block_on(inner.close());
        }
    }
}

/// Whether this process has the database's journal open or, where the system tells, holds a lock on the database.
///
/// It opens none of these files, since closing one would release the lock.
#[cfg(unix)]
fn is_in_use(path: &Path) -> bool {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    // Outside Linux, an entry of /dev/fd need not show its file's device.
    let identity =
        |file: &Path| fs::metadata(file).ok().map(|it| (it.ino(), cfg!(target_os = "linux").then(|| it.dev())));
    let (Ok(path), Ok(descriptors)) = (path.canonicalize(), fs::read_dir("/dev/fd")) else { return false };
    let [database, journal, log] = ["", "-journal", "-wal"].map(|ending| {
        let mut name = path.clone().into_os_string();
        name.push(ending);
        identity(Path::new(&name))
    });
    descriptors.flatten().any(|descriptor| {
        let details = || fs::read_to_string(Path::new("/proc/self/fdinfo").join(descriptor.file_name()));
        match identity(&descriptor.path()) {
            None => false,
            file if file == database => details().is_ok_and(|details| details.contains("\nlock:")),
            file => file == journal || file == log,
        }
    })
}

/// Windows' locks belong to the open file, so they hold within a process too.
#[cfg(not(unix))]
fn is_in_use(_: &Path) -> bool {
    false
}
