//! `run`: its flags, asking before an erasure, and the exit status of many results.

mod receipt;
mod report;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use lakecull::{Error, Job, JobReport, Receipt, Result, RowLimit, StepOutcome};

use self::receipt::ReceiptFile;
use crate::change::login_name;
use crate::erase::{self, INCOMPLETE};
use crate::progress::{self, ProgressBar};
use crate::{flags, host, output, signals};

/// Exit statuses, from the one that most needs a person's attention.
const GRAVEST_FIRST: [u8; 5] = [5, 1, 3, 4, INCOMPLETE];

#[derive(Args)]
#[command(after_help = "\
Examples:
  lakecull run nightly.toml --dry-run
  lakecull run erasure.toml --receipt receipt.json --message \"request 2291\"

A job file. The keys of a step are its command's flags:
  lake = \"ducklake:postgres:dbname=lake host=db password=${LAKE_PASSWORD}\"
  max_rows = \"10%\"

  [[step]]
  command = \"delete\"
  tables.events   = { where = \"ts < now() - INTERVAL 90 DAY\" }
  tables.\"logs_*\" = { where = \"day < current_date - 14\" }

  [[step]]
  command = \"compact\"
  tables = \"*\"

Status 2 means that the job has a mistake, and nothing was changed. Otherwise each table is a commit of its own:
one that fails does not stop the others, and running the job again finishes the work.")]
pub(crate) struct RunArgs {
    /// The job file. Paths in it are relative to its folder
    #[arg(value_name = "JOB.toml")]
    job: PathBuf,
    /// Preview each step against the lake as it is now, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The limit for each table, as rows or as a percentage such as 10%, in place of the file's max_rows
    #[arg(long, value_name = "N")]
    max_rows: Option<RowLimit>,
    /// Save the receipts of all erasures in this file, as JSON. Those of earlier runs stay in it
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    receipt: Option<PathBuf>,
    /// Do not ask on a terminal before erasing
    #[arg(long, short)]
    yes: bool,
    /// Start again after a conflict, up to this often, in place of the file's retries
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Record why, in place of the file's message
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Record who, in place of the file's author
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// Print the report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) async fn run(args: RunArgs) -> Result<ExitCode> {
    let (started, cancel) = (Instant::now(), signals::listen()?);
    let job = Job::read(&args.job).map_err(in_job_terms)?;
    if args.receipt.is_some() && !job.erases() {
        return Err(Error::invalid("--receipt is for a job that erases; the report of any job is in --json"));
    }
    let receipt = args.receipt.as_deref().map(ReceiptFile::open).transpose()?;
    let bar = ProgressBar::on_terminal();
    let job = configured(job, &args).cancel_with(&cancel).on_progress(bar.callback());
    let mut report = job.run().await.map_err(in_job_terms)?;
    drop(bar);

    report::tell_trouble(&mut report);
    let mut status = status(&report);
    if let Some(Err(error)) = receipt.map(|file| file.save(&report)) {
        output::error(&error);
        status = status.or(Some(INCOMPLETE));
    }
    let lines = match args.json {
        true => vec![report::to_json(&args.job, &report, started.elapsed()).to_string()],
        false => report::to_lines(&report, started.elapsed()),
    };
    crate::reclaim::print(lines, args.dry_run)?;
    Ok(ExitCode::from(status.unwrap_or(0)))
}

fn configured(mut job: Job, args: &RunArgs) -> Job {
    job = args.max_rows.into_iter().fold(job, Job::row_limit);
    job = args.retries.into_iter().fold(job, Job::retries);
    job = args.message.iter().fold(job, Job::message);
    job = args.author.iter().fold(job, Job::author);
    let usual_author = std::env::var("LAKECULL_AUTHOR").ok().filter(|name| !name.is_empty()).or_else(login_name);
    job = usual_author.into_iter().fold(job, Job::default_author);
    if !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
        job = job.confirm_with(|counts: Vec<Receipt>| async move {
            tokio::task::spawn_blocking(move || progress::paused(|| erase::ask(&counts))).await.unwrap_or(false)
        });
    }
    job.dry_run(args.dry_run).open_with(host::configured)
}

fn in_job_terms(error: Error) -> Error {
    Error::new(error.kind(), flags::for_job(&error.to_string()))
}

/// None if all is done.
fn status(report: &JobReport) -> Option<u8> {
    let statuses = report.results.iter().filter_map(|result| match &result.outcome {
        StepOutcome::Failed(error) => Some(crate::class(error).0),
        StepOutcome::Erased(_) if !result.is_done() => Some(INCOMPLETE),
        _ => None,
    });
    let statuses: Vec<u8> = statuses.collect();
    let gravest = GRAVEST_FIRST.into_iter().find(|status| statuses.contains(status));
    // A signal between two tables fails neither, and skips the rest.
    gravest.or((!report.is_complete()).then_some(1))
}
