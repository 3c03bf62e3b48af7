//! One run of a kernel: its arguments, read row by row, and the array that it makes.
//!
//! A row that fails does not end the run. It is noted, because only the caller knows whether that row matters.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Decimal128Array, Float32Array, Float64Array,
    Int64Array, LargeBinaryBuilder,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};

use crate::predicate::keys::{Integers, Strings, in_arrow_form};
use crate::value::message::utf8;
use crate::value::numeric::{integer_range, to_f32};
use crate::value::time_math::{self, Interval, TimeScale};
use crate::value::to_array;
use crate::{Error, Result, Type, Value};

/// The longest text that a function may make.
const MAX_TEXT_BYTES: usize = 256 << 20;

/// The values of an expression over some rows, in any layout that `Columns` allows but a dictionary.
#[derive(Clone, Debug)]
pub(crate) struct Vector {
    pub(crate) array: ArrayRef,
    /// Whether the array holds just one value, which stands for every row.
    pub(crate) is_constant: bool,
}

impl Vector {
    pub(crate) fn of(array: ArrayRef) -> Self {
        Self { array, is_constant: false }
    }

    pub(crate) fn constant(value: &Value, ty: &Type) -> Result<Self> {
        Ok(Self { array: to_array(std::slice::from_ref(value), ty)?, is_constant: true })
    }

    /// Those of the rows that are not NULL.
    pub(crate) fn valid_among(&self, rows: &BooleanBuffer) -> BooleanBuffer {
        match self.array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            None => rows.clone(),
            Some(_) if self.is_constant => BooleanBuffer::new_unset(rows.len()),
            Some(nulls) => rows & nulls.inner(),
        }
    }
}

/// The rows that have no value, such as those that overflow, each with its reason.
pub(crate) type Failures = BTreeMap<usize, Arc<Error>>;

pub(crate) fn first_failure(failures: &Failures) -> Result<()> {
    failures.values().next().map_or(Ok(()), |error| Err(Error::new(error.kind(), error.to_string())))
}

pub(crate) fn without_failed(rows: &BooleanBuffer, failures: &Failures) -> BooleanBuffer {
    if failures.is_empty() {
        return rows.clone();
    }
    let mut left = BooleanBufferBuilder::new(rows.len());
    left.append_buffer(rows);
    failures.keys().for_each(|row| left.set_bit(*row, false));
    left.finish()
}

/// Fails before a text of this many bytes is made, if that is too many.
pub(super) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::invalid(format!("the text would be longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}

pub(super) struct Batch<'a> {
    pub(super) arguments: &'a [Vector],
    pub(super) types: &'a [Type],
    pub(super) result: &'a Type,
    /// The rows to compute. What the others get does not matter, unless an argument is NULL there.
    pub(super) rows: BooleanBuffer,
    pub(super) failures: RefCell<Failures>,
}

/// One argument's values.
pub(super) struct Reader<T> {
    values: T,
    nulls: Option<NullBuffer>,
    /// Turns a row into an index: no bits for a constant, and otherwise all.
    mask: usize,
}

impl<T> Reader<T> {
    #[inline]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row & self.mask))
    }

    #[inline]
    pub(super) fn index(&self, row: usize) -> usize {
        row & self.mask
    }

    pub(super) fn inner(&self) -> &T {
        &self.values
    }
}

impl Reader<Integers> {
    #[inline]
    pub(super) fn get(&self, row: usize) -> i128 {
        self.values.get(row & self.mask)
    }
}

impl Reader<(Integers, TimeScale)> {
    /// Nanoseconds, as in [`time_math`].
    #[inline]
    pub(super) fn get(&self, row: usize) -> i128 {
        self.values.1.to_nanos(self.values.0.get(row & self.mask))
    }
}

impl Reader<ScalarBuffer<f64>> {
    #[inline]
    pub(super) fn get(&self, row: usize) -> f64 {
        self.values[row & self.mask]
    }
}

impl Reader<Strings> {
    #[inline]
    pub(super) fn bytes(&self, row: usize) -> &[u8] {
        self.values.get(row & self.mask)
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Result<&str> {
        utf8(self.bytes(row))
    }
}

impl Reader<ScalarBuffer<IntervalMonthDayNano>> {
    pub(super) fn get(&self, row: usize) -> Interval {
        let IntervalMonthDayNano { months, days, nanoseconds } = self.values[row & self.mask];
        Interval { months, days, micros: nanoseconds / 1_000 }
    }
}

impl Reader<ArrayRef> {
    pub(super) fn get(&self, row: usize) -> Result<Value> {
        Value::from_array(&self.values, row & self.mask)
    }
}

/// The arguments.
impl Batch<'_> {
    pub(super) fn reader<T>(&self, index: usize, read: impl FnOnce(&ArrayRef) -> Result<T>) -> Result<Reader<T>> {
        let Vector { array, is_constant } = &self.arguments[index];
        let mask = if *is_constant { 0 } else { usize::MAX };
        Ok(Reader { values: read(array)?, nulls: array.logical_nulls(), mask })
    }

    /// Integers, the digits of decimals, or the ticks of times.
    pub(super) fn integers(&self, index: usize) -> Result<Reader<Integers>> {
        self.reader(index, |array| Integers::of(array))
    }

    pub(super) fn times(&self, index: usize) -> Result<Reader<(Integers, TimeScale)>> {
        let scale = TimeScale::of(&self.types[index]).ok_or_else(|| self.wrong_layout(index))?;
        self.reader(index, |array| Ok((Integers::of(array)?, scale)))
    }

    pub(super) fn floats(&self, index: usize) -> Result<Reader<ScalarBuffer<f64>>> {
        self.reader(index, |array| match array.data_type() {
            DataType::Float64 => Ok(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Float32 => {
                Ok(array.as_primitive::<Float32Type>().values().iter().copied().map(f64::from).collect())
            }
            _ => Err(self.wrong_layout(index)),
        })
    }

    pub(super) fn strings(&self, index: usize) -> Result<Reader<Strings>> {
        self.reader(index, |array| Strings::of(array))
    }

    pub(super) fn intervals(&self, index: usize) -> Result<Reader<ScalarBuffer<IntervalMonthDayNano>>> {
        self.reader(index, |array| {
            let intervals = array.as_primitive_opt::<IntervalMonthDayNanoType>();
            Ok(intervals.ok_or_else(|| self.wrong_layout(index))?.values().clone())
        })
    }

    /// For any type, at the cost of a [`Value`] for each row.
    pub(super) fn values(&self, index: usize) -> Result<Reader<ArrayRef>> {
        self.reader(index, |array| in_arrow_form(array, &self.types[index]))
    }

    /// One reader of the same kind for every argument.
    pub(super) fn all<T>(&self, read: impl Fn(&Self, usize) -> Result<T>) -> Result<Vec<T>> {
        (0..self.arguments.len()).map(|index| read(self, index)).collect()
    }

    pub(super) fn wrong_layout(&self, index: usize) -> Error {
        let found = self.arguments[index].array.data_type();
        Error::invalid(format!("a column of type {} was given as Arrow's {found}", self.types[index]))
    }
}

/// The results. Each `compute` gives a value, None for NULL, or the reason why the row fails.
impl Batch<'_> {
    #[inline]
    fn fill<T: Clone>(
        &self,
        blank: T,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let mut values = vec![blank; self.rows.len()];
        let mut valid = BooleanBufferBuilder::new(self.rows.len());
        valid.append_buffer(&self.rows);
        for row in self.rows.set_indices() {
            match compute(row) {
                Ok(Some(value)) => values[row] = value,
                Ok(None) => valid.set_bit(row, false),
                Err(error) => {
                    valid.set_bit(row, false);
                    self.fail(row, error);
                }
            }
        }
        (values, Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0))
    }

    #[cold]
    pub(super) fn fail(&self, row: usize, error: Error) {
        self.failures.borrow_mut().insert(row, Arc::new(error));
    }

    /// A number outside the result's type fails.
    #[inline]
    pub(super) fn make_integers<T: Into<Option<i128>>>(
        &self,
        mut compute: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef> {
        let range =
            integer_range(self.result).ok_or_else(|| Error::invalid(format!("{} holds no integers", self.result)))?;
        let mut checked = |row| match compute(row)?.into() {
            Some(number) if !range.contains(&number) => Err(self.overflow()),
            number => Ok(number),
        };
        Ok(if i64::try_from(*range.start()).is_ok() && i64::try_from(*range.end()).is_ok() {
            let (values, nulls) = self.fill(0, |row| Ok(checked(row)?.and_then(|number| i64::try_from(number).ok())));
            Arc::new(Int64Array::new(values.into(), nulls))
        } else {
            let (values, nulls) = self.fill(0, checked);
            Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(DataType::Decimal128(38, 0)))
        })
    }

    #[cold]
    pub(super) fn overflow(&self) -> Error {
        Error::invalid(format!("the result does not fit the type {}", self.result))
    }

    /// Dates or timestamps, from nanoseconds that the result's type must hold exactly.
    pub(super) fn make_times<T: Into<Option<i128>>>(
        &self,
        mut compute: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef> {
        let scale = TimeScale::of(self.result).ok_or_else(time_math::out_of_range)?;
        self.make_integers(|row| compute(row)?.into().map(|nanos| scale.exactly(nanos)).transpose())
    }

    #[inline]
    pub(super) fn make_floats<T: Into<Option<f64>>>(
        &self,
        mut compute: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.fill(0.0, |row| compute(row).map(Into::into));
        Ok(match self.result {
            Type::Float32 => Arc::new(Float32Array::new(values.into_iter().map(to_f32).collect(), nulls)),
            _ => Arc::new(Float64Array::new(values.into(), nulls)),
        })
    }

    #[inline]
    pub(super) fn make_booleans<T: Into<Option<bool>>>(
        &self,
        mut compute: impl FnMut(usize) -> Result<T>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.fill(false, |row| compute(row).map(Into::into));
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// `write` appends a row's text or bytes to an empty buffer, and answers false for NULL.
    #[inline]
    pub(super) fn make_strings(&self, mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>) -> Result<ArrayRef> {
        let (mut strings, mut buffer) = (LargeBinaryBuilder::with_capacity(self.rows.len(), 0), Vec::new());
        for (row, is_wanted) in self.rows.iter().enumerate() {
            buffer.clear();
            match if is_wanted { write(row, &mut buffer) } else { Ok(false) } {
                Ok(true) => strings.append_value(&buffer),
                Ok(false) => strings.append_null(),
                Err(error) => {
                    strings.append_null();
                    self.fail(row, error);
                }
            }
            if i32::try_from(strings.values_slice().len()).is_err() {
                return Err(Error::unsupported("an expression makes over 2 GiB of text from one batch of rows"));
            }
        }
        Ok(Arc::new(strings.finish()))
    }

    /// As [`make_strings`](Self::make_strings), for a text that is never NULL and that exists already.
    #[inline]
    pub(super) fn make_texts<T: AsRef<str>>(&self, mut compute: impl FnMut(usize) -> Result<T>) -> Result<ArrayRef> {
        self.make_strings(|row, text| {
            text.extend_from_slice(compute(row)?.as_ref().as_bytes());
            Ok(true)
        })
    }

    pub(super) fn make_intervals(&self, mut compute: impl FnMut(usize) -> Result<Interval>) -> Result<ArrayRef> {
        self.make_values(|row| {
            let Interval { months, days, micros } = compute(row)?;
            micros.checked_mul(1_000).ok_or_else(|| self.overflow())?;
            Ok(Value::Interval { months, days, micros })
        })
    }

    /// For any type.
    pub(super) fn make_values(&self, mut compute: impl FnMut(usize) -> Result<Value>) -> Result<ArrayRef> {
        to_array(&self.fill(Value::Null, |row| compute(row).map(Some)).0, self.result)
    }
}
