//! Why a text is not a value of some type.

use std::borrow::Cow;

use crate::Type;
use crate::value::message::excerpt;

/// The last part of the sentence that [`not_valid`] writes, such as "it has a time of day".
pub(super) type Reason = Cow<'static, str>;

pub(super) const OUT_OF_RANGE: Reason = Cow::Borrowed("it is out of the type's range");

pub(super) fn not_valid(text: &str, ty: &Type, reason: &str) -> String {
    format!("'{}' is not a valid {ty}: {reason}", excerpt(text))
}
