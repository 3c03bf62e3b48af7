//! Matches the input's column names to the table's.

use lakecull_core::value::excerpt;
use lakecull_core::{Error, Field, Result};

/// How closely two names agree; the closest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Exact,
    /// But for letter case and surrounding spaces.
    Case,
    /// And for spaces or hyphens in place of underscores.
    Spelling,
}

/// For each field, the position of its name among `names`.
pub(crate) fn positions(fields: &[Field], names: &[impl AsRef<str>]) -> Result<Vec<Option<usize>>> {
    let mut best: Vec<Option<(Likeness, usize)>> = vec![None; fields.len()];
    for (position, name) in names.iter().map(AsRef::as_ref).enumerate() {
        let Some((likeness, index)) = find(fields, name, position)? else { continue };
        match best[index] {
            Some((rival, other)) if rival == likeness => {
                return Err(Error::invalid(format!(
                    "columns {} and {} are both called \"{}\"; remove or rename one",
                    other + 1,
                    position + 1,
                    fields[index].name
                )));
            }
            Some((rival, _)) if rival < likeness => {}
            _ => best[index] = Some((likeness, position)),
        }
    }
    Ok(best.into_iter().map(|found| found.map(|(_, position)| position)).collect())
}

/// Whether the name could mean this field.
pub(crate) fn means(name: &str, field: &Field) -> bool {
    spelling(name).eq(spelling(&field.name))
}

/// What names that mean the same column have in common.
pub(crate) fn folded(name: &str) -> String {
    case(name).collect()
}

/// `likely` is where the field is if the input has the table's order.
fn find(fields: &[Field], name: &str, likely: usize) -> Result<Option<(Likeness, usize)>> {
    if fields.get(likely).is_some_and(|field| field.name == name) {
        return Ok(Some((Likeness::Exact, likely)));
    }
    if let Some(index) = fields.iter().position(|field| field.name == name) {
        return Ok(Some((Likeness::Exact, index)));
    }
    let alike = fields.iter().enumerate().filter(|(_, field)| means(name, field));
    let likeness = |field: &Field| if case(name).eq(case(&field.name)) { Likeness::Case } else { Likeness::Spelling };
    let mut alike: Vec<_> = alike.map(|(index, field)| (likeness(field), index)).collect();
    alike.sort_unstable();
    match alike[..] {
        [(first, one), (second, other), ..] if first == second => Err(Error::invalid(format!(
            "column \"{name}\" could be \"{}\" or \"{}\"; spell it exactly",
            fields[one].name, fields[other].name
        ))),
        _ => Ok(alike.first().copied()),
    }
}

fn case(name: &str) -> impl Iterator<Item = char> {
    name.trim().chars().flat_map(char::to_lowercase)
}

fn spelling(name: &str) -> impl Iterator<Item = char> {
    case(name).map(|letter| if letter.is_whitespace() || letter == '-' { '_' } else { letter })
}

/// Some names, quoted, for a message.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted = names.iter().take(SHOWN).map(|name| format!("\"{}\"", excerpt(name.as_ref())));
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    quoted.chain(more).collect::<Vec<_>>().join(", ")
}
