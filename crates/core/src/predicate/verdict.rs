//! What facts about a set of rows settle. Files, row groups and pages are all judged here.

use super::bound::{BoundPredicate, Node};
use super::expr::Junction;
use crate::Facts;

/// What facts settle about a set of rows.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The predicate is TRUE for none.
    Skip,
    /// It is TRUE for all.
    All,
    /// It is TRUE for exactly those rows for which this residual predicate is.
    Scan(BoundPredicate),
}

/// The outcomes that a test could have among some rows. Ignorance adds to them, so it costs a scan and never a row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Possible {
    /// The condition is TRUE.
    pub(super) holds: bool,
    /// It is FALSE or NULL.
    pub(super) fails: bool,
}

impl Possible {
    pub(super) const EITHER: Self = Self { holds: true, fails: true };

    /// Adds the outcome for a kind of row, if the rows may have that kind.
    pub(super) fn allow(&mut self, may_occur: bool, holds: bool) {
        self.holds |= may_occur && holds;
        self.fails |= may_occur && !holds;
    }
}

enum Judged {
    Settled(bool),
    Unchanged,
    Simpler(BoundPredicate),
}

impl BoundPredicate {
    /// Judges a non-empty set of rows by what is known of it.
    pub fn verdict(&self, facts: &Facts) -> Verdict {
        match self.judge(facts) {
            Judged::Settled(true) => Verdict::All,
            Judged::Settled(false) => Verdict::Skip,
            Judged::Unchanged => Verdict::Scan(self.clone()),
            Judged::Simpler(residual) => Verdict::Scan(residual.using_zone(self.uses_zone())),
        }
    }

    fn judge(&self, facts: &Facts) -> Judged {
        let possible = match self.node() {
            Node::Constant(holds) => return Judged::Settled(*holds),
            Node::Junction(junction, parts) => return judge_parts(*junction, parts, facts),
            Node::Membership(membership) => membership.possible(facts.column(membership.field)),
            Node::Like(like) => like.possible(facts.column(like.field)),
            Node::Pair(pair) => pair.possible(facts),
            Node::Keys(keys) => keys.possible(facts),
            Node::Opaque(_) => Possible::EITHER,
        };
        // Facts that allow neither outcome allow no row at all, so they are wrong and prove nothing.
        if possible.holds == possible.fails { Judged::Unchanged } else { Judged::Settled(possible.holds) }
    }
}

fn judge_parts(junction: Junction, parts: &[BoundPredicate], facts: &Facts) -> Judged {
    let decisive = junction == Junction::Or;
    // It stays None, and nothing is allocated, until some part changes.
    let mut remaining: Option<Vec<BoundPredicate>> = None;
    for (index, part) in parts.iter().enumerate() {
        match part.judge(facts) {
            Judged::Settled(holds) if holds == decisive => return Judged::Settled(decisive),
            Judged::Unchanged => remaining.iter_mut().for_each(|remaining| remaining.push(part.clone())),
            changed => {
                let remaining = remaining.get_or_insert_with(|| parts[..index].to_vec());
                if let Judged::Simpler(simpler) = changed {
                    remaining.push(simpler);
                }
            }
        }
    }
    match remaining {
        None => Judged::Unchanged,
        Some(remaining) if remaining.is_empty() => Judged::Settled(!decisive),
        Some(remaining) => Judged::Simpler(BoundPredicate::list(junction, remaining)),
    }
}
