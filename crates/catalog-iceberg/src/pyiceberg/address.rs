//! SQLAlchemy's URLs, in which pyiceberg's users have their SQL catalog's address.

use std::path::Path;

use lakecull_core::{Error, Result};

/// A database's address in lakecull's spelling, given in that or in SQLAlchemy's.
///
/// The two disagree on `sqlite:///PATH`, which SQLAlchemy reads as relative and a URL as absolute. The file that exists
/// is meant. A new one is absolute if its path starts with a folder that the root has, such as `/tmp`.
pub fn database_address(address: &str) -> Result<String> {
    let Some(path) = address.strip_prefix("sqlite:///").filter(|path| !path.starts_with('/')) else {
        let has_driver =
            address.split_once("://").is_some_and(|(scheme, _)| scheme.contains('+') && !scheme.contains(':'));
        return Ok(if has_driver || address.starts_with("sqlite:////") {
            from_sqlalchemy(address)
        } else {
            address.to_owned()
        });
    };
    let (relative, absolute) = (without_query(path), format!("/{path}"));
    let is_absolute = match (Path::new(&absolute).canonicalize(), Path::new(relative).canonicalize()) {
        (Ok(one), Ok(other)) if one != other => {
            return Err(Error::invalid(format!(
                "{address} could be {absolute} or ./{relative}, and both exist; write sqlite:{absolute} or sqlite:{relative}"
            )));
        }
        (Ok(_), _) => true,
        (_, Ok(_)) => false,
        _ => path.split_once('/').is_some_and(|(top, _)| !top.starts_with('.') && Path::new("/").join(top).is_dir()),
    };
    Ok(if is_absolute { address.to_owned() } else { from_sqlalchemy(address) })
}

/// Drops the name of Python's driver, and for SQLite its options.
pub(super) fn from_sqlalchemy(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    match scheme.split('+').next().unwrap_or(scheme) {
        "sqlite" => format!("sqlite:{}", without_query(rest.strip_prefix('/').unwrap_or(rest))),
        database => format!("{database}://{rest}"),
    }
}

fn without_query(path: &str) -> &str {
    path.split('?').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sqlalchemy_urls_lose_their_driver_and_other_addresses_stay() {
        for (given, meant) in [
            ("postgresql+psycopg2://u:p+q@db/c?sslmode=require", "postgresql://u:p+q@db/c?sslmode=require"),
            ("sqlite:////tmp/w/c.db?timeout=9", "sqlite:/tmp/w/c.db"),
            ("sqlite+pysqlite:///c.db", "sqlite:c.db"),
            ("sqlite:///no-such-folder/c.db", "sqlite:no-such-folder/c.db"),
            ("sqlite:///../c.db", "sqlite:../c.db"),
            ("sqlite:///Cargo.toml", "sqlite:Cargo.toml"),
            ("sqlite:a+b://c", "sqlite:a+b://c"),
            ("postgres:dbname=c", "postgres:dbname=c"),
        ] {
            assert_eq!(database_address(given).unwrap(), meant);
        }
        let new_file = format!("sqlite://{}/new.db", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(database_address(&new_file).unwrap(), new_file);
    }
}
