use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use lakecull_core::{Error, Result};

use crate::Settings;

/// Where a driver's settings come from: the address, and for what that leaves out, the environment.
pub struct Sources<'a> {
    address: Settings,
    environment: &'a dyn Fn(&str) -> Option<String>,
}

impl<'a> Sources<'a> {
    /// An address, and this process's environment.
    pub fn new(address: Settings) -> Self {
        Self::with_environment(address, &|name| {
            let value = match name {
                "HOME" => std::env::home_dir()?.into_os_string(),
                _ => std::env::var_os(name)?,
            };
            // A value that is not UTF-8 must fail where it is used, not count as unset.
            Some(value.to_string_lossy().into_owned())
        })
    }

    /// An address, and a function that gives the value of a variable.
    pub fn with_environment(address: Settings, environment: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { address, environment }
    }

    /// Adds settings that the address overrides, and that override the environment. Of two with one key, the first counts.
    pub fn add_defaults(&mut self, settings: Vec<(String, String)>) {
        self.address.add_defaults(settings);
    }

    /// Takes a setting that has no variable. An empty value counts as none.
    pub fn in_address(&mut self, keys: &[&str]) -> Option<String> {
        self.address.take(keys)
    }

    /// Reads a variable that is not for a password. An empty value counts as none.
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        match (self.environment)(name) {
            Some(value) if Settings::may_hold_secret(&value) => Err(Error::invalid(format!(
                "{name} holds a password, key or URL, which messages would show; give it only its own value"
            ))),
            value => Ok(value.filter(|value| !value.is_empty())),
        }
    }

    /// Takes the setting that goes by these keys, or else reads its variable.
    pub fn get(&mut self, keys: &[&str], variable: &str) -> Result<Option<String>> {
        match self.in_address(keys) {
            Some(value) => Ok(Some(value)),
            None => self.variable(variable),
        }
    }

    /// Like [`get`](Self::get), for a value that must parse. `expected` says what it must be.
    pub fn parse<T: FromStr>(&mut self, keys: &[&str], variable: &str, expected: &str) -> Result<Option<T>> {
        self.get(keys, variable)?.map(|text| text.parse().map_err(|_| Self::invalid(expected))).transpose()
    }

    /// Like [`get`](Self::get), for a value that no message shows. An empty one in the address counts as given.
    pub fn secret(&mut self, keys: &[&str], variable: &str) -> Option<String> {
        let from_environment = || (self.environment)(variable).filter(|password| !password.is_empty());
        self.address.take_even_if_empty(keys).or_else(from_environment)
    }

    /// Takes a setting of which only these values can be obeyed, and refuses any other.
    pub fn only<'v>(&mut self, key: &str, variable: &str, values: &[&'v str]) -> Result<Option<&'v str>> {
        let Some(given) = self.get(&[key], variable)? else { return Ok(None) };
        match values.iter().find(|value| value.eq_ignore_ascii_case(&given)) {
            Some(value) => Ok(Some(value)),
            None => Err(Error::unsupported(format!(
                "{key} or {variable} is set, and lakecull cannot connect as it asks; unset it, or use {}",
                values.join(" or ")
            ))),
        }
    }

    /// Takes `connect_timeout`. Zero or less counts as none.
    pub fn timeout(&mut self, variable: &str) -> Result<Option<Duration>> {
        let seconds =
            self.parse::<i32>(&["connect_timeout"], variable, "connect_timeout must be a number of seconds")?;
        Ok(seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())))
    }

    /// A path in the user's home folder.
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        (self.environment)("HOME").map(|home| Path::new(&home).join(path))
    }

    /// Refuses any setting of the address that was not taken. See [`Settings::finish`].
    pub fn finish(self, known: &str) -> Result<()> {
        self.address.finish(known)
    }

    /// The error for a setting that is not as `expected` says. It quotes no value.
    pub fn invalid(expected: &str) -> Error {
        Error::invalid(format!("in the catalog's address or environment, {expected}"))
    }
}
