//! Splits locations by hand, because a URL parser would give `%`, `#` and `?` a meaning that stored paths lack.

mod resolve;

use lakecull_core::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location<'a> {
    Local(&'a str),
    Remote(Bucket<'a>, &'a str),
}

/// The part of a URL that picks a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket<'a> {
    pub(crate) scheme: &'a str,
    /// A bucket, or an Azure container as `name`, `name@host` or `host/name`.
    pub(crate) name: &'a str,
}

impl<'a> Location<'a> {
    pub(crate) fn parse(location: &'a str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(location) else {
            let path = location.strip_prefix("file:").filter(|path| path.starts_with('/'));
            return Ok(Self::Local(path.unwrap_or(location)));
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        // A secret key can hold slashes, so its `@` may lie beyond what looks like the authority.
        if authority.split('@').next().is_some_and(|user| user.contains(':')) && rest.contains('@') {
            return Err(Error::invalid(format!(
                "a {scheme}:// location holds credentials; give them in environment variables instead"
            )));
        }
        if scheme.eq_ignore_ascii_case("file") {
            return match authority {
                "" | "localhost" => Ok(Self::Local(&rest[authority.len()..])),
                _ => Err(Error::invalid(format!("{location} names another host; a local path is file:///path"))),
            };
        }
        if is_azure(scheme) && authority.contains('.') && !authority.contains('@') {
            let (container, path) = path.split_once('/').unwrap_or((path, ""));
            let name = rest.get(..authority.len() + 1 + container.len()).unwrap_or(rest);
            return Ok(Self::Remote(Bucket { scheme, name }, path));
        }
        Ok(Self::Remote(Bucket { scheme, name: authority }, path))
    }
}

pub(crate) fn split_scheme(location: &str) -> Option<(&str, &str)> {
    location.split_once("://").filter(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

pub(crate) fn is_azure(scheme: &str) -> bool {
    ["az", "azure", "abfs", "abfss", "adl"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn remote(location: &str, scheme: &str, name: &str, path: &str) {
        assert_eq!(Location::parse(location).unwrap(), Location::Remote(Bucket { scheme, name }, path));
    }

    #[test]
    fn every_spelling_of_a_local_path_is_literal() {
        for prefix in ["", "file:", "file://", "file://localhost"] {
            assert_eq!(Location::parse(&format!("{prefix}/a%20b/#?é")).unwrap(), Location::Local("/a%20b/#?é"));
        }
        for path in ["data/a", "file:a", "./u=http://x/a"] {
            assert_eq!(Location::parse(path).unwrap(), Location::Local(path));
        }
        assert!(Location::parse("file://elsewhere/a").is_err());
    }

    #[test]
    fn the_path_of_a_url_is_all_that_follows_the_bucket() {
        remote("s3://b/t=1:2/a@b%2F#?", "s3", "b", "t=1:2/a@b%2F#?");
        remote("gs://a.b", "gs", "a.b", "");
        remote("az://box/a", "az", "box", "a");
        remote("abfss://box@me.dfs.core.windows.net/a:b", "abfss", "box@me.dfs.core.windows.net", "a:b");
        remote("az://me.blob.core.windows.net/box/a/b", "az", "me.blob.core.windows.net/box", "a/b");
    }

    #[test]
    fn credentials_in_a_location_are_refused_unprinted() {
        for location in ["s3://id:hunter2@b/a", "s3://id:hunter2/x@b/a"] {
            assert!(!Location::parse(location).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
