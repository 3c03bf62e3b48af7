//! What the metadata files in a table's folders say, apart from the current one.

mod lineage;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{ErrorKind, Result, TableName};
use lakecull_storage::Storage;
use serde_json::Value as Json;

use self::lineage::Lineage;
use super::file_name;
use crate::blocking;
use crate::metadata::{FILE_PREFIX, Metadata, Snapshot, is_metadata_file};
use crate::reach::{self, IfGone};

/// Each can take many megabytes.
const FILES_AT_ONCE: usize = 8;

/// What somebody else has in common with a table, and a clause that says how that is known.
pub(super) enum Sharing {
    /// Files that the table never had may be theirs.
    Folders(String),
    /// They may also need files that the table has let go.
    Files(String),
}

impl Sharing {
    pub(super) fn reason(&self) -> &str {
        let (Self::Folders(reason) | Self::Files(reason)) = self;
        reason
    }
}

enum Version {
    Own(Box<Metadata>),
    Foreign(String),
    /// It has gone since the listing, or its writer died before it was whole.
    Nothing,
}

/// Looks for other users of the table's folders among the metadata files that it does not name.
pub(super) async fn sharing(
    storage: &Storage,
    name: &TableName,
    table: &Arc<Metadata>,
    versions: &[&str],
) -> Result<Option<Sharing>> {
    let mut lineage = Lineage::new(table);
    // The oldest logged file is read too, since it leads on to the versions before the log.
    let unread = |version: &&str| lineage.place(version).is_none_or(|place| place == 0 && !table.log.is_empty());
    let mut strays = read(storage, table, versions.iter().copied().filter(unread).collect());
    let (mut sharing, mut parents) = (None, BTreeMap::new());
    while let Some(version) = strays.try_next().await? {
        match version {
            Version::Foreign(location) => {
                sharing.get_or_insert(Sharing::Folders(format!("{location} belongs to another table than {name}")));
            }
            Version::Own(mut stray) => parents.extend(stray.log.pop().map(|parent| (stray.location.clone(), parent))),
            Version::Nothing => {}
        }
    }
    lineage.trace_back(&parents);
    let fork = lineage.fork(storage, &parents).await?.map(|location| {
        Sharing::Files(format!(
            "{location} is a version of {name} that this catalog does not know; another catalog may have the table too. \
             If none does, a commit did not finish, and you can remove that file once nothing writes"
        ))
    });
    Ok(fork.or(sharing))
}

/// The files that the table's writers made for earlier versions of its metadata. Some may still be needed.
pub(super) async fn former_files(
    storage: &Storage,
    table: &Arc<Metadata>,
    versions: &[&str],
) -> Result<HashSet<String>> {
    let (mut files, mut expired) = (HashSet::new(), HashMap::<i64, Snapshot>::new());
    let mut versions = read(storage, table, versions.to_vec());
    while let Some(version) = versions.try_next().await? {
        if let Version::Own(earlier) = version {
            // A version that has lost a race holds a snapshot whose files its writer may yet commit.
            let is_logged = table.log.iter().any(|logged| file_name(&logged.location) == file_name(&earlier.location));
            let settled = if is_logged { i64::MAX } else { earlier.log.last().map_or(0, |last| last.timestamp_ms) };
            files.extend(earlier.own_files()?.into_iter().filter(|file| is_logged || is_metadata_file(file)));
            let is_expired = |old: &Snapshot| old.timestamp_ms < settled && table.snapshot(old.id).is_none();
            let gone = earlier.into_snapshots().filter(is_expired);
            expired.extend(gone.map(|snapshot| (snapshot.id, snapshot)));
        }
    }
    let mut reach = reach::walk(storage, table, expired.values().collect(), IfGone::PassOver).await?;
    if table.has_registered_files() {
        // An imported file cannot be told from one that another engine wrote for the table.
        reach.files.retain(|file| file_name(file).starts_with(FILE_PREFIX));
    }
    files.extend(reach.into_locations());
    Ok(files)
}

fn read<'a>(storage: &'a Storage, table: &'a Metadata, versions: Vec<&str>) -> BoxStream<'a, Result<Version>> {
    let versions: Vec<String> = versions.into_iter().map(str::to_owned).collect();
    let read_one = move |location: String| async move {
        let bytes = match storage.read(&location).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Version::Nothing),
            bytes => bytes?,
        };
        let id = table.id();
        blocking(move || {
            let is_whole =
                || serde_json::from_slice::<Json>(&bytes).is_ok_and(|json| json["format-version"].is_number());
            Ok(match Metadata::decode(&location, bytes.clone()) {
                Ok(version) if version.id() == id => Version::Own(Box::new(version)),
                Err(error) if error.kind() == ErrorKind::Corrupt && !is_whole() => Version::Nothing,
                _ => Version::Foreign(location),
            })
        })
        .await
    };
    stream::iter(versions).map(read_one).buffered(FILES_AT_ONCE).boxed()
}
