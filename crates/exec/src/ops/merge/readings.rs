//! Which columns of the matched rows are read, and when.

/// Columns, by their positions in the table.
pub(super) struct Readings {
    /// For every matched row.
    pub(super) first: Vec<usize>,
    /// For the rows that the first leave undecided. None if they decide every row.
    pub(super) second: Option<Vec<usize>>,
}

impl Readings {
    /// The `telling` columns are compared first.
    ///
    /// `are_whole` says that no new row needs a stored value, and `is_paired` that each row's event is known.
    pub(super) fn new(width: usize, key: &[usize], telling: &[usize], are_whole: bool, is_paired: bool) -> Self {
        let is_put_off = |position: usize| !key.contains(&position) && !telling.contains(&position);
        let has_second = (0..width).any(is_put_off);
        // An event that lacks a part of its key, which matches a NULL, takes that from the stored row.
        let needs_key = !is_paired || !(are_whole || has_second);
        let is_first = |position: &usize| if key.contains(position) { needs_key } else { telling.contains(position) };
        let is_second = |position: &usize| !are_whole || key.contains(position) || is_put_off(*position);
        let second = has_second.then(|| (0..width).filter(is_second).collect());
        Self { first: (0..width).filter(is_first).collect(), second }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(telling: &[usize], are_whole: bool, is_paired: bool) -> (Vec<usize>, Option<Vec<usize>>) {
        let Readings { first, second } = Readings::new(4, &[2], telling, are_whole, is_paired);
        (first, second)
    }

    #[test]
    fn whole_events_have_no_column_compared_twice() {
        assert_eq!(readings(&[1], true, false), (vec![1, 2], Some(vec![0, 2, 3])));
        assert_eq!(readings(&[1], true, true), (vec![1], Some(vec![0, 2, 3])));
        assert_eq!(readings(&[0, 1, 3], true, true), (vec![0, 1, 3], None));
    }

    #[test]
    fn partial_events_get_every_column_in_their_last_reading() {
        assert_eq!(readings(&[1], false, true), (vec![1], Some(vec![0, 1, 2, 3])));
        assert_eq!(readings(&[0, 1, 3], false, true), (vec![0, 1, 2, 3], None));
    }
}
