//! Keeps the records of earlier commits true after a swap, so that those commits can still be undone.

use foldhash::HashMap;
use lakecull_core::{Lifetime, Replacement, Result, SnapshotId, Swap};

use super::footprint::MAX_IDS;
use super::record::Record;
use crate::commit::Batch;
use crate::ids::{Ids, file_number};
use crate::script::Script;

/// The files that stand in for one that has gone, with their ids.
type StandIns<'s> = (&'s [Replacement], &'s [i64]);

/// Makes each record that names a swap's source name the replacements that now hold the rows concerned.
///
/// `new_ids` has, for each swap, the ids of its replacements.
pub(crate) async fn retarget(
    batch: &mut Batch<'_, '_>,
    table: i64,
    swaps: &[Swap],
    new_ids: &[Vec<i64>],
) -> Result<()> {
    let mut stand_ins: HashMap<i64, StandIns<'_>> = HashMap::default();
    let (mut first, mut last) = (i64::MAX, i64::MIN);
    for (swap, ids) in swaps.iter().zip(new_ids) {
        let Swap::Files { sources, replacements } = swap else { continue };
        for source in sources {
            let Some(Lifetime { begin, latest, end }) = source.past.as_ref().map(|past| past.lifetime) else {
                continue;
            };
            stand_ins.insert(file_number(&source.file.id)?, (replacements, ids));
            let has_lost_rows = end.is_some() || !source.file.deletes.is_empty();
            first = first.min(begin.get());
            last = last.max(if has_lost_rows { i64::MAX } else { latest.get() });
        }
    }
    if stand_ins.is_empty() {
        return Ok(());
    }

    let (db, mut script) = (batch.db, Script::default());
    let changes = db.table("snapshot_changes");
    let records = script.add(format!(
        "SELECT snapshot_id, commit_extra_info FROM {changes} \
         WHERE snapshot_id BETWEEN {first} AND {last} AND commit_extra_info LIKE '%\"table\":{table},%'"
    ));
    let results = batch.transaction().await?.run(script).await?;
    for row in results[records].iter() {
        let snapshot = SnapshotId::new(row.integer(0)?);
        let Some(mut record) = Record::parse(row.text(1)?, table) else { continue };
        let Some(touched) = &mut record.touched else { continue };
        let files = replace(&mut touched.files, &stand_ins, |new| loses_rows_in(new, snapshot));
        let added = replace(&mut touched.added, &stand_ins, |new| gains_rows_in(new, snapshot));
        if files || added {
            let text = db.dialect.text(&record.into_text(db.dialect)?)?;
            batch.execute(format!("UPDATE {changes} SET commit_extra_info = {text} WHERE snapshot_id = {snapshot}"));
            batch.send_if_full().await?;
        }
    }
    Ok(())
}

/// Puts the `wanted` stand-ins in the place of their sources in a list of ids, and says whether it named any.
fn replace(list: &mut String, stand_ins: &HashMap<i64, StandIns<'_>>, wanted: impl Fn(&Replacement) -> bool) -> bool {
    let old = Ids::from_text(list, MAX_IDS).unwrap_or_default();
    if !old.iter().any(|id| stand_ins.contains_key(&id)) {
        return false;
    }
    let mut new = Vec::new();
    for id in old.iter() {
        match stand_ins.get(&id) {
            Some((files, ids)) => new.extend(files.iter().zip(*ids).filter(|(file, _)| wanted(file)).map(|(_, id)| id)),
            None => new.push(id),
        }
    }
    *list = Ids::from_iter(new).to_text();
    true
}

fn loses_rows_in(file: &Replacement, snapshot: SnapshotId) -> bool {
    let dates = file.deletes.as_ref().and_then(|deletes| deletes.dates.as_ref());
    file.lifetime.begin < snapshot
        && (file.lifetime.end == Some(snapshot)
            || !file.inherited.is_empty()
            || dates.is_some_and(|dates| dates.contains(&snapshot)))
}

fn gains_rows_in(file: &Replacement, snapshot: SnapshotId) -> bool {
    let Lifetime { begin, latest, end } = file.lifetime;
    (begin..=latest).contains(&snapshot) && end.is_none_or(|end| end > snapshot)
}
