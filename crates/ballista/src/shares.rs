//! Divides tasks into shares of about as many bytes. An executor runs one share as one task of Ballista's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Opening a file costs about as much as reading this much of it.
const BYTES_PER_OPENING: u64 = 1 << 20;
/// A smaller task costs more to schedule than to run.
const LEAST_TASK_BYTES: u64 = 16 << 20;
/// Tasks grow from the least size once there are this many, and there are more only when they reach the usual size.
const ENOUGH_TASKS: u64 = 256;
/// Little is lost when an executor dies in a task of this size.
const USUAL_TASK_BYTES: u64 = 4 << 30;
/// The plan takes about a kilobyte for each, and must fit a message of 16 MiB.
pub(crate) const MOST_TASKS: u64 = 4096;

/// For each share, its places in `sizes`. No share is empty, and the first holds the largest.
pub(crate) fn divide(sizes: &[u64]) -> Vec<Vec<usize>> {
    let weight = |place: usize| sizes[place].saturating_add(BYTES_PER_OPENING);
    let total = (0..sizes.len()).map(weight).fold(0, u64::saturating_add);
    let tasks = total.div_ceil((total / ENOUGH_TASKS).clamp(LEAST_TASK_BYTES, USUAL_TASK_BYTES)).min(MOST_TASKS);
    let tasks = usize::try_from(tasks).unwrap_or(usize::MAX).min(sizes.len());

    let mut largest_first: Vec<usize> = (0..sizes.len()).collect();
    largest_first.sort_by_key(|place| Reverse(sizes[*place]));
    let mut shares = vec![Vec::new(); tasks];
    let mut loads: BinaryHeap<Reverse<(u64, usize)>> = (0..tasks).map(|task| Reverse((0, task))).collect();
    for place in largest_first {
        if let Some(mut lightest) = loads.peek_mut() {
            let Reverse((load, task)) = &mut *lightest;
            *load = load.saturating_add(weight(place));
            shares[*task].push(place);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[track_caller]
    fn loads(sizes: &[u64]) -> Vec<u64> {
        let shares = divide(sizes);
        let mut places = shares.concat();
        places.sort_unstable();
        assert_eq!(places, (0..sizes.len()).collect::<Vec<_>>(), "each file is in one task");
        assert!(shares.iter().all(|share| !share.is_empty()));
        shares.iter().map(|share| share.iter().fold(0, |sum: u64, place| sum.saturating_add(sizes[*place]))).collect()
    }

    #[test]
    fn bytes_count_and_not_files() {
        assert_eq!(loads(&[3 * MIB, 15 * MIB, 3 * MIB, 3 * MIB, 3 * MIB]), [15 * MIB, 12 * MIB]);
    }

    #[test]
    fn a_hundred_terabytes_are_spread_evenly_over_the_most_tasks() {
        let sizes: Vec<u64> = (0..400_000).map(|file| file * 7919 % 512 * MIB).collect();
        let loads = loads(&sizes);
        let (least, most) = (loads.iter().min().unwrap(), loads.iter().max().unwrap());
        assert_eq!(loads.len() as u64, MOST_TASKS);
        assert!(most - least < most / 100, "from {least} to {most}");
    }

    #[test]
    fn no_size_is_too_odd() {
        assert_eq!(loads(&[]), [0; 0]);
        assert_eq!(loads(&[0; 3]), [0]);
        assert_eq!(loads(&[u64::MAX, u64::MAX, 1]).len(), 3);
    }
}
