//! The names of types, with DuckDB's aliases.

use arrow::datatypes::TimeUnit;
use sqlparser::tokenizer::Token;

use super::Parser;
use super::tokens::unexpected;
use crate::predicate::error::{malformed, unsupported};
use crate::value::excerpt;
use crate::{Field, FieldId, Result, Type};

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<Type> {
        let token = self.tokens.take()?;
        // DuckDB quotes some types in the defaults that it stores.
        let Token::Word(word) = &token else { return Err(unexpected("a type", &token)) };
        let ty = self.type_from(&word.value.to_ascii_uppercase())?;
        if !self.tokens.eat(&Token::LBracket)? {
            return Ok(ty);
        }
        if !self.tokens.eat(&Token::RBracket)? || self.tokens.peek() == &Token::LBracket {
            return Err(unsupported("a cast to an array, or to a list of lists,"));
        }
        Ok(Type::List(Box::new(Field::new(FieldId(0), "element", ty))))
    }

    /// The type whose name begins with this word, in capitals.
    pub(super) fn type_from(&mut self, word: &str) -> Result<Type> {
        let plain = plain_type(word).ok_or_else(|| unsupported(&format!("the type {}", excerpt(word))))?;
        let ty = match (word, self.modifiers()?.as_slice()) {
            (_, []) | ("VARCHAR" | "CHAR", [_]) => plain,
            ("DECIMAL" | "DEC" | "NUMERIC", &[precision]) => decimal(precision, 0)?,
            ("DECIMAL" | "DEC" | "NUMERIC", &[precision, scale]) => decimal(precision, scale)?,
            ("TIMESTAMP", [0]) => Type::Timestamp(TimeUnit::Second),
            ("TIMESTAMP", [1..=3]) => Type::Timestamp(TimeUnit::Millisecond),
            ("TIMESTAMP", [4..=6]) => plain,
            ("TIMESTAMP", [7..=9]) => Type::Timestamp(TimeUnit::Nanosecond),
            _ => return Err(unsupported(&format!("the type {word} with that precision"))),
        };
        match word {
            "DOUBLE" => self.tokens.eat_word("PRECISION").map(|_| ty),
            "TIMESTAMP" if self.with_time_zone()? => Ok(Type::TimestampTz(TimeUnit::Microsecond)),
            "TIME" if self.with_time_zone()? => Ok(Type::TimeTz),
            _ => Ok(ty),
        }
    }

    fn modifiers(&mut self) -> Result<Vec<u32>> {
        let mut modifiers = Vec::new();
        if self.tokens.eat(&Token::LParen)? {
            while modifiers.is_empty() || (modifiers.len() < 2 && self.tokens.eat(&Token::Comma)?) {
                let token = self.tokens.take()?;
                let number = if let Token::Number(digits, _) = &token { digits.parse().ok() } else { None };
                modifiers.push(number.ok_or_else(|| unexpected("a precision", &token))?);
            }
            self.tokens.expect(&Token::RParen)?;
        }
        Ok(modifiers)
    }

    fn with_time_zone(&mut self) -> Result<bool> {
        let with = self.tokens.eat_word("WITH")?;
        if with || self.tokens.eat_word("WITHOUT")? {
            self.tokens.expect_word("TIME")?;
            self.tokens.expect_word("ZONE")?;
        }
        Ok(with)
    }
}

fn decimal(precision: u32, scale: u32) -> Result<Type> {
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=38), Ok(scale)) if scale <= precision => Ok(Type::Decimal { precision, scale }),
        _ => Err(malformed("a DECIMAL has 1 to 38 digits, and no more than that after the point")),
    }
}

fn plain_type(word: &str) -> Option<Type> {
    Some(match word {
        "BOOLEAN" | "BOOL" | "LOGICAL" => Type::Boolean,
        "TINYINT" | "INT1" => Type::Int8,
        "SMALLINT" | "INT2" | "INT16" | "SHORT" => Type::Int16,
        "INTEGER" | "INT" | "INT4" | "INT32" | "SIGNED" => Type::Int32,
        "BIGINT" | "INT8" | "INT64" | "LONG" => Type::Int64,
        "HUGEINT" | "INT128" => Type::Decimal { precision: 38, scale: 0 },
        "UTINYINT" | "UINT8" => Type::UInt8,
        "USMALLINT" | "UINT16" => Type::UInt16,
        "UINTEGER" | "UINT32" => Type::UInt32,
        "UBIGINT" | "UINT64" => Type::UInt64,
        "FLOAT" | "FLOAT4" | "REAL" => Type::Float32,
        "DOUBLE" | "FLOAT8" => Type::Float64,
        "DECIMAL" | "DEC" | "NUMERIC" => Type::Decimal { precision: 18, scale: 3 },
        "DATE" => Type::Date,
        "TIME" => Type::Time(TimeUnit::Microsecond),
        "TIME_NS" => Type::Time(TimeUnit::Nanosecond),
        "TIMETZ" => Type::TimeTz,
        "TIMESTAMP" | "DATETIME" | "TIMESTAMP_US" => Type::Timestamp(TimeUnit::Microsecond),
        "TIMESTAMP_S" => Type::Timestamp(TimeUnit::Second),
        "TIMESTAMP_MS" => Type::Timestamp(TimeUnit::Millisecond),
        "TIMESTAMP_NS" => Type::Timestamp(TimeUnit::Nanosecond),
        "TIMESTAMPTZ" => Type::TimestampTz(TimeUnit::Microsecond),
        "TIMESTAMPTZ_NS" => Type::TimestampTz(TimeUnit::Nanosecond),
        "INTERVAL" => Type::Interval,
        "VARCHAR" | "TEXT" | "STRING" | "CHAR" | "BPCHAR" => Type::Varchar,
        "JSON" => Type::Json,
        "BLOB" | "BYTEA" | "BINARY" | "VARBINARY" => Type::Blob,
        "UUID" => Type::Uuid,
        _ => return None,
    })
}
