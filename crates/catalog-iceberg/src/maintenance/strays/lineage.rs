//! Tells the versions that a table has been through from those that were committed through another catalog.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use lakecull_core::Result;
use lakecull_storage::Storage;

use crate::maintenance::file_name;
use crate::metadata::{LoggedFile, Metadata, version_number};

/// Two versions that follow the same one have raced only if they were written at about the same time.
const LONGEST_RACE: TimeDelta = TimeDelta::minutes(10);

/// The version that each metadata file follows, by that file's location.
pub(super) type Parents = BTreeMap<String, LoggedFile>;

/// The versions that are known to lead to the current one, and that one.
pub(super) struct Lineage<'a> {
    table: &'a Metadata,
    /// By file name. The oldest in the table's log is at 0, and earlier ones are below.
    places: HashMap<String, i64>,
    /// The name and the time of the earliest.
    first: (String, i64),
}

impl<'a> Lineage<'a> {
    pub(super) fn new(table: &'a Metadata) -> Self {
        let locations = table.log.iter().map(|logged| &logged.location).chain([&table.location]);
        let places = locations.map(|location| file_name(location).to_owned()).zip(0..).collect();
        let (oldest, time) =
            table.log.first().map_or((&table.location, table.last_updated_ms), |it| (&it.location, it.timestamp_ms));
        Self { table, places, first: (file_name(oldest).to_owned(), time) }
    }

    pub(super) fn place(&self, location: &str) -> Option<i64> {
        self.places.get(file_name(location)).copied()
    }

    /// Goes on from the oldest logged version, for as long as the earlier files are there.
    pub(super) fn trace_back(&mut self, parents: &Parents) {
        let by_name: HashMap<&str, _> = parents.iter().map(|(child, parent)| (file_name(child), parent)).collect();
        let mut place = 0;
        while let Some(parent) = by_name.get(&*self.first.0).filter(|parent| self.place(&parent.location).is_none()) {
            place -= 1;
            self.first = (file_name(&parent.location).to_owned(), parent.timestamp_ms);
            self.places.insert(self.first.0.clone(), place);
        }
    }

    /// One of the files that is no earlier version, and cannot have lost a race.
    pub(super) async fn fork<'p>(&self, storage: &Storage, parents: &'p Parents) -> Result<Option<&'p str>> {
        let mut rivals = Vec::new();
        for (location, parent) in parents.iter().filter(|(location, _)| self.place(location).is_none()) {
            match self.place(&parent.location) {
                place if place == self.place(&self.table.location) => return Ok(Some(location)),
                Some(place) => rivals.push((location.as_str(), place + 1)),
                None if self.begins_after(parent) => {}
                None => return Ok(Some(location)),
            }
        }
        if rivals.is_empty() {
            return Ok(None);
        }
        // The store's times are of one clock, unlike those that writers record.
        let stored = storage.list_files(&self.table.metadata_folder()).await?;
        let written: HashMap<&str, _> = stored.iter().map(|file| (file_name(&file.location), file.modified)).collect();
        let winners: HashMap<i64, _> =
            self.places.iter().filter_map(|(name, place)| Some((*place, *written.get(&**name)?))).collect();
        let is_apart = |(location, place): &(&str, i64)| {
            let times = written.get(file_name(location)).zip(winners.get(place));
            times.is_some_and(|(loser, winner)| (*loser - *winner).abs() > LONGEST_RACE)
        };
        Ok(rivals.into_iter().find(is_apart).map(|(location, _)| location))
    }

    fn begins_after(&self, version: &LoggedFile) -> bool {
        let numbers = version_number(&version.location).zip(version_number(&self.first.0));
        version.timestamp_ms <= self.first.1 && numbers.is_none_or(|(version, first)| version < first)
    }
}
