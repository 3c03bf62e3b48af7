//! `tables` and `describe`.

use std::process::ExitCode;

use clap::Args;
use lakecull::{ColumnDescription, Description, Error, Result, SnapshotId, TableName, TableSize};
use serde_json::{Value, json};

use crate::args::{InspectArgs, LakeArgs};
use crate::output::{self, aligned, bytes, counted, number, printable};
use crate::reclaim::warn;
use crate::{compact, flags};

#[derive(Args)]
#[command(after_help = "Example:\n  lakecull tables LAKE")]
pub(crate) struct TablesArgs {
    #[command(flatten)]
    pub(crate) lake: LakeArgs,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

/// A table that cannot be read is listed all the same, and makes the status 1.
pub(crate) async fn tables(args: TablesArgs) -> Result<ExitCode> {
    let sizes = args.lake.builder()?.open().await?.table_sizes().await?;
    let why = |error: &Error| flags::for_options(&error.to_string());
    let text = if args.json {
        let object = |(name, size): &(TableName, Result<TableSize>)| match size {
            Ok(size) => size_json(size),
            Err(error) => json!({ "table": name.to_string(), "error": why(error) }),
        };
        json!({ "tables": sizes.iter().map(object).collect::<Vec<_>>() }).to_string()
    } else if sizes.is_empty() {
        "the lake has no tables".to_owned()
    } else {
        let header = ["table", "rows", "size", "files", "masked"].map(str::to_owned);
        let rows = sizes.iter().map(|(name, size)| match size {
            Ok(size) => size_row(size),
            Err(_) => [&name.to_string(), "?", "?", "?", "?"].map(str::to_owned),
        });
        aligned(std::iter::once(header).chain(rows), &[1, 2, 3, 4]).join("\n")
    };
    output::line(&text)?;
    let mut status = ExitCode::SUCCESS;
    for (name, error) in sizes.iter().filter_map(|(name, size)| Some((name, size.as_ref().err()?))) {
        output::error(&format!("{name} cannot be read: {}", why(error)));
        status = ExitCode::FAILURE;
    }
    Ok(status)
}

fn size_row(size: &TableSize) -> [String; 5] {
    let stored = bytes(size.data_bytes.saturating_add(size.delete_bytes));
    [size.table.to_string(), number(size.rows), stored, number(size.data_files), masked(size)]
}

fn masked(size: &TableSize) -> String {
    match size.masked_share() * 100.0 {
        _ if size.rows_masked == 0 => "0%".to_owned(),
        percent if percent < 0.1 => "<0.1%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

fn size_json(size: &TableSize) -> Value {
    json!({
        "table": size.table.to_string(),
        "snapshot": size.snapshot.map(SnapshotId::get),
        "rows": size.rows,
        "rows_masked": size.rows_masked,
        "masked_share": size.masked_share(),
        "data_files": size.data_files,
        "data_bytes": size.data_bytes,
        "delete_files": size.delete_files,
        "delete_bytes": size.delete_bytes,
    })
}

pub(crate) async fn describe(args: InspectArgs) -> Result<()> {
    let mut table = args.table.open().await?.1.describe().await?;
    warn(&mut table.warnings);
    output::line(&if args.json { description_json(&table).to_string() } else { description_text(&table) }).map(drop)
}

fn description_json(table: &Description) -> Value {
    let column = |ColumnDescription { name, data_type, nullable, default, .. }: &ColumnDescription| json!({ "name": name, "type": data_type, "nullable": nullable, "default": default });
    let mut object = size_json(&table.size);
    for (key, value) in [
        ("location", json!(table.location)),
        ("columns", table.columns.iter().map(column).collect()),
        ("partitioned_by", json!(table.partitioned_by)),
        ("sorted_by", json!(table.sorted_by)),
        ("properties", json!(table.properties)),
        ("branches", json!(table.branches)),
        ("snapshots", json!(table.snapshots)),
        ("compaction", json!(table.compaction.as_ref().map(compact::gain_json))),
        ("past_files", json!(table.past_files)),
        ("past_bytes", json!(table.past_bytes)),
        ("warnings", json!(table.warnings)),
    ] {
        object[key] = value;
    }
    object
}

fn description_text(table: &Description) -> String {
    let size = &table.size;
    let (rows, files) = (counted(size.rows, "row"), counted(size.data_files, "file"));
    let mut lines = vec![format!("{}: {rows} in {files} of {}", size.table, bytes(size.data_bytes)), String::new()];
    let columns = table.columns.iter().map(|column| {
        let not_null = (!column.nullable).then(|| "NOT NULL".to_owned());
        let rules = not_null.into_iter().chain(column.default.iter().map(|value| format!("DEFAULT {value}")));
        [column.name.clone(), column.data_type.clone(), rules.collect::<Vec<_>>().join(" ")]
    });
    lines.extend(aligned(columns, &[]).iter().map(|line| format!("  {line}")));
    lines.push(String::new());

    let other_branches = if table.branches == ["main"] { &[][..] } else { &table.branches };
    for (label, items) in
        [("partitioned by", &table.partitioned_by[..]), ("sorted by", &table.sorted_by), ("branches", other_branches)]
    {
        lines.extend((!items.is_empty()).then(|| format!("{label}: {}", items.join(", "))));
    }
    lines.push(format!("location: {}", table.location));
    lines.push(format!("history: {}", counted(table.snapshots, "snapshot")));
    if size.rows_masked > 0 {
        let (rows, deletes) = (counted(size.rows_masked, "row"), counted(size.delete_files, "delete file"));
        lines.push(format!("masked: {rows} ({}); {deletes} of {}", masked(size), bytes(size.delete_bytes)));
    }
    if !table.properties.is_empty() {
        lines.push("properties:".to_owned());
        lines.extend(table.properties.iter().map(|(name, value)| format!("  {name} = {value}")));
    }
    lines.push(String::new());
    lines.extend(table.compaction.as_ref().map(compact::gain_text));
    lines.extend(table.past_files.zip(table.past_bytes).map(|(files, size)| match files {
        0 => "expiry would free no file".to_owned(),
        _ => format!("`lakecull expire` and `cleanup` would free up to {} in {}", bytes(size), counted(files, "file")),
    }));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
