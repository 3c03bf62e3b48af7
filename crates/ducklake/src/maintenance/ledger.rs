//! Which files the lake needs, and which it has scheduled for removal.

use std::collections::HashSet;
use std::time::Duration;

use lakecull_core::{CleanupScope, Inventory, Ledger, ListedFile, ReleasedFile, Result, TableFolder, TableName};

use super::folders::{Folders, FoldersQuery, file_name};
use super::{FILE_PREFIX, age_setting, doubts, neighbours};
use crate::commit::with_claim;
use crate::db::{Db, Transaction};
use crate::history::instant;
use crate::ids::Ids;
use crate::lake::LakeQuery;
use crate::paths::resolve_path;
use crate::script::Script;
use crate::settings::Settings;

/// DuckDB's default for `delete_older_than`.
const DEFAULT_GRACE: Duration = Duration::from_secs(2 * 24 * 60 * 60);

pub(super) async fn scope(reader: &mut Transaction<'_>, table: Option<&TableName>) -> Result<CleanupScope> {
    let (db, mut script) = (reader.db, Script::default());
    let lake = LakeQuery::ask(db, &mut script, None, None);
    let folders = FoldersQuery::ask(&mut script, |name| db.table(name));
    let results = reader.run(script).await?;
    let lake = lake.read(db, &results)?;
    let folders = match table {
        Some(name) => {
            let table = lake.resolve(reader, name).await?;
            vec![TableFolder { table: table.name.clone(), location: table.folder.clone() }]
        }
        None => {
            let tables = folders.read(&lake.settings.data_path, &results)?.tables.into_values();
            tables.map(|folder| TableFolder { table: folder.table, location: folder.location }).collect()
        }
    };
    let (default_grace, notes) = match age_setting(&lake.settings, "delete_older_than") {
        Ok(grace) => (grace.unwrap_or(DEFAULT_GRACE), Vec::new()),
        Err(error) => (Duration::MAX, vec![format!("{error}, so files go only with `Cleanup::older_than`")]),
    };
    let lake_folder = Some(lake.settings.data_path.clone());
    Ok(CleanupScope { table: table.cloned(), folders, lake_folder, file_prefix: FILE_PREFIX, default_grace, notes })
}

pub(super) async fn read(db: &Db, scope: &CleanupScope, listed: &[ListedFile]) -> Result<Ledger> {
    let known = db.read(|reader| Box::pin(KnownFiles::read(reader))).await?;
    let unknown = known.unknown_among(listed);
    let mut doubts = Vec::new();
    if !unknown.is_empty() {
        doubts = neighbours::sharing(db, scope).await?;
        doubts.extend(doubts::about(&known, listed, &unknown));
    }
    let aliases = known.aliases_among(listed);
    let KnownFiles { mut needed, released, .. } = known;
    needed.extend(aliases);
    Ok(Ledger { needed, released, doubts })
}

/// Every file that the lake names. A file in one table's folder can belong to another: a dropped table shares a folder
/// with its successor of the same name, and an imported file can lie anywhere, under any spelling of its path.
pub(crate) async fn inventory(reader: &mut Transaction<'_>) -> Result<Inventory> {
    let KnownFiles { needed, released, .. } = KnownFiles::read(reader).await?;
    Ok(Inventory { known: needed.into_iter().chain(released.into_iter().map(|file| file.location)).collect() })
}

pub(super) async fn forget(db: &Db, files: &[ReleasedFile]) -> Result<()> {
    let ids: &Ids = &files.iter().filter_map(|file| file.key.parse().ok()).collect();
    let schedule = &db.table("files_scheduled_for_deletion");
    // It takes its turn among the writers, but needs no snapshot id. Repeating it after a lost reply does no harm.
    let written = with_claim(db, |writer| {
        Box::pin(async move {
            for condition in ids.in_few_scans("data_file_id") {
                writer.ask(format!("DELETE FROM {schedule} WHERE {condition}")).await?;
            }
            writer.ask("COMMIT".to_owned()).await.map(drop)
        })
    });
    written.await.map(drop)
}

/// The files of every table, as one transaction sees them.
pub(super) struct KnownFiles {
    pub(super) settings: Settings,
    pub(super) folders: Folders,
    pub(super) needed: Vec<String>,
    pub(super) released: Vec<ReleasedFile>,
}

impl KnownFiles {
    async fn read(reader: &mut Transaction<'_>) -> Result<Self> {
        let (db, mut script) = (reader.db, Script::default());
        let settings = Settings::ask(db, &mut script);
        let folders = FoldersQuery::ask(&mut script, |name| db.table(name));
        let mut select =
            |more: &str, from| script.add_bulk(db.dialect, &format!("path, path_is_relative, {more}"), &db.table(from));
        let files = [select("table_id", "data_file"), select("table_id", "delete_file")];
        let scheduled = select("data_file_id, schedule_start", "files_scheduled_for_deletion");
        let results = reader.run_last(script).await?;

        let settings = Settings::new(db, &results[settings])?;
        let folders = folders.read(&settings.data_path, &results)?;
        let needed = files.iter().flat_map(|slot| results[*slot].iter()).map(|row| folders.locate(row));
        let needed = needed.collect::<Result<_>>()?;
        let mut released = Vec::new();
        for row in results[scheduled].iter() {
            released.push(ReleasedFile {
                location: resolve_path(&settings.data_path, row, 0)?,
                since: row.text(3).ok().and_then(instant),
                key: row.optional_integer(2)?.map(|id| id.to_string()).unwrap_or_default(),
            });
        }
        Ok(Self { settings, folders, needed, released })
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = &str> {
        self.needed.iter().chain(self.released.iter().map(|file| &file.location)).map(String::as_str)
    }

    /// The files with a writer's name that the catalog has nowhere.
    fn unknown_among<'l>(&self, listed: &'l [ListedFile]) -> Vec<&'l str> {
        let names: HashSet<&str> = self.locations().map(file_name).collect();
        let is_unknown = |name: &str| name.starts_with(FILE_PREFIX) && !names.contains(name);
        listed.iter().map(|file| file.location.as_str()).filter(|location| is_unknown(file_name(location))).collect()
    }

    /// Other locations with the name of a needed file. Writers never reuse a name, so each is probably that very file,
    /// reached in a way that cannot be resolved: through a second mount, say, or an overridden data path.
    fn aliases_among(&self, listed: &[ListedFile]) -> Vec<String> {
        let needed: HashSet<&str> = self.needed.iter().map(String::as_str).collect();
        let names: HashSet<&str> = needed.iter().copied().map(file_name).collect();
        let locations = listed.iter().map(|file| &file.location).chain(self.released.iter().map(|file| &file.location));
        locations.filter(|file| names.contains(file_name(file)) && !needed.contains(file.as_str())).cloned().collect()
    }
}
