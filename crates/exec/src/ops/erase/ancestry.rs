//! Decides which of the stored versions with one row id are the same row as a match.
//!
//! On Iceberg all are. On a DuckLake the id alone proves nothing, because DuckDB's merge can give a row another's id. But
//! an update or a rewrite ends one version and begins the next in the same snapshot, and an undo names the snapshot that
//! it takes back. So the versions are followed back from each match, link by link.

use std::collections::{HashMap, HashSet};

use lakecull_core::HistoryEntry;

/// When one version of a row was seen, in snapshots or in sequence numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) born: i64,
    pub(super) died: Option<i64>,
    /// Whether its id follows from its position. It is then a row's first version, or DuckDB has renumbered it.
    pub(super) is_positional: bool,
}

impl Span {
    fn ends_before(self, other: Self) -> bool {
        self.died.is_some_and(|died| died <= other.born)
    }

    /// Whether it died before some match was born, and never lived beside one.
    fn precedes(self, matches: &[Self]) -> bool {
        matches.iter().any(|later| self.ends_before(*later))
            && matches.iter().all(|other| self.ends_before(*other) || other.ends_before(self))
    }
}

/// What a dead version is to the matches with its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kinship {
    /// It goes with them.
    Earlier,
    /// A later version, or another row.
    Unrelated,
    /// Either. It stops the erasure, or stays if that is forced.
    Doubtful,
}

/// What a table's history says about the links between versions.
#[derive(Default)]
pub(super) struct Links {
    ids_are_unique: bool,
    /// For each undo, the snapshot that it took back.
    undone: HashMap<i64, i64>,
    /// The lake's oldest snapshot. None sees a version that had died by then.
    oldest: Option<i64>,
}

impl Links {
    pub(super) fn unique_ids() -> Self {
        Self { ids_are_unique: true, ..Self::default() }
    }

    pub(super) fn of(history: &[HistoryEntry], oldest: Option<i64>) -> Self {
        let undos =
            history.iter().filter_map(|entry| Some((entry.snapshot.get(), entry.record.as_ref()?.undoes()?.get())));
        Self { ids_are_unique: false, undone: undos.collect(), oldest }
    }

    /// One answer for each of the `dead` versions, which have the id of the `matches`.
    pub(super) fn judge(&self, matches: &[Span], dead: &[Span]) -> Vec<Kinship> {
        let mut kinship = vec![Kinship::Unrelated; dead.len()];
        let mut open: Vec<usize> = (0..dead.len()).filter(|index| dead[*index].precedes(matches)).collect();
        let (mut chain, mut next) = (matches.to_vec(), 0);
        let mut linked: HashSet<i64> = matches.iter().filter_map(|span| span.died).collect();
        while let Some(version) = chain.get(next).copied().filter(|_| !self.ids_are_unique) {
            next += 1;
            for at in [version.born].into_iter().chain(self.undone.get(&version.born).copied()) {
                if !linked.insert(at) {
                    continue;
                }
                let ended: Vec<usize> = open.extract_if(.., |index| dead[*index].died == Some(at)).collect();
                match ended[..] {
                    [only] if !version.is_positional => {
                        kinship[only] = Kinship::Earlier;
                        chain.push(dead[only]);
                    }
                    _ => ended.iter().for_each(|index| kinship[*index] = Kinship::Doubtful),
                }
            }
        }
        for index in open {
            let is_before_the_first = chain.iter().any(|first| first.is_positional && dead[index].ends_before(*first));
            kinship[index] = match (self.ids_are_unique, is_before_the_first) {
                (true, _) => Kinship::Earlier,
                (false, true) => Kinship::Unrelated,
                (false, false) => Kinship::Doubtful,
            };
        }
        // Expiry breaks a chain, but only before versions that no snapshot sees, whoever they belong to.
        for (kinship, version) in kinship.iter_mut().zip(dead) {
            if *kinship == Kinship::Doubtful && version.died <= self.oldest {
                *kinship = Kinship::Earlier;
            }
        }
        kinship
    }
}

#[cfg(test)]
mod tests {
    use super::Kinship::{Doubtful, Earlier, Unrelated};
    use super::*;

    fn stored(born: i64, died: impl Into<Option<i64>>) -> Span {
        Span { born, died: died.into(), is_positional: false }
    }

    fn positional(born: i64, died: i64) -> Span {
        Span { is_positional: true, ..stored(born, died) }
    }

    #[test]
    fn versions_are_followed_back_through_updates_and_undos() {
        let links = Links { undone: HashMap::from([(7, 5)]), ..Links::default() };
        let dead = [positional(1, 3), stored(3, 5), stored(7, 9), stored(11, 12)];
        assert_eq!(links.judge(&[stored(9, 11)], &dead), [Earlier, Earlier, Earlier, Unrelated]);
    }

    #[test]
    fn another_row_with_the_same_id_never_goes() {
        let (links, matches) = (Links::default(), [positional(4, 9), stored(9, None)]);
        assert_eq!(links.judge(&matches, &[positional(2, 8)]), [Unrelated], "it lived beside a match");
        assert_eq!(links.judge(&matches, &[positional(2, 3)]), [Unrelated], "it died before the first version");
        assert_eq!(links.judge(&matches, &[positional(2, 4)]), [Doubtful], "the match may have been renumbered");
        assert_eq!(links.judge(&[stored(9, None)], &[positional(2, 3)]), [Doubtful], "a link is missing");
        assert_eq!(links.judge(&[stored(9, None)], &[positional(2, 9), stored(4, 9)]), [Doubtful, Doubtful]);
    }

    #[test]
    fn a_missing_link_does_not_matter_to_a_version_that_nothing_sees_or_if_ids_are_unique() {
        for links in [Links { oldest: Some(4), ..Links::default() }, Links::unique_ids()] {
            assert_eq!(links.judge(&[stored(9, None)], &[positional(2, 3)]), [Earlier]);
        }
    }
}
