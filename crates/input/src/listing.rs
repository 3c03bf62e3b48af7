//! From the paths that a user gives to the files that they mean.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use lakecull_core::{Error, ErrorKind, Result};
use walkdir::WalkDir;

use crate::pattern::{Fit, PathPattern, has_wildcard};
use crate::remote::Remote;
use crate::source::{Source, content_name, format_by_extension, is_stdin, url_of};
use crate::text::unreadable;

/// Hidden folders which show that the files beside them are not simply all of the rows.
const WARNING_SIGNS: [(&str, &str); 4] = [
    ("_delta_log", "it is a Delta table, whose files include deleted rows"),
    (".hoodie", "it is a Hudi table, whose files include deleted rows"),
    ("_temporary", "the job that writes it may not have finished"),
    ("_spark_metadata", "a Spark stream wrote it, and may have left files of failed attempts"),
];

/// How the names start that writers give to what holds no rows.
const MARKERS: [&str; 6] = ["_SUCCESS", "_started_", "_committed_", "_metadata", "_common_metadata", "__MACOSX"];

/// The files of an input. They are listed once, so that its fingerprint and its rows come from the same ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub(crate) sources: Vec<Source>,
    pub(crate) warnings: Vec<String>,
}

/// A file or a hidden folder, below the folder that was searched.
struct Entry {
    path: PathBuf,
    /// The names that lead to it from there.
    names: Vec<String>,
}

impl Listing {
    pub(crate) fn of(paths: &[PathBuf], remote: &Remote) -> Result<Self> {
        let (mut files, mut warnings) = (Vec::new(), Vec::new());
        for given in paths {
            let given = given
                .to_str()
                .and_then(|url| url.strip_prefix("file:///").and(url.get(7..)))
                .map_or(&**given, Path::new);
            let found = match url_of(given) {
                Some(url) => search_store(url, remote)?,
                None => search_disk(given)?,
            };
            match found {
                Some((pattern, entries)) => files.extend(select(given, &pattern, entries, &mut warnings)?),
                None => files.push(given.to_owned()),
            }
        }
        warnings.sort_unstable();
        warnings.dedup();
        Ok(Self { sources: Source::for_paths(files, remote), warnings })
    }
}

/// None for a single file. A path that exists is never a pattern.
fn search_disk(given: &Path) -> Result<Option<(PathPattern, Vec<Entry>)>> {
    if is_stdin(given) || (!given.is_dir() && (given.exists() || !has_wildcard(&given.to_string_lossy()))) {
        return Ok(None);
    }
    let (mut base, mut rest) = (PathBuf::new(), given.iter().peekable());
    while let Some(name) = rest.next_if(|name| !has_wildcard(&name.to_string_lossy()) || base.join(name).is_dir()) {
        base.push(name);
    }
    let pattern =
        PathPattern::new(rest.map(|name| name.to_string_lossy())).map_err(|error| error.context(given.display()))?;
    let root = if base.as_os_str().is_empty() { Path::new(".") } else { &base };
    let (mut entries, mut walk) = (Vec::new(), WalkDir::new(root).min_depth(1).follow_links(true).into_iter());
    let entry_at = |path: &Path| {
        let below = path.strip_prefix(root).unwrap_or(path);
        Entry { path: base.join(below), names: below.iter().map(|name| name.to_string_lossy().into_owned()).collect() }
    };
    while let Some(found) = walk.next() {
        let found = match found {
            Ok(found) => found,
            // A broken link or a closed folder matters only if it could hold input.
            Err(error) if error.path().is_some_and(|path| pattern.fit(&entry_at(path).names) == Fit::No) => continue,
            Err(error) => return Err(unreadable(&given.display().to_string(), io::Error::from(error))),
        };
        let entry = entry_at(found.path());
        if found.file_type().is_dir() {
            let may_need_warning =
                pattern.fit_but_for_hiding(&entry.names) == Fit::Start && hidden_data(&pattern, &entry.names).is_some();
            if may_need_warning || pattern.fit(&entry.names) != Fit::No {
                continue;
            }
            walk.skip_current_dir();
        }
        entries.push(entry);
    }
    Ok(Some((pattern, entries)))
}

/// None for a single object.
fn search_store(url: &str, remote: &Remote) -> Result<Option<(PathPattern, Vec<Entry>)>> {
    let path_start = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at + 1);
    let (bucket, path) = url.split_at(path_start);
    let is_object = !path.is_empty()
        && !path.ends_with('/')
        && match remote.size(url) {
            Ok(_) => true,
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
    if is_object {
        return Ok(None);
    }
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
    let (fixed, rest) = names.split_at(names.iter().position(|name| has_wildcard(name)).unwrap_or(names.len()));
    let base = fixed.iter().fold(format!("{}/", bucket.trim_end_matches('/')), |base, name| base + name + "/");
    let pattern = PathPattern::new(rest.iter().copied().map(Cow::from)).map_err(|error| error.context(url))?;
    let entries = remote.list(&base)?.into_iter().filter_map(|(url, size)| {
        let names: Vec<String> = url.get(base.len()..)?.split('/').map(str::to_owned).collect();
        // Consoles and Hadoop mark a folder with an empty object.
        let is_folder = size == 0 && names.last().is_none_or(|name| !name.contains('.'));
        (!is_folder).then(|| Entry { path: url.into(), names })
    });
    Ok(Some((pattern, entries.collect())))
}

/// The files that the pattern means, in order of name.
fn select(
    given: &Path,
    pattern: &PathPattern,
    entries: Vec<Entry>,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let (given, mut files) = (given.display(), Vec::new());
    for Entry { path, names } in entries {
        if pattern.fit(&names) == Fit::Whole {
            files.push(path);
        } else if pattern.fit_but_for_hiding(&names) == Fit::Whole {
            if let Some((sign, why)) = WARNING_SIGNS.iter().find(|(sign, _)| names.iter().any(|name| name == sign)) {
                return Err(Error::invalid(format!(
                    "{given} holds {sign}, so {why}; to read its files even so, use a pattern that ends like *.parquet"
                )));
            }
            if let Some(hidden) = hidden_data(pattern, &names).and_then(|levels| path.ancestors().nth(levels)) {
                let hidden = hidden.display();
                warnings.push(format!("{hidden} was left out, as its name starts with _; name it to read it"));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::not_found(format!("no file was found for {given}")));
    }
    files.sort_unstable();
    check_are_alike(&files).map_err(|error| error.context(given))?;
    Ok(files)
}

/// If a name that starts with `_` and is no marker hides the path: how many levels above the path's end it is.
fn hidden_data(pattern: &PathPattern, names: &[String]) -> Option<usize> {
    let depth = (1..=names.len()).find(|depth| pattern.fit(&names[..*depth]) == Fit::No)?;
    let name = names[depth - 1].as_str();
    let is_marker = MARKERS.iter().any(|marker| name.starts_with(*marker))
        || WARNING_SIGNS.iter().any(|(sign, _)| name == *sign)
        || name.ends_with("_$folder$");
    (name.starts_with('_') && !is_marker).then_some(names.len() - depth)
}

/// Notes, backups and unfinished downloads lie in folders too, and so do copies of a file in another format.
fn check_are_alike(files: &[PathBuf]) -> Result<()> {
    let refuse = |one: &Path, other: &Path, why: &str| {
        let (one, other) = (one.display(), other.display());
        Err(Error::invalid(format!("{one} and {other} {why}; name the files, or use a pattern that ends like *.csv")))
    };
    // Split files end in a number.
    let extension = |path: &Path| {
        let extension = content_name(path).extension()?.to_string_lossy().to_lowercase();
        extension.contains(|letter: char| !letter.is_ascii_digit()).then_some(extension)
    };
    let kind = |path: &Path| if format_by_extension(path).is_some() { Some(String::new()) } else { extension(path) };
    let mut stems = HashMap::default();
    for file in files {
        if kind(file) != kind(&files[0]) {
            return refuse(&files[0], file, "are different kinds of file");
        }
        let name = content_name(file);
        let stem = if extension(file).is_some() { name.file_stem() } else { name.file_name() };
        if let Some(twin) = stems.insert((file.parent(), stem), file) {
            return refuse(twin, file, "may be copies of each other");
        }
    }
    Ok(())
}
