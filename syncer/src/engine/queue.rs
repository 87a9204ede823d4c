//! The way in for keys that need a plan.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use crate::object::Key;

/// Timers round up to this, so a key that is due "now" would wait for the next tick.
const TIMER_TICK: Duration = Duration::from_millis(2);

/// A key, with the number of the lane that plans for it.
pub(super) type Item = (usize, Key);

pub(super) type Items = Scheduler<Item, UnboundedReceiver<ScheduleRequest<Item>>>;

pub(super) struct Inbox {
    sender: UnboundedSender<ScheduleRequest<Item>>,
    lanes: usize,
    /// Made before the first push, since it would turn all that is older than itself back to front.
    pub items: Option<Items>,
}

impl Inbox {
    pub fn new() -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, lanes: 0, items: Some(scheduler(receiver)) }
    }

    pub fn queue(&mut self, depth: Gauge) -> Queue {
        depth.set(0);
        self.lanes += 1;
        Queue { lane: self.lanes, sender: self.sender.clone(), due: Arc::default(), depth }
    }
}

/// Takes the keys of one planner. A key that is pushed twice before its turn is planned once.
#[derive(Clone)]
pub struct Queue {
    pub(super) lane: usize,
    sender: UnboundedSender<ScheduleRequest<Item>>,
    /// Since when each key has waited for its turn.
    due: Arc<Mutex<HashMap<Key, Instant>>>,
    pub(super) depth: Gauge,
}

impl Queue {
    pub fn push(&self, key: &Key) {
        if let Entry::Vacant(entry) = self.due.lock().entry(key.clone()) {
            self.depth.inc();
            let now = *entry.insert(Instant::now());
            self.push_at(key, now.checked_sub(TIMER_TICK).unwrap_or(now));
        }
    }

    pub fn push_in(&self, key: &Key, delay: Duration) {
        self.push_at(key, Instant::now() + delay);
    }

    pub(super) fn push_at(&self, key: &Key, run_at: Instant) {
        // It fails only once the engine has ended.
        let _ = self.sender.unbounded_send(ScheduleRequest { message: (self.lane, key.clone()), run_at });
    }

    pub(super) fn is_due(&self, key: &Key) -> bool {
        self.due.lock().contains_key(key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.due.lock().is_empty()
    }

    /// Runs `change`, and drops the pushes of `key` that it makes.
    pub(super) fn ignoring(&self, key: &Key, change: impl FnOnce()) {
        if self.is_due(key) {
            return change();
        }
        self.due.lock().insert(key.clone(), Instant::now());
        change();
        self.due.lock().remove(key);
    }

    /// The key's turn has come. Returns since when it had waited, unless a timer woke it.
    pub(super) fn take(&self, key: &Key) -> Option<Instant> {
        let mut due = self.due.lock();
        let since = due.remove(key)?;
        self.depth.dec();
        if due.is_empty() {
            due.shrink_to(16);
        }
        Some(since)
    }
}
