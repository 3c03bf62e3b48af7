//! Subqueries: `SELECT expressions FROM table WHERE condition`, and the same with one `min` or `max`, perhaps by group.

use std::cmp::Ordering;
use std::sync::Arc;

use sqlparser::tokenizer::Token;

use super::tokens::{bare_word, is_word};
use super::{Parser, Precedence};
use crate::Result;
use crate::predicate::error::{malformed, needs_engine};
use crate::predicate::syntax::{Expr, Kind, MAX_DEPTH, Query, too_deep};
use crate::value::excerpt;

/// Words that go on with a query, and so are no alias of its table.
#[rustfmt::skip]
const CLAUSES: [&str; 23] = [
    "WHERE", "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "ANTI", "SEMI", "ASOF", "POSITIONAL", "GROUP",
    "HAVING", "ORDER", "LIMIT", "OFFSET", "UNION", "EXCEPT", "INTERSECT", "QUALIFY", "USING", "AT",
];

impl Parser<'_> {
    /// Reads from SELECT up to and including the closing parenthesis.
    pub(super) fn in_query(&mut self, subject: Expr) -> Result<Expr> {
        let query = self.query()?;
        self.tokens.expect(&Token::RParen)?;
        if is_scalar(&query) {
            return Ok(Expr::new(Kind::In(Box::new(subject), vec![Expr::new(Kind::Scalar(query))])));
        }
        let subjects = if let Kind::Row(items) = subject.kind { items } else { vec![subject] };
        if subjects.len() != query.outputs.len() {
            let (given, wanted) = (query.outputs.len(), subjects.len());
            return Err(malformed(&format!("the subquery gives {given} columns, and IN compares {wanted}")));
        }
        Ok(Expr::new(Kind::InQuery(subjects, query)))
    }

    /// Reads from SELECT up to the closing parenthesis.
    pub(super) fn scalar_query(&mut self) -> Result<Expr> {
        match self.query()? {
            query if is_scalar(&query) => Ok(Expr::new(Kind::Scalar(query))),
            _ => Err(needs_engine("a subquery as a value, other than one min() or max(),")),
        }
    }

    fn query(&mut self) -> Result<Arc<Query>> {
        // A subquery takes more stack than an operator does.
        self.nesting += 2;
        self.tokens.expect_word("SELECT")?;
        self.tokens.eat_word("DISTINCT")?;
        let is_called = |name| is_word(self.tokens.peek(), name) && self.tokens.peek_second() == &Token::LParen;
        let extreme =
            [("min", Ordering::Less), ("max", Ordering::Greater)].into_iter().find(|(name, _)| is_called(name));
        let outputs = if extreme.is_some() { self.aggregated()? } else { self.outputs()? };
        self.alias(&["FROM"])?;
        let (table, alias) = (self.table()?, self.alias(&CLAUSES)?);
        let filter = if self.tokens.eat_word("WHERE")? { Some(self.expr(Precedence::Lowest)?) } else { None };
        let groups = if extreme.is_some() && self.tokens.eat_word("GROUP")? { self.groups()? } else { Vec::new() };
        match self.tokens.peek() {
            Token::RParen | Token::EOF => {}
            other => {
                return Err(needs_engine(&format!("\"{}\" at this point of a subquery", excerpt(&other.to_string()))));
            }
        }
        self.nesting -= 2;
        Ok(Arc::new(Query { outputs, extreme: extreme.map(|(_, order)| order), table, alias, filter, groups }))
    }

    fn aggregated(&mut self) -> Result<Vec<Expr>> {
        self.tokens.take()?;
        self.tokens.take()?;
        let argument = self.expr(Precedence::Lowest)?;
        self.tokens.expect(&Token::RParen)?;
        match self.tokens.peek() {
            Token::Word(_) => Ok(vec![argument]),
            _ => Err(crate::Error::unsupported(
                "a subquery gives a bare min() or max(); move the rest outside its parentheses",
            )),
        }
    }

    fn outputs(&mut self) -> Result<Vec<Expr>> {
        let mut outputs = Vec::new();
        while outputs.is_empty() || self.tokens.eat(&Token::Comma)? {
            if self.tokens.peek() == &Token::Mul {
                return Err(crate::Error::unsupported("a subquery must name its columns instead of *"));
            }
            outputs.push(self.expr(Precedence::Lowest)?);
            self.alias(&["FROM"])?;
        }
        Ok(outputs)
    }

    fn groups(&mut self) -> Result<Vec<Expr>> {
        self.tokens.expect_word("BY")?;
        let mut groups = Vec::new();
        while groups.is_empty() || self.tokens.eat(&Token::Comma)? {
            match self.expr(Precedence::Lowest)? {
                Expr { kind: Kind::Constant(_), .. } => return Err(needs_engine("GROUP BY a position or a constant")),
                group => groups.push(group),
            }
        }
        Ok(groups)
    }

    fn table(&mut self) -> Result<Vec<String>> {
        if !self.tokens.eat_word("FROM")? || !matches!(self.tokens.peek(), Token::Word(_)) {
            return Err(needs_engine("a subquery on anything but a table"));
        }
        let mut parts = vec![self.name_part()?];
        while self.tokens.eat(&Token::Period)? {
            parts.push(self.name_part()?);
            if parts.len() > MAX_DEPTH.into() {
                return Err(too_deep());
            }
        }
        Ok(parts)
    }

    /// Reads `AS name`, or a name that is none of these words.
    fn alias(&mut self, keywords: &[&str]) -> Result<Option<String>> {
        let next = self.tokens.peek();
        let is_keyword = bare_word(next).is_some_and(|word| keywords.iter().any(|key| key.eq_ignore_ascii_case(word)));
        if !matches!(next, Token::Word(_)) || is_keyword {
            return Ok(None);
        }
        self.tokens.eat_word("AS")?;
        self.name_part().map(Some)
    }
}

fn is_scalar(query: &Query) -> bool {
    query.extreme.is_some() && query.groups.is_empty()
}
