//! `${NAME}` in a job file, and paths that are relative to the file.

use std::path::{Path, PathBuf};

use lakecull_core::{Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// The text with each `${NAME}` replaced by that variable. `$${` stands for `${`.
pub(super) fn expand(text: &str) -> Result<String> {
    replace(text, |_, name, _| variable(name))
}

/// For SQL, in which a variable's value could change the meaning, and would be shown in messages and the history.
pub(super) fn refuse(sql: &str) -> Result<String> {
    replace(sql, |_, _, _| {
        Err(Error::invalid(
            "variables are not put into SQL; give values in a file with `keys`, or write $${ for the characters ${",
        ))
    })
}

/// A path that starts with a variable is relative to the working folder, as it was for whoever set that.
pub(super) fn path(text: &str, folder: &Path) -> Result<PathBuf> {
    let path = expand(text)?;
    Ok(if text.starts_with("${") || path.contains("://") { path.into() } else { folder.join(path) })
}

/// A lake's address. A password is quoted as its place needs, so that no part of it is taken for another setting.
pub(super) fn address(text: &str, folder: &Path) -> Result<String> {
    let mut address = replace(text, |before, name, after| Ok(quoted(before, &variable(name)?, after)))?;
    if let Some(start) = start_of_relative_path(text) {
        address.insert_str(start, &folder.join("").to_string_lossy());
    }
    Ok(address)
}

fn quoted(before: &str, value: &str, after: &str) -> String {
    let unspaced = before.to_ascii_lowercase().replace(char::is_whitespace, "");
    let follows = |end: &str| unspaced.ends_with(end);
    let is_password = |quote: &str| ["password=", "passwd="].iter().any(|key| follows(&format!("{key}{quote}")));
    let escaped = || value.replace('\\', r"\\").replace('\'', r"\'").replace('"', "\\\"");
    if before.contains("://") {
        let is_login = after.split('/').next().is_some_and(|authority| authority.contains('@'));
        if is_login || is_password("") {
            return utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
        }
    } else if is_password("") {
        return format!("'{}'", escaped());
    } else if is_password("'") || is_password("\"") {
        return escaped();
    }
    value.to_owned()
}

/// Where the path of a catalog's file starts, if the address has one that is relative.
fn start_of_relative_path(address: &str) -> Option<usize> {
    let length = |text: &str, prefixes: &[&str]| {
        let starts = |prefix: &&&str| text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        prefixes.iter().find(starts).map_or(0, |prefix| prefix.len())
    };
    let format = length(address, &["ducklake:", "iceberg:"]);
    let database = length(&address[format..], &["sqlite://", "sqlite:", "duckdb:"]);
    let path = &address[format + database..];
    let is_file = database > 0 || (!path.contains(':') && length(address, &["iceberg:"]) == 0);
    (is_file && Path::new(path).is_relative() && !path.starts_with("${") && !path.starts_with('~'))
        .then_some(format + database)
}

fn variable(name: &str) -> Result<String> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::invalid("write a variable as ${NAME}, with letters, digits and _ only"));
    }
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| Error::invalid(format!("the environment variable {name} is not set, or is empty")))
}

/// `value_of` gets the result so far, the variable's name, and the text after it.
fn replace(text: &str, value_of: impl Fn(&str, &str, &str) -> Result<String>) -> Result<String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        done.push_str(before);
        if before.ends_with('$') {
            done.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').unwrap_or(("", after));
        let value = value_of(&done, name, after)?;
        done.push_str(&value);
        rest = after;
    }
    Ok(done + rest)
}

#[cfg(test)]
mod tests {
    use lakecull_sql::Settings;

    use super::*;

    #[test]
    fn a_password_arrives_whole_in_any_form_of_address() {
        let password = r#"a b'c"d\e@f/g?h%41 host=x"#;
        for address in [
            "postgres:host=db password=${P} dbname=lake",
            "postgres:host=db PASSWORD='${P}' dbname=lake",
            "postgres:host=db password = ${P} dbname=lake",
            "postgres:host=db password = '${P}' dbname=lake",
            "mysql:host=db passwd=\"${P}\"",
            "postgres://ana:${P}@db/lake",
            "postgres://ana@db/lake?password=${P}",
        ] {
            let address = replace(address, |before, _, after| Ok(quoted(before, password, after))).unwrap();
            let mut settings = Settings::parse(&address).unwrap();
            assert_eq!(settings.take(&["password", "passwd"]).as_deref(), Some(password), "{address}");
            assert_eq!(settings.take(&["host"]).as_deref(), Some("db"));
        }
    }

    #[test]
    fn only_a_catalogs_relative_file_moves_to_the_jobs_folder() {
        for start in ["ducklake:sqlite:", "iceberg:sqlite:", "sqlite://", "ducklake:", "DuckLake:duckdb:"] {
            assert_eq!(start_of_relative_path(&format!("{start}a/lake.db")), Some(start.len()));
        }
        for address in ["ducklake:sqlite:/a.db", "${LAKE}", "sqlite:${D}/a", "postgres:host=db", "iceberg:http://h"] {
            assert_eq!(start_of_relative_path(address), None, "{address}");
        }
    }

    #[test]
    fn a_doubled_dollar_is_no_variable() {
        assert_eq!(refuse("a = '$${b}' AND c ~ 'd$'").unwrap(), "a = '${b}' AND c ~ 'd$'");
        assert!(refuse("a = '${b}'").is_err() && expand("${a b}").is_err() && expand("${a").is_err());
    }
}
