//! Which snapshot a conflict was lost to. This only informs the message.

use lakecull_core::{Conflict, ConflictReason, DeleteSource, Expectations, Result, SnapshotId, TableState};

use crate::db::Transaction;
use crate::history::token_kinds;
use crate::ids::{Ids, file_number, table_number};
use crate::load::definition_of;
use crate::script::Script;

pub(super) async fn find(
    reader: &mut Transaction<'_>,
    expects: &Expectations,
    current: Option<&TableState>,
    conflict: &Conflict,
) -> Result<Option<SnapshotId>> {
    let (db, table) = (reader.db, table_number(&expects.base.id)?);
    let read = expects.base.snapshot.map_or(0, SnapshotId::get);
    let file = conflict.file_id().map(file_number).transpose()?.unwrap_or(-1);
    let of_file = |date: &str, from: &str| format!("SELECT {date} FROM {} WHERE data_file_id = {file}", db.table(from));

    // A catalog row says exactly when it changed. Tokens say only that a snapshot did something of the kind, so they
    // are the fallback.
    let (dated, kinds): (Vec<String>, &[&str]) = match conflict.reason() {
        ConflictReason::FileGone => {
            (vec![of_file("end_snapshot", "data_file")], &["merge_adjacent", "compacted_table"])
        }
        ConflictReason::DeletesChanged => {
            (vec![of_file("COALESCE(partial_max, begin_snapshot)", "delete_file")], &["deleted_from_table"])
        }
        ConflictReason::RowsAdded => (
            vec![of_file("begin_snapshot", "data_file")],
            &["inlined_insert", "inserted_into_table", "inline_flush", "merge_adjacent"],
        ),
        ConflictReason::InlinedRowChanged => {
            let mut ends = Vec::new();
            if let Some(definition) = current.map(definition_of).transpose()? {
                let names = definition.format.inlined_columns();
                let rows = expects.inlined.iter().map(|key| key.row.0).collect::<Ids>().covering(names.row_id);
                for inlined in &definition.inlined_tables {
                    ends.push(format!(
                        "SELECT {} FROM {} WHERE {rows}",
                        names.end_snapshot,
                        db.named_table(&inlined.name)?
                    ));
                }
            }
            (ends, &["inline_flush", "inlined_delete"])
        }
        ConflictReason::TableReplaced => {
            (vec![format!("SELECT end_snapshot FROM {} WHERE table_id = {table}", db.table("table"))], &[])
        }
        _ => (Vec::new(), &["altered_table"]),
    };
    let mut script = Script::default();
    let dated: Vec<_> = dated.into_iter().map(|query| script.add(query)).collect();
    let changes = script.add(format!(
        "SELECT snapshot_id, changes_made FROM {} WHERE snapshot_id > {read} ORDER BY snapshot_id LIMIT 1000",
        db.table("snapshot_changes")
    ));
    let results = reader.run(script).await?;

    let mut dates: Vec<i64> =
        dated.iter().flat_map(|slot| results[*slot].iter()).flat_map(|row| row.integer(0)).collect();
    let files = current.into_iter().flat_map(|state| &state.files);
    for delete in files.filter(|file| Some(&file.id) == conflict.file_id()).flat_map(|file| &file.deletes) {
        if let DeleteSource::Inlined(positions) = &delete.source {
            dates.extend(positions.groups().filter_map(|(date, _)| date).map(SnapshotId::get));
        }
    }
    let by_token = || {
        let did = |tokens: &str| token_kinds(tokens, table).any(|kind| kinds.contains(&kind.as_str()));
        results[changes].iter().find(|row| row.text(1).is_ok_and(did))?.integer(0).ok()
    };
    Ok(dates.into_iter().filter(|date| *date > read).min().or_else(by_token).map(SnapshotId::new))
}
