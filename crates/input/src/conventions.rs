//! How each column spells its numbers, dates and NULLs, decided once for a whole input.
//!
//! The first value that shows a convention decides it. A value that shows the opposite one is an error.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lakecull_core::value::excerpt;
use lakecull_core::{Error, FieldId, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    DecimalSeparator(FieldId),
    DateOrder(FieldId),
    /// Whether `""` is NULL in a file that quotes even its numbers. The answer holds for all of its columns.
    QuotedNull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Convention {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
    NullIsQuoted,
    NullIsUnquoted,
}

pub(crate) enum Answer {
    Known(Convention),
    /// Later rows may tell. The task carries on with any value, and its result is thrown away.
    NotYet,
    /// Nothing within reach tells.
    Unknown,
}

#[derive(Clone)]
struct Decision {
    convention: Convention,
    /// The value that decided.
    value: Arc<str>,
    /// Whether that value only left the convention likely.
    is_assumed: bool,
}

/// What one task knows. It adds what its own values show.
#[derive(Clone, Default)]
pub(crate) struct Conventions {
    decided: RefCell<HashMap<Question, Decision>>,
    /// The questions that were answered with [`Answer::NotYet`].
    open: RefCell<HashSet<Question>>,
    cannot_wait: bool,
}

impl Conventions {
    /// Records that `value` can only be read by this convention.
    pub(crate) fn show(&self, question: Question, convention: Convention, value: &str) -> Result<()> {
        let mut decided = self.decided.borrow_mut();
        let decide = || Decision { convention, value: excerpt(value).into(), is_assumed: false };
        let decision = decided.entry(question).or_insert_with(decide);
        if decision.convention != convention {
            return Err(contradiction(convention, value, &decision.value));
        }
        decision.is_assumed = false;
        Ok(())
    }

    /// The convention for a `value` that could be read either way. `likely` is taken if no other value tells.
    pub(crate) fn ask(&self, question: Question, likely: Option<Convention>, value: &str) -> Answer {
        let mut decided = self.decided.borrow_mut();
        if let Some(decision) = decided.get(&question).filter(|decision| !decision.is_assumed || likely.is_some()) {
            return Answer::Known(decision.convention);
        }
        if !self.cannot_wait {
            self.open.borrow_mut().insert(question);
            return Answer::NotYet;
        }
        let Some(convention) = likely else { return Answer::Unknown };
        decided.insert(question, Decision { convention, value: excerpt(value).into(), is_assumed: true });
        Answer::Known(convention)
    }

    /// Whether some value has shown this convention.
    pub(crate) fn is_shown(&self, question: Question, convention: Convention) -> bool {
        let decided = self.decided.borrow();
        decided.get(&question).is_some_and(|decision| decision.convention == convention && !decision.is_assumed)
    }

    pub(crate) fn has_open_questions(&self) -> bool {
        !self.open.borrow().is_empty()
    }

    /// Whether all that a task left open has been decided here.
    pub(crate) fn answers(&self, task: &Self) -> bool {
        task.open.borrow().iter().all(|question| self.decided.borrow().contains_key(question))
    }

    pub(crate) fn agrees_with(&self, task: &Self) -> bool {
        let ours = self.decided.borrow();
        let agrees = |(question, theirs): (&Question, &Decision)| {
            ours.get(question).is_none_or(|ours| ours.convention == theirs.convention)
        };
        task.decided.borrow().iter().all(agrees)
    }

    /// Takes over a task's decisions, except those that contradict earlier ones.
    pub(crate) fn adopt(&self, task: &Self) {
        let mut decided = self.decided.borrow_mut();
        for (question, theirs) in task.decided.borrow().iter() {
            let ours = decided.entry(*question).or_insert_with(|| theirs.clone());
            if ours.convention == theirs.convention && !theirs.is_assumed {
                ours.is_assumed = false;
            }
        }
    }

    /// The same decisions, for a task's last run.
    pub(crate) fn without_waiting(&self) -> Self {
        Self { cannot_wait: true, ..self.clone() }
    }
}

fn contradiction(shown: Convention, value: &str, other: &str) -> Error {
    const SEPARATOR: &str = "a column has one separator in all files, which `ReadOptions::decimal_separator` can name";
    const ORDER: &str = "a column has one order in all files, which `ReadOptions::date_format` can name";
    let (this, that, remedy) = match shown {
        Convention::DecimalPoint => ("has a decimal point", "a decimal comma", SEPARATOR),
        Convention::DecimalComma => ("has a decimal comma", "a decimal point", SEPARATOR),
        Convention::DayFirst => ("has the day first", "the month first", ORDER),
        Convention::MonthFirst => ("has the month first", "the day first", ORDER),
        Convention::NullIsQuoted | Convention::NullIsUnquoted => {
            return Error::invalid(
                "this empty field has no quotes, but earlier ones in quotes were read as NULL; use \
                 `ReadOptions::null(\"\")` if both are NULL",
            );
        }
    };
    Error::invalid(format!("'{}' {this}, but '{other}' was read with {that}; {remedy}", excerpt(value)))
}
