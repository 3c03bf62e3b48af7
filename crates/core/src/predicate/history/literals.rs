//! The literals of a condition that an erasure must also take out of commit messages.

use crate::predicate::syntax::{Comparison, Constant, Expr, Kind};
use crate::predicate::unbound::Predicate;

impl Predicate {
    /// Its string and UUID literals, without wildcards at their ends, and the numbers that it tests for equality.
    #[doc(hidden)]
    pub fn telling_literals(&self) -> Vec<String> {
        let mut texts = Vec::new();
        collect(&self.expr, false, &mut texts);
        texts
    }
}

fn collect(expr: &Expr, is_key: bool, texts: &mut Vec<String>) {
    match &expr.kind {
        Kind::Constant(Constant::Text(text) | Constant::Varchar(text)) => texts.push(text.trim_matches('%').to_owned()),
        Kind::Constant(Constant::Uuid(bytes)) => texts.push(uuid::Uuid::from_bytes(*bytes).to_string()),
        Kind::Constant(Constant::Number(_)) if is_key => texts.push(expr.to_string()),
        kind => {
            let is_key = matches!(kind, Kind::Compare(Comparison::Eq, _) | Kind::NotDistinct(_) | Kind::In(..));
            kind.children().for_each(|child| collect(child, is_key, texts));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_numbers_that_single_rows_out_are_telling() {
        let predicate = Predicate::parse("email LIKE 'ada@%' OR (id IN (4711, 4712) AND score > 1000)").unwrap();
        assert_eq!(predicate.telling_literals(), ["ada@", "4711", "4712"]);
    }
}
