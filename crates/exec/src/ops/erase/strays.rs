//! Searches files that no snapshot holds, and the names of folders.

use std::sync::Arc;

use lakecull_core::erasure::{PastTable, Survey};
use lakecull_core::predicate::Verdict;
use lakecull_core::{
    ColumnFacts, ColumnLookup, DataFile, DataFileId, ErrorKind, Facts, Field, FileFormat, ListedFile, NameMapping,
    Payload, Result, StoredFile, Type, Value,
};
use percent_encoding::percent_decode_str;

use super::Run;
use crate::delete_file::PositionFile;
use crate::ops::key_list::Spelling;
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::workers::decode;

/// A file that is not Parquet is searched as text, up to this size.
const LARGEST_TEXT: u64 = 32 << 20;

/// What a search of one file found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    Clean,
    /// It is unfinished, damaged, or too large a file of an unknown kind.
    Unreadable,
    HoldsRows,
}

/// Searches a file as rows of each table, as a delete file, or as text.
pub(super) async fn search(run: Run<'_>, survey: &Survey, file: &ListedFile) -> Result<Content> {
    match search_existing(run, survey, file).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Content::Clean),
        Err(error) if is_about_content(error.kind()) => Ok(Content::Unreadable),
        outcome => outcome,
    }
}

fn is_about_content(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Corrupt | ErrorKind::Unsupported | ErrorKind::InvalidInput)
}

async fn search_existing(run: Run<'_>, survey: &Survey, file: &ListedFile) -> Result<Content> {
    let (storage, location) = (&run.context.engine.storage, &file.location);
    if names_rows(survey, location) {
        return Ok(Content::HoldsRows);
    }
    // Iceberg's metadata is the catalog's to search.
    let is_metadata = survey.folders.iter().any(|folder| location.starts_with(&format!("{folder}metadata/")));
    if file.size == 0 || is_metadata {
        return Ok(Content::Clean);
    }
    let stored = StoredFile { location: location.clone(), size: file.size, footer_size: None };
    let describe = |parquet: ParquetFile| {
        let columns = parquet.metadata.file_metadata().schema().get_fields();
        Ok((parquet.rows(), columns.iter().map(|column| column.name().to_owned()).collect::<Vec<_>>()))
    };
    let (rows, columns) = match ParquetFile::open(storage, &stored, FooterDetail::ForReading, describe).await {
        Err(error) if is_about_content(error.kind()) => return search_text(run, file).await,
        outcome => outcome?,
    };
    if let [path, position, rest @ ..] = columns.as_slice()
        && (path == "file_path" && position == "pos")
    {
        let (bytes, name) = (storage.read(location).await?, location.clone());
        let paths = decode(location, move || PositionFile::new(&name, bytes)?.by_path()).await?;
        return Ok(match paths.keys().any(|path| names_rows(survey, &String::from_utf8_lossy(path))) {
            true => Content::HoldsRows,
            // Iceberg lets a delete file carry a copy of each row.
            false if rest.iter().any(|column| column == "row") => Content::Unreadable,
            false => Content::Clean,
        });
    }
    let mut content = Content::Clean;
    for table in &survey.tables {
        content = content.max(search_rows(run, table, &stored, rows).await?);
    }
    Ok(content)
}

/// Nothing says how the file's columns are to be found, so both ids and names are tried.
async fn search_rows(run: Run<'_>, table: &PastTable, stored: &StoredFile, rows: u64) -> Result<Content> {
    let (reader, mut predicate) = (run.context.engine.reader(&table.state), table.state.selection.predicate.clone());
    // The keys have only those other spellings that the table's own files had.
    if run.target.spelling == Spelling::Any {
        predicate = predicate.or(run.target.other_spellings(&table.state.schema)?);
    }
    let names: Arc<[NameMapping]> = table.state.schema.fields.iter().map(|field| by_name(field, &field.name)).collect();
    let mut content = Content::Clean;
    for lookup in [ColumnLookup::IdsElseNames(Arc::clone(&names)), ColumnLookup::Names(names)] {
        let file = Arc::new(DataFile {
            id: DataFileId::Name(stored.location.as_str().into()),
            stored: stored.clone(),
            format: FileFormat::Parquet,
            record_count: rows,
            first_row_id: None,
            version: None,
            sort_order: None,
            has_later_rows: false,
            dates_rows: false,
            lookup,
            constants: Vec::new(),
            facts: Facts::default(),
            deletes: Vec::new(),
            payload: Payload::default(),
        });
        match reader.matches(&file, predicate.clone(), None).await {
            Ok(found) if found.positions.is_empty() => {}
            Ok(_) => return Ok(Content::HoldsRows),
            Err(error) if is_about_content(error.kind()) => content = Content::Unreadable,
            Err(error) => return Err(error),
        }
    }
    Ok(content)
}

fn by_name(field: &Field, name: &str) -> NameMapping {
    let children = match &field.ty {
        Type::Struct(fields) => fields.iter().map(|field| by_name(field, &field.name)).collect(),
        Type::List(element) => vec![by_name(element, "element")],
        Type::Map { key, value } => vec![by_name(key, "key"), by_name(value, "value")],
        _ => Vec::new(),
    };
    NameMapping { name: name.to_owned(), field: field.id, children }
}

async fn search_text(run: Run<'_>, file: &ListedFile) -> Result<Content> {
    const PACKED: [&[u8]; 6] = [b"PAR1", b"ORC", b"Obj\x01", b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd"];
    if file.size > LARGEST_TEXT {
        return Ok(Content::Unreadable);
    }
    let bytes = run.context.engine.storage.read(&file.location).await?;
    Ok(if PACKED.iter().any(|magic| bytes.starts_with(magic)) {
        Content::Unreadable
    } else if run.target.secrets.occur_in(&String::from_utf8_lossy(&bytes)) {
        Content::HoldsRows
    } else {
        Content::Clean
    })
}

/// Whether the `column=value` folders of a path are enough to make the condition TRUE.
pub(super) fn names_rows(survey: &Survey, path: &str) -> bool {
    survey.tables.iter().any(|table| names_rows_of(table, path))
}

pub(super) fn names_rows_of(table: &PastTable, path: &str) -> bool {
    let folders = path.rsplit_once(['/', '\\']).map_or("", |(folders, _)| folders);
    let pairs: Vec<_> = folders.split(['/', '\\']).filter_map(|folder| folder.split_once('=')).collect();
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let (selection, mut facts) = (&table.state.selection, Facts::default());
    for (name, text) in &pairs {
        if let Ok(field) = table.state.schema.column(&decoded(name))
            && let Ok(value) = Value::parse(&decoded(text), &field.ty, selection.zone)
        {
            facts.learn(field.id, ColumnFacts::constant(&value));
        }
    }
    facts != Facts::default() && matches!(selection.predicate.verdict(&facts), Verdict::All)
}
