//! Text and values as error messages show them: short, and on one line.

use super::repr::Value;
use crate::{Error, Result, Type};

/// Enough of a text to recognise it by, on one line and without control characters.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 80;
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        if index == SHOWN {
            return shown + "…";
        }
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The error for a value whose variant or size does not suit the type.
pub(crate) fn mismatch(value: &Value, ty: &Type) -> Error {
    Error::invalid(format!("{} is not a value of type {ty}", excerpt(&format!("{value:?}"))))
}

/// The bytes as a string, or an error that shows them.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        Error::invalid(format!("the string '{}' is not valid UTF-8", excerpt(&bytes.escape_ascii().to_string())))
    })
}
