//! Where a location really leads.

use std::io;
use std::path::{Component, Path, PathBuf};

use lakecull_core::{ErrorKind, Result};

use super::{Bucket, Location, is_azure};
use crate::{Storage, joined, local};

impl Storage {
    /// Gives each location a spelling that is the same for all locations that lead to one file. The results are only
    /// for comparing: a location that is not among the resolved ones of a catalog is a file that the catalog does not
    /// name.
    ///
    /// A local path loses `file:`, becomes absolute, and has its links, `.`, `..` and doubled slashes resolved. The
    /// file need not exist. A URL loses the differences between the schemes of one store, such as `s3` and `s3a`.
    ///
    /// In doubt, two locations count as one, because that keeps a file. So `a//b`, `a/./b` and `a/b` are one object,
    /// and so are the same container and path in two Azure accounts. A path that cannot be followed is an error.
    pub async fn resolve_locations(&self, locations: Vec<String>) -> Result<Vec<String>> {
        joined(tokio::task::spawn_blocking(move || locations.iter().map(|location| resolve(location)).collect()).await)?
    }

    /// Whether a file exists, or a folder if the location ends in `/`. In an object store, a folder exists if any
    /// object lies below it.
    pub async fn exists(&self, location: &str) -> Result<bool> {
        if location.ends_with('/') && !self.is_local(location) {
            return Ok(!self.list(location).await?.is_empty());
        }
        match self.size(location).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}

fn resolve(location: &str) -> Result<String> {
    match Location::parse(location)? {
        Location::Local(path) => match resolve_path(Path::new(path)) {
            Ok(path) => Ok(path.to_string_lossy().into_owned()),
            Err(error) => Err(local::failure("resolve", location, error)),
        },
        Location::Remote(bucket, key) => Ok(resolve_url(bucket, key)),
    }
}

/// Follows the part of the path that exists, and takes the rest as it is written.
fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(Path::new(".").join(path))?;
    if let Some(real) = local::if_present(path.canonicalize())? {
        return Ok(real);
    }
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = local::if_present(resolved.canonicalize())?.unwrap_or(resolved);
        }
    }
    Ok(resolved)
}

fn resolve_url(bucket: Bucket<'_>, key: &str) -> String {
    let (scheme, name) = (bucket.scheme.to_ascii_lowercase(), bucket.name.to_ascii_lowercase());
    let store = match scheme.as_str() {
        "s3" | "s3a" | "s3n" => format!("s3://{name}"),
        "gs" | "gcs" => format!("gs://{name}"),
        // The container is written as `name`, `name@host` or `host/name`.
        _ if is_azure(&scheme) => {
            let container = name.split_once('/').map_or(name.as_str(), |(_, container)| container);
            format!("az://{}", container.split_once('@').map_or(container, |(container, _)| container))
        }
        _ => format!("{scheme}://{name}"),
    };
    let mut parts = Vec::new();
    for part in key.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{store}/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_one_file(spellings: &[&str], other_files: &[&str]) {
        let expected = resolve(spellings[0]).unwrap();
        for location in spellings {
            assert_eq!(resolve(location).unwrap(), expected, "{location}");
        }
        for location in other_files {
            assert_ne!(resolve(location).unwrap(), expected, "{location}");
        }
    }

    #[test]
    fn the_spellings_of_an_object_resolve_alike() {
        assert_one_file(
            &["s3://b/t/f", "s3a://b/t/f", "S3N://b//t/./f", "s3://b/u/../t/f"],
            &["s3://c/t/f", "gs://b/t/f", "s3://b/t/F", "s3://b/t%2Ff"],
        );
        assert_one_file(&["gs://b/f", "gcs://b/f"], &["gs://b/g"]);
        assert_one_file(
            &["az://box/f", "abfss://box@me.dfs.core.windows.net/f", "azure://me.blob.core.windows.net/box/f"],
            &["az://crate/f"],
        );
    }

    #[test]
    fn a_relative_path_resolves_from_the_working_folder() {
        let absolute = format!("{}/Cargo.toml", std::env::current_dir().unwrap().display());
        assert_one_file(&[&absolute, "Cargo.toml", "./src/../Cargo.toml"], &["src/Cargo.toml"]);
    }

    #[cfg(unix)]
    #[test]
    fn links_are_followed_before_dots_whether_or_not_the_file_exists() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().display();
        std::fs::create_dir_all(format!("{root}/a/b")).unwrap();
        std::fs::write(format!("{root}/a/present"), "").unwrap();
        std::os::unix::fs::symlink(format!("{root}/a/b"), format!("{root}/link")).unwrap();
        std::os::unix::fs::symlink("a/present", format!("{root}/alias")).unwrap();
        for name in ["present", "absent"] {
            let spellings = ["/a/", "//a/./", "/link/../"].map(|folders| format!("{root}{folders}{name}"));
            let [plain, dotted, linked] = &spellings;
            assert_one_file(&[plain, dotted, linked, &format!("file://{plain}")], &[&format!("{root}/{name}")]);
        }
        assert_one_file(&[&format!("{root}/a/present"), &format!("{root}/alias")], &[]);
    }
}
