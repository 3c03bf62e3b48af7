//! libpq's service files, in which a name stands for a group of settings.

use std::io;
use std::path::{Path, PathBuf};

use lakecull_core::{Error, Result};
use lakecull_sql::Sources;

/// Where the builds of Debian, of PostgreSQL's own RPMs and of Red Hat look.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

/// Adds the settings of the service that is named, if any. They yield to the address, and override the environment.
pub(crate) fn apply(sources: &mut Sources<'_>) -> Result<()> {
    let named_file = sources.get(&["servicefile"], "PGSERVICEFILE")?.map(PathBuf::from);
    let Some(name) = sources.get(&["service"], "PGSERVICE")? else { return Ok(()) };
    let folders =
        sources.variable("PGSYSCONFDIR")?.map_or(SYSTEM_FOLDERS.map(String::from).into(), |folder| vec![folder]);
    let own = named_file.clone().or_else(|| sources.in_home(".pg_service.conf"));
    let files: Vec<PathBuf> =
        own.into_iter().chain(folders.iter().map(|folder| Path::new(folder).join("pg_service.conf"))).collect();
    for file in &files {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot read the service file {}: {cause}", file.display()))
        };
        let text = match std::fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && Some(file) != named_file.as_ref() => continue,
            text => text.map_err(|error| unreadable(&error))?,
        };
        // The line itself may hold a password.
        let found = settings_of(&name, &String::from_utf8_lossy(&text));
        if let Some(settings) = found.map_err(|line| unreadable(&format_args!("line {line} is not key=value")))? {
            sources.add_defaults(settings);
            return Ok(());
        }
    }
    let files: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
    Err(Error::not_found(format!("the service {name} is not defined in {}", files.join(", "))))
}

/// The settings under `[name]`, or the number of a line there that is not one.
fn settings_of(name: &str, text: &str) -> Result<Option<Vec<(String, String)>>, usize> {
    let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let heading = format!("[{name}]");
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let is_key = |key: &str| key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let setting = |(line, number): (&str, usize)| {
        let (key, value) = line.split_once('=').filter(|(key, _)| is_key(key)).ok_or(number)?;
        Ok((key.to_owned(), value.to_owned()))
    };
    lines.take_while(|(line, _)| !line.starts_with('[')).map(setting).collect::<Result<_, _>>().map(Some)
}
