//! Under load, answers and events are taken in batches, as each waking finds the processor's caches cold.

use std::cell::Cell;
use std::time::Duration;

/// One pod alone never has as many.
const BUSY_JOBS: usize = 3;
const GATHERING: Duration = Duration::from_millis(5);

thread_local! {
    static JOBS: Cell<usize> = const { Cell::new(0) };
}

/// Says how many jobs this thread runs. A runner that ends must say none.
pub(super) fn set_load(jobs: usize) {
    JOBS.set(jobs);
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
        set_load(BUSY_JOBS - 1);
        assert_eq!(pause(), Duration::ZERO);
        set_load(BUSY_JOBS);
        assert_eq!((pause(), std::thread::spawn(pause).join().unwrap()), (GATHERING, Duration::ZERO));
    }
}
