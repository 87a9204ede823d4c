//! The plan for one source and its copy. Its key is the tenant's, in both directions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::caches::{Caches, Catalog};
use super::front_service::FrontService;
use super::import::Import;
use super::notice;
use super::removal::OTHER_FINALIZERS;
use super::rules::{Direction, Owner, Pair, Removal, Rename, Rules, Shape, Wanted};
use super::store::Store;
use crate::client::{ApiError, Side, Target, Verb};
use crate::engine::{Index, Job, OrWait, Planner, State, Step, Stop, Triggers, Variable};
use crate::object::json::{diff, each_text};
use crate::object::{Key, Meta, Object, Unpacked};
use crate::placement::{Current, Hold, Reason};
use crate::translate::imported;
use crate::translate::metadata::{HostMeta, is_copy_of};

/// What the mirrors of all kinds have in common.
#[derive(Clone)]
pub struct Shared {
    pub catalog: Catalog,
    pub store: Store,
    pub front: FrontService,
    /// It says which metadata stays off the host.
    pub policy: Variable<Current>,
}

pub struct Mirror {
    pub caches: Arc<Caches>,
    pub(super) shape: Shape,
    pub(super) rules: Box<dyn Rules>,
    pub(super) shared: Shared,
    /// From the host: the sources.
    pub(super) import: Import,
    /// The source for each of the tenant's keys, where its name does not tell.
    origins: Index,
    /// Copies that a server would not store as they were sent: a digest of what was, and the version that came of it.
    pub(super) overruled: Variable<HashMap<Key, (usize, u64)>>,
}

impl Planner for Mirror {
    fn triggers(&self, on: &mut Triggers<Self>) {
        let Caches { tenant, host, .. } = &*self.caches;
        match self.shape.direction {
            Direction::ToHost => {
                on.variable(&self.shared.policy);
                on.own_keys(tenant);
                on.subjects(host, |this, copy| this.caches.source_key(copy));
            }
            Direction::FromHost => {
                on.subjects(tenant, |this, it| this.import.concerns(&it.meta).then(|| it.meta.key.clone()));
                self.import.triggers(on);
                on.fill(&self.origins, host, |_, source| vec![imported::tenant_key(&source.meta.key)]);
            }
        }
        for kind in self.shape.references.iter().filter_map(|reference| reference.1).collect::<HashSet<_>>() {
            on.fill(&self.shared.catalog.users(kind), tenant, move |this, source| {
                let (source, mut used) = (source.unpack(), Vec::new());
                this.wanted(&source, &mut |of, key| {
                    used.extend((of == Some(kind)).then_some(key));
                    String::new()
                });
                used
            });
        }
        self.rules.triggers(on);
    }

    fn plan(&self, key: &Key, job: &mut Job) -> Step {
        let (source, copy) = match self.shape.direction {
            Direction::ToHost => (self.caches.tenant.get(key), self.caches.copy_of(key)),
            Direction::FromHost => {
                let indexed = || self.import.at(&self.origins.referrers(key).into_iter().min()?);
                (self.import.source_of(key).or_else(indexed), self.caches.tenant.get(key))
            }
        };
        if copy.is_none() && self.overruled.get().contains_key(key) {
            let key = key.clone();
            job.change(&self.overruled, move |overruled| _ = overruled.remove(&key));
        }
        let outcome = self.keep_in_step(key, source.as_deref(), copy.as_deref(), job);
        if let (Err(stop), Some(source), Direction::ToHost) = (&outcome, &source, self.shape.direction)
            && let Some(hold) = self.obstacle(stop, &source.meta, job)
        {
            notice::warn_once(job, self.shape.kind, &source.meta, hold.reason, &hold.message);
        }
        outcome
    }
}

impl Mirror {
    pub fn new(shape: Shape, caches: Arc<Caches>, rules: impl Rules, shared: Shared) -> Self {
        let (origins, overruled) = Default::default();
        let import = Import::nothing(shape.kind);
        Self { shape, caches, rules: Box::new(rules), shared, import, origins, overruled }
    }

    pub fn importing(self, import: Import) -> Self {
        Self { import, ..self }
    }

    fn keep_in_step(&self, key: &Key, source: Option<&Object>, copy: Option<&Object>, job: &mut Job) -> Step {
        self.require_lists(key, source)?;
        self.rules.prepare(key, job)?;
        let (kind, copy_meta) = (self.shape.kind, copy.map(|copy| &copy.meta));
        let source = match (self.shape.removal, source) {
            (Removal::Finalizer(finalizer) | Removal::Awaited(finalizer), Some(source))
                if source.meta.terminating =>
            {
                let released = self.release(finalizer, &source.meta, copy_meta, job);
                // A tenant's finalizer must not take a machine or a template out of the policy's reach.
                let stays = released == Err(Stop::Waiting(OTHER_FINALIZERS))
                    && self.shape.has_dependents
                    && copy_meta.is_some_and(|copy| is_copy_of(copy, &source.meta) && !copy.terminating);
                if !stays {
                    return released;
                }
                source
            }
            (Removal::Finalizer(finalizer) | Removal::Awaited(finalizer), Some(source))
                if self.rules.is_wanted(&source.meta) =>
            {
                self.hold_with(finalizer, &source.meta, job)?;
                source
            }
            (Removal::Finalizer(_), _) => {
                if let Some(Meta { key, .. }) = copy_meta.filter(|copy| !copy.terminating) {
                    let kind = kind.name;
                    job.warn(format!(
                        "host {kind} {key} has no virtual one, and is kept. Delete it to free its storage"
                    ));
                }
                return Ok(());
            }
            (Removal::OnProof, Some(source)) if self.rules.is_wanted(&source.meta) => source,
            (Removal::OnProof | Removal::Awaited(_), source) => {
                let source = source.map(|source| &source.meta);
                return copy_meta.map_or(Ok(()), |copy| self.remove(key, source, copy, job));
            }
        };
        if let Some(copy) = copy_meta {
            if job.succeeded(Verb::Create, &self.copy_target(&copy.key)) {
                // The copy's arrival brings the next plan.
                return Ok(());
            }
            self.require_usable(key, &source.meta, copy, job)?;
        }
        // Both are asked for before either is waited for.
        let (source_side, copy_side) = self.sides();
        let (source, copy) =
            (self.load(source_side, source, job), copy.map(|copy| self.load(copy_side, copy, job)));
        let (source, copy) = (source?, copy.transpose()?);
        let pair = Pair { kind, source: &source, copy: copy.as_ref(), is_unsettled: false };

        let catalog = &self.shared.catalog;
        let mut wanted = self.wanted(&source, &mut |kind, key| match kind {
            Some(kind) => catalog.host_name(kind, key.namespace(), key.name()),
            None => catalog.names.object(key.namespace(), key.name()),
        });
        if self.shape.direction == Direction::FromHost && self.import.is_by_name() {
            imported::mark_as_mapped(&mut wanted.metadata, key);
        }
        let on_host = copy_meta.filter(|_| self.shape.direction == Direction::ToHost);
        let kept = on_host.and_then(|copy| wanted.metadata.kept_by_host(copy));
        for warning in wanted.metadata.warning().into_iter().chain(kept) {
            pair.warn(job, warning.reason, &warning.message);
        }
        let written =
            self.rules.rewrite(&pair, &mut wanted, job).and_then(|()| self.write(key, &pair, wanted, job));
        let obstacle = written.as_ref().err().and_then(|stop| self.obstacle(stop, &source.meta, job));
        if written.is_ok() || obstacle.is_some() {
            self.rules.show(&pair, obstacle.as_ref(), job)?;
        }
        match (written, &copy) {
            (Err(Stop::Failed(error)), Some(copy)) => {
                let pair = Pair { is_unsettled: !error.is_refusal() || error.is_conflict(), ..pair };
                self.bring_back(&pair, copy, job).and(Err(error.into()))
            }
            (Err(Stop::Held(hold)), Some(copy)) => self.bring_back(&pair, copy, job).and(Err(hold.into())),
            (Ok(()), Some(copy)) => self.bring_back(&pair, copy, job),
            (written, _) => written,
        }
    }

    fn require_lists(&self, key: &Key, source: Option<&Object>) -> Step {
        if self.shape.direction == Direction::FromHost {
            let are_whole = self.caches.tenant.is_synced() && self.import.require_lists(key).is_ok();
            return are_whole.or_wait("the lists of both sides");
        }
        match self.caches.host.state() {
            State::Unavailable(why) if source.is_some_and(|source| self.rules.is_wanted(&source.meta)) => {
                Err(Reason::SyncError.because(format!("it is not synced: {why}")).into())
            }
            _ => self.caches.are_synced().or_wait("the lists of both sides"),
        }
    }

    /// Stops the plan while the copy is on its way out, or may still be an earlier object's.
    fn require_usable(&self, key: &Key, source: &Meta, copy: &Meta, job: &mut Job) -> Step {
        let store = &self.shared.store;
        if copy.terminating {
            Err(notice::awaiting_deletion(job, copy))
        } else if self.shape.direction == Direction::FromHost || is_copy_of(copy, source) {
            Ok(())
        } else {
            store.prove_orphan(job, self.shape.kind, key, copy).map_err(|stop| match store.is_distrusted() {
                true => Stop::Held(Reason::SyncError.because(
                    "a host object from another virtual store has this name; the operator has to pass --accept-store",
                )),
                false => stop,
            })
        }
    }

    /// The whole object. One that has been deleted or replaced stops the plan: its watch will call for another.
    fn load(&self, side: Side, cached: &Object, job: &mut Job) -> Step<Unpacked> {
        if self.shape.caches_bodies {
            return Ok(cached.unpack());
        }
        let live = job.read_object(side.object(self.shape.kind, &cached.meta.key))?;
        live.filter(|live| live.meta.uid == cached.meta.uid).or_wait("a watch to report a deletion")
    }

    fn wanted(&self, source: &Unpacked, rename: &mut Rename) -> Wanted {
        let (names, namespace) = (&self.caches.names, source.meta.namespace());
        let mut metadata = match self.shape.direction {
            Direction::ToHost => {
                HostMeta::new(names, &self.shape.kind.api_version(), self.shape.kind.name, &source.meta)
            }
            Direction::FromHost => imported::metadata(names, &source.meta),
        };
        let mut body = self.shape.sent_part(&source.body);
        for (path, kind) in self.shape.references {
            each_text(&mut body, path, &mut |name| *name = rename(*kind, Key::new(namespace, name)));
        }
        self.rules.rename_in_annotations(&mut metadata.copied, namespace, rename);
        Wanted { metadata, body, insisted: None }
    }

    fn bring_back(&self, pair: &Pair, copy: &Unpacked, job: &mut Job) -> Step {
        self.rules.bring_back(pair, copy, job)?;
        for field in self.shape.owned_by(Owner::Copy) {
            if let Some(change) = diff(&pair.source.body[field], &copy.body[field]) {
                let patch = [(field, change)].into_iter().collect();
                job.send(pair.tenant_target().subresource(field).patch(&pair.source.meta, patch));
            }
        }
        Ok(())
    }

    /// Why the tenant's object is not in step, unless the next try may well succeed.
    fn obstacle(&self, stop: &Stop, source: &Meta, job: &Job) -> Option<Hold> {
        let Meta { key, .. } = source;
        let host_name = self.shared.catalog.host_name(self.shape.kind, key.namespace(), key.name());
        let told = |error: &ApiError| error.message.replace(&host_name, key.name());
        Some(match stop {
            Stop::Held(hold) => hold.clone(),
            Stop::Failed(error) if error.is_conflict() || error.is_not_found() => return None,
            Stop::Failed(error) if error.is_refusal() => {
                Reason::SyncError.because(format!("the host refused it: {}", told(error)))
            }
            // One blip is not worth a write.
            Stop::Failed(error) if job.keeps_failing() => {
                Reason::SyncError.because(format!("it cannot be synced just now: {}", told(error)))
            }
            _ => return None,
        })
    }

    /// Where the sources are, and where the copies.
    fn sides(&self) -> (Side, Side) {
        match self.shape.direction {
            Direction::ToHost => (Side::Tenant, Side::Host),
            Direction::FromHost => (Side::Host, Side::Tenant),
        }
    }

    pub(super) fn copy_target(&self, key: &Key) -> Target {
        self.sides().1.object(self.shape.kind, key)
    }
}
