//! What becomes of each manifest entry.

use std::collections::{HashMap, HashSet};

use lakecull_core::erasure::{FileEdit, HistoryChoice, KeyDeleteFate, NewDelete, Secrets, TableEdit};
use lakecull_core::{DataFileId, DeleteId, Error, NewDataFile, Result, Schema};

use super::is_within;
use super::past::{File, Held, Manifest, Mention, Past};
use super::survey::SurveyNotes;
use crate::manifest::{ColumnMetrics, Content, FieldSummary, MetricsPlan, NewEntry, Partition};

/// The edit of one table, in terms of its [`Past`]. Files are known by their indexes in that.
pub(super) struct Plan<'a> {
    pub(super) past: &'a Past,
    pub(super) choice: HistoryChoice,
    pub(super) secrets: &'a Secrets,
    /// Whether any row or key goes.
    pub(super) is_erasing: bool,
    /// The files that stand in for each file that goes: none, one, or for a shared delete one per data file.
    replaced: HashMap<usize, Vec<NewEntry>>,
    /// Deletes that some snapshot holds, and that apply to no data file.
    dangling: HashSet<usize>,
    /// The partitions that have a data file afterwards.
    partitions: HashSet<&'a Partition>,
    folders: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Fate<'a> {
    Stays,
    LosesMetrics,
    /// These entries take its place. There may be none.
    GivesWayTo(&'a [NewEntry]),
}

const DROPPED: Fate<'_> = Fate::GivesWayTo(&[]);

impl<'a> Plan<'a> {
    pub(super) fn new(notes: &'a SurveyNotes, edit: &TableEdit, secrets: &'a Secrets) -> Result<Self> {
        let past = &notes.past;
        let replaced = replacements(notes, edit)?;
        let remains = |index: &usize| replaced.get(index).is_none_or(|new| !new.is_empty());
        let data = (0..past.files.len()).filter(|index| matches!(past.files[*index].held, Some(Held::Data { .. })));
        let partitions: HashSet<&Partition> = data.filter(remains).map(|index| &past.files[index].partition).collect();
        let is_dangling = |(index, file): &(usize, &File)| match file.held {
            Some(Held::Positions { .. }) => notes.targets.get(index).is_some_and(Vec::is_empty),
            Some(Held::Keys { .. }) => past.is_partitioned(&file.partition) && !partitions.contains(&file.partition),
            Some(Held::Data { .. }) | None => false,
        };
        let dangling = past.files.iter().enumerate().filter(is_dangling).map(|(index, _)| index).collect();
        let (choice, is_erasing, folders) = (notes.choice, !replaced.is_empty(), past.metadata.folders());
        Ok(Self { past, choice, secrets, is_erasing, replaced, dangling, partitions, folders })
    }

    pub(super) fn fate(&self, entry: &Mention) -> Fate<'_> {
        let file = &self.past.files[entry.file];
        let is_dangling = self.dangling.contains(&entry.file);
        if let Some(new) = self.replaced.get(&entry.file) {
            return if is_dangling { DROPPED } else { Fate::GivesWayTo(new) };
        }
        // What is left are entries whose rows cannot be read, so that nothing shows whose values they record.
        let is_suspect = match self.choice {
            // Here a change costs the whole snapshot, so it takes evidence.
            HistoryChoice::Expire => entry.shows_match,
            _ => self.is_erasing || entry.may_match,
        };
        let may_hold_values =
            self.is_erasing || file.content == Content::Equality || self.past.is_partitioned(&file.partition);
        match (&file.held, file.content) {
            _ if !is_suspect => Fate::Stays,
            (Some(_), _) if !is_dangling => Fate::Stays,
            (None, Content::Data) if !self.may_be_named(file) => DROPPED,
            (None, Content::Data) if entry.has_bounds => Fate::LosesMetrics,
            (None, Content::Data) => Fate::Stays,
            _ if may_hold_values => DROPPED,
            _ => Fate::Stays,
        }
    }

    /// Whether a DELETED entry may still give the path and the partition of a data file that has gone.
    pub(super) fn may_be_named(&self, file: &File) -> bool {
        let has_vanished = self.past.is_partitioned(&file.partition) && !self.partitions.contains(&file.partition);
        !has_vanished && (is_within(&self.folders, &file.id) || !self.secrets.occur_in(&file.id))
    }

    /// The data files that go, and that lie outside the table's folders.
    pub(super) fn replaced_imports(&self) -> impl Iterator<Item = &str> {
        let data =
            self.replaced.keys().map(|index| &self.past.files[*index]).filter(|file| file.content == Content::Data);
        data.map(|file| &*file.id).filter(|file| !is_within(&self.folders, file))
    }

    /// Whether any of a manifest's entries changes.
    pub(super) fn revises(&self, manifest: &Manifest) -> bool {
        manifest.entries.iter().any(|entry| !matches!(self.fate(entry), Fate::Stays))
    }

    /// The exact partition summary of a manifest, if the lists must stop giving it a wider one.
    pub(super) fn tighter_summary<'m>(&self, manifest: &'m Manifest) -> Option<&'m [FieldSummary]> {
        let is_sweeping = self.is_erasing && self.choice != HistoryChoice::Expire;
        manifest.loose_summary.as_ref().filter(|loose| is_sweeping || loose.may_match).map(|loose| &*loose.exact)
    }
}

fn replacements(notes: &SurveyNotes, edit: &TableEdit) -> Result<HashMap<usize, Vec<NewEntry>>> {
    let past = &notes.past;
    let (mut replaced, mut covered) = (HashMap::<usize, Vec<NewEntry>>::new(), HashSet::new());
    for FileEdit { source, erased, copy, deletes, .. } in &edit.files {
        let data = index_of_data(past, &source.file.id)?;
        if !erased.is_empty() {
            let columns = source.columns.as_deref().unwrap_or(past.metadata.schema(past.metadata.schema_id)?);
            let copy = copy.as_ref().map(|copy| entry_of(past, Content::Data, copy, columns)).transpose()?;
            replaced.insert(data, copy.into_iter().collect());
        }
        let path = copy.as_ref().map_or(&source.file.stored, |copy| &copy.stored).location.as_str();
        for delete in deletes {
            let index = index_of_delete(past, &delete.old.id)?;
            covered.insert((index, data));
            let parts = replaced.entry(index).or_default();
            let Some(NewDelete::File(new)) = &delete.new else { continue };
            let content = past.files[index].content;
            parts.push(NewEntry {
                content,
                path: new.stored.location.clone(),
                record_count: new.count,
                size: new.stored.size,
                columns: Vec::from_iter((content == Content::Positions).then(|| ColumnMetrics::only_path(path))),
                referenced_file: Some(path.to_owned()),
                blob: new.blob.clone(),
                ..NewEntry::default()
            });
        }
    }
    // A delete that went without a stand-in, or stayed beside a copy, would bring deleted rows back.
    for (delete, data) in notes.targets.iter().flat_map(|(delete, all)| all.iter().map(move |data| (*delete, *data))) {
        if (replaced.contains_key(&delete) || replaced.contains_key(&data)) && !covered.contains(&(delete, data)) {
            return Err(Error::invalid(format!("the erasure says nothing of the delete {}", past.files[delete].id)));
        }
    }
    for keys in &edit.key_deletes {
        let new = match &keys.fate {
            KeyDeleteFate::Stays => continue,
            KeyDeleteFate::Dropped => Vec::new(),
            KeyDeleteFate::Copied { file, columns } => vec![entry_of(past, Content::Equality, file, columns)?],
        };
        replaced.insert(index_of_data(past, &keys.id)?, new);
    }
    Ok(replaced)
}

/// Its bounds are in the copy's own types, which the oldest snapshot that holds it can read.
fn entry_of(past: &Past, content: Content, copy: &NewDataFile, columns: &Schema) -> Result<NewEntry> {
    let metrics = MetricsPlan::of(&past.metadata, columns);
    Ok(NewEntry {
        content,
        path: copy.stored.location.clone(),
        record_count: copy.record_count,
        size: copy.stored.size,
        columns: copy.columns.iter().map(|column| metrics.describe(column)).collect::<Result<_>>()?,
        ..NewEntry::default()
    })
}

pub(super) fn index_of_data(past: &Past, id: &DataFileId) -> Result<usize> {
    let DataFileId::Name(name) = id else { return Err(unknown()) };
    past.by_id.get(name).copied().ok_or_else(unknown)
}

pub(super) fn index_of_delete(past: &Past, id: &DeleteId) -> Result<usize> {
    let DeleteId::Name(name) = id else { return Err(unknown()) };
    past.by_id.get(name).copied().ok_or_else(unknown)
}

fn unknown() -> Error {
    Error::invalid("the erasure changes a file that its survey does not have")
}
