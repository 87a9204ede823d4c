//! Compact records of one kind, kept current by a watch and by the answers to our own writes.

use std::any::Any;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;

use super::listeners::{Listeners, Signal};
use super::record::Record;
use super::source::Source;
use crate::client::Target;
use crate::object::{Document, Key, Meta};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The first list is not over.
    Listing,
    /// A list has been completed. The cache may lag, so what it lacks is not yet known to be absent.
    Synced,
    /// The kind is refused, failing, not served or not wanted, and why.
    Unavailable(String),
}

/// One object's record before and after. At least one of the two exists.
pub struct Change<'a, R> {
    pub key: &'a Key,
    pub old: Option<&'a Arc<R>>,
    pub new: Option<&'a Arc<R>>,
}

impl<'a, R> Change<'a, R> {
    pub fn records(&self) -> impl Iterator<Item = &'a Arc<R>> + use<'a, R> {
        self.old.into_iter().chain(self.new)
    }

    /// The old record, if its object is gone or has been replaced by another of its name.
    pub fn departed(&self) -> Option<&'a Arc<R>>
    where
        R: Record,
    {
        self.old.filter(|_| self.affects(Record::uid))
    }

    /// Whether the object came or went, or this part of it changed.
    pub fn affects<T: PartialEq>(&self, part: impl Fn(&'a R) -> T) -> bool {
        self.old.map(|old| part(old)) != self.new.map(|new| part(new))
    }
}

type Listener<R> = dyn Fn(&Change<R>) + Send + Sync;

pub struct Cache<R> {
    source: Source,
    /// Each record with the number of the list that last confirmed it, so a relist needs no second map.
    entries: DashMap<Key, (Arc<R>, u32)>,
    progress: Mutex<Progress>,
    pub(super) listeners: Listeners<Listener<R>>,
    state_listeners: Listeners<Signal>,
}

struct Progress {
    state: State,
    list: u32,
    in_list: bool,
    /// The highest version that the watch has delivered.
    watched: u64,
}

impl<R: Record> Cache<R> {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            entries: DashMap::with_shard_amount(2),
            progress: Mutex::new(Progress { state: State::Listing, list: 0, in_list: true, watched: 0 }),
            listeners: Listeners::default(),
            state_listeners: Listeners::default(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<R>> {
        self.entries.get(key).map(|entry| entry.0.clone())
    }

    /// The records that pass `filter`, which must not use this cache.
    pub fn select(&self, filter: impl Fn(&R) -> bool) -> Vec<Arc<R>> {
        self.entries.iter().filter(|entry| filter(&entry.0)).map(|entry| entry.0.clone()).collect()
    }

    pub fn all(&self) -> Vec<Arc<R>> {
        self.select(|_| true)
    }

    pub fn state(&self) -> State {
        self.progress.lock().state.clone()
    }

    pub fn is_synced(&self) -> bool {
        self.progress.lock().state == State::Synced
    }

    /// Drops a record that has served its purpose, unless a newer one has come. No listener is told.
    pub(super) fn forget(&self, record: &R) {
        self.entries.remove_if(record.key(), |_, entry| entry.0.version() == record.version());
    }

    fn advance(&self, version: u64) -> (u32, bool) {
        let mut progress = self.progress.lock();
        progress.watched = progress.watched.max(version);
        (progress.list, progress.in_list)
    }

    /// An object that cannot be decoded keeps its last record, as it must not look deleted.
    fn store(&self, object: Document, old: Option<Arc<R>>, list: u32) {
        let key = object.meta.key.clone();
        let record = match &old {
            Some(old) => old.renew(object),
            None => R::new(object),
        };
        match record.map(Arc::new) {
            Ok(new) => {
                self.entries.insert(key.clone(), (new.clone(), list));
                self.tell(&Change { key: &key, old: old.as_ref(), new: Some(&new) });
            }
            Err(error) => {
                tracing::warn!(object = %key, error = error.to_string(), "cannot read an object; skipping it");
            }
        }
    }

    fn remove(&self, key: &Key) {
        if let Some((key, (old, _))) = self.entries.remove(key) {
            self.tell(&Change { key: &key, old: Some(&old), new: None });
        }
    }

    fn tell(&self, change: &Change<R>) {
        self.listeners.each(|listener| listener(change));
    }
}

/// A cache, whatever its records.
pub(super) trait Feed: Any + Send + Sync {
    fn source(&self) -> &Source;
    fn state(&self) -> State;
    fn is_synced(&self) -> bool;
    fn set_state(&self, state: State);
    fn state_listeners(&self) -> &Listeners<Signal>;
    fn is_in_list(&self) -> bool;
    fn begin_list(&self);
    /// Removes what the list did not bring: a relist reports no deletions.
    fn end_list(&self);
    /// Takes in an object from the list or the watch.
    fn observe(&self, object: Document);
    fn observe_deletion(&self, key: &Key, version: u64);
    /// The current list's number, if the answer to a write to `target` belongs here.
    fn accepts(&self, target: &Target) -> Option<u32>;
    /// Takes in the object that a write returned, so that the next plan does not repeat the write.
    fn absorb(&self, json: &str, list: u32);
}

impl<R: Record> Feed for Cache<R> {
    fn source(&self) -> &Source {
        &self.source
    }

    fn state(&self) -> State {
        Cache::state(self)
    }

    fn is_synced(&self) -> bool {
        Cache::is_synced(self)
    }

    fn set_state(&self, state: State) {
        if std::mem::replace(&mut self.progress.lock().state, state.clone()) != state {
            self.state_listeners.each(|listener| listener());
        }
    }

    fn state_listeners(&self) -> &Listeners<Signal> {
        &self.state_listeners
    }

    fn is_in_list(&self) -> bool {
        self.progress.lock().in_list
    }

    fn begin_list(&self) {
        let mut progress = self.progress.lock();
        progress.list = progress.list.wrapping_add(1);
        progress.in_list = true;
        // A restored store counts from a lower version.
        progress.watched = 0;
    }

    fn end_list(&self) {
        let list = self.progress.lock().list;
        let vanished = self.entries.iter().filter(|entry| entry.1 != list).map(|entry| entry.key().clone());
        vanished.collect::<Vec<_>>().iter().for_each(|key| self.remove(key));
        self.progress.lock().in_list = false;
        self.set_state(State::Synced);
    }

    fn observe(&self, object: Document) {
        let Meta { key, uid, version, .. } = &object.meta;
        let (list, in_list) = self.advance(*version);
        let old = self.entries.get_mut(key).map(|mut entry| {
            entry.1 = list;
            entry.0.clone()
        });
        // A wiped store counts from the start again, so its objects can have the old ones' versions.
        let is_same = |old: &R| old.version() == *version && old.uid().is_none_or(|old| *old == **uid);
        if !old.as_ref().is_some_and(|old| is_same(old) || (old.version() > *version && !in_list)) {
            self.store(object, old, list);
        }
    }

    fn observe_deletion(&self, key: &Key, version: u64) {
        self.advance(version);
        // We may have written a successor already.
        if self.get(key).is_some_and(|record| record.version() <= version) {
            self.remove(key);
        }
    }

    fn accepts(&self, target: &Target) -> Option<u32> {
        let progress = self.progress.lock();
        (self.source.holds(target) && !progress.in_list).then_some(progress.list)
    }

    fn absorb(&self, json: &str, list: u32) {
        let Ok(mut object) = serde_json::from_str::<Document>(json) else { return };
        if self.source.metadata_only {
            object.fields.clear();
        }
        let Meta { key, version, labels, .. } = &object.meta;
        // If the watch is ahead of this answer, the object may be gone again.
        let is_news = {
            let progress = self.progress.lock();
            progress.list == list && *version > progress.watched
        };
        let old = self.get(key);
        if is_news && self.source.selects(labels) && old.as_ref().is_none_or(|old| old.version() < *version) {
            self.store(object, old, list);
        }
    }
}

#[cfg(test)]
mod tests;
