//! The watches that run, each for as long as somebody reads its cache.

mod follow;
mod wire;

use std::ops::Deref;
use std::sync::{Arc, Weak};

pub(super) use follow::PATIENCE_WITH_RIGHTS;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::cache::{Cache, Feed, State};
use super::metrics::Contact;
use super::record::Record;
use super::source::Source;
use crate::client::Cluster;

/// A cache, and a share in the watch that fills it.
pub struct Watched<R> {
    pub(super) cache: Arc<Cache<R>>,
    watch: Option<Arc<Watch>>,
}

pub(super) struct Watch {
    pub feed: Arc<dyn Feed>,
    task: AbortHandle,
}

#[derive(Default)]
pub(super) struct Watches {
    running: Mutex<Vec<Weak<Watch>>>,
    state_changed: Notify,
    refusal: Mutex<Option<anyhow::Error>>,
    was_refused: Notify,
}

impl Watches {
    pub fn all(&self) -> Vec<Arc<Watch>> {
        self.running.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn start(self: &Arc<Self>, feed: Arc<dyn Feed>, cluster: Cluster, contact: Contact) -> Arc<Watch> {
        let (filled, watches, told) = (feed.clone(), self.clone(), self.clone());
        let subscription = feed.state_listeners().add(Arc::new(move || told.state_changed.notify_one()));
        let task = tokio::spawn(async move {
            let _subscription = subscription;
            let essentials_are_listed = || watches.listing(|source| source.optional_for.is_none()).is_none();
            let error = follow::follow(&*filled, cluster, contact, essentials_are_listed).await;
            *watches.refusal.lock() = Some(error);
            watches.was_refused.notify_one();
        });
        let watch = Arc::new(Watch { feed, task: task.abort_handle() });
        let mut running = self.running.lock();
        running.retain(|watch| watch.strong_count() > 0);
        running.push(Arc::downgrade(&watch));
        watch
    }

    /// Returns once no first list is under way. Until then, says what it waits for.
    pub async fn wait_for_lists(&self, report: impl Fn(&Source)) {
        while let Some(source) = self.listing(|_| true) {
            report(&source);
            self.state_changed.notified().await;
        }
    }

    /// Returns when a kind that the syncer cannot do without is refused.
    pub async fn refused(&self) -> anyhow::Error {
        loop {
            self.was_refused.notified().await;
            if let Some(error) = self.refusal.lock().take() {
                return error;
            }
        }
    }

    fn listing(&self, counts: impl Fn(&Source) -> bool) -> Option<Source> {
        let feeds = self.all().into_iter().filter(|watch| watch.feed.state() == State::Listing);
        feeds.map(|watch| watch.feed.source().clone()).find(counts)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<R: Record> Watched<R> {
    pub(super) fn sharing(cache: Arc<Cache<R>>, watch: Arc<Watch>) -> Self {
        Self { cache, watch: Some(watch) }
    }

    /// A cache that nothing fills.
    pub(super) fn off(source: Source) -> Self {
        let (why, cache) = (format!("{source} are not synced"), Cache::new(source));
        cache.set_state(State::Unavailable(why));
        Self { cache: cache.into(), watch: None }
    }
}

impl<R> Clone for Watched<R> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), watch: self.watch.clone() }
    }
}

impl<R> Deref for Watched<R> {
    type Target = Cache<R>;

    fn deref(&self) -> &Cache<R> {
        &self.cache
    }
}
