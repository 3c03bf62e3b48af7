//! The words that have a meaning in a condition: function names and reserved words.

/// A function that a condition may call. `bind/fold.rs` gives each its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Now,
    Today,
    LocalNow,
    DateTrunc,
    ToTimestamp,
    EpochMs,
    MakeDate,
    /// `timezone(zone, time)`, also written `time AT TIME ZONE zone`.
    Timezone,
    Year,
}

impl Function {
    /// The first name of each is the one that it displays as.
    const NAMES: &[(&str, Self)] = &[
        ("now", Self::Now),
        ("current_timestamp", Self::Now),
        ("get_current_timestamp", Self::Now),
        ("transaction_timestamp", Self::Now),
        ("today", Self::Today),
        ("current_date", Self::Today),
        ("current_localtimestamp", Self::LocalNow),
        ("date_trunc", Self::DateTrunc),
        ("datetrunc", Self::DateTrunc),
        ("to_timestamp", Self::ToTimestamp),
        ("epoch_ms", Self::EpochMs),
        ("make_date", Self::MakeDate),
        ("timezone", Self::Timezone),
        ("year", Self::Year),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, function)| *function)
    }

    /// The function that SQL calls by this name alone, without parentheses.
    pub(crate) fn without_parentheses(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "current_timestamp" => Some(Self::Now),
            "current_date" => Some(Self::Today),
            "localtimestamp" => Some(Self::LocalNow),
            _ => None,
        }
    }

    pub(crate) fn reads_clock(self) -> bool {
        matches!(self, Self::Now | Self::Today | Self::LocalNow)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, function)| *function == self).map_or("", |(name, _)| name)
    }
}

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
