//! How a planner says what calls for a plan.

use std::sync::Arc;
use std::time::Duration;

use super::cache::{Change, Feed};
use super::index::Index;
use super::job::{Job, Step};
use super::listeners::{Signal, Subscription};
use super::queue::Queue;
use super::record::Record;
use super::variable::Variable;
use super::watch::Watched;
use crate::object::Key;

/// Decides, with no I/O, what to do about one key. It holds just what it reads, and declares all of that.
pub trait Planner: Send + Sync + 'static {
    fn triggers(&self, on: &mut Triggers<Self>)
    where
        Self: Sized;

    fn plan(&self, key: &Key, job: &mut Job) -> Step;

    /// How long a key rests after each job that wrote something.
    fn pace(&self) -> Duration {
        Duration::ZERO
    }
}

/// A planner's declarations. When a cache in any of them changes its state, every subject is planned again.
pub struct Triggers<P> {
    planner: Arc<P>,
    queue: Queue,
    subscriptions: Vec<Subscription>,
    /// Changes to plan every subject again.
    epoch: Variable<()>,
}

impl<P: Planner> Triggers<P> {
    pub(super) fn declare(planner: &Arc<P>, queue: &Queue) -> Vec<Subscription> {
        let (subscriptions, epoch) = (Vec::new(), Variable::default());
        let mut triggers = Self { planner: planner.clone(), queue: queue.clone(), subscriptions, epoch };
        planner.triggers(&mut triggers);
        triggers.subscriptions
    }

    /// The objects that the planner is about, each with the key under which it is planned.
    pub fn subjects<R: Record>(
        &mut self,
        cache: &Watched<R>,
        key: impl Fn(&P, &R) -> Option<Key> + Clone + Send + Sync + 'static,
    ) {
        let of = key.clone();
        self.input(cache, move |planner, change| {
            change.records().filter_map(|record| of(planner, record)).collect()
        });
        let (planner, queue, cache) = (self.planner.clone(), self.queue.clone(), cache.clone());
        self.on_epoch(move || {
            cache.all().iter().filter_map(|record| key(&planner, record)).for_each(|key| queue.push(&key));
        });
    }

    /// [`Self::subjects`], planned under their own keys.
    pub fn own_keys<R: Record>(&mut self, cache: &Watched<R>) {
        self.subjects(cache, |_, record| Some(record.key().clone()));
    }

    /// A subject that is always there.
    pub fn subject(&mut self, key: Key) {
        let queue = self.queue.clone();
        queue.push(&key);
        self.on_epoch(move || queue.push(&key));
    }

    /// A cache that plans read, and the keys that a change in it concerns.
    pub fn input<R: Record>(
        &mut self,
        cache: &Watched<R>,
        concerned: impl Fn(&P, &Change<R>) -> Vec<Key> + Send + Sync + 'static,
    ) {
        self.each_change(cache, move |planner, change, queue| {
            concerned(planner, change).iter().for_each(|key| queue.push(key));
        });
        self.subscriptions.push(cache.state_listeners().add(self.next_epoch()));
    }

    /// For what a later look at the cache could not tell. Objects that are there already count as new.
    pub fn each_change<R: Record>(
        &mut self,
        cache: &Watched<R>,
        note: impl Fn(&P, &Change<R>, &Queue) + Send + Sync + 'static,
    ) {
        let (planner, queue) = (self.planner.clone(), self.queue.clone());
        let listener = move |change: &Change<R>| note(&planner, change, &queue);
        cache.all().iter().for_each(|new| listener(&Change { key: new.key(), old: None, new: Some(new) }));
        self.subscriptions.push(cache.listeners.add(Arc::new(listener)));
        self.subscriptions.push(Box::new(cache.clone()));
    }

    /// Keeps in `index` what each object of `cache` refers to, for as long as the planner runs.
    pub fn fill<R: Record>(
        &mut self,
        index: &Index,
        cache: &Watched<R>,
        references: impl Fn(&P, &R) -> Vec<Key> + Clone + Send + Sync + 'static,
    ) {
        index.feeds.lock().push(Arc::downgrade(&(cache.cache.clone() as Arc<dyn Feed>)));
        let (filled, of) = (index.clone(), references.clone());
        self.each_change(cache, move |planner, change, _| {
            let [old, new] =
                [change.old, change.new].map(|it| it.map_or_else(Vec::new, |it| of(planner, it)));
            filled.replace(change.key, old, new);
        });
        let (planner, index, cache) = (self.planner.clone(), index.clone(), cache.clone());
        self.subscriptions.push(Box::new(scopeguard::guard((), move |()| {
            cache
                .all()
                .iter()
                .for_each(|old| index.replace(old.key(), references(&planner, old), Vec::new()));
        })));
    }

    /// Plans each key that gains its first referrer, or loses its last.
    pub fn index(&mut self, index: &Index) {
        let queue = self.queue.clone();
        self.subscriptions.push(index.listeners.add(Arc::new(move |key: &Key| queue.push(key))));
    }

    /// Plans every subject again when the variable changes.
    pub fn variable<T>(&mut self, variable: &Variable<T>) {
        self.subscriptions.push(variable.listeners.add(self.next_epoch()));
    }

    fn next_epoch(&self) -> Arc<Signal> {
        let epoch = self.epoch.clone();
        Arc::new(move || epoch.change(|()| ()))
    }

    fn on_epoch(&mut self, replan: impl Fn() + Send + Sync + 'static) {
        let replan: Arc<Signal> = Arc::new(replan);
        #[cfg(test)]
        self.subscriptions.push(super::testing::on_replan(replan.clone()));
        self.subscriptions.push(self.epoch.listeners.add(replan));
    }
}
