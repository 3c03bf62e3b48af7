use std::cmp::Ordering;

use arrow::array::Array;
use chrono::Datelike;
use fastrand::Rng;

use super::random::{any_type, any_value, any_zone, scalar_types, value_or_null};
use super::*;
use crate::value::calendar::CivilDate;
use crate::value::{evolve_array, repeat, to_array, type_of};

#[test]
fn text_reads_back_as_the_same_value() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..10_000 {
        let ty = any_type(rng, 3);
        let value = any_value(rng, &ty);
        let text = value.to_text(&ty).unwrap();
        assert_eq!(Value::parse(&text, &ty, any_zone(rng)).unwrap(), value, "{text} as {ty}");
    }
}

#[test]
fn arrays_give_back_their_values() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..1_000 {
        let ty = any_type(rng, 3);
        let values: Vec<Value> = (0..rng.u8(1..5)).map(|_| value_or_null(rng, &ty)).collect();
        let array = to_array(&values, &ty).unwrap();
        assert_eq!(array.data_type(), &ty.to_arrow().unwrap());
        for (row, value) in values.iter().enumerate() {
            assert_eq!(&Value::from_array(&array.slice(row, 1), 0).unwrap(), value, "{ty}");
            assert_eq!(&Value::from_array(&repeat(value, &ty, 3).unwrap(), 2).unwrap(), value, "{ty}");
        }
        assert!(repeat(&values[0], &ty, 0).unwrap().is_empty());
        let field = Field::new(FieldId(0), "x", ty).to_arrow().unwrap();
        assert_eq!(Field::new(FieldId(0), "x", type_of(&field).unwrap()).to_arrow().unwrap(), field);
    }
}

#[test]
fn columns_evolve_as_their_values_do_and_keep_their_order() {
    let rng = &mut Rng::with_seed(3);
    let mut converted = 0;
    for from in scalar_types() {
        for (to, _) in scalar_types().iter().flat_map(|to| (0..12).map(move |round| (to, round))) {
            let (old, zone) = ([any_value(rng, &from), any_value(rng, &from)], any_zone(rng));
            let evolve = |zone| old.iter().map(|value| value.evolve(&from, to, zone)).collect::<Result<Vec<_>, _>>();
            let (Ok(new), Ok(in_utc)) = (evolve(zone), evolve(Zone::UTC)) else { continue };
            let column = evolve_array(&to_array(&old, &from).unwrap(), to, zone).unwrap();
            assert_eq!(new, [0, 1].map(|row| Value::from_array(&column, row).unwrap()), "{old:?}: {from} to {to}");
            let order = in_utc[0].compare(&in_utc[1]);
            assert!(order == Some(Ordering::Equal) || order == old[0].compare(&old[1]), "{old:?}: {from} to {to}");
            converted += 1;
        }
    }
    assert!(converted > 2_000, "only {converted} conversions succeeded");
}

#[test]
fn the_calendar_agrees_with_chrono() {
    let rng = &mut Rng::with_seed(4);
    for days in (-800..150_000).chain(std::iter::repeat_with(|| rng.i32(-90_000_000..90_000_000)).take(20_000)) {
        let date = chrono::NaiveDate::from_epoch_days(days).unwrap();
        let civil = CivilDate { year: date.year().into(), month: date.month().into(), day: date.day().into() };
        assert_eq!((CivilDate::from_days(days.into()), civil.to_days()), (civil, days.into()));
        assert!(civil.exists());
        let months = days.unsigned_abs() % 40;
        let later = date.checked_add_months(chrono::Months::new(months)).unwrap();
        assert_eq!(civil.add_months(months.into()).to_days(), i64::from(later.to_epoch_days()));
    }
}
