//! What an operator applies to: names, literals, calls and parentheses.

use sqlparser::tokenizer::{Token, Word};

use super::tokens::{bare_word, is_word, unexpected};
use super::{Parser, Precedence};
use crate::predicate::error::{malformed, unsupported};
use crate::predicate::syntax::{Arithmetic, Constant, Expr, Function, Kind, MAX_DEPTH, Mask, is_reserved, too_deep};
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
        let mut inner = self.expr(Precedence::Lowest)?;
        for still_open in (0..open).rev() {
            if self.tokens.peek() == &Token::Comma {
                return Err(unsupported("a row of values such as (a, b)"));
            }
            self.tokens.expect(&Token::RParen)?;
            if still_open > 0 {
                inner = self.continue_from(inner, Precedence::Lowest)?;
            }
        }
        Ok(inner)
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
            "CAST" if called => self.cast(),
            "INTERVAL" if called || quoted || matches!(next, Token::Number(..)) => self.interval(),
            "EXISTS" if called => Err(unsupported("a subquery")),
            "SELECT" | "WITH" | "FROM" => Err(unsupported("a subquery")),
            "VALUES" if called => Err(unsupported("a subquery")),
            "CASE" | "ANY" | "ALL" | "SOME" | "ARRAY" | "SYMMETRIC" => Err(unsupported(&upper)),
            _ if is_reserved(&upper) => Err(unexpected("a column or a value", &Token::Word(word))),
            _ if called => self.call(&word.value),
            _ if quoted || ["WITH", "WITHOUT", "PRECISION"].iter().any(|more| is_word(next, more)) => {
                self.typed_literal(&upper)
            }
            _ => self.name(word),
        }
    }

    fn name(&mut self, first: Word) -> Result<Expr> {
        let mut parts = vec![identifier(first)?];
        while self.tokens.eat(&Token::Period)? {
            parts.push(self.name_part()?);
            if parts.len() > MAX_DEPTH.into() {
                return Err(too_deep());
            }
        }
        Ok(Expr::new(Kind::Name(parts)))
    }

    pub(super) fn name_part(&mut self) -> Result<String> {
        match self.tokens.take()? {
            Token::Word(word) if self.tokens.peek() == &Token::LParen => Err(unknown_function(&word.value)),
            Token::Word(word) => identifier(word),
            other => Err(unexpected("a name", &other)),
        }
    }

    fn call(&mut self, name: &str) -> Result<Expr> {
        let function = Function::named(name).ok_or_else(|| unknown_function(name))?;
        self.tokens.take()?;
        Ok(Expr::new(Kind::Call(function, self.list()?)))
    }

    fn cast(&mut self) -> Result<Expr> {
        self.tokens.take()?;
        let inner = self.expr(Precedence::Lowest)?;
        self.tokens.expect_word("AS")?;
        let ty = self.type_name()?;
        self.tokens.expect(&Token::RParen)?;
        Ok(cast(inner, ty))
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
        // DuckDB silently drops a fraction of an hour or a minute, so `count // 1` is added, which refuses a fraction.
        // For a day or more, the multiplication refuses one already.
        let is_whole = matches!(&count.kind, Kind::Constant(Constant::Number(count)) if count.exactly_at(0).is_some());
        let count = match unit {
            Constant::Interval(Interval { micros: 60_000_000.., .. }) if !is_whole => {
                let one = Expr::constant(Constant::integer(1));
                Expr::new(Kind::Arithmetic(Arithmetic::IntegerDivide, Box::new([count, one])))
            }
            _ => count,
        };
        Ok(Expr::new(Kind::Arithmetic(Arithmetic::Multiply, Box::new([Expr::constant(unit), count]))))
    }
}

fn literal(token: Token) -> Result<Expr> {
    match token {
        Token::Number(digits, false) => Constant::parse_number(&digits).map(Expr::constant),
        Token::SingleQuotedString(value) => Ok(text(value)),
        Token::DollarQuotedString(quoted) => Ok(text(quoted.value)),
        Token::HexStringLiteral(_) => Err(malformed("write a blob as '\\xAB'::BLOB and a number in decimal")),
        Token::LBracket => Err(unsupported("a list literal")),
        Token::LBrace => Err(unsupported("a struct literal")),
        Token::Tilde | Token::AtSign => Err(unsupported(&format!("the operator {token}"))),
        other => Err(unexpected("a column or a value", &other)),
    }
}

fn text(text: String) -> Expr {
    Expr::constant(Constant::Text(text.into()))
}

fn negative(inner: Expr) -> Expr {
    match inner.kind {
        Kind::Constant(Constant::Number(number)) => Expr::constant(Constant::Number(number.negated())),
        _ => Expr::new(Kind::Negate(Box::new(inner))),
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

fn unknown_function(name: &str) -> crate::Error {
    unsupported(&format!("the function {}()", excerpt(name)))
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
