//! Notices pods that no scheduler looks at.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::client::Side;
use crate::engine::{self, Job};
use crate::kinds::records::{Pod, PodView};
use crate::object::json::text;
use crate::placement::{Hold, Reason};

const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// When each scheduler last bound one of our pods. One that is working through a backlog is not absent.
#[derive(Default)]
pub struct Schedulers(Mutex<HashMap<(Side, String), Timestamp>>);

impl Schedulers {
    pub fn note_change(&self, side: Side, old: &Pod, new: &Pod) {
        if old.node.is_empty() && !new.node.is_empty() {
            let (now, mut seen) = (engine::now(), self.0.lock());
            seen.retain(|_, last| now.duration_since(*last) < PATIENCE);
            seen.insert((side, text(&new.outline.field("schedulerName")).to_owned()), now);
        }
    }

    /// For a pod with no word from its scheduler: why it waits, once that has taken too long.
    pub fn overdue(&self, job: &mut Job, side: Side, pod: &PodView) -> Option<Hold> {
        let name = text(&pod.spec["schedulerName"]);
        let last_seen = self.0.lock().get(&(side, name.to_owned())).copied().unwrap_or_default();
        job.reached(last_seen.max(pod.pod.meta.created).checked_add(PATIENCE).ok()?).then(|| Hold {
            reason: Reason::NotScheduled,
            message: format!(
                "no scheduler has looked at the pod. Check that the {} cluster runs one named {name:?} (spec.schedulerName)",
                side.name()
            ),
        })
    }
}
