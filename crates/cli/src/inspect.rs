//! The commands that only look.

use std::process::ExitCode;

use chrono::SecondsFormat;
use futures::TryStreamExt;
use lakecull::{Commit, Error, ErrorKind, Operation, OutputFormat, Result, Rows};
use serde_json::{Value, json};

use crate::args::InspectArgs;
use crate::compact;
use crate::output::{self, Pipe, aligned, counted, number, printable};

pub(crate) async fn print_rows(rows: Rows, format: Option<OutputFormat>) -> Result<()> {
    if let Some(host) = crate::host::current() {
        host.streams().rows = Some(rows);
        return Ok(());
    }
    let format = format.unwrap_or(if output::is_terminal() { OutputFormat::Table } else { OutputFormat::Csv });
    if matches!(format, OutputFormat::Arrow | OutputFormat::Parquet) && output::is_terminal() {
        return Err(Error::invalid("that format is binary and would garble the terminal; send it to a file or a pipe"));
    }
    let mut pieces = rows.encode(format);
    while let Some(piece) = pieces.try_next().await? {
        if output::write(&piece)? == Pipe::Closed {
            break;
        }
    }
    Ok(())
}

pub(crate) async fn history(args: InspectArgs) -> Result<()> {
    let commits = args.table.open().await?.1.history().await?;
    if args.json {
        return output::line(&json!({ "snapshots": commits.iter().map(commit_json).collect::<Vec<_>>() }).to_string())
            .map(drop);
    }
    let header = ["snapshot", "time (UTC)", "author", "change"].map(str::to_owned);
    output::line(&aligned(std::iter::once(header).chain(commits.iter().map(commit_row)), &[0]).join("\n")).map(drop)
}

fn commit_json(commit: &Commit) -> Value {
    json!({
        "snapshot": commit.snapshot().get(),
        "time": commit.time().map(|time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        "author": commit.author(),
        "message": commit.message(),
        "summary": commit.summary(),
        "operation": commit.operation().map(Operation::name),
        "condition": commit.condition(),
        "rows_deleted": commit.rows_deleted(),
        "rows_inserted": commit.rows_inserted(),
        "rows_updated": commit.rows_updated(),
        "idempotency_key": commit.idempotency_key(),
    })
}

fn commit_row(commit: &Commit) -> [String; 4] {
    let mut change = commit.operation().map_or(commit.summary(), |operation| operation.name()).to_owned();
    for (sign, rows) in [('~', commit.rows_updated()), ('-', commit.rows_deleted()), ('+', commit.rows_inserted())] {
        change.extend(rows.filter(|rows| *rows > 0).map(|rows| format!(" {sign}{}", number(rows))));
    }
    let joint = if commit.operation() == Some(Operation::Undo) { "of" } else { "where" };
    change.extend(commit.condition().map(|condition| format!(" {joint} {condition}")));
    change.extend(commit.message().map(|message| format!("  # {message}")));
    [
        commit.snapshot().to_string(),
        commit.time().map(|time| time.format("%Y-%m-%d %H:%M:%S").to_string()).unwrap_or_default(),
        commit.author().unwrap_or("-").to_owned(),
        change,
    ]
}

pub(crate) async fn check(args: InspectArgs) -> Result<ExitCode> {
    let (_, table) = args.table.open().await?;
    let findings = table.check().await?;
    let damage = findings.iter().filter(|finding| finding.kind.is_damage()).count() as u64;
    let gain = match damage {
        0 => match table.compact().dry_run(true).await {
            // Maintenance has just removed a file, or the table is one that cannot be compacted. Neither is damage.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => None,
            report => Some(report?),
        },
        _ => None,
    };
    if args.json {
        let objects = findings.iter().map(|finding| {
            let (kind, damage) = (finding.kind.name(), finding.kind.is_damage());
            json!({ "kind": kind, "damage": damage, "location": finding.location, "detail": finding.detail })
        });
        let (findings, gain) = (objects.collect::<Vec<_>>(), gain.as_ref().map(compact::gain_json));
        output::line(&json!({ "damaged": damage > 0, "findings": findings, "compaction": gain }).to_string())?;
    } else {
        let verdict =
            if damage == 0 { "no damage".to_owned() } else { format!("damaged: {}", counted(damage, "fault")) };
        let unreferenced = counted(findings.len() as u64 - damage, "unreferenced file");
        let lines =
            findings.iter().map(ToString::to_string).chain([format!("{}: {verdict}, {unreferenced}", args.table.name)]);
        let lines = lines.chain(gain.as_ref().map(compact::gain_text));
        output::line(&lines.map(|line| printable(&line).into_owned()).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(if damage == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
