//! Settings under Iceberg's names, from the user and from a REST server.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

/// What belongs to the S3 key that it came with, by how its name ends.
const PARTS_OF_A_KEY: [&str; 5] =
    ["s3.session-token", "s3.session-token-expires-at-ms", "s3.anonymous", "role-arn", "assume-role.arn"];

/// An empty value counts as none.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Option<BTreeMap<String, Option<String>>>")]
pub(crate) struct Config(BTreeMap<String, String>);

impl Config {
    /// Header names are kept in lower case, so that one spelling replaces another.
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        let name = if name.starts_with("header.") { name.to_ascii_lowercase() } else { name.to_owned() };
        self.0.insert(name, value.to_owned());
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of the first of these that is set.
    pub(crate) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub(crate) fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Every setting, with the empty ones.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The `header.*` settings, with the empty ones.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(name, value)| Some((name.strip_prefix("header.")?, value)))
    }

    /// These settings, overridden by those of `layer`.
    #[must_use]
    pub(crate) fn under(mut self, layer: &Self) -> Self {
        if layer.get("s3.access-key-id").is_some() {
            self.0.retain(|name, _| !PARTS_OF_A_KEY.iter().any(|end| name.ends_with(end)));
        }
        self.0.extend(layer.0.clone());
        self
    }
}

/// This is how a server's settings arrive. A server may not choose among the user's own AWS profiles.
impl From<Option<BTreeMap<String, Option<String>>>> for Config {
    fn from(settings: Option<BTreeMap<String, Option<String>>>) -> Self {
        let mut config = Self::default();
        for (name, value) in settings.into_iter().flatten().filter(|(name, _)| !name.ends_with("profile-name")) {
            value.iter().for_each(|value| config.set(&name, value));
        }
        config
    }
}

/// Shows only the names, because values may be keys.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
impl Config {
    /// From `NAME=VALUE` words.
    pub(crate) fn of(words: &str) -> Self {
        let mut config = Self::default();
        words.split(' ').filter_map(|word| word.split_once('=')).for_each(|(name, value)| config.set(name, value));
        config
    }
}
