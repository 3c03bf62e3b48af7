//! An UPDATE is the DELETE of its rows, with assignments for their new versions.
//!
//! DataFusion finds the rows. lakecull's own evaluator computes the values, because DataFusion would silently store
//! another value than DuckDB for such everyday expressions as `qty / 2`.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use lakecull_core::predicate::Assignment;
use lakecull_core::{Error, Result};

/// If the statement is an UPDATE, turns it into the DELETE of the same rows and returns its assignments.
pub(crate) fn split(statement: &mut Statement, sql: &str) -> Result<Option<Vec<Assignment>>> {
    let statement = match statement {
        Statement::Explain(explain) => return split(&mut explain.statement, sql),
        Statement::Statement(statement) => statement.as_mut(),
        _ => return Ok(None),
    };
    let ast::Statement::Update(update) = statement else { return Ok(None) };
    if update.from.is_some() || !update.table.joins.is_empty() {
        return Err(Error::unsupported(
            "an UPDATE cannot take its values from another table; merge them by key instead",
        ));
    }
    let clauses = [
        ("RETURNING", update.returning.is_some() || update.output.is_some()),
        ("LIMIT", update.limit.is_some()),
        ("ORDER BY", !update.order_by.is_empty()),
        ("OR", update.or.is_some()),
    ];
    if let Some((clause, _)) = clauses.iter().find(|(_, present)| *present) {
        return Err(Error::unsupported(format!("UPDATE with {clause} is not supported; say which rows in WHERE")));
    }
    let alias = match &update.table.relation {
        ast::TableFactor::Table { alias: Some(alias), .. } => Some(alias.name.value.as_str()),
        _ => None,
    };
    let set = assignments(sql, alias)?.iter().map(|text| Assignment::parse(text.trim())).collect::<Result<_>>()?;

    let mut delete = Parser::new(&GenericDialect)
        .try_with_sql("DELETE FROM t")
        .and_then(|mut parser| parser.parse_statement())
        .map_err(invalid)?;
    if let ast::Statement::Delete(delete) = &mut delete {
        delete.from = ast::FromTable::WithFromKeyword(vec![update.table.clone()]);
        delete.selection = update.selection.take();
    }
    *statement = delete;
    Ok(Some(set))
}

/// The text of each assignment, without the table's alias. Printing the parsed ones would lose doubled quotes.
fn assignments(sql: &str, alias: Option<&str>) -> Result<Vec<String>> {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let is_alias = |token: &Token| matches!((token, alias), (Token::Word(word), Some(alias)) if word.value.eq_ignore_ascii_case(alias));
    let tokens = Tokenizer::new(&GenericDialect, sql).with_unescape(false).tokenize().map_err(invalid)?;
    let mut tokens = tokens.iter().skip_while(|token| !is(token, Keyword::SET)).skip(1).peekable();
    let (mut texts, mut text, mut depth, mut follows_dot) = (Vec::new(), String::new(), 0usize, false);
    while let Some(token) = tokens.next() {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
            _ => {}
        }
        match token {
            _ if depth == 0 && (*token == Token::SemiColon || is(token, Keyword::WHERE)) => break,
            Token::Comma if depth == 0 => texts.push(std::mem::take(&mut text)),
            Token::Whitespace(_) => text.push(' '),
            _ if !follows_dot && is_alias(token) && tokens.next_if_eq(&&Token::Period).is_some() => {}
            _ => text.push_str(&token.to_string()),
        }
        follows_dot = *token == Token::Period;
    }
    texts.push(text);
    Ok(texts)
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::invalid(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_keep_their_text_and_lose_the_alias() {
        let sql = "UPDATE t u SET a = coalesce(u.b, 'it''s, WHERE'), -- c, d\n \"set\" = s.u.v WHERE a IN (1, 2);";
        let texts = assignments(sql, Some("u")).unwrap();
        assert_eq!(
            texts.iter().map(|text| text.trim()).collect::<Vec<_>>(),
            ["a = coalesce(b, 'it''s, WHERE')", "\"set\" = s.u.v"]
        );
    }
}
