//! Watches, caches, queues and retries. It knows no kind: each brings a pure [`Planner`].
//!
//! ```text
//! watch -> Cache -> trigger -> Queue -> Planner::plan -> calls -> answers
//!            ^                               ^                       |
//!            +------- written objects -------+---- plan again -------+
//! ```
//!
//! A watch lasts while someone holds its [`Watched`], and a planner while someone holds its [`Running`].

mod backoff;
mod batching;
mod cache;
mod clock;
mod health;
mod index;
mod job;
pub mod leader;
mod listeners;
mod metrics;
mod queue;
mod record;
mod runner;
mod slots;
mod source;
#[cfg(test)]
pub mod testing;
mod triggers;
mod variable;
mod watch;

use std::any::Any;
use std::sync::Arc;

pub use batching::let_work_gather;
pub use cache::{Cache, Change, State};
pub use clock::now;
pub use health::Health;
pub use index::Index;
pub use job::{Job, OrWait, Step, Stop};
pub use metrics::Metrics;
use parking_lot::Mutex;
pub use record::{Described, Record};
pub use source::Source;
pub use triggers::{Planner, Triggers};
pub use variable::Variable;
pub use watch::Watched;

use crate::client::Clusters;
use listeners::Subscription;
use queue::Inbox;
use runner::{Lane, Lanes, Runner};
use watch::Watches;

pub struct Engine {
    pub clusters: Clusters,
    pub metrics: Metrics,
    watches: Arc<Watches>,
    lanes: Lanes,
    inbox: Mutex<Inbox>,
}

/// A planner at work. Dropping it ends its queue, and the watches that nothing else uses.
#[must_use]
pub struct Running {
    _lane: Arc<Lane>,
    _triggers: Vec<Subscription>,
}

impl Engine {
    pub fn new(clusters: Clusters, metrics: Metrics) -> Self {
        Self {
            clusters,
            metrics,
            watches: Arc::default(),
            lanes: Lanes::default(),
            inbox: Inbox::new().into(),
        }
    }

    /// The cache of `source`. Asking twice gives the same one.
    pub fn watch<R: Record>(&self, source: Source) -> Watched<R> {
        let same = self.watches.all().into_iter().filter(|watch| watch.feed.source().same_objects(&source));
        for watch in same {
            if let Ok(cache) = (watch.feed.clone() as Arc<dyn Any + Send + Sync>).downcast() {
                return Watched::sharing(cache, watch);
            }
        }
        let (cluster, contact) = (self.clusters.side(source.side), self.metrics.watch_contact(&source));
        let cache = Arc::new(Cache::new(source));
        Watched::sharing(cache.clone(), self.watches.start(cache, cluster.clone(), contact))
    }

    /// [`Self::watch`] where `wanted`, else a cache that stays empty.
    pub fn watch_if<R: Record>(&self, wanted: bool, source: Source) -> Watched<R> {
        if wanted { self.watch(source) } else { Watched::off(source) }
    }

    /// Sets a planner to work, before or while the engine runs. `name` labels its metrics.
    pub fn add<P: Planner>(&self, name: &'static str, planner: impl Into<Arc<P>>) -> Running {
        let (planner, meters) = (planner.into(), self.metrics.queue(name));
        let queue = self.inbox.lock().queue(meters.depth.clone());
        let triggers = Triggers::declare(&planner, &queue);
        let lane = Arc::new(Lane { name, planner, queue, lag: meters.lag });
        self.lanes.insert(&lane);
        Running { _lane: lane, _triggers: triggers }
    }

    /// Runs until something that the syncer cannot do without is refused. No plan sees a partial first list.
    pub async fn run(&self, health: &Health) -> anyhow::Error {
        let Some(items) = self.inbox.lock().items.take() else {
            return anyhow::anyhow!("the engine ran twice");
        };
        let work = async {
            self.watches.wait_for_lists(|source| health.set(Err(format!("listing {source}")))).await;
            health.set(Ok(()));
            tracing::info!("caches are whole; syncing");
            let Self { clusters, metrics, watches, lanes, .. } = self;
            Runner { clusters, metrics, watches, lanes }.run(items).await
        };
        tokio::select! {
            never = work => match never {},
            error = self.watches.refused() => error,
        }
    }
}
