use std::str::FromStr;

use lakecull_core::Error;
use lakecull_exec::ops::Options;

/// The most rows that a change may touch, for [`Change::row_limit`](crate::Change::row_limit).
///
/// ```
/// use lakecull::RowLimit;
///
/// assert_eq!("500".parse::<RowLimit>()?, RowLimit::Rows(500));
/// assert_eq!("2.5%".parse::<RowLimit>()?, RowLimit::Percent(2.5));
/// # Ok::<(), lakecull::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum RowLimit {
    /// This many.
    Rows(u64),
    /// This percentage of the rows that are live when the change starts, rounded down.
    Percent(f64),
}

impl RowLimit {
    pub(crate) fn set(self, options: &mut Options) {
        match self {
            Self::Rows(rows) => options.max_rows = Some(rows),
            Self::Percent(percent) => options.max_percent = Some(percent),
        }
    }
}

impl FromStr for RowLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_decimal = |number: &&str| number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let limit = match text.strip_suffix('%') {
            Some(number) => {
                Some(number.trim_end()).filter(is_decimal).and_then(|number| number.parse().ok()).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or_else(|| Error::invalid("write a whole number of rows, such as 5000, or a percentage, such as 10%"))
    }
}
