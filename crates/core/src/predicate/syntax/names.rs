//! The words that cannot name a column without quotes.

/// Whether a column of this name must be written in double quotes.
pub(crate) fn is_reserved(word: &str) -> bool {
    #[rustfmt::skip]
    const RESERVED: &[&str] = &[
        "ALL", "AND", "ANY", "ARRAY", "AS", "BETWEEN", "CASE", "CAST", "DISTINCT", "FALSE", "FROM", "IN", "IS",
        "ISNULL", "LIKE", "LIMIT", "NOT", "NOTNULL", "NULL", "OR", "SELECT", "SOME", "SYMMETRIC", "TRUE", "WHERE",
        "WITH",
    ];
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}
