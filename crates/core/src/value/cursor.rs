//! Small steps for reading numbers, dates and offsets out of ASCII text.

/// The text that is still to be read. A step that fails may have consumed part of it.
pub(super) struct Cursor<'a> {
    pub(super) rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    /// Skips this byte if it comes next, and says whether it did.
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        match self.rest.split_first() {
            Some((first, rest)) if *first == byte => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    /// Skips this byte, which must come next.
    pub(super) fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    /// Skips white space, and says whether there was any.
    pub(super) fn eat_spaces(&mut self) -> bool {
        let before = self.rest.len();
        self.rest = self.rest.trim_ascii_start();
        self.rest.len() < before
    }

    /// Reads a number of `fewest` to `most` digits. `most` must not exceed 18, so that the number fits.
    pub(super) fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let (mut value, mut length) = (0_i64, 0);
        while length < most
            && let Some(digit @ b'0'..=b'9') = self.rest.get(length)
        {
            value = value.wrapping_mul(10).wrapping_add((digit & 0x0F).into());
            length += 1;
        }
        self.rest = &self.rest[length..];
        (length >= fewest).then_some(value)
    }
}

/// Reads the whole of `+05`, `-03:30`, `+0530` or `+00:34:08` as seconds east of UTC.
pub(super) fn parse_offset(text: &[u8]) -> Option<i64> {
    let (sign, mut cursor) = match text {
        [b'-', rest @ ..] => (-1, Cursor::new(rest)),
        [b'+', rest @ ..] => (1, Cursor::new(rest)),
        _ => return None,
    };
    let mut seconds = cursor.number(2, 2).filter(|hours| *hours < 24)? * 3600;
    for unit in [60, 1] {
        if !cursor.rest.is_empty() {
            cursor.eat(b':');
            seconds += cursor.number(2, 2).filter(|count| *count < 60)? * unit;
        }
    }
    cursor.rest.is_empty().then_some(sign * seconds)
}

/// Whether the text starts with a minus, and what follows its sign.
pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// The leading digits, and the rest.
pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

pub(super) fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)]
}
