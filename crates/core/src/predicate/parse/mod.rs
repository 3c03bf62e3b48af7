//! From text to the syntax tree, by DuckDB's expression grammar. Start at [`parse`].
//!
//! This is a precedence-climbing parser over sqlparser's tokens. This file reads operators, `operand` reads what they
//! apply to, and `type_name` reads types. sqlparser's own grammar is not used: it builds a tree as deep as a run of ORs
//! is long, and its precedence is not DuckDB's, so it would match other rows.

mod operand;
mod tokens;
mod type_name;

use sqlparser::tokenizer::Token;

use self::tokens::{Tokens, bare_word, is_word, unexpected};
use super::error::{malformed, unsupported};
use super::syntax::{Arithmetic, Comparison, Expr, Function, Junction, Kind, MAX_DEPTH, too_deep};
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
    parse_whole(sql, false)
}

/// Parses a condition from a table's history, which may hold placeholders such as `<text>`.
pub(super) fn parse_masked(sql: &str) -> Result<Expr> {
    Ok(parse_whole(sql, true)?.expr)
}

fn parse_whole(sql: &str, allows_masks: bool) -> Result<Parsed> {
    if sql.len() > MAX_BYTES {
        return Err(too_large(&format!("{} MiB", MAX_BYTES >> 20)));
    }
    let mut parser = Parser { tokens: Tokens::new(sql)?, nesting: 0, terms: 0, allows_masks };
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
        other => Err(unexpected("AND, OR or the end", other)),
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
    Sum,
    Product,
    Zone,
    Sign,
    Postfix,
}

#[derive(Clone, Copy)]
enum Operator {
    Junction(Junction),
    Is,
    NullTest { negated: bool },
    Compare(Comparison),
    Membership,
    Arithmetic(Arithmetic),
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

impl Parser<'_> {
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
        let token = self.tokens.peek();
        Ok(Some(match token {
            Token::Eq | Token::DoubleEq => compare(Comparison::Eq),
            Token::Neq => compare(Comparison::NotEq),
            Token::Lt => compare(Comparison::Lt),
            Token::LtEq => compare(Comparison::LtEq),
            Token::Gt => compare(Comparison::Gt),
            Token::GtEq => compare(Comparison::GtEq),
            Token::Plus => (Operator::Arithmetic(Arithmetic::Add), Precedence::Sum),
            Token::Minus => (Operator::Arithmetic(Arithmetic::Subtract), Precedence::Sum),
            Token::Mul => (Operator::Arithmetic(Arithmetic::Multiply), Precedence::Product),
            Token::Div => (Operator::Arithmetic(Arithmetic::Divide), Precedence::Product),
            Token::DuckIntDiv => (Operator::Arithmetic(Arithmetic::IntegerDivide), Precedence::Product),
            Token::Mod => (Operator::Arithmetic(Arithmetic::Remainder), Precedence::Product),
            Token::DoubleColon | Token::LBracket | Token::Period => (Operator::Postfix, Precedence::Postfix),
            Token::Word(_) => return self.peek_word_operator(),
            Token::EOF | Token::Comma | Token::SemiColon | Token::LParen | Token::RParen | Token::RBracket => {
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
            ("IN" | "BETWEEN" | "LIKE", _) => (Operator::Membership, Precedence::Membership),
            ("AT", false) => (Operator::Zone, Precedence::Zone),
            ("ILIKE" | "GLOB" | "COLLATE", _) => return Err(unsupported(&word)),
            ("SIMILAR", _) => return Err(unsupported("SIMILAR TO")),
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
            Operator::Compare(comparison) => {
                self.right_side(precedence).map(|right| Expr::new(Kind::Compare(comparison, Box::new([left, right]))))
            }
            Operator::Arithmetic(arithmetic) => self
                .right_side(precedence)
                .map(|right| Expr::new(Kind::Arithmetic(arithmetic, Box::new([left, right])))),
        }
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
        let kind = if is_word(&word, "IN") {
            Kind::In(Box::new(left), self.in_list()?)
        } else if is_word(&word, "BETWEEN") {
            let low = self.expr(Precedence::Membership)?;
            self.tokens.expect_word("AND")?;
            Kind::Between(Box::new([left, low, self.expr(Precedence::Membership)?]))
        } else {
            Kind::Like(Box::new([left, self.expr(Precedence::Membership)?]), self.escape()?)
        };
        Ok(Expr::new(kind).negated_if(negated))
    }

    fn in_list(&mut self) -> Result<Vec<Expr>> {
        match self.tokens.take()? {
            Token::LParen if self.tokens.peek() == &Token::RParen => Err(malformed("the list after IN is empty")),
            Token::LParen => self.list(),
            Token::LBracket | Token::Word(_) => Err(unsupported("IN without a list in parentheses")),
            other => Err(unexpected("a list in parentheses", &other)),
        }
    }

    /// The expressions up to and including a closing parenthesis.
    fn list(&mut self) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.tokens.eat(&Token::RParen)? {
            items.push(self.expr(Precedence::Lowest)?);
            if !self.tokens.eat(&Token::Comma)? && self.tokens.peek() != &Token::RParen {
                return Err(unexpected("\",\" or \")\"", self.tokens.peek()));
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
        Ok(Expr::new(Kind::Call(Function::Timezone, vec![self.expr(Precedence::Zone)?, left])))
    }

    fn postfix(&mut self, left: Expr) -> Result<Expr> {
        let left = Box::new(left);
        Ok(Expr::new(match self.tokens.take()? {
            Token::DoubleColon => Kind::Cast(left, Box::new(self.type_name()?)),
            Token::Period => Kind::Field(left, self.name_part()?),
            _ => match self.tokens.take()? {
                Token::SingleQuotedString(name) if self.tokens.eat(&Token::RBracket)? => Kind::Field(left, name),
                _ => return Err(unsupported("a subscript other than ['field']")),
            },
        }))
    }
}

fn too_large(limit: &str) -> Error {
    Error::invalid(format!("the condition is larger than the limit of {limit}; give long lists of values as keys"))
}
