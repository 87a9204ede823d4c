//! The deletion of copies, which a cache's word alone never brings about.

use serde_json::json;

use super::notice;
use super::plan::Mirror;
use super::rules::Direction;
use crate::client::Side;
use crate::engine::{Job, OrWait, Step};
use crate::object::{Key, Meta};
use crate::translate::metadata::is_copy_of;

pub(super) const OTHER_FINALIZERS: &str = "the other finalizers";

impl Mirror {
    /// Deletes a copy whose source is gone or no longer wanted, on proof of that.
    pub(super) fn remove(&self, key: &Key, source: Option<&Meta>, copy: &Meta, job: &mut Job) -> Step {
        let (kind, store) = (self.shape.kind, &self.shared.store);
        match (self.shape.direction, source) {
            _ if copy.terminating => return Ok(()),
            // What used it may only seem to be gone, as its cache was the first to see another store.
            (Direction::ToHost, Some(source)) if is_copy_of(copy, source) => {
                self.rules.confirm_unwanted(key, job)?;
                store.prove(job)?;
            }
            (Direction::ToHost, _) => store.prove_orphan(job, kind, key, copy)?,
            (Direction::FromHost, _) if !self.import.is_copy(&self.caches.names, copy) => return Ok(()),
            (Direction::FromHost, Some(_)) => {}
            (Direction::FromHost, None) => self.import.prove_no_source(copy, job)?,
        }
        job.send(self.copy_target(&copy.key).delete(copy, None));
        Ok(())
    }

    /// Stops the plan until the source has the finalizer, so that no copy is made without it.
    pub(super) fn hold_with(&self, finalizer: &str, source: &Meta, job: &mut Job) -> Step {
        let is_held = source.finalizers.iter().any(|held| &**held == finalizer);
        if !is_held {
            let finalizers = [&source.finalizers[..], &[finalizer.into()]].concat();
            let target = Side::Tenant.object(self.shape.kind, &source.key);
            job.send(target.patch_unchanged(source, json!({"metadata": {"finalizers": finalizers}})));
        }
        is_held.or_wait("our finalizer")
    }

    /// Deletes the copy of a terminating source, and then lets the source go.
    pub(super) fn release(&self, finalizer: &str, source: &Meta, copy: Option<&Meta>, job: &mut Job) -> Step {
        let delete_alone = |copy: &Meta| self.copy_target(&copy.key).delete_alone(copy);
        let is_orphaning = source.finalizers.iter().any(|held| &**held == "orphan");
        if let Some(copy) = copy.filter(|copy| is_copy_of(copy, source) && !copy.terminating)
            && is_orphaning
            && self.shape.has_dependents
        {
            job.make(delete_alone(copy))?;
        }
        // The tenant's own finalizers protect the data too, so ours acts last.
        (*source.finalizers == [finalizer.into()]).or_wait(OTHER_FINALIZERS)?;
        match copy {
            Some(copy) if is_copy_of(copy, source) => {
                if !copy.terminating && self.rules.keeps_dependents(source, job)? {
                    return job.make(delete_alone(copy)).map(drop);
                } else if !copy.terminating {
                    return job.make(self.copy_target(&copy.key).delete_unchanged(copy)).map(drop);
                }
                return Err(notice::awaiting_deletion(job, copy));
            }
            // It was never this object's.
            Some(_) => {}
            None => self.caches.prove_no_copy(self.shape.kind, &source.key, job)?,
        }
        let target = Side::Tenant.object(self.shape.kind, &source.key);
        job.send(target.patch_unchanged(source, json!({"metadata": {"finalizers": null}})));
        Ok(())
    }
}
