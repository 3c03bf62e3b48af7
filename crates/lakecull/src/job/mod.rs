//! Jobs: steps over many tables, read from a TOML file.
//!
//! | From | To | Module |
//! |---|---|---|
//! | Text | Keys and values, with their lines | `settings`, `variables` |
//! | Those | A lake, and steps that pair names and patterns with work | `file`, `action` |
//! | Steps and the lake's tables | Tasks, each checked | `tables`, `task`, `order`, `once` |
//! | Tasks | A [`JobReport`] | `run` |

mod action;
mod file;
mod once;
mod order;
mod report;
mod run;
mod settings;
mod tables;
mod task;
mod variables;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use lakecull_core::{Error, Result};
use lakecull_exec::ops::{Cancel, Progress, ProgressCallback, Receipt};

use self::file::JobFile;
pub use self::report::{JobReport, StepOutcome, StepResult};
use crate::{Lake, LakeBuilder, RowLimit};

const LONGEST_FILE: u64 = 16 << 20;

/// Steps over many tables, as a TOML file lists them. `docs/jobs.md` describes the file.
///
/// ```no_run
/// # async fn example() -> lakecull::Result<()> {
/// let report = lakecull::Job::read("nightly.toml")?.run().await?;
/// for result in report.results.iter().filter(|result| !result.is_done()) {
///     eprintln!("step {} did not finish: {:?}", result.step, result.outcome);
/// }
/// # Ok(()) }
/// ```
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    file: JobFile,
    controls: Controls,
    adjust_lake: Option<Box<dyn Fn(LakeBuilder) -> LakeBuilder + Send + Sync>>,
}

type Confirm = Box<dyn Fn(Vec<Receipt>) -> BoxFuture<'static, bool> + Send + Sync>;

/// What the caller has set.
#[derive(Default)]
struct Controls {
    dry_run: bool,
    row_limit: Option<RowLimit>,
    retries: Option<u32>,
    author: Option<String>,
    default_author: Option<String>,
    message: Option<String>,
    cancel: Cancel,
    progress: Option<ProgressCallback>,
    confirm: Option<Confirm>,
}

impl Job {
    /// Reads a job file, and the environment variables that it names. Its paths are relative to its own folder.
    ///
    /// Every mistake in it is listed, with its line, in one [`InvalidInput`](crate::ErrorKind::InvalidInput) error.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refusal =
            |why: &dyn fmt::Display| Error::invalid(format!("the job file {} cannot be read: {why}", path.display()));
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(LONGEST_FILE).read_to_string(&mut text));
        if read.map_err(|error| refusal(&error))? as u64 == LONGEST_FILE {
            return Err(refusal(&"it has 16 MiB or more; put a long list of values in a key file"));
        }
        let mut folder = std::path::absolute(path).map_err(|error| refusal(&error))?;
        folder.pop();
        let file = JobFile::parse(&text, path.display().to_string(), &folder)?;
        Ok(Self { file, controls: Controls::default(), adjust_lake: None })
    }

    /// Whether it has a step that erases, and so cannot be undone.
    pub fn erases(&self) -> bool {
        self.file.steps.iter().any(|step| step.command == "erase")
    }

    /// Previews each step against the lake as it is now, without the effect of the steps before it, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.controls.dry_run = dry_run;
        self
    }

    /// The limit for each table in each step, in place of the file's `max_rows`.
    pub fn row_limit(mut self, limit: RowLimit) -> Self {
        self.controls.row_limit = Some(limit);
        self
    }

    /// In place of the file's `retries`, whose default is 100.
    pub fn retries(mut self, retries: u32) -> Self {
        self.controls.retries = Some(retries);
        self
    }

    /// In place of the file's `author`.
    pub fn author(mut self, author: impl Into<String>) -> Self {
        self.controls.author = Some(author.into());
        self
    }

    /// Who is recorded where the file gives no `author`.
    pub fn default_author(mut self, author: impl Into<String>) -> Self {
        self.controls.default_author = Some(author.into());
        self
    }

    /// In place of the file's `message`.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.controls.message = Some(message.into());
        self
    }

    /// Calls this as the work on each table goes on. It should return quickly.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.controls.progress = Some(ProgressCallback(Arc::new(callback)));
        self
    }

    /// Stops when this is cancelled. What has been done stays, and the report lists the rest as skipped.
    pub fn cancel_with(mut self, cancel: &Cancel) -> Self {
        self.controls.cancel = cancel.clone();
        self
    }

    /// If the job erases, shows this function the counts of all its erasures, once, before anything is changed. If it
    /// answers `false`, the job fails with [`Guard`](crate::ErrorKind::Guard).
    pub fn confirm_with<F>(mut self, ask: impl Fn(Vec<Receipt>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.controls.confirm = Some(Box::new(move |counts| Box::pin(ask(counts))));
        self
    }

    /// Has [`run`](Self::run) pass the lake's builder through this function, which may add an object store, say.
    pub fn open_with(mut self, adjust: impl Fn(LakeBuilder) -> LakeBuilder + Send + Sync + 'static) -> Self {
        self.adjust_lake = Some(Box::new(adjust));
        self
    }

    /// Opens the lake that the file names, or else the one in `LAKECULL_LAKE`, and runs the job as [`Lake::run`] does.
    pub async fn run(self) -> Result<JobReport> {
        let builder = self.file.lake.builder(&self.file.name)?;
        let builder = self.adjust_lake.iter().fold(builder, |builder, adjust| adjust(builder));
        let lake = self.controls.cancel.unless_cancelled(builder.open()).await?;
        run::run(&lake, &self).await
    }
}

impl Lake {
    /// Runs a job whose file names no lake.
    ///
    /// It first checks every step against every table. **An error means that nothing was changed**; mistakes are listed
    /// in one of kind [`InvalidInput`](crate::ErrorKind::InvalidInput). Then each table is a commit of its own, and `now()` is the
    /// same in all. A table that fails is in the report and does not stop the others, so **look at
    /// [`JobReport::is_complete`]**. Running the job again finishes what was left.
    ///
    /// ```no_run
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// let preview = lake.run(lakecull::Job::read("retention.toml")?.dry_run(true)).await?;
    /// assert!(preview.is_complete());
    /// # Ok(()) }
    /// ```
    pub async fn run(&self, job: Job) -> Result<JobReport> {
        if job.file.lake.is_described() {
            return Err(Error::invalid(format!(
                "{} says which lake it is for, or how to open it; take that out, or call `Job::run`",
                job.file.name
            )));
        }
        run::run(self, &job).await
    }
}

/// Shows nothing from inside the file, which can hold secrets and keys.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("file", &self.file.name).finish_non_exhaustive()
    }
}
