//! The commands that change a table.

use std::time::{Duration, Instant};

use lakecull::{
    Cancel, Change, KeyName, Lake, LakeBuilder, Predicate, Replace, Report, Result, SnapshotId, TableDefinition,
    WriteMode,
};

use crate::args::{AppendArgs, ChangeArgs, DeleteArgs, LakeArgs, ModeArg, OverwriteArgs, UndoArgs};
use crate::progress::ProgressBar;
use crate::report::{Outcome, Target};
use crate::{flags, input, output, signals};

pub(crate) async fn delete(args: DeleteArgs) -> Result<()> {
    let build = async {
        let predicate = args.predicate.as_deref().map(input::sql).transpose()?;
        let on = args.on.as_deref().map(KeyName::parse_list).transpose()?;
        let (lake, table) = args.table.open().await?;
        let change = match on {
            Some(on) => table.delete_keys(args.matching.keys(&args.input, &args.keys, on, predicate)?),
            _ if args.all => table.delete_all(),
            _ => table.delete(predicate.ok_or_else(|| lakecull::Error::invalid("give --where, --keys or --all"))?),
        };
        Ok((lake, args.cluster.as_deref().into_iter().fold(change, Change::cluster).isolation(args.isolation.into())))
    };
    run(&args.table.lake, &args.change, build).await
}

pub(crate) async fn overwrite(args: OverwriteArgs) -> Result<()> {
    let build = async {
        let replace = match (&args.predicate, &args.on) {
            (Some(predicate), _) => Replace::Where(Predicate::parse(&input::sql(predicate)?)?),
            (_, Some(columns)) => Replace::On(input::column_names(columns)?),
            _ if args.all => Replace::All,
            _ => Replace::Partitions,
        };
        let (lake, table) = args.table.open().await?;
        let change = table.overwrite(args.input.files(&args.from), replace);
        Ok((lake, change.allow_empty(args.allow_empty).match_nulls(args.match_nulls)))
    };
    run(&args.table.lake, &args.change, build).await
}

pub(crate) async fn append(args: AppendArgs) -> Result<()> {
    let build = async {
        let rows = args.input.files(&args.from);
        if !args.create {
            let (lake, table) = args.table.open().await?;
            return Ok((lake, table.append(rows)));
        }
        let builder = args.table.lake.builder()?;
        let mut rows = builder.serve_input(rows)?;
        // The input is looked at first, so that a mistake in it leaves no empty lake behind.
        let mut definition = TableDefinition::infer(&mut rows).await?;
        if let Some(keys) = &args.partition_by {
            definition = definition.partition_by(keys)?;
        }
        let lake = args.data_path.iter().fold(builder, LakeBuilder::data_path).create(true).open().await?;
        let change = lake.create_and_append(args.table.name.clone(), definition, rows);
        Ok((lake, change))
    };
    run(&args.table.lake, &args.change, build).await
}

pub(crate) async fn undo(args: UndoArgs) -> Result<()> {
    let build = async {
        let (lake, table) = args.table.open().await?;
        Ok((lake, table.undo(SnapshotId::new(args.snapshot)).force(args.force)))
    };
    run(&args.table.lake, &args.change, build).await
}

pub(crate) async fn run(
    lake: &LakeArgs,
    args: &ChangeArgs,
    build: impl Future<Output = Result<(Lake, Change)>>,
) -> Result<()> {
    let (report, finished) = perform(lake, args, build).await?;
    finished.print(report);
    Ok(())
}

/// Makes a change under the common flags, with a progress bar, until a signal stops it.
pub(crate) async fn perform<'a, T>(
    lake_args: &'a LakeArgs,
    args: &'a ChangeArgs,
    build: impl Future<Output = Result<(Lake, Change<T>)>>,
) -> Result<(T, Finished<'a>)> {
    let started = Instant::now();
    let cancel = signals::listen()?;
    let bar = ProgressBar::on_terminal();
    let (lake, change) = cancel.unless_cancelled(build).await?;
    let outcome = configured(change, args, &cancel).on_progress(bar.callback()).await;
    Ok((outcome?, Finished { lake, lake_args, args, cancel, elapsed: started.elapsed() }))
}

/// The circumstances of a change that has succeeded.
pub(crate) struct Finished<'a> {
    lake: Lake,
    lake_args: &'a LakeArgs,
    args: &'a ChangeArgs,
    pub(crate) cancel: Cancel,
    pub(crate) elapsed: Duration,
}

impl Finished<'_> {
    pub(crate) fn target(&self) -> Target<'_> {
        Target { lake: &self.lake, args: self.lake_args }
    }

    pub(crate) fn print(self, mut report: Report) {
        if self.cancel.is_cancelled() && report.snapshot.is_some() {
            report.warnings.push("the signal came too late to stop the change: it was committed".to_owned());
        }
        for warning in &mut report.warnings {
            *warning = flags::for_options(warning);
            output::warning(warning);
        }
        let Self { lake, lake_args, args, elapsed, .. } = self;
        let outcome = Outcome {
            dry_run: args.dry_run,
            zone: args.time_zone,
            has_message: args.message.is_some(),
            report,
            elapsed,
            lake: &lake,
            lake_args,
        };
        // The change has been made, so failing to describe it must not look like failing to make it.
        if let Err(error) = output::line(&if args.json { outcome.to_json() } else { outcome.to_text() }) {
            output::warning(&format!("the {} succeeded, but {error}", outcome.report.operation));
        }
    }
}

/// cron and containers often set none of the variables.
pub(crate) fn login_name() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable).or_else(|| whoami::username().ok())
}

fn configured<T>(change: Change<T>, args: &ChangeArgs, cancel: &Cancel) -> Change<T> {
    let mut change = change.dry_run(args.dry_run).retries(args.retries).cancel_with(cancel);
    change = args.sample.into_iter().fold(change, Change::sample);
    change = args.time_zone.into_iter().fold(change, Change::time_zone);
    change = args.max_rows.into_iter().fold(change, Change::row_limit);
    change = match args.mode {
        Some(ModeArg::MergeOnRead) => change.mode(WriteMode::MergeOnRead),
        Some(ModeArg::CopyOnWrite) => change.mode(WriteMode::CopyOnWrite),
        None => change,
    };
    change = args.message.iter().fold(change, Change::message);
    change = args
        .author
        .clone()
        .filter(|name| !name.is_empty())
        .or_else(login_name)
        .into_iter()
        .fold(change, Change::author);
    args.idempotency_key.iter().fold(change, Change::idempotency_key)
}
