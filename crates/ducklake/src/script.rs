//! Several statements in one round trip.

use std::ops::Index;

use lakecull_core::Result;
use lakecull_sql::{Dialect, Rows, Session};

use crate::packed;

/// Statements that will travel together. Several parts of the code can add to one, and so share a round trip.
#[derive(Debug, Default)]
pub(crate) struct Script {
    statements: Vec<String>,
    packed: Vec<Slot>,
}

/// Where a statement's rows will be among the [`Results`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot(usize);

impl Script {
    pub(crate) fn add(&mut self, statement: impl Into<String>) -> Slot {
        self.statements.push(statement.into());
        Slot(self.statements.len() - 1)
    }

    /// Adds a query for integers and text that may give a row for every file, in no particular order.
    pub(crate) fn add_bulk(&mut self, dialect: Dialect, columns: &str, from: &str) -> Slot {
        if dialect != Dialect::Sqlite {
            return self.add(format!("SELECT {columns} FROM {from}"));
        }
        let slot = self.add(packed::query(columns, from));
        self.packed.push(slot);
        slot
    }

    /// Sends the script, behind some statements whose results do not matter.
    pub(crate) async fn run(self, session: &mut Session, mut opening: Vec<String>) -> Result<Results> {
        let skipped = opening.len();
        opening.extend(self.statements);
        let mut rows = session.run(&opening).await?.split_off(skipped);
        for Slot(index) in self.packed {
            rows[index] = packed::unpack(&rows[index])?;
        }
        Ok(Results { rows, none: Rows::default() })
    }
}

impl Extend<String> for Script {
    fn extend<I: IntoIterator<Item = String>>(&mut self, statements: I) {
        self.statements.extend(statements);
    }
}

/// What the statements of a [`Script`] gave.
#[derive(Debug)]
pub(crate) struct Results {
    rows: Vec<Rows>,
    none: Rows,
}

impl Index<Slot> for Results {
    type Output = Rows;

    fn index(&self, slot: Slot) -> &Rows {
        &self.rows[slot.0]
    }
}

/// A query that was left out of the script has no rows.
impl Index<Option<Slot>> for Results {
    type Output = Rows;

    fn index(&self, slot: Option<Slot>) -> &Rows {
        slot.map_or(&self.none, |slot| &self[slot])
    }
}
