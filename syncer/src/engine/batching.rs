//! Under load, answers and events are taken in batches, as each waking finds the processor's caches cold.

use std::cell::Cell;
use std::time::Duration;

/// One pod alone never has as many.
const BUSY_JOBS: usize = 3;
const GATHERING: Duration = Duration::from_millis(5);

thread_local! {
    static JOBS: Cell<usize> = const { Cell::new(0) };
}

/// How many jobs this thread runs, for as long as its runner lasts.
pub(super) struct Load;

impl Load {
    pub fn set(&self, jobs: usize) {
        JOBS.set(jobs);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.set(0);
    }
}

fn pause() -> Duration {
    if JOBS.get() >= BUSY_JOBS { GATHERING } else { Duration::ZERO }
}

/// For a thread that has nothing left to do, before it waits for its sockets.
pub fn let_work_gather() {
    std::thread::sleep(pause());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_runners_own_thread_pauses() {
        let load = Load;
        load.set(BUSY_JOBS - 1);
        assert_eq!(pause(), Duration::ZERO);
        load.set(BUSY_JOBS);
        assert_eq!((pause(), std::thread::spawn(pause).join().unwrap()), (GATHERING, Duration::ZERO));
        drop(load);
        assert_eq!(pause(), Duration::ZERO);
    }
}
