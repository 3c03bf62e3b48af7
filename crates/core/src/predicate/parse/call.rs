//! Calls of functions, with the keywords that SQL puts between some of their arguments, and CASE.

use sqlparser::tokenizer::Token;

use super::operand::text;
use super::tokens::{bare_word, is_word, unexpected};
use super::{Parser, Precedence};
use crate::Result;
use crate::predicate::error::{needs_engine, unsupported};
use crate::predicate::syntax::{Constant, Expr, Kind};
use crate::value::excerpt;

impl Parser<'_> {
    /// Reads from the opening parenthesis on. In `x.lower()`, `x` is the first argument.
    pub(super) fn call(&mut self, name: &str, first: Option<Expr>) -> Result<Expr> {
        self.tokens.take()?;
        let name = name.to_ascii_lowercase();
        match name.as_str() {
            _ if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') || name.is_empty() => {
                Err(unsupported(&format!("the function {}()", excerpt(&name))))
            }
            "count" | "sum" | "avg" | "min" | "max" => Err(needs_engine(&format!("{name}() in this place"))),
            "extract" if first.is_none() => self.extract(),
            "position" if first.is_none() => self.position(),
            "trim" if first.is_none() => self.trim(),
            "substring" if first.is_none() => self.substring(),
            _ => self.list(&Token::RParen).map(|rest| Expr::call(&name, first.into_iter().chain(rest).collect())),
        }
    }

    /// `extract(year FROM x)`
    fn extract(&mut self) -> Result<Expr> {
        let unit = match self.tokens.take()? {
            Token::Word(word) => word.value,
            Token::SingleQuotedString(unit) => unit,
            other => return Err(unexpected("a unit such as YEAR", &other)),
        };
        self.tokens.expect_word("FROM")?;
        self.rest_of_call("date_part", vec![text(unit)])
    }

    /// `position(part IN text)`
    fn position(&mut self) -> Result<Expr> {
        let part = self.expr(Precedence::Membership)?;
        self.tokens.expect_word("IN")?;
        let mut arguments = self.list(&Token::RParen)?;
        arguments.push(part);
        Ok(Expr::call("strpos", arguments))
    }

    /// `trim(text, letters)` or `trim(LEADING letters FROM text)`, with all but the text optional.
    fn trim(&mut self) -> Result<Expr> {
        let side = bare_word(self.tokens.peek()).map(str::to_ascii_uppercase);
        let name = match side.as_deref() {
            Some("LEADING") => self.tokens.take().map(|_| "ltrim")?,
            Some("TRAILING") => self.tokens.take().map(|_| "rtrim")?,
            _ => self.tokens.eat_word("BOTH").map(|_| "trim")?,
        };
        if self.tokens.eat_word("FROM")? {
            return self.rest_of_call(name, Vec::new());
        }
        let first = self.expr(Precedence::Lowest)?;
        if !self.tokens.eat_word("FROM")? {
            return self.after_argument(name, vec![first]);
        }
        let mut arguments = self.list(&Token::RParen)?;
        arguments.push(first);
        Ok(Expr::call(name, arguments))
    }

    /// `substring(text, start, count)` or `substring(text FROM start FOR count)`
    fn substring(&mut self) -> Result<Expr> {
        let mut arguments = vec![self.expr(Precedence::Lowest)?];
        if self.tokens.eat_word("FROM")? {
            arguments.push(self.expr(Precedence::Lowest)?);
        } else if is_word(self.tokens.peek(), "FOR") {
            arguments.push(Expr::constant(Constant::integer(1)));
        }
        if self.tokens.eat_word("FOR")? {
            arguments.push(self.expr(Precedence::Lowest)?);
        }
        self.after_argument("substring", arguments)
    }

    fn after_argument(&mut self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        if !self.tokens.eat(&Token::Comma)? && self.tokens.peek() != &Token::RParen {
            return Err(unexpected("\",\" or \")\"", self.tokens.peek()));
        }
        self.rest_of_call(name, arguments)
    }

    fn rest_of_call(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        arguments.append(&mut self.list(&Token::RParen)?);
        Ok(Expr::call(name, arguments))
    }

    /// Reads what follows the word CASE.
    pub(super) fn case(&mut self) -> Result<Expr> {
        let mut parts = Vec::new();
        if !is_word(self.tokens.peek(), "WHEN") {
            parts.push(self.expr(Precedence::Lowest)?);
        }
        while parts.len() < 2 || is_word(self.tokens.peek(), "WHEN") {
            for word in ["WHEN", "THEN"] {
                self.tokens.expect_word(word)?;
                parts.push(self.expr(Precedence::Lowest)?);
            }
        }
        let has_else = self.tokens.eat_word("ELSE")?;
        parts.push(if has_else { self.expr(Precedence::Lowest)? } else { Expr::constant(Constant::Null) });
        self.tokens.expect_word("END")?;
        Ok(Expr::new(Kind::Case(parts)))
    }
}
