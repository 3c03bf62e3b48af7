//! From text to the syntax tree, by DuckDB's expression grammar. Start at [`parse`].
//!
//! This is a precedence-climbing parser over sqlparser's tokens. This file reads operators, `operand` reads what they
//! apply to, `call` reads calls and CASE, `query` reads subqueries, and `type_name` reads types.
//!
//! sqlparser's own grammar is not used: it builds a tree as deep as a run of ORs
//! is long, and its precedence is not DuckDB's, so it would match other rows.

mod call;
mod operand;
mod query;
mod tokens;
mod type_name;

use sqlparser::tokenizer::Token;

use self::tokens::{Tokens, bare_word, is_word, unexpected};
use super::error::{malformed, unsupported};
use super::syntax::{Comparison, Constant, Expr, Junction, Kind, MAX_DEPTH, too_deep};
use crate::value::excerpt;
use crate::{Error, Result};

const MAX_BYTES: usize = 64 << 20;
const MAX_TERMS: usize = 4_000_000;

pub(super) struct Parsed {
    pub(super) expr: Expr,
    /// The text has no comment and no semicolon.
    pub(super) is_bare: bool,
}

pub(super) fn parse(sql: &str) -> Result<Parsed> {
    whole(Parser::new(sql, false)?)
}

/// Parses `column = expression`.
pub(super) fn parse_assignment(sql: &str) -> Result<(String, Vec<String>, Expr)> {
    let mut parser = Parser::new(sql, false)?;
    let no_assignment =
        || Error::invalid(format!("'{}' is not an assignment; write a column, then =, then its value", excerpt(sql)));
    let (column, mut fields) = (parser.name_part().map_err(|_| no_assignment())?, Vec::new());
    while fields.len() < MAX_DEPTH.into() && parser.tokens.eat(&Token::Period)? {
        fields.push(parser.name_part()?);
    }
    if !parser.tokens.eat(&Token::Eq)? {
        return Err(no_assignment());
    }
    Ok((column, fields, whole(parser)?.expr))
}

/// Parses a condition from a table's history, which may hold placeholders such as `<text>`.
pub(super) fn parse_masked(sql: &str) -> Result<Expr> {
    Ok(whole(Parser::new(sql, true)?)?.expr)
}

fn whole(parser: Parser<'_>) -> Result<Parsed> {
    up_to_end(parser, "AND, OR or the end")
}

/// `expected` says what may follow the expression, for the message if something else does.
fn up_to_end(mut parser: Parser<'_>, expected: &str) -> Result<Parsed> {
    if parser.tokens.peek() == &Token::EOF {
        return Err(malformed("it is empty"));
    }
    if is_word(parser.tokens.peek(), "WHERE") {
        return Err(malformed("leave out the word WHERE"));
    }
    let expr = parser.expr(Precedence::Lowest)?;
    let semicolon = parser.tokens.eat(&Token::SemiColon)?;
    match parser.tokens.peek() {
        Token::EOF => Ok(Parsed { expr, is_bare: !semicolon && !parser.tokens.saw_comment }),
        other if semicolon => Err(unexpected("nothing after \";\"", other)),
        other => Err(unexpected(expected, other)),
    }
}

/// How tightly an operator binds, from loosest to tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Membership,
    /// `||`, `->>` and the other symbols.
    Symbol,
    Sum,
    Product,
    Power,
    Zone,
    Sign,
    Postfix,
}

#[derive(Clone, Copy)]
enum Operator {
    Junction(Junction),
    Is,
    NullTest {
        negated: bool,
    },
    Compare(Comparison),
    Membership,
    /// A function of its two sides, by name, and whether its result is negated.
    Call(&'static str, bool),
    Zone,
    Postfix,
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    /// How many calls of `expr` are under way.
    nesting: u16,
    terms: usize,
    allows_masks: bool,
}

impl<'a> Parser<'a> {
    fn new(sql: &'a str, allows_masks: bool) -> Result<Self> {
        if sql.len() > MAX_BYTES {
            return Err(too_large(&format!("{} MiB", MAX_BYTES >> 20)));
        }
        Ok(Self { tokens: Tokens::new(sql)?, nesting: 0, terms: 0, allows_masks })
    }

    /// Reads an expression, and stops at the first operator whose precedence is not above `floor`.
    fn expr(&mut self, floor: Precedence) -> Result<Expr> {
        self.nesting += 1;
        self.terms += 1;
        // Parentheses make the parser recurse without deepening the tree, so the parser has a limit of its own.
        if self.nesting > 2 * MAX_DEPTH {
            return Err(too_deep());
        }
        if self.terms > MAX_TERMS {
            return Err(too_large(&format!("{MAX_TERMS} terms")));
        }
        let first = self.operand()?;
        let expr = self.continue_from(first, floor);
        self.nesting -= 1;
        expr
    }

    /// As [`expr`](Self::expr), when the first operand has been read already.
    fn continue_from(&mut self, mut left: Expr, floor: Precedence) -> Result<Expr> {
        let mut previous = Precedence::Lowest;
        while !matches!(left.kind, Kind::TooDeep) {
            let Some((operator, precedence)) = self.peek_operator()?.filter(|(_, precedence)| *precedence > floor)
            else {
                return Ok(left);
            };
            if precedence == Precedence::Comparison && previous == precedence {
                return Err(malformed("comparisons cannot be chained; write a < b AND b < c"));
            }
            previous = precedence;
            left = self.apply(left, operator, precedence)?;
        }
        Err(too_deep())
    }

    fn peek_operator(&self) -> Result<Option<(Operator, Precedence)>> {
        let compare = |comparison| (Operator::Compare(comparison), Precedence::Comparison);
        let call = |name, precedence| (Operator::Call(name, false), precedence);
        let token = self.tokens.peek();
        Ok(Some(match token {
            Token::Eq | Token::DoubleEq => compare(Comparison::Eq),
            Token::Neq => compare(Comparison::NotEq),
            Token::Lt => compare(Comparison::Lt),
            Token::LtEq => compare(Comparison::LtEq),
            Token::Gt => compare(Comparison::Gt),
            Token::GtEq => compare(Comparison::GtEq),
            Token::Plus => call("+", Precedence::Sum),
            Token::Minus => call("-", Precedence::Sum),
            Token::Mul if self.tokens.peek_second() == &Token::Mul => call("pow", Precedence::Power),
            Token::Caret => call("pow", Precedence::Power),
            Token::Mul => call("*", Precedence::Product),
            Token::Div => call("/", Precedence::Product),
            Token::DuckIntDiv => call("//", Precedence::Product),
            Token::Mod => call("%", Precedence::Product),
            Token::StringConcat => call("||", Precedence::Symbol),
            Token::Arrow => call("->", Precedence::Symbol),
            Token::LongArrow => call("->>", Precedence::Symbol),
            Token::Ampersand => call("&", Precedence::Symbol),
            Token::Pipe => call("|", Precedence::Symbol),
            Token::Tilde => call("regexp_full_match", Precedence::Symbol),
            Token::ExclamationMarkTilde => (Operator::Call("regexp_full_match", true), Precedence::Symbol),
            Token::DoubleColon | Token::LBracket | Token::Period => (Operator::Postfix, Precedence::Postfix),
            Token::Word(_) => return self.peek_word_operator(),
            Token::EOF
            | Token::Comma
            | Token::SemiColon
            | Token::LParen
            | Token::RParen
            | Token::RBracket
            | Token::RBrace
            | Token::Colon => {
                return Ok(None);
            }
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Char(_) => return Ok(None),
            _ => return Err(unsupported(&format!("the operator {}", excerpt(&token.to_string())))),
        }))
    }

    fn peek_word_operator(&self) -> Result<Option<(Operator, Precedence)>> {
        let negated = is_word(self.tokens.peek(), "NOT");
        let token = if negated { self.tokens.peek_second() } else { self.tokens.peek() };
        let word = bare_word(token).unwrap_or_default().to_ascii_uppercase();
        Ok(Some(match (word.as_str(), negated) {
            ("OR", false) => (Operator::Junction(Junction::Or), Precedence::Or),
            ("AND", false) => (Operator::Junction(Junction::And), Precedence::And),
            ("IS", false) | ("NULL", true) => (Operator::Is, Precedence::Is),
            ("ISNULL", false) => (Operator::NullTest { negated: false }, Precedence::Is),
            ("NOTNULL", false) => (Operator::NullTest { negated: true }, Precedence::Is),
            ("IN" | "BETWEEN" | "LIKE" | "ILIKE" | "SIMILAR", _) => (Operator::Membership, Precedence::Membership),
            ("AT", false) => (Operator::Zone, Precedence::Zone),
            ("GLOB" | "COLLATE", _) => return Err(unsupported(&word)),
            _ => return Ok(None),
        }))
    }

    /// Reads the operator that comes next, and whatever it takes on its right.
    fn apply(&mut self, left: Expr, operator: Operator, precedence: Precedence) -> Result<Expr> {
        match operator {
            Operator::Is => self.is_test(left),
            Operator::Membership => self.membership(left),
            Operator::Postfix => self.postfix(left),
            Operator::Zone => self.at_time_zone(left),
            Operator::NullTest { negated } => {
                self.tokens.take()?;
                Ok(Expr::new(Kind::Is(Box::new(left), None)).negated_if(negated))
            }
            Operator::Junction(junction) => self.right_side(precedence).map(|right| left.join(junction, right)),
            Operator::Compare(comparison) => self.comparison(left, comparison),
            Operator::Call(name, negated) => {
                if precedence == Precedence::Power {
                    // The first half of `**`.
                    self.tokens.eat(&Token::Mul)?;
                }
                self.right_side(precedence).map(|right| Expr::call(name, vec![left, right]).negated_if(negated))
            }
        }
    }

    fn comparison(&mut self, left: Expr, comparison: Comparison) -> Result<Expr> {
        self.tokens.take()?;
        if ["ANY", "SOME", "ALL"].iter().any(|word| is_word(self.tokens.peek(), word)) {
            return self.quantified(left, comparison);
        }
        self.expr(Precedence::Comparison).map(|right| Expr::new(Kind::Compare(comparison, Box::new([left, right]))))
    }

    /// `= ANY(…)` and `<> ALL(…)`, which mean IN and NOT IN.
    fn quantified(&mut self, left: Expr, comparison: Comparison) -> Result<Expr> {
        let negated = is_word(&self.tokens.take()?, "ALL");
        if comparison != if negated { Comparison::NotEq } else { Comparison::Eq } {
            return Err(unsupported("ANY after any operator but =, or ALL after any but <>,"));
        }
        self.tokens.expect(&Token::LParen)?;
        if is_word(self.tokens.peek(), "SELECT") {
            return self.in_query(left).map(|test| test.negated_if(negated));
        }
        let list = self.expr(Precedence::Lowest)?;
        self.tokens.expect(&Token::RParen)?;
        let test = match list.kind {
            Kind::Call(name, items) if &*name == "list_value" => Expr::new(Kind::In(Box::new(left), items)),
            _ => Expr::call("= any", vec![list, left]),
        };
        Ok(test.negated_if(negated))
    }

    fn right_side(&mut self, precedence: Precedence) -> Result<Expr> {
        self.tokens.take()?;
        self.expr(precedence)
    }

    fn is_test(&mut self, left: Expr) -> Result<Expr> {
        self.tokens.eat_word("IS")?;
        let negated = self.tokens.eat_word("NOT")?;
        let token = self.tokens.take()?;
        let truth = match bare_word(&token).unwrap_or_default().to_ascii_uppercase().as_str() {
            "NULL" | "UNKNOWN" => None,
            "TRUE" => Some(true),
            "FALSE" => Some(false),
            "DISTINCT" => {
                self.tokens.expect_word("FROM")?;
                let right = self.expr(Precedence::Is)?;
                return Ok(Expr::new(Kind::NotDistinct(Box::new([left, right]))).negated_if(!negated));
            }
            _ => return Err(unexpected("NULL, TRUE, FALSE or DISTINCT FROM", &token)),
        };
        Ok(Expr::new(Kind::Is(Box::new(left), truth)).negated_if(negated))
    }

    fn membership(&mut self, left: Expr) -> Result<Expr> {
        let negated = self.tokens.eat_word("NOT")?;
        let word = self.tokens.take()?;
        let test = match bare_word(&word).unwrap_or_default().to_ascii_uppercase().as_str() {
            "IN" => self.in_test(left),
            "BETWEEN" => self.between(left),
            "SIMILAR" => self
                .tokens
                .expect_word("TO")
                .and_then(|()| self.expr(Precedence::Membership))
                .map(|pattern| Expr::call("regexp_full_match", vec![left, pattern])),
            word => self.like(left, word == "ILIKE"),
        };
        test.map(|test| test.negated_if(negated))
    }

    fn between(&mut self, left: Expr) -> Result<Expr> {
        let low = self.expr(Precedence::Membership)?;
        self.tokens.expect_word("AND")?;
        Ok(Expr::new(Kind::Between(Box::new([left, low, self.expr(Precedence::Membership)?]))))
    }

    fn like(&mut self, left: Expr, ignores_case: bool) -> Result<Expr> {
        let (sides, escape) = ([left, self.expr(Precedence::Membership)?], self.escape()?);
        if ignores_case && escape.is_some_and(|escape| escape.is_ascii_alphabetic()) {
            return Err(unsupported("a letter as the escape character of ILIKE"));
        }
        let sides = if ignores_case { sides.map(|side| Expr::call("lower", vec![side])) } else { sides };
        Ok(Expr::new(Kind::Like(Box::new(sides), escape)))
    }

    fn in_test(&mut self, left: Expr) -> Result<Expr> {
        if !self.tokens.eat(&Token::LParen)? {
            return self.expr(Precedence::Membership).map(|list| Expr::call("list_contains", vec![list, left]));
        }
        match self.tokens.peek() {
            Token::RParen => Err(malformed("the list after IN is empty")),
            next if is_word(next, "SELECT") => self.in_query(left),
            _ => self.list(&Token::RParen).map(|items| Expr::new(Kind::In(Box::new(left), items))),
        }
    }

    /// The expressions up to and including a closing parenthesis or bracket.
    fn list(&mut self, close: &Token) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.tokens.eat(close)? {
            items.push(self.expr(Precedence::Lowest)?);
            if !self.tokens.eat(&Token::Comma)? && self.tokens.peek() != close {
                return Err(unexpected(&format!("\",\" or \"{close}\""), self.tokens.peek()));
            }
        }
        Ok(items)
    }

    fn escape(&mut self) -> Result<Option<char>> {
        if !self.tokens.eat_word("ESCAPE")? {
            return Ok(None);
        }
        match self.tokens.take()? {
            Token::SingleQuotedString(text) if text.len() <= 1 => Ok(text.chars().next()),
            other => Err(unexpected("one ASCII character in quotes after ESCAPE", &other)),
        }
    }

    fn at_time_zone(&mut self, left: Expr) -> Result<Expr> {
        for word in ["AT", "TIME", "ZONE"] {
            self.tokens.expect_word(word)?;
        }
        Ok(Expr::call("timezone", vec![self.expr(Precedence::Zone)?, left]))
    }

    fn postfix(&mut self, left: Expr) -> Result<Expr> {
        match self.tokens.take()? {
            Token::DoubleColon => Ok(Expr::new(Kind::Cast(Box::new(left), Box::new(self.type_name()?)))),
            Token::Period => match self.name_part()? {
                method if self.tokens.peek() == &Token::LParen => self.call(&method, Some(left)),
                field => Ok(Expr::new(Kind::Field(Box::new(left), field))),
            },
            _ => self.subscript(left),
        }
    }

    fn subscript(&mut self, left: Expr) -> Result<Expr> {
        let index = self.expr(Precedence::Lowest)?;
        if self.tokens.peek() == &Token::Colon {
            return Err(unsupported("a slice such as [1:3]"));
        }
        self.tokens.expect(&Token::RBracket)?;
        Ok(match index.kind {
            Kind::Constant(Constant::Text(name)) => Expr::new(Kind::Field(Box::new(left), name.into())),
            _ => Expr::call("list_extract", vec![left, index]),
        })
    }
}

fn too_large(limit: &str) -> Error {
    Error::invalid(format!("the expression is larger than the limit of {limit}; give long lists of values as keys"))
}
