//! Searches files that no snapshot holds, and the names of folders.

use std::sync::Arc;

use lakecull_core::erasure::{PastTable, Secrets, Survey};
use lakecull_core::predicate::{BoundPredicate, Structure, Verdict};
use lakecull_core::{
    ColumnFacts, ColumnLookup, DataFile, DataFileId, ErrorKind, Facts, Field, FileFormat, ListedFile, NameMapping,
    ParquetFlavor, Payload, Result, Schema, StoredFile, Type, Value,
};
use percent_encoding::percent_decode_str;

use super::Run;
use crate::delete_file::PositionFile;
use crate::encryption;
use crate::ops::key_list::Spelling;
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::workers::decode;

/// A file that is not Parquet is searched as text, up to this size.
const LARGEST_TEXT: u64 = 32 << 20;
/// Beyond so many keys, such a file is reported without asking whether the search would have found each.
const MOST_POINTS: usize = 100_000;

/// What a search of one file found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    Clean,
    /// It is unfinished, damaged, or of a kind in which a match could go unnoticed.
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
    let is_iceberg = survey.tables.iter().any(|table| table.state.layout.flavor == ParquetFlavor::Iceberg);
    let is_metadata =
        is_iceberg && survey.folders.iter().any(|folder| location.starts_with(&format!("{folder}metadata/")));
    if file.size == 0 || is_metadata {
        return Ok(Content::Clean);
    }
    let stored = StoredFile::plain(location.clone(), file.size);
    let describe = |parquet: ParquetFile| {
        let columns = parquet.metadata.file_metadata().schema().get_fields();
        Ok((parquet.rows(), columns.iter().map(|column| column.name().to_owned()).collect::<Vec<_>>()))
    };
    let (rows, columns) = match ParquetFile::open(storage, &stored, FooterDetail::ForReading, describe).await {
        Err(error) if is_about_content(error.kind()) => return search_text(run, survey, file).await,
        outcome => outcome?,
    };
    if let [path, position, rest @ ..] = columns.as_slice()
        && (path == "file_path" && position == "pos")
    {
        let (bytes, name) = (storage.read(location).await?, location.clone());
        let paths = decode(location, move || PositionFile::new(&name, None, bytes)?.by_path()).await?;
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

/// The condition cannot be evaluated on a file of an unknown kind, so it is clean only if a match would have to show.
async fn search_text(run: Run<'_>, survey: &Survey, file: &ListedFile) -> Result<Content> {
    /// Hadoop's checksums and Puffin's bitmaps and sketches.
    const WITHOUT_ROWS: [&[u8]; 2] = [b"crc\0", b"PFA1"];
    if file.size > LARGEST_TEXT {
        return Ok(Content::Unreadable);
    }
    let (bytes, secrets) = (run.context.engine.storage.read(&file.location).await?, &run.target.secrets);
    // Only the catalog had its key, and a short secret occurs in any ciphertext by chance.
    if bytes.starts_with(encryption::MAGIC) && file.location.ends_with(".parquet") {
        return Ok(Content::Unreadable);
    }
    if secrets.occur_in(&String::from_utf8_lossy(&bytes)) {
        return Ok(Content::HoldsRows);
    }
    let is_text = !bytes.starts_with(b"PAR1") && !bytes.contains(&0) && str::from_utf8(&bytes).is_ok();
    let would_show =
        |table: &PastTable| spells_a_secret(&table.state.selection.predicate, &table.state.schema, secrets);
    let is_clean =
        WITHOUT_ROWS.iter().any(|magic| bytes.starts_with(magic)) || (is_text && survey.tables.iter().all(would_show));
    Ok(if is_clean { Content::Clean } else { Content::Unreadable })
}

/// Whether each matching row holds a secret that every text format spells alike.
fn spells_a_secret(predicate: &BoundPredicate, schema: &Schema, secrets: &Secrets) -> bool {
    match predicate.structure() {
        Structure::All(parts) => parts.iter().any(|part| spells_a_secret(part, schema, secrets)),
        Structure::Any(parts) => parts.iter().all(|part| spells_a_secret(part, schema, secrets)),
        Structure::Column(id) => schema.field(id).is_ok_and(|field| {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " @.-_+".contains(letter);
            let is_found = |text: String| text.chars().all(is_plain) && secrets.occur_in(&text);
            let all_found =
                |points: Vec<Value>| points.iter().all(|point| point.to_text(&field.ty).is_ok_and(is_found));
            matches!(field.ty, Type::Varchar | Type::Uuid | Type::Int32 | Type::Int64)
                && predicate.points(MOST_POINTS).is_some_and(all_found)
        }),
        Structure::Rows => false,
    }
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
