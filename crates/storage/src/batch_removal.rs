//! Removing many files in few requests.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use futures::{StreamExt, stream};
use lakecull_core::{Error, Result};
use object_store::path::Path;

use crate::remote::Store;
use crate::routes::Target;
use crate::{Storage, local};

/// Paths, each with its place among the locations that were asked for.
type Numbered = Vec<(usize, Path)>;

impl Storage {
    /// The most files that S3 removes in one request.
    pub const REMOVAL_BATCH: usize = 1_000;

    /// Removes files, with one request to each store that can do so, and returns an outcome for each in their order.
    ///
    /// A file that does not exist counts as removed. One whose removal failed may or may not be gone.
    pub async fn remove_batch(&self, locations: &[String]) -> Vec<Result<()>> {
        let mut outcomes: Vec<Result<()>> = Vec::new();
        let mut on_disk = Vec::new();
        let mut by_store: HashMap<usize, (Arc<Store>, Numbered)> = HashMap::new();
        for (index, location) in locations.iter().enumerate() {
            outcomes.push(self.target(location).map(|target| match target {
                Target::Local(path) => on_disk.push((index, path)),
                Target::Remote(store, path) => {
                    by_store.entry(Arc::as_ptr(&store).addr()).or_insert((store, Vec::new())).1.push((index, path));
                }
            }));
        }
        let mut failures = self.remove_from_disk(locations, on_disk).await;
        for (store, objects) in by_store.into_values() {
            failures.extend(self.remove_objects(locations, &store, objects).await);
        }
        for (index, error) in failures {
            outcomes[index] = Err(error);
        }
        outcomes
    }

    /// Removes those of these folders that are empty, in the order given. Only local disk has folders of their own.
    pub async fn remove_empty_folders(&self, mut folders: Vec<String>) {
        folders.retain(|folder| self.is_local(folder));
        let storage = self.clone();
        let remove = move || folders.iter().for_each(|folder| storage.remove_empty_folder(folder));
        let _ = tokio::task::spawn_blocking(remove).await;
    }

    async fn remove_from_disk(&self, locations: &[String], files: Vec<(usize, PathBuf)>) -> Vec<(usize, Error)> {
        let indexes: Vec<usize> = files.iter().map(|(index, _)| *index).collect();
        let Some(first) = indexes.first() else { return Vec::new() };
        let remove_each = move || Ok(files.iter().map(|(_, path)| fs::remove_file(path)).collect::<Vec<_>>());
        let outcomes = match self.on_disk("remove", &locations[*first], remove_each).await {
            Ok(outcomes) => outcomes,
            Err(error) => indexes.iter().map(|_| Err(io::Error::other(error.to_string()))).collect(),
        };
        let failure = |(index, outcome): (usize, io::Result<()>)| {
            Some((index, local::failure("remove", &locations[index], local::if_present(outcome).err()?)))
        };
        indexes.into_iter().zip(outcomes).filter_map(failure).collect()
    }

    /// A store names the objects that went, but reports one error for a whole request. So an object counts as removed
    /// only if it was named, or if every other answer was that an object does not exist.
    async fn remove_objects(
        &self,
        locations: &[String],
        store: &Store,
        objects: Vec<(usize, Path)>,
    ) -> Vec<(usize, Error)> {
        let paths: Vec<_> = objects.iter().map(|(_, path)| Ok(path.clone())).collect();
        let request = async { Ok(store.client.delete_stream(stream::iter(paths).boxed()).collect::<Vec<_>>().await) };
        let answers = self.request(store, "remove", "files", request).await.unwrap_or_default();
        let removed: HashSet<&Path> = answers.iter().flatten().collect();
        let errors = || answers.iter().filter_map(|answer| answer.as_ref().err());
        let cause = errors().find(|error| !matches!(error, object_store::Error::NotFound { .. }));
        if cause.is_none() && answers.len() == objects.len() {
            return Vec::new();
        }
        let cause = cause.or_else(|| errors().next());
        let failure = |location: &str| match cause {
            Some(error) => store.failure("remove", location, error),
            None => Error::unavailable(format!("cannot remove {location}: the store gave no answer for it")),
        };
        let left = objects.iter().filter(|(_, path)| !removed.contains(path));
        left.map(|(index, _)| (*index, failure(&locations[*index]))).collect()
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use object_store::memory::InMemory;

    use super::*;

    #[tokio::test]
    async fn a_batch_takes_one_request_for_each_store_and_reports_each_file() {
        let (folder, storage) = (tempfile::tempdir().unwrap(), Storage::default());
        storage.register("s3://bucket/", Arc::new(InMemory::new()));
        let local = |name: &str| format!("{}/{name}", folder.path().display());
        for location in [local("a"), local("folder/kept"), "s3://bucket/a".into(), "s3://bucket/b".into()] {
            storage.put(&location, Bytes::new()).await.unwrap();
        }
        let batch = [local("a"), "s3://bucket/a".into(), local("folder"), "s3a://bucket/b".into(), local("absent")];

        let storage = storage.metered();
        let outcomes = storage.remove_batch(&batch).await;
        assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, true, true]);
        assert_eq!(storage.usage().requests, 2);
        assert_eq!(storage.list("s3://bucket/").await.unwrap(), []);
        assert_eq!(storage.list(&local("")).await.unwrap(), [(local("folder/kept"), 0)]);
    }
}
