//! The batches of a round, numbered as one without being copied into one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, RecordBatch};
use arrow::compute::interleave;
use lakecull_core::Result;

use super::{by_column, concatenated, glance, join, pick, unnamed};

/// Shorter batches are joined, so that every part but the last has this many rows.
const PART_ROWS: usize = 4096;

/// Rows that stay in the batches in which they came.
pub(in crate::ops) struct Parts {
    columns: Vec<Column>,
    /// The first row of each part, and then the number of rows.
    starts: Vec<usize>,
    /// The part that has the first of each `PART_ROWS` rows. The others are in that part or the next.
    directory: Vec<usize>,
}

enum Column {
    Whole(ArrayRef),
    InParts(Vec<ArrayRef>),
}

/// Where some rows are. It serves for every column.
pub(in crate::ops) struct Located<'a> {
    pub(in crate::ops) rows: &'a [u32],
    spread: Spread,
}

enum Spread {
    /// Neighbours in one part.
    Run { part: usize, rows: Range<usize> },
    /// The parts that have any of the rows, and each row's place among those. Arrow visits every array that it is given.
    Scattered { parts: Vec<usize>, places: Vec<(usize, usize)> },
}

impl Parts {
    /// From at least one batch. Only the columns whose position `is_whole` accepts become one array each.
    pub(in crate::ops) fn new(batches: Vec<RecordBatch>, is_whole: impl Fn(usize) -> bool) -> Result<Self> {
        let (mut parts, mut short, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        let (mut batches, mut rows) = (batches.into_iter().peekable(), 0);
        while let Some(batch) = batches.next() {
            rows += batch.num_rows();
            short.push(batch);
            if rows - starts[parts.len()] >= PART_ROWS || batches.peek().is_none() {
                parts.push(join(std::mem::take(&mut short))?);
                starts.push(rows);
            }
        }
        let part_of = |row: usize| starts.partition_point(|start| *start <= row) - 1;
        let directory = (0..rows).step_by(PART_ROWS).map(part_of).collect();
        let column = |(position, pieces): (usize, Vec<ArrayRef>)| {
            if is_whole(position) { concatenated(pieces).map(Column::Whole) } else { Ok(Column::InParts(pieces)) }
        };
        let columns = by_column(parts).into_iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(Self { columns, starts, directory })
    }

    /// The whole columns in their positions, and NULLs for the others.
    pub(in crate::ops) fn outline(&self) -> Result<RecordBatch> {
        let nulls: ArrayRef = Arc::new(NullArray::new(self.starts.last().copied().unwrap_or(0)));
        let array = |column: &Column| match column {
            Column::Whole(array) => Arc::clone(array),
            Column::InParts(_) => Arc::clone(&nulls),
        };
        unnamed(self.columns.iter().map(array).collect())
    }

    /// Divides ascending rows into steps of at most `most`. A step ends with a part unless the next part's rows fit too,
    /// so that long runs need no copy.
    pub(in crate::ops) fn steps(&self, rows: &[u32], most: usize) -> Vec<Vec<u32>> {
        let mut steps: Vec<Vec<u32>> = Vec::new();
        let runs = rows.chunk_by(|left, right| self.place_of(*left).0 == self.place_of(*right).0);
        for run in runs.flat_map(|run| run.chunks(most)) {
            match steps.last_mut() {
                Some(step) if step.len() + run.len() <= most => step.extend_from_slice(run),
                _ => steps.push(run.to_vec()),
            }
        }
        steps
    }

    pub(in crate::ops) fn locate<'a>(&self, rows: &'a [u32]) -> Located<'a> {
        let (part, first) = rows.first().map_or((0, 0), |row| self.place_of(*row));
        let is_run = rows.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        if is_run && first + rows.len() <= self.starts[part + 1] - self.starts[part] {
            return Located { rows, spread: Spread::Run { part, rows: first..first + rows.len() } };
        }
        let (mut parts, mut slots) = (Vec::new(), vec![usize::MAX; self.starts.len()]);
        let place = |row: &u32| {
            let (part, row) = self.place_of(*row);
            if slots[part] == usize::MAX {
                slots[part] = parts.len();
                parts.push(part);
            }
            (slots[part], row)
        };
        let places = rows.iter().map(place).collect();
        Located { rows, spread: Spread::Scattered { parts, places } }
    }

    /// These rows of a column. The result keeps alive at most twice as many rows.
    pub(in crate::ops) fn pick(&self, position: usize, at: &Located<'_>) -> Result<ArrayRef> {
        match (&self.columns[position], &at.spread) {
            (Column::Whole(array), _) => pick(array, at.rows),
            (Column::InParts(pieces), Spread::Run { part, rows }) if 2 * rows.len() < pieces[*part].len() => {
                let places: Vec<(usize, usize)> = rows.clone().map(|row| (0, row)).collect();
                Ok(interleave(&[pieces[*part].as_ref()], &places)?)
            }
            _ => self.glance(position, at),
        }
    }

    /// As [`pick`](Self::pick), but no run is copied, so the result must not be held.
    pub(in crate::ops) fn glance(&self, position: usize, at: &Located<'_>) -> Result<ArrayRef> {
        match (&self.columns[position], &at.spread) {
            (Column::Whole(array), _) => glance(array, at.rows),
            (Column::InParts(pieces), Spread::Run { part, rows }) => Ok(pieces[*part].slice(rows.start, rows.len())),
            (Column::InParts(pieces), Spread::Scattered { parts, places }) => {
                let arrays: Vec<&dyn Array> = parts.iter().map(|part| pieces[*part].as_ref()).collect();
                Ok(interleave(&arrays, places)?)
            }
        }
    }

    /// A row's part, and its number there.
    #[inline]
    fn place_of(&self, row: u32) -> (usize, usize) {
        let row = row as usize;
        let first = self.directory[row / PART_ROWS];
        let part = first + usize::from(row >= self.starts[first + 1]);
        (part, row - self.starts[part])
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, UInt32Array};
    use arrow::datatypes::UInt32Type;

    use super::*;

    /// Both columns hold each row's number. The first is whole.
    fn numbered(lengths: &[u32]) -> Parts {
        let mut next = 0_u32;
        let batch = |length: &u32| {
            next += length;
            let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(next - length..next));
            unnamed(vec![Arc::clone(&numbers), numbers]).unwrap()
        };
        Parts::new(lengths.iter().map(batch).collect(), |position| position == 0).unwrap()
    }

    #[test]
    fn rows_are_found_in_any_order_across_batches_of_any_length() {
        let parts = numbered(&[1, 4095, 9000, 100, 4000, 7]);
        assert_eq!(parts.starts, [0, 4096, 13_096, 17_196, 17_203]);
        assert_eq!(parts.outline().unwrap().num_rows(), 17_203);
        let runs = [0..0, 5..9, 4090..4100, 4096..13_096, 17_196..17_203, 0..17_203].map(Vec::from_iter);
        for rows in runs.into_iter().chain([vec![17_202, 0, 13_096, 13_095, 0], (0..17_203).rev().collect()]) {
            let at = parts.locate(&rows);
            for array in [parts.pick(0, &at), parts.pick(1, &at), parts.glance(0, &at), parts.glance(1, &at)] {
                assert_eq!(array.unwrap().as_primitive::<UInt32Type>().values().to_vec(), rows);
            }
        }
    }

    #[test]
    fn a_short_run_does_not_keep_its_part_alive() {
        let parts = numbered(&[5000]);
        assert!(parts.pick(1, &parts.locate(&[7, 8, 9])).unwrap().get_buffer_memory_size() < 100);
    }

    #[test]
    fn steps_end_with_parts_unless_they_are_short() {
        let parts = numbered(&[5000, 5000, 5000]);
        let rows: Vec<u32> = (4000..10_002).collect();
        let steps = parts.steps(&rows, 4000);
        assert_eq!(steps.iter().map(Vec::len).collect::<Vec<_>>(), [1000, 4000, 1002]);
        assert_eq!(steps.concat(), rows);
    }
}
