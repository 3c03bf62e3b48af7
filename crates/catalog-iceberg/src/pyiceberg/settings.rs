//! Reads `.pyiceberg.yaml` and the `PYICEBERG_CATALOG__` variables.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use lakecull_core::{Error, Result};
use yaml_rust2::parser::{Event, Parser};

const FILE_NAME: &str = ".pyiceberg.yaml";
const VARIABLE_PREFIX: &str = "pyiceberg_catalog__";
const LONGEST_FILE: u64 = 1 << 20;
const DEEPEST_SECTION: usize = 16;

/// One catalog's settings. Names are in lower case, and those in a section are joined to its name by a dot.
pub(super) type Settings = BTreeMap<String, String>;
type Catalogs = BTreeMap<String, Settings>;

/// As in pyiceberg, only the first file that has content counts, and variables override it.
pub(super) fn of_catalog(name: &str) -> Result<Settings> {
    let folders = [std::env::var_os("PYICEBERG_HOME").map(PathBuf::from), std::env::home_dir(), Some(".".into())];
    let (mut catalogs, mut source) = (Catalogs::new(), None);
    for path in folders.into_iter().flatten().map(|folder| folder.join(FILE_NAME)).filter(|path| path.is_file()) {
        let in_file = |error: Error| error.context(format!("cannot read {}", path.display()));
        let text = read(&path).map_err(in_file)?;
        if text.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#')) {
            catalogs = parse(&text).map_err(in_file)?;
            source = Some(path);
            break;
        }
    }
    for (variable, value) in std::env::vars_os() {
        let variable = variable.to_string_lossy().to_lowercase();
        let Some((catalog, key)) = variable.strip_prefix(VARIABLE_PREFIX).and_then(|rest| rest.split_once("__")) else {
            continue;
        };
        let not_text = |_| Error::invalid(format!("{} is not valid UTF-8", variable.to_uppercase()));
        let settings = catalogs.entry(catalog.replace('_', "-")).or_default();
        settings.insert(key.replace("__", ".").replace('_', "-"), value.into_string().map_err(not_text)?);
    }
    let Some(mut settings) = catalogs.remove(&name.to_lowercase()) else {
        let file = source.map_or(format!("no {FILE_NAME} is in PYICEBERG_HOME, the home folder or this one"), |path| {
            format!("{} was read", path.display())
        });
        let known = catalogs.into_keys().collect::<Vec<_>>().join(", ");
        let known = if known.is_empty() { known } else { format!("; it has {known}") };
        return Err(Error::not_found(format!("pyiceberg's configuration has no catalog '{name}' ({file}){known}")));
    };
    settings.retain(|_, value| !value.is_empty());
    Ok(settings)
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_string(&mut text));
    match read.map_err(|error| Error::invalid(error.to_string()))? as u64 {
        ..=LONGEST_FILE => Ok(text),
        _ => Err(Error::invalid("it is larger than 1 MiB, so it is hardly pyiceberg's configuration")),
    }
}

/// It follows the parser's events, because a loader would turn an account id such as `012345678901` into a number.
pub(super) fn parse(text: &str) -> Result<Catalogs> {
    let mut parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut catalogs = Catalogs::new();
    // For each open mapping, the key whose value is being read, if any. A list's items are of no interest.
    let (mut keys, mut lists): (Vec<Option<String>>, usize) = (Vec::new(), 0);
    loop {
        let (event, at) = parser.next_token().map_err(|error| {
            Error::invalid(format!("it is not valid YAML in line {}: {}", error.marker().line(), error.info()))
        })?;
        let refuse = |why: &str| Err(Error::invalid(format!("line {} {why}", at.line())));
        match event {
            Event::StreamEnd => return Ok(catalogs),
            Event::Alias(_) => return refuse("has an alias, which pyiceberg does not accept either"),
            Event::SequenceStart(..) => {
                lists += 1;
                continue;
            }
            Event::SequenceEnd => lists = lists.saturating_sub(1),
            _ if lists > 0 => {}
            Event::MappingStart(..) if keys.len() == DEEPEST_SECTION => return refuse("is nested too deeply"),
            Event::MappingStart(..) => keys.push(None),
            Event::MappingEnd => _ = keys.pop(),
            Event::Scalar(key, ..) if keys.last() == Some(&None) => {
                keys.pop();
                keys.push(Some(key.to_lowercase()));
                continue;
            }
            Event::Scalar(value, ..) => {
                let path: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
                if let ["catalog", catalog, name @ ..] = path.as_slice()
                    && !value.is_empty()
                {
                    // Variables cannot tell `_` from `-`, and the `auth` section is the only one that has the first.
                    let name = if name.len() > 1 { name.join(".").replace('_', "-") } else { name.join(".") };
                    if catalogs.entry((*catalog).to_owned()).or_default().insert(name, value).is_some() {
                        return refuse("gives a setting twice");
                    }
                }
            }
            _ => {}
        }
        // A value has ended, or a mapping has begun, so a key comes next.
        if let Some(key) = keys.last_mut().filter(|_| lists == 0) {
            *key = None;
        }
    }
}
