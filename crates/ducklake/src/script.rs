use std::ops::Index;

use lakecull_sql::Rows;

/// Statements that will travel together. Several parts of the code can add to one, and so share a round trip.
#[derive(Debug, Default)]
pub(crate) struct Script(pub(crate) Vec<String>);

/// Where a statement's rows will be among the [`Answers`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot(usize);

impl Script {
    pub(crate) fn add(&mut self, statement: impl Into<String>) -> Slot {
        self.0.push(statement.into());
        Slot(self.0.len() - 1)
    }
}

/// What the statements of a [`Script`] gave.
#[derive(Debug)]
pub(crate) struct Answers {
    rows: Vec<Rows>,
    none: Rows,
}

impl Answers {
    pub(crate) fn new(rows: Vec<Rows>) -> Self {
        Self { rows, none: Rows::default() }
    }
}

impl Index<Slot> for Answers {
    type Output = Rows;

    fn index(&self, slot: Slot) -> &Rows {
        &self.rows[slot.0]
    }
}

/// A question that was not asked has no rows.
impl Index<Option<Slot>> for Answers {
    type Output = Rows;

    fn index(&self, slot: Option<Slot>) -> &Rows {
        slot.map_or(&self.none, |slot| &self[slot])
    }
}
