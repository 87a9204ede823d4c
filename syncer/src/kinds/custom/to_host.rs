//! The tenant's custom resources: the spec goes down by the kind's recipe, and the status comes up.

use std::sync::Arc;

use serde_json::{Value, json};
use toleration_parser::Selector;

use super::Found;
use super::known::Known;
use super::machines::Machines;
use super::placed::Placed;
use crate::client::{Kind, Side, kinds};
use crate::engine::{Job, Running, Source, Step, Triggers};
use crate::kinds::classes::Classes;
use crate::kinds::context::Context;
use crate::kinds::pods::kind_of;
use crate::kinds::rights::Need;
use crate::mirror::{Caches, Mirror, Owner, Pair, Removal, Rules, Shape, Shared, Wanted, notice};
use crate::object::json::{diff, fields, take, text};
use crate::object::{Key, Labels, Meta, Unpacked};
use crate::placement::{Hold, Reason};
use crate::settings::Way;
use crate::translate::custom::{Life, ROUTES, Recipe, kubevirt, upward};
use crate::translate::metadata::is_copy_of;
use crate::translate::pod::Referent;
use crate::translate::{digest, imported, keys};

/// Tell apart the patches that one job makes of the tenant's object.
const MARKING: usize = 1;
const SHOWING: usize = 2;

fn shape(found: &Found) -> Shape {
    let removal = match found.resource.recipe().map(Recipe::life) {
        Some(Life::Precious) => Removal::Finalizer(keys::COPY_FINALIZER),
        _ => Removal::Awaited(keys::COPY_FINALIZER),
    };
    Shape { removal, has_dependents: true, ..Shape::to_host(found.kind, &[("status", Owner::Rules)]) }
}

/// Of KubeVirt's kinds the host makes objects too, so one watch has the whole host namespace.
pub(super) fn caches(context: &Context, found: &Found) -> Arc<Caches> {
    if !found.kind.group.ends_with("kubevirt.io") {
        return context.caches_for(shape(found), Need::AskedFor);
    }
    let all = |side| Source::all(side, found.kind).optional_for(found.kind.plural);
    context.shared.catalog.get_or_insert(found.kind, || Caches {
        names: context.names.clone(),
        tenant: context.engine.watch(all(Side::Tenant)),
        host: context.engine.watch(all(Side::Host).within(&context.names.host_namespace)),
    })
}

pub(super) fn start(context: &Context, found: &Found, all: &[Found]) -> Option<Running> {
    let Way::ToHost(recipe, selector) = &found.resource.way else { return None };
    let caches = caches(context, found);
    let rules = ToHost {
        kind: found.kind,
        has_status: found.has_status,
        recipe: Arc::new(recipe.clone()),
        selector: selector.clone(),
        caches: caches.clone(),
        shared: context.shared.clone(),
        known: Known::new(context, recipe, all),
        storage_classes: Classes::new(context, kinds::STORAGE_CLASS),
        placed: recipe.places().then(|| Placed::new(context)),
        machines: recipe.is_machine().then(|| Machines::new(context, found, all)),
    };
    Some(context.mirror(shape(found), caches, rules))
}

struct ToHost {
    kind: &'static Kind,
    has_status: bool,
    recipe: Arc<Recipe>,
    selector: Selector,
    caches: Arc<Caches>,
    shared: Shared,
    known: Known,
    storage_classes: Classes,
    placed: Option<Placed>,
    machines: Option<Machines>,
}

/// What a recipe reads: the fields that go down, and these annotations.
pub(super) fn readable(mut body: Value, annotations: &Labels) -> Value {
    take(&mut body, "status");
    body["metadata"] = json!({"annotations": annotations});
    body
}

impl Rules for ToHost {
    fn triggers(&self, on: &mut Triggers<Mirror>) {
        for referent in [Referent::Secret, Referent::ConfigMap] {
            let recipe = self.recipe.clone();
            on.fill(&self.shared.catalog.users(kind_of(referent)), &self.caches.tenant, move |this, it| {
                let source = readable(it.body(), &it.meta.annotations.to_map());
                let used = recipe.draft(&this.caches.names, &it.meta, &source, &()).used.into_iter();
                used.filter(|used| used.0 == referent).map(|used| used.1).collect()
            });
        }
        self.known.triggers(on);
        self.storage_classes.triggers(on);
        self.placed.iter().for_each(|placed| placed.triggers(on));
        self.machines.iter().for_each(|machines| machines.triggers(on));
    }

    fn prepare(&self, key: &Key, job: &mut Job) -> Step {
        if let Some(source) = self.caches.tenant.get(key).filter(|it| !self.is_selected(&it.meta)) {
            let message =
                format!("it is not synced, as the operator syncs only those with labels {}", self.selector);
            notice::warn_once(job, self.kind, &source.meta, Reason::SyncWarning, &message);
        }
        Ok(())
    }

    /// What came from the host never goes back to it.
    fn is_wanted(&self, source: &Meta) -> bool {
        let is_sent = || self.caches.copy_of(&source.key).is_some_and(|copy| is_copy_of(&copy.meta, source));
        let is_tenants = upward::shown_uid(source).is_none() && !imported::is_mapped(source);
        // A machine's copy would be kept, and so no label or annotation may take it out of the policy's reach.
        (self.is_selected(source) && is_tenants) || (self.recipe.life() == Life::Precious && is_sent())
    }

    fn rewrite(&self, pair: &Pair, wanted: &mut Wanted, job: &mut Job) -> Step {
        let (names, meta) = (&self.caches.names, &pair.source.meta);
        self.refuse_if_lost(pair, job)?;
        let mut warnings = Vec::new();
        if self.kind.group.ends_with("kubevirt.io") {
            // The mirror has told of those.
            wanted.metadata.omitted.clear();
            wanted.metadata.barred.clear();
            kubevirt::filter_metadata(names, &mut wanted.metadata);
            warnings.extend(wanted.metadata.warning());
        }
        let source = readable(pair.source.body.clone(), &wanted.metadata.copied);
        let mut draft = self.recipe.draft(names, meta, &source, &self.known);
        let is_revoked = |copy: &&Unpacked| {
            copy.body.to_string().split('"').any(|word| draft.ungranted.contains(word))
                && self.known.has_listed_all()
        };
        if let Some(copy) = pair.copy.filter(|_| self.recipe.is(ROUTES)).filter(is_revoked) {
            self.shared.store.prove(job)?;
            job.send(Side::Host.object(self.kind, &copy.meta.key).delete(&copy.meta, None));
        }
        draft.hold.take().map_or(Ok(()), Err)?;
        for class in draft.storage_classes.iter().map(String::as_str) {
            self.storage_classes
                .vet_with_default(&Vec::from_iter(Some(class).filter(|it| !it.is_empty())))?;
        }
        let annotations = take(&mut take(&mut draft.body, "metadata"), "annotations");
        wanted.metadata.copied =
            fields(&annotations).map(|(key, it)| (key.clone(), text(it).into())).collect();
        wanted.body = draft.body.take();
        warnings.append(&mut draft.warnings);
        let is_running = self.machines.as_ref().is_some_and(|machines| machines.has_instance(pair));
        for (placed, template) in
            self.placed.iter().flat_map(|it| draft.templates.iter().map(move |each| (it, each)))
        {
            warnings.extend(placed.place(pair, template, is_running, wanted, job)?);
        }
        if let Some(copy) = pair.copy.filter(|_| self.recipe.is(kubevirt::MACHINES)) {
            kubevirt::keep_mac_addresses(&mut wanted.body, &copy.body);
        }
        warnings.iter().for_each(|warning| pair.warn(job, warning.reason, &warning.message));
        Ok(())
    }

    fn must_replace(&self, pair: &Pair, _: &dyn Fn(&str) -> bool) -> bool {
        self.recipe.life() == Life::Once
            && pair.copy.is_some_and(|it| !is_copy_of(&it.meta, &pair.source.meta))
    }

    fn may_change(&self, pair: &Pair, path: &[String]) -> bool {
        let has_record = pair.copy.is_some_and(|copy| copy.meta.annotations.get(keys::SENT).is_some());
        let is_tenants = || !path.iter().fold(&pair.source.body, |value, field| &value[field]).is_null();
        match path {
            [first, _, ..] if first == "metadata" => true,
            _ if self.recipe.life() == Life::Once => false,
            // A machine with another UUID is another machine.
            [.., map, field] if map == "firmware" && (field == "uuid" || field == "serial") => is_tenants(),
            // With no record of what was sent, a field that only the copy has may be the host's.
            _ => has_record || is_tenants(),
        }
    }

    fn keeps_dependents(&self, source: &Meta, job: &mut Job) -> Step<bool> {
        let (Some(machines), Some(object)) = (&self.machines, self.caches.tenant.get(&source.key)) else {
            return Ok(false);
        };
        let body = object.body();
        machines.has_orphans(source, &self.recipe.draft(&self.caches.names, source, &body, &()).made, job)
    }

    fn bring_back(&self, pair: &Pair, copy: &Unpacked, job: &mut Job) -> Step {
        let meta = &pair.source.meta;
        if self.recipe.life() == Life::Ordinary || !is_copy_of(&copy.meta, meta) {
            return Ok(());
        }
        let spec = (self.recipe.life() == Life::Once).then(|| digest(&pair.source.body["spec"].to_string()));
        let mark = format!("{} {}", meta.uid, spec.unwrap_or_default());
        match sent_as(meta) {
            Some(sent) if sent == mark.trim_end() => {}
            Some(_) => {
                pair.warn(job, Reason::SyncWarning, "its spec cannot be changed, so the edit is ignored")
            }
            None => {
                let mut metadata = json!({"annotations": {keys::SENT_AS: mark.trim_end()}});
                if self.recipe.is(kubevirt::MIGRATIONS) {
                    metadata["labels"] = json!({kubevirt::MIGRATED: pair.source.body["spec"]["vmiName"]});
                }
                job.send(pair.tenant_target().patch(meta, json!({"metadata": metadata})).tagged(MARKING));
            }
        }
        Ok(())
    }

    fn show(&self, pair: &Pair, obstacle: Option<&Hold>, job: &mut Job) -> Step {
        let (Unpacked { meta, body }, source) =
            (pair.source, readable(pair.source.body.clone(), &Labels::new()));
        let draft = self.recipe.draft(&self.caches.names, meta, &source, &self.known);
        let mut status = pair.in_copy("status").clone();
        self.recipe.mend_status(&mut status, &body["spec"], pair.in_copy("spec"));
        upward::name_back(&mut status, &draft.names_back);
        // Without the subresource, each write of the status would raise the generation that it speaks of.
        if let Some(copy) = pair.copy.filter(|_| self.has_status) {
            let current = obstacle.is_none().then_some(copy.meta.generation);
            upward::map_generations(&mut status, current, meta.generation);
        }
        match (&self.machines, &self.placed) {
            (Some(machines), Some(placed)) => {
                machines.follow_run_strategy(pair, obstacle, job);
                let template = draft.templates.first();
                if let Some(template) = template.filter(|it| obstacle.is_some() && it.metadata.is_some()) {
                    placed.keep_fenced(pair, template, job);
                }
                if let Some(template) = template {
                    placed.explain_storage(pair, template, &draft.names_back, &mut status, job)?;
                }
                let drift = template.and_then(|it| machines.drift(placed, pair, it, job));
                machines.add_conditions(pair, &mut status, obstacle, drift.as_ref(), job);
            }
            _ if pair.copy.is_none() => return Ok(()),
            _ => {}
        }
        if let Some(change) = diff(&body["status"], &status) {
            let target = if self.has_status {
                pair.tenant_target().subresource("status")
            } else {
                pair.tenant_target()
            };
            job.send(target.patch(meta, json!({"status": change})).tagged(SHOWING));
        }
        Ok(())
    }
}

/// The mark of an object that has had a copy. One that was made from its manifest has not.
fn sent_as(meta: &Meta) -> Option<&str> {
    meta.annotations.get(keys::SENT_AS).filter(|mark| mark.split(' ').next() == Some(&meta.uid))
}

impl ToHost {
    fn is_selected(&self, source: &Meta) -> bool {
        self.selector.is_empty() || self.selector.matches(&source.labels.to_map())
    }

    /// A second copy would be another machine, an empty disk, or a second run.
    fn refuse_if_lost(&self, pair: &Pair, job: &mut Job) -> Step {
        let meta = &pair.source.meta;
        if pair.copy.is_some() || self.recipe.life() == Life::Ordinary || sent_as(meta).is_none() {
            return Ok(());
        }
        self.caches.prove_no_copy(self.kind, &meta.key, job)?;
        let message = format!(
            "its copy on the host has been deleted, and is not made again unasked. For a new one, remove annotation {}",
            keys::SENT_AS
        );
        Err(Reason::HostObjectGone.because(message).into())
    }
}
