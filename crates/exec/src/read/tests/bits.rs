use arrow::buffer::BooleanBuffer;
use fastrand::Rng;
use lakecull_core::Positions;

use crate::bitmap::{PositionCollector, gather, insert_mask, mask_of, scatter, span_of};

fn random_mask(rng: &mut Rng, rows: usize) -> BooleanBuffer {
    let (density, offset) = (rng.choice([0.0, 0.01, 0.5, 1.0]).unwrap(), rng.usize(..70));
    BooleanBuffer::collect_bool(rows + offset, |_| rng.f32() < density).slice(offset, rows)
}

#[test]
fn masks_and_positions_convert_both_ways_at_any_offset() {
    let rng = &mut Rng::with_seed(1);
    for first in [0, 3, 65_530, (1 << 32) - 1000] {
        for rows in [0, 1, 64, 2000, 2000, 2000, 70_000] {
            let mask = random_mask(rng, rows);
            let expected: Positions = mask.set_indices().map(|row| first + row as u64).collect();
            let mut positions = Positions::new();
            insert_mask(&mut positions, first, &mask);
            assert_eq!(positions, expected);
            positions.extend(first.checked_sub(1).into_iter().chain([first + rows as u64]));
            assert_eq!(mask_of(&positions, first, rows), mask);
        }
    }
}

#[test]
fn a_span_ends_with_the_last_of_its_set_bits() {
    let rng = &mut Rng::with_seed(4);
    for rows in 0..300 {
        let mask = random_mask(rng, rows);
        let ends = std::iter::once(0).chain(mask.set_indices().map(|row| row + 1)).chain([rows]);
        for (count, end) in ends.enumerate() {
            assert_eq!(span_of(&mask, count), end);
        }
    }
}

#[test]
fn scattering_undoes_gathering() {
    let rng = &mut Rng::with_seed(2);
    for rows in (0..400).step_by(2) {
        let (mask, slots) = (random_mask(rng, rows), random_mask(rng, rows));
        let dense = gather(&mask, &slots);
        assert!(dense.iter().eq(slots.set_indices().map(|row| mask.value(row))));
        assert_eq!(scatter(&dense, &slots), &mask & &slots);
    }
}

#[test]
fn positions_are_collected_in_any_order_and_with_repeats() {
    let rng = &mut Rng::with_seed(3);
    let mut values: Vec<u64> = (0..30_000).map(|_| rng.u64(..200_000)).chain([1 << 40]).collect();
    for _ in 0..2 {
        let mut collector = PositionCollector::default();
        values.iter().for_each(|value| collector.push(*value));
        assert_eq!(collector.finish(), values.iter().collect());
        values.sort_unstable();
    }
}
