//! How many jobs may run at once.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::queue::Item;

/// Each call in flight holds a connection, with its buffers.
const PLACES: usize = 16;
/// Jobs that are stuck, on a slow webhook for instance, give up their places until this many run in all.
const MOST_JOBS: usize = 80;
/// Keys that keep failing never take the last places.
const MOST_RETRIES: usize = MOST_JOBS - PLACES;
/// Jobs are stuck once none has ended for this long. A server that is merely busy ends some, and gets no more load.
const STALL: Duration = Duration::from_millis(500);

struct Running {
    is_retry: bool,
    has_place: bool,
}

pub(super) struct Places {
    running: HashMap<Item, Running>,
    taken: usize,
    retries: usize,
    last_change: Instant,
}

impl Places {
    pub fn new() -> Self {
        Self { running: HashMap::new(), taken: 0, retries: 0, last_change: Instant::now() }
    }

    pub fn has_room(&self) -> bool {
        self.taken < PLACES && self.running.len() < MOST_JOBS
    }

    /// Whether `item` may have a free place.
    pub fn admits(&self, item: &Item, is_retry: impl FnOnce() -> bool) -> bool {
        !self.running.contains_key(item) && (self.retries < MOST_RETRIES || !is_retry())
    }

    pub fn start(&mut self, item: Item, is_retry: bool) {
        self.running.insert(item, Running { is_retry, has_place: true });
        self.taken += 1;
        self.retries += usize::from(is_retry);
        self.last_change = Instant::now();
    }

    pub fn end(&mut self, item: &Item) {
        if let Some(job) = self.running.remove(item) {
            self.taken -= usize::from(job.has_place);
            self.retries -= usize::from(job.is_retry);
            self.last_change = Instant::now();
        }
    }

    /// When to [`Self::vacate`], unless a job ends first.
    pub fn stuck_at(&self) -> Option<Instant> {
        (self.taken == PLACES).then(|| self.last_change + STALL)
    }

    /// The jobs that hold the places run on without them.
    pub fn vacate(&mut self) {
        self.running.values_mut().for_each(|job| job.has_place = false);
        self.taken = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Key;

    fn item(name: &str, number: usize) -> Item {
        (0, Key::new(name, &number.to_string()))
    }

    /// Starts jobs that never end until there is no way to start another, and returns their number.
    fn flood(places: &mut Places, name: &str, is_retry: bool) -> usize {
        let starts = |number: &usize| {
            if places.stuck_at().is_some() {
                places.vacate();
            }
            let may = places.has_room() && places.admits(&item(name, *number), || is_retry);
            may.then(|| places.start(item(name, *number), is_retry)).is_some()
        };
        (0..1000).take_while(starts).count()
    }

    #[test]
    fn stuck_jobs_are_bounded_and_retries_leave_room_for_first_tries() {
        let mut places = Places::new();
        assert_eq!(flood(&mut places, "refused", true), 64);
        assert_eq!(flood(&mut places, "new", false), 16);
        places.end(&item("refused", 0));
        assert!(!places.admits(&item("refused", 1), || true), "one job at a time for a key");
        assert_eq!(flood(&mut places, "later", true), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_server_that_ends_jobs_gets_no_more_of_them() {
        let mut places = Places::new();
        (0..PLACES).for_each(|number| places.start(item("burst", number), false));
        for number in 0..100 {
            tokio::time::advance(STALL / 2).await;
            assert!(!places.has_room() && places.stuck_at() > Some(Instant::now()));
            places.end(&item("burst", number));
            assert_eq!(places.stuck_at(), None);
            places.start(item("burst", number + PLACES), false);
        }
        tokio::time::advance(STALL).await;
        assert_eq!(places.stuck_at(), Some(Instant::now()));
    }
}
