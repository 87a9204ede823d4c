use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::cache::Feed;
use super::listeners::Listeners;
use crate::object::Key;

type Turned = dyn Fn(&Key) + Send + Sync;

/// Which objects refer to each key: pods to a node, say, or to a Secret. Clones are the same index.
#[derive(Clone, Default)]
pub struct Index {
    /// Counted, as objects of several kinds can have one key.
    referrers: Arc<Mutex<HashMap<Key, HashMap<Key, u32>>>>,
    pub(super) feeds: Arc<Mutex<Vec<Weak<dyn Feed>>>>,
    /// Told of each key that gains its first referrer or loses its last.
    pub(super) listeners: Arc<Listeners<Turned>>,
}

impl Index {
    pub fn has(&self, key: &Key) -> bool {
        self.referrers.lock().contains_key(key)
    }

    pub fn referrers(&self, key: &Key) -> Vec<Key> {
        self.referrers.lock().get(key).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    /// Whether every cache that fills it is synced. If not, a key that it lacks may still be referred to.
    pub fn is_complete(&self) -> bool {
        self.feeds.lock().iter().filter_map(Weak::upgrade).all(|feed| feed.is_synced())
    }

    /// Replaces one object's references.
    pub fn replace(&self, referrer: &Key, old: Vec<Key>, new: Vec<Key>) {
        if old == new {
            return;
        }
        let (mut all, mut turned) = (self.referrers.lock(), Vec::new());
        for key in new {
            let referrers = all.entry(key.clone()).or_default();
            turned.extend(referrers.is_empty().then_some(key));
            *referrers.entry(referrer.clone()).or_default() += 1;
        }
        for key in old {
            let Entry::Occupied(mut referrers) = all.entry(key) else { continue };
            if let Some(count @ 2..) = referrers.get_mut().remove(referrer) {
                referrers.get_mut().insert(referrer.clone(), count - 1);
            } else if referrers.get().is_empty() {
                turned.push(referrers.remove_entry().0);
            }
        }
        drop(all);
        turned.iter().for_each(|key| self.listeners.each(|listener| listener(key)));
    }
}
