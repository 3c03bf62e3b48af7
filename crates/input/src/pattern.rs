//! Which of the files below a folder a pattern such as `day=*/*.csv` means.

use std::borrow::Cow;

use glob::Pattern;
use lakecull_core::{Error, Result};

/// One pattern for each level. A folder that matches stands for all that it holds, so no pattern means every file.
pub(crate) struct PathPattern(Vec<Pattern>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// Something below the path may match.
    Start,
    Whole,
}

impl PathPattern {
    pub(crate) fn new<'a>(levels: impl Iterator<Item = Cow<'a, str>>) -> Result<Self> {
        let invalid =
            |error: glob::PatternError| Error::not_found(format!("no such file, and no pattern ({})", error.msg));
        levels.map(|level| Pattern::new(&level).map_err(invalid)).collect::<Result<_>>().map(Self)
    }

    /// As in a shell, a wildcard does not match a hidden name.
    pub(crate) fn fit(&self, names: &[String]) -> Fit {
        fit(&self.0, names, is_hidden)
    }

    pub(crate) fn fit_but_for_hiding(&self, names: &[String]) -> Fit {
        fit(&self.0, names, |_| false)
    }
}

fn fit(levels: &[Pattern], names: &[String], is_hidden: fn(&str) -> bool) -> Fit {
    let Some((level, deeper)) = levels.split_first() else {
        return if names.iter().any(|name| is_hidden(name)) { Fit::No } else { Fit::Whole };
    };
    let Some((name, below)) = names.split_first() else { return Fit::Start };
    if level.as_str() == "**" {
        let skipping = if is_hidden(name) { Fit::No } else { fit(levels, below, is_hidden) };
        return skipping.max(fit(deeper, names, is_hidden));
    }
    let is_asked_for = !is_hidden(name) || is_hidden(level.as_str());
    if is_asked_for && level.matches(name) { fit(deeper, below, is_hidden) } else { Fit::No }
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether the name is of something that Spark, Office or a desktop leaves beside the data.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with(".crc")
        || name.ends_with("_$folder$")
        || ["Thumbs.db", "desktop.ini"].contains(&name)
}
