//! Leaving LAKE out, where `--catalog` or `LAKECULL_LAKE` names the lake.
//!
//! clap cannot skip a first positional argument, so a placeholder is put there before the arguments are parsed.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::CommandFactory;

use crate::args::Cli;

pub(crate) const VARIABLE: &str = "LAKECULL_LAKE";
/// No argument of a process can hold a NUL.
pub(crate) const PLACEHOLDER: &str = "\0";

/// The program's arguments, with the placeholder if LAKE was left out and something stands in for it.
pub(crate) fn with_placeholder(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.into_iter().collect();
    let is_catalog =
        |argument: &OsString| argument.to_str().and_then(|text| text.split('=').next()) == Some("--catalog");
    let has_variable = std::env::var_os(VARIABLE).is_some_and(|address| !address.is_empty());
    if (has_variable || arguments.iter().any(is_catalog)) && lacks_lake(&arguments) == Some(true) {
        arguments.insert(2, PLACEHOLDER.into());
    }
    arguments
}

fn lacks_lake(arguments: &[OsString]) -> Option<bool> {
    let mut program = Cli::command().ignore_errors(true);
    let matches = program.try_get_matches_from_mut(arguments).ok()?;
    let (name, given) = matches.subcommand()?;
    let positionals: Vec<_> = program.find_subcommand(name)?.get_positionals().collect();
    let (lake, last) = (positionals.first().filter(|first| first.get_id() == "address")?, positionals.last()?);
    let Some(first) = given.get_raw(lake.get_id().as_str()).and_then(|mut values| values.next()) else {
        return Some(true);
    };
    // Where TABLE may be left out too, one argument could be either. `lake.sqlite` is a table's name, or a bare path.
    let is_lake = has_scheme(first) || (!last.is_required_set() && Path::new(first).is_file());
    Some(!is_lake && !given.contains_id(last.get_id().as_str()))
}

fn has_scheme(argument: &OsStr) -> bool {
    let is_scheme = |word: &str| word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+');
    argument.to_string_lossy().split_once(':').is_some_and(|(word, _)| is_scheme(word))
}
