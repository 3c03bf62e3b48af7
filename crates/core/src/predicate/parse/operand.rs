//! What an operator applies to: names, literals, calls and parentheses.

use sqlparser::tokenizer::{Token, Word};

use super::tokens::{bare_word, is_word, unexpected};
use super::{Parser, Precedence};
use crate::predicate::error::{malformed, needs_engine, unsupported};
use crate::predicate::syntax::{Constant, Expr, Kind, MAX_DEPTH, Mask, is_reserved, too_deep};
use crate::value::excerpt;
use crate::value::time_math::Interval;
use crate::{Result, Type};

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Result<Expr> {
        match self.tokens.take()? {
            Token::LParen => self.parenthesised(),
            Token::Minus => self.expr(Precedence::Sign).map(negative),
            // Negating twice changes no number, and refuses what cannot take a sign.
            Token::Plus => self.expr(Precedence::Sign).map(|inner| negative(negative(inner))),
            token if is_word(&token, "NOT") => self.expr(Precedence::Not).map(|inner| inner.negated_if(true)),
            Token::Word(word) => self.word(word),
            Token::LBracket => self.list_literal(),
            Token::LBrace => self.struct_literal(),
            Token::Lt if self.allows_masks => self.placeholder(),
            token => literal(token),
        }
    }

    /// The rest of `<text>`, `<blob>` or `<uuid>`.
    fn placeholder(&mut self) -> Result<Expr> {
        let word = self.tokens.take()?;
        let Some(mask) = Mask::ALL.into_iter().find(|mask| is_word(&word, mask.name())) else {
            return Err(unexpected("a placeholder", &word));
        };
        self.tokens.expect(&Token::Gt)?;
        Ok(Expr::new(Kind::Masked(mask)))
    }

    /// Reads what follows an opening parenthesis.
    ///
    /// Generated SQL may open thousands at once, as in `((a) OR b) OR c`, so they are counted instead of recursed into.
    fn parenthesised(&mut self) -> Result<Expr> {
        let mut open = 1_usize;
        while self.tokens.eat(&Token::LParen)? {
            open += 1;
            if open > super::MAX_TERMS {
                return Err(too_deep());
            }
        }
        let mut inner =
            if is_word(self.tokens.peek(), "SELECT") { self.scalar_query() } else { self.expr(Precedence::Lowest) }?;
        for still_open in (0..open).rev() {
            inner = self.close_parenthesis(inner)?;
            if still_open > 0 {
                inner = self.continue_from(inner, Precedence::Lowest)?;
            }
        }
        Ok(inner)
    }

    /// Reads the closing parenthesis, and before it the rest of a row such as `(a, b)`.
    fn close_parenthesis(&mut self, first: Expr) -> Result<Expr> {
        if !self.tokens.eat(&Token::Comma)? {
            return self.tokens.expect(&Token::RParen).map(|()| first);
        }
        let mut items = self.list(&Token::RParen)?;
        items.insert(0, first);
        if items.len() == 1 {
            return Err(unexpected("a column or a value", &Token::RParen));
        }
        Ok(Expr::new(Kind::Row(items)))
    }

    /// `{'a': 1, b: 2}`, as a call with each name before its value.
    fn struct_literal(&mut self) -> Result<Expr> {
        let mut members = Vec::new();
        while members.is_empty() || self.tokens.eat(&Token::Comma)? {
            members.push(match self.tokens.take()? {
                Token::SingleQuotedString(name) | Token::Word(Word { value: name, .. }) => text(name),
                Token::Lt if self.allows_masks => self.placeholder()?,
                other => return Err(unexpected("a field's name", &other)),
            });
            self.tokens.expect(&Token::Colon)?;
            members.push(self.expr(Precedence::Lowest)?);
        }
        self.tokens.expect(&Token::RBrace).map(|()| Expr::call("{}", members))
    }

    fn list_literal(&mut self) -> Result<Expr> {
        self.list(&Token::RBracket).map(|items| Expr::call("list_value", items))
    }

    fn word(&mut self, word: Word) -> Result<Expr> {
        if word.quote_style.is_some() {
            return self.name(word);
        }
        let upper = word.value.to_ascii_uppercase();
        let next = self.tokens.peek();
        let (called, quoted) = (next == &Token::LParen, matches!(next, Token::SingleQuotedString(_)));
        match upper.as_str() {
            "NULL" => Ok(Expr::constant(Constant::Null)),
            "TRUE" | "FALSE" => Ok(Expr::constant(Constant::Boolean(upper == "TRUE"))),
            "CAST" | "TRY_CAST" if called => self.cast(upper == "TRY_CAST"),
            "CASE" => self.case(),
            "ARRAY" if next == &Token::LBracket => self.tokens.take().and_then(|_| self.list_literal()),
            "INTERVAL" if called || quoted || matches!(next, Token::Number(..)) => self.interval(),
            "EXISTS" | "VALUES" if called => Err(needs_engine(&upper)),
            "SELECT" | "WITH" | "FROM" => Err(needs_engine("a subquery of this form")),
            "ANY" | "ALL" | "SOME" | "ARRAY" | "SYMMETRIC" => Err(unsupported(&upper)),
            _ if is_reserved(&upper) => Err(unexpected("a column or a value", &Token::Word(word))),
            _ if called => self.call(&word.value, None),
            _ if quoted || ["WITH", "WITHOUT", "PRECISION"].iter().any(|more| is_word(next, more)) => {
                self.typed_literal(&upper)
            }
            _ => self.name(word),
        }
    }

    fn name(&mut self, first: Word) -> Result<Expr> {
        let is_quoted = first.quote_style.is_some();
        let mut parts = vec![identifier(first)?];
        while self.tokens.eat(&Token::Period)? {
            parts.push(self.name_part()?);
            if parts.len() > MAX_DEPTH.into() {
                return Err(too_deep());
            }
        }
        match parts.pop_if(|_| self.tokens.peek() == &Token::LParen) {
            None => {
                let is_quoted_name = is_quoted && parts.len() == 1;
                let mut name = Expr::new(Kind::Name(parts));
                name.is_quoted_name = is_quoted_name;
                Ok(name)
            }
            // DuckDB stores the calls in a column's default with their schema, as in `main.trim(…)`.
            Some(function) if parts.is_empty() || parts == ["main"] => self.call(&function, None),
            Some(method) => self.call(&method, Some(Expr::new(Kind::Name(parts)))),
        }
    }

    pub(super) fn name_part(&mut self) -> Result<String> {
        match self.tokens.take()? {
            Token::Word(word) => identifier(word),
            other => Err(unexpected("a name", &other)),
        }
    }

    fn cast(&mut self, is_try: bool) -> Result<Expr> {
        self.tokens.take()?;
        let inner = self.expr(Precedence::Lowest)?;
        self.tokens.expect_word("AS")?;
        let ty = self.type_name()?;
        self.tokens.expect(&Token::RParen)?;
        Ok(if is_try { Expr::new(Kind::TryCast(Box::new(inner), Box::new(ty))) } else { cast(inner, ty) })
    }

    fn typed_literal(&mut self, first_word: &str) -> Result<Expr> {
        if first_word == "E" {
            return Err(unsupported("a string with escapes, E'…',"));
        }
        let ty = self.type_from(first_word)?;
        match self.tokens.take()? {
            Token::SingleQuotedString(value) => Ok(cast(text(value), ty)),
            other => Err(unexpected("a string", &other)),
        }
    }

    /// `INTERVAL '1 day'`, `INTERVAL '1' DAY`, `INTERVAL 1 DAY` or `INTERVAL (1 + 1) DAY`.
    fn interval(&mut self) -> Result<Expr> {
        let count = match self.tokens.take()? {
            Token::LParen => self.parenthesised()?,
            token => literal(token)?,
        };
        let Some(unit) = bare_word(self.tokens.peek()).and_then(interval_unit) else {
            return match count.kind {
                Kind::Constant(Constant::Text(_)) => Ok(cast(count, Type::Interval)),
                _ => Err(unexpected("a unit such as DAY", self.tokens.peek())),
            };
        };
        self.tokens.take()?;
        if is_word(self.tokens.peek(), "TO") {
            return Err(unsupported("an interval with a range of units"));
        }
        let count = match &count.kind {
            Kind::Constant(Constant::Text(digits)) => Expr::constant(Constant::parse_number(digits.trim())?),
            _ => count,
        };
        // DuckDB silently drops a fraction of an hour or a minute, which these two functions refuse. For a day or more,
        // the multiplication refuses one.
        let is_whole = matches!(&count.kind, Kind::Constant(Constant::Number(count)) if count.exactly_at(0).is_some());
        Ok(match unit {
            Constant::Interval(Interval { micros: 3_600_000_000, .. }) if !is_whole => {
                Expr::call("to_hours", vec![count])
            }
            Constant::Interval(Interval { micros: 60_000_000, .. }) if !is_whole => {
                Expr::call("to_minutes", vec![count])
            }
            _ => Expr::call("*", vec![Expr::constant(unit), count]),
        })
    }
}

fn literal(token: Token) -> Result<Expr> {
    match token {
        Token::Number(digits, false) => Constant::parse_number(&digits).map(Expr::constant),
        Token::SingleQuotedString(value) => Ok(text(value)),
        Token::DollarQuotedString(quoted) => Ok(text(quoted.value)),
        Token::HexStringLiteral(_) => Err(malformed("write a blob as '\\xAB'::BLOB and a number in decimal")),
        Token::Tilde | Token::AtSign => Err(unsupported(&format!("the operator {token}"))),
        other => Err(unexpected("a column or a value", &other)),
    }
}

pub(super) fn text(text: String) -> Expr {
    Expr::constant(Constant::Text(text.into()))
}

fn negative(inner: Expr) -> Expr {
    match inner.kind {
        Kind::Constant(Constant::Number(number)) => Expr::constant(Constant::Number(number.negated())),
        _ => Expr::call("-", vec![inner]),
    }
}

fn cast(inner: Expr, ty: Type) -> Expr {
    Expr::new(Kind::Cast(Box::new(inner), Box::new(ty)))
}

fn identifier(word: Word) -> Result<String> {
    match word.quote_style {
        None | Some('"') => Ok(word.value),
        Some(_) => Err(malformed(&format!("put the name {} in double quotes", excerpt(&word.value)))),
    }
}

fn interval_unit(word: &str) -> Option<Constant> {
    let upper = word.to_ascii_uppercase();
    let (months, days, micros) = match upper.strip_suffix('S').unwrap_or(&upper) {
        "MILLENNIUM" | "MILLENNIA" => (12_000, 0, 0),
        "CENTURY" | "CENTURIE" => (1_200, 0, 0),
        "DECADE" => (120, 0, 0),
        "YEAR" => (12, 0, 0),
        "QUARTER" => (3, 0, 0),
        "MONTH" => (1, 0, 0),
        "WEEK" => (0, 7, 0),
        "DAY" => (0, 1, 0),
        "HOUR" => (0, 0, 3_600_000_000),
        "MINUTE" => (0, 0, 60_000_000),
        "SECOND" => (0, 0, 1_000_000),
        "MILLISECOND" => (0, 0, 1_000),
        "MICROSECOND" => (0, 0, 1),
        _ => return None,
    };
    Some(Constant::Interval(Interval { months, days, micros }))
}
