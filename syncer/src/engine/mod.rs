//! Watches, caches, queues and retries. It knows no kind: each brings a pure [`Planner`].
//!
//! ```text
//! watch -> Cache -> listener -> Queue -> Planner::plan -> calls -> answers
//!            ^                                ^                       |
//!            +------- written objects --------+---- plan again -------+
//! ```

mod cache;
mod health;
mod index;
mod job;
pub mod leader;
mod memory;
mod metrics;
mod places;
mod queue;
mod record;
mod runner;
mod watch;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use cache::{Cache, Change, Source, State};
pub use health::Health;
pub use index::Index;
pub use job::{Job, Planner, Step};
pub use metrics::Metrics;
pub use queue::Queue;
pub use record::{Described, Record};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::client::Clusters;
use cache::Feed;
use runner::{Lane, Runner};

/// Collects caches and planners, then runs them. Dropping it stops every watch and call.
pub struct Engine {
    clusters: Clusters,
    metrics: Metrics,
    feeds: Feeds,
    lanes: Vec<Lane>,
    inbox: queue::Inbox,
    watches: JoinSet<anyhow::Error>,
    state_changed: Arc<Notify>,
}

/// Listeners and caches refer to each other, so the engine parts them when it ends.
#[derive(Default)]
struct Feeds(Vec<Arc<dyn Feed>>);

impl Drop for Feeds {
    fn drop(&mut self) {
        self.0.iter().for_each(|feed| feed.forget_listeners());
    }
}

impl Engine {
    pub fn new(clusters: Clusters, metrics: Metrics) -> Self {
        Self {
            clusters,
            metrics,
            feeds: Feeds::default(),
            lanes: Vec::new(),
            inbox: queue::Inbox::new(),
            watches: JoinSet::new(),
            state_changed: Arc::default(),
        }
    }

    /// The cache of `source`. Asking twice gives the same one. Nothing arrives before the engine runs.
    pub fn watch<R: Record>(&mut self, source: Source) -> Arc<Cache<R>> {
        let same = self.feeds.0.iter().filter(|feed| feed.source().same_objects(&source));
        if let Some(cache) =
            same.cloned().find_map(|feed| (feed as Arc<dyn Any + Send + Sync>).downcast().ok())
        {
            return cache;
        }
        let cluster = self.clusters.side(source.side).clone();
        let contact = self.metrics.watch_contact(&source);
        let cache = Arc::new(Cache::new(source));
        let state_changed = self.state_changed.clone();
        cache.on_state(move || state_changed.notify_one());
        self.watches.spawn(watch::follow(cache.clone(), cluster, contact));
        self.feeds.0.push(cache.clone());
        cache
    }

    /// [`Self::watch`] where `wanted`, else a cache that stays empty.
    pub fn watch_if<R: Record>(&mut self, wanted: bool, source: Source) -> Arc<Cache<R>> {
        if wanted { self.watch(source) } else { Arc::new(Cache::off(source)) }
    }

    /// Runs `planner` for each key that is pushed to the queue. `name` labels its metrics.
    pub fn queue(&mut self, name: &'static str, planner: impl Planner) -> Queue {
        self.paced_queue(name, Duration::ZERO, planner)
    }

    /// A queue in which a key rests for `pace` after each job that wrote something.
    pub fn paced_queue(&mut self, name: &'static str, pace: Duration, planner: impl Planner) -> Queue {
        let meters = self.metrics.queue(name);
        let queue = self.inbox.queue(self.lanes.len(), meters.depth.clone());
        self.lanes.push(Lane { planner: Box::new(planner), pace, queue: queue.clone(), lag: meters.lag });
        queue
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Runs until something that the syncer cannot do without is refused. No plan sees a partial first list.
    pub async fn run(self, health: &Health) -> anyhow::Error {
        let Self { clusters, feeds, lanes, inbox, mut watches, state_changed, .. } = self;
        let work = async {
            while let Some(feed) = feeds.0.iter().find(|feed| feed.state() == State::Listing) {
                health.set(Err(format!("listing {}", feed.source())));
                state_changed.notified().await;
            }
            health.set(Ok(()));
            tracing::info!("caches are whole; syncing");
            Runner { clusters: &clusters, feeds: &feeds.0, lanes: &lanes }.run(inbox).await
        };
        tokio::select! {
            never = work => match never {},
            Some(ended) = watches.join_next() => ended.unwrap_or_else(anyhow::Error::from),
        }
    }
}
