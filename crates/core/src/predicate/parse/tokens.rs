//! Splits a condition into sqlparser's tokens.
//!
//! It works on a window of the text at a time, since the tokens of a whole text would take a hundred times its size.

use std::collections::VecDeque;

use sqlparser::dialect::DuckDbDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::predicate::error::malformed;
use crate::predicate::syntax::too_deep;
use crate::value::excerpt;
use crate::{Error, Result};

const WINDOW_BYTES: usize = 16 * 1024;
const LOOKAHEAD: usize = 2;

/// The tokens of a text, without its spaces and comments.
pub(super) struct Tokens<'a> {
    rest: &'a str,
    ready: VecDeque<Token>,
    pub(super) saw_comment: bool,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self> {
        let mut tokens = Self { rest: text, ready: VecDeque::new(), saw_comment: false };
        tokens.fill()?;
        Ok(tokens)
    }

    pub(super) fn peek(&self) -> &Token {
        self.ready.front().unwrap_or(&Token::EOF)
    }

    pub(super) fn peek_second(&self) -> &Token {
        self.ready.get(1).unwrap_or(&Token::EOF)
    }

    pub(super) fn take(&mut self) -> Result<Token> {
        let token = self.ready.pop_front().unwrap_or(Token::EOF);
        self.fill()?;
        Ok(token)
    }

    pub(super) fn eat(&mut self, token: &Token) -> Result<bool> {
        self.take_if(self.peek() == token)
    }

    pub(super) fn eat_word(&mut self, word: &str) -> Result<bool> {
        self.take_if(is_word(self.peek(), word))
    }

    fn take_if(&mut self, found: bool) -> Result<bool> {
        if found {
            self.take()?;
        }
        Ok(found)
    }

    pub(super) fn expect(&mut self, token: &Token) -> Result<()> {
        if self.eat(token)? { Ok(()) } else { Err(unexpected(&format!("\"{token}\""), self.peek())) }
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word)? { Ok(()) } else { Err(unexpected(word, self.peek())) }
    }

    /// Tokenizes more of the text until the parser can look ahead, or the text ends.
    fn fill(&mut self) -> Result<()> {
        let mut size = WINDOW_BYTES;
        while self.ready.len() < LOOKAHEAD && !self.rest.is_empty() {
            let window = &self.rest[..self.rest.floor_char_boundary(size)];
            let mut tokens = Vec::new();
            let outcome = Tokenizer::new(&DuckDbDialect, window).tokenize_with_location_into_buf(&mut tokens);
            if window.len() == self.rest.len() {
                outcome.map_err(|error| malformed(&error.message.to_lowercase()))?;
                self.rest = "";
                return self.keep(tokens);
            }
            // The window may end inside a token, but what comes before a separator is whole.
            match tokens.iter().rposition(|token| is_separator(&token.token)) {
                Some(last) => {
                    self.rest = &self.rest[byte_offset(window, tokens[last].span.end)..];
                    tokens.truncate(last + 1);
                    self.keep(tokens)?;
                    size = WINDOW_BYTES;
                }
                // So many tokens without a separator can only be a chain of operators, which nests too deeply.
                None if tokens.len() > WINDOW_BYTES / 8 => return Err(too_deep()),
                None => size *= 2,
            }
        }
        Ok(())
    }

    /// Queues tokens for the parser, without spaces and comments.
    fn keep(&mut self, tokens: Vec<TokenWithSpan>) -> Result<()> {
        let mut touching = false;
        for TokenWithSpan { token, .. } in tokens {
            let touches_previous = std::mem::replace(&mut touching, !matches!(token, Token::Whitespace(_)));
            match (token, self.ready.back_mut()) {
                (Token::Whitespace(space), _) => self.saw_comment |= check_comment(&space)?,
                // sqlparser ends a number at an underscore, where DuckDB reads 1_000 as one.
                (Token::Word(word), Some(Token::Number(digits, _)))
                    if touches_previous && is_digit_group(&word.value) =>
                {
                    digits.extend(word.value.chars().filter(|letter| *letter != '_'));
                }
                (Token::Number(fraction, false), Some(Token::Number(digits, _))) if touches_previous => {
                    digits.push_str(&fraction);
                }
                (token, _) => self.ready.push_back(token),
            }
        }
        Ok(())
    }
}

/// Whether this is a comment. Those that could hide text, or that DuckDB would end elsewhere, are refused.
fn check_comment(space: &Whitespace) -> Result<bool> {
    match space {
        Whitespace::SingleLineComment { comment, .. } => match comment.strip_suffix('\n') {
            Some(line) if !line.trim_end_matches('\r').contains('\r') => Ok(true),
            _ => Err(malformed(&format!(
                "the comment \"--{}\" has no line end, so it may hide part of the condition; remove it",
                excerpt(comment)
            ))),
        },
        Whitespace::MultiLineComment(comment) if comment.contains("/*") || comment.ends_with('/') => {
            Err(malformed("it has a comment inside a comment; remove one"))
        }
        Whitespace::MultiLineComment(_) => Ok(true),
        _ => Ok(false),
    }
}

fn is_digit_group(word: &str) -> bool {
    let digits = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    word.strip_prefix('_').is_some_and(|groups| groups.split('_').all(digits))
}

fn is_separator(token: &Token) -> bool {
    use Whitespace::{Newline, Space, Tab};
    matches!(token, Token::Comma | Token::LParen | Token::RParen | Token::Whitespace(Space | Newline | Tab))
}

fn byte_offset(text: &str, location: Location) -> usize {
    let (mut line, mut column) = (1, 1);
    for (offset, letter) in text.char_indices() {
        if (line, column) == (location.line, location.column) {
            return offset;
        }
        (line, column) = if letter == '\n' { (line + 1, 1) } else { (line, column + 1) };
    }
    text.len()
}

/// The text of a word without quotes, which may be a keyword.
pub(super) fn bare_word(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    bare_word(token).is_some_and(|found| found.eq_ignore_ascii_case(word))
}

pub(super) fn unexpected(wanted: &str, found: &Token) -> Error {
    match found {
        Token::EOF => malformed(&format!("it ends where {wanted} should follow")),
        _ => malformed(&format!("expected {wanted} but found {}", excerpt(&found.to_string()))),
    }
}
