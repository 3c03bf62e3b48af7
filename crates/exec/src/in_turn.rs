//! Reading the parts of a file on several threads, with the outcome of reading them one after another.

use std::sync::mpsc::{SyncSender, sync_channel};

use lakecull_core::{Error, Result};

use crate::workers::cores;

/// More threads than this would only wait for the one that takes the items.
const MOST_THREADS: usize = 3;

/// Gives `take` the items of each part in order, up to the first error. Each other thread reads up to `ahead` items ahead.
pub fn read<T: Send, I: Iterator<Item = Result<T>>>(
    parts: usize,
    ahead: usize,
    open: impl Fn(usize) -> Result<I> + Sync,
    take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    read_on(cores().min(MOST_THREADS), parts, ahead, open, take)
}

/// This thread is one of the `threads`.
fn read_on<T: Send, I: Iterator<Item = Result<T>>>(
    threads: usize,
    parts: usize,
    ahead: usize,
    open: impl Fn(usize) -> Result<I> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let threads = threads.min(parts);
    // Each part ends with none. Sending fails once nothing more is wanted.
    let send_parts = |first: usize, items: SyncSender<Option<Result<T>>>| {
        (first..parts).step_by(threads).try_for_each(|part| {
            match open(part) {
                Ok(mut opened) => opened.try_for_each(|item| items.send(Some(item)).map_err(drop))?,
                Err(error) => items.send(Some(Err(error))).map_err(drop)?,
            }
            items.send(None).map_err(drop)
        })
    };
    // Only a panic ends a thread early, and the scope passes that on.
    let stopped = |_| Some(Err(Error::invalid("the input cannot be decoded")));
    std::thread::scope(|scope| {
        let mut others = Vec::new();
        for first in 1..threads {
            let (sender, items) = sync_channel(ahead);
            std::thread::Builder::new()
                .spawn_scoped(scope, move || send_parts(first, sender))
                .map_err(|error| Error::unavailable(format!("cannot start a thread to read the input: {error}")))?;
            others.push(items);
        }
        (0..parts).try_for_each(|part| match (part % threads).checked_sub(1) {
            None => open(part)?.try_for_each(|item| take(item?)),
            Some(other) => {
                std::iter::from_fn(|| others[other].recv().unwrap_or_else(stopped)).try_for_each(|item| take(item?))
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_in_order_up_to_the_first_fault() {
        let all: Vec<_> = (0..7).flat_map(|part| (0..part * 10).map(move |item| (part, item))).collect();
        for threads in [1, 2, 3, 9] {
            for (bad_part, bad_item, expected) in [(9, (9, 9), 210), (5, (9, 9), 100), (5, (3, 4), 34), (0, (1, 1), 0)]
            {
                let check = move |item| if item == bad_item { Err(Error::invalid("an item")) } else { Ok(item) };
                let open = |part: usize| match part == bad_part {
                    true => Err(Error::invalid("a part")),
                    false => Ok((0..part * 10).map(move |item| check((part, item)))),
                };
                let mut taken = Vec::new();
                let outcome = read_on(threads, 7, 4, open, |item| {
                    taken.push(item);
                    Ok(())
                });
                assert_eq!((&taken[..], outcome.is_ok()), (&all[..expected], expected == all.len()));
            }
        }
    }
}
