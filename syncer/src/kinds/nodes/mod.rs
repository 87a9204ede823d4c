//! Which Nodes the tenant sees. They inform it; placement is never judged by them.

mod facts;
mod foreign;
pub mod kubelets;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toleration_parser::Selector;

use super::context::Context;
use super::entry::Entry;
use super::policy;
use super::records::{DismissedNodes, HostPod, Node, TenantPod};
use super::rights::{Need, READ, Right};
use crate::client::{Side, kinds};
use crate::engine::{Index, Job, Planner, Running, Source, Step, Triggers, Variable, Watched};
use crate::mirror::{Caches, Shape, notice};
use crate::object::json::{items, push, put, take};
use crate::object::{Key, Labels, Meta};
use crate::placement::Reason;
use crate::settings::Preset;
use crate::translate::node::{DesiredNode, FIXED_FIELDS, not_allowed_taint};
use crate::translate::{keys, stand_in};

const SHAPE: Shape = Shape::from_host(kinds::NODE);

pub const NODES: Entry = Entry {
    rights: |nodes, settings, _| {
        let others = Right::new(kinds::POD, READ, "").needed(Need::AskedFor, "--enable-scheduler");
        [nodes].into_iter().chain(settings.placement.tenant_scheduler.then_some(others)).collect()
    },
    start: |context, _| vec![start(context)],
    ..Entry::new(SHAPE, "sync.fromHost.nodes", "Those in use, those that the selector matches, or all")
};
pub const STAND_IN_NODES: Entry = Entry {
    rights: |_, _, _| Vec::new(),
    // One planner serves both.
    start: |context, _| Vec::from_iter((!context.settings.sync.has("nodes")).then(|| start(context))),
    ..Entry::new(SHAPE, "", "A stand-in for each node in use")
        .named("fake-nodes")
        .by_default(Preset::On, Need::Essential)
};

struct Nodes {
    tenant: Watched<Node>,
    host: Watched<Node>,
    pods: Arc<Caches<TenantPod, HostPod>>,
    /// Every pod of the host, where the tenant's scheduler needs to know what room is left.
    occupants: Watched<foreign::Occupant>,
    policy: Variable<policy::Current>,
    dismissed: DismissedNodes,
    /// Named by a tenant's pod. DaemonSet pods count in neither: they would keep every node for ever.
    claimed: Index,
    /// Running a host pod of ours.
    hosting: Index,
    usage: foreign::Usage,
    addresses: Option<kubelets::Addresses>,
    selector: Selector,
    syncs_real_nodes: bool,
    shows_all: bool,
    clears_images: bool,
    tenant_scheduler: bool,
}

fn start(context: &Context) -> Running {
    let (placement, sync) = (&context.settings.placement, &context.settings.sync);
    let everyone = Source::all(Side::Host, kinds::POD).with_fields(foreign::FIELDS.into());
    let everyone = everyone.optional_for("subtracting other pods from a node's room");
    let nodes = Nodes {
        tenant: context.tenant_nodes(),
        host: context.host_nodes(),
        pods: context.caches(kinds::POD),
        occupants: context.engine.watch_if(placement.tenant_scheduler, everyone),
        policy: context.policy.clone(),
        dismissed: context.dismissed_nodes.clone(),
        claimed: Index::default(),
        hosting: Index::default(),
        usage: foreign::Usage::default(),
        addresses: kubelets::Addresses::new(context),
        selector: placement.node_selector.clone(),
        syncs_real_nodes: sync.has("nodes"),
        shows_all: sync.all_nodes,
        clears_images: sync.clear_node_images,
        tenant_scheduler: placement.tenant_scheduler,
    };
    context.engine.add("nodes", nodes)
}

impl Planner for Nodes {
    fn triggers(&self, on: &mut Triggers<Self>) {
        on.own_keys(&self.tenant);
        on.own_keys(&self.host);
        on.variable(&self.policy);
        on.input(&self.occupants, |this, change| this.usage.count(&this.pods.names, change));
        on.input(&self.pods.host, |this, change| Vec::from_iter(this.learns_from(change)));
        self.addresses.iter().for_each(|addresses| addresses.triggers(on));
        on.index(&self.claimed);
        on.index(&self.hosting);
        on.fill(&self.claimed, &self.pods.tenant, |_, it| {
            it.pod.node_key().into_iter().filter(|_| !it.is_daemon()).collect()
        });
        on.fill(&self.hosting, &self.pods.host, |_, it| {
            it.0.node_key().into_iter().filter(|_| !it.is_daemon()).collect()
        });
        on.each_change(&self.tenant, |this, change, _| {
            if let Some(gone) = change.departed() {
                this.dismissed.change(|dismissed| _ = dismissed.remove(&gone.meta.uid));
            }
        });
    }

    /// A Node is written at most this often, however busy the host is.
    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn plan(&self, key: &Key, job: &mut Job) -> Step {
        let (tenant, reads_nodes) = (self.tenant.get(key), self.host.is_synced());
        // An earlier deletion may yet arrive, so a Node that is wanted again is made anew.
        if let Some(node) = tenant.as_ref().filter(|node| node.is_leaving(&self.dismissed)) {
            return self.dismiss(job, node);
        }
        let host = self.host.get(key).filter(|_| reads_nodes);
        let is_ours = tenant.as_ref().is_some_and(|node| is_ours(&node.meta));
        let is_real =
            is_ours && tenant.as_ref().is_some_and(|node| node.meta.labels.get(keys::FAKE_NODE).is_none());
        let (claimed, hosting) = (self.claimed.has(key), self.hosting.has(key));
        // New pods avoid a drained node for as long as it is shown.
        let is_drained = tenant.as_ref().is_some_and(|node| node.is_cordoned_by_tenant());

        if let Some(host) = host.as_ref().filter(|host| {
            hosting || (claimed && is_real) || self.is_chosen(host, claimed || (is_real && is_drained))
        }) {
            return self.show_real(job, host, tenant.as_deref());
        }
        if is_real && host.is_none() {
            // The tenant's labels and taints would go with it, so a cache's word is not enough.
            let is_gone = reads_nodes && job.read(Side::Host.object(kinds::NODE, key))?.is_none();
            if !is_gone && self.syncs_real_nodes {
                return Ok(());
            }
        }
        match &tenant {
            Some(node) if !is_ours && !hosting => self.fence_off(job, node),
            _ if claimed || hosting => {
                // A host pod ends a moment before its virtual one, which is no reason to doubt the node.
                let was_confirmed =
                    tenant.as_ref().is_some_and(|node| node.meta.annotations.get(keys::CORDONED).is_none());
                let confirmed = !reads_nodes && (hosting || was_confirmed);
                let labels = match confirmed {
                    true => self.known_labels(job, key, tenant.as_deref())?,
                    false => Labels::new(),
                };
                let mut status = stand_in::status(&labels, confirmed, &format!("{:.0}", job.now));
                if let Some(addresses) = self.addresses.as_ref().filter(|_| confirmed) {
                    addresses.give(job, key, tenant.as_deref(), &mut status)?;
                }
                let shown = DesiredNode::stand_in(key.name(), labels, confirmed);
                show(job, key, tenant.as_deref(), &shown, status, None, false);
            }
            Some(_) if !is_real && is_drained => {}
            Some(node) => self.dismiss(job, node)?,
            None => self.addresses.iter().for_each(|addresses| addresses.release(job, key)),
        }
        Ok(())
    }
}

impl Nodes {
    /// Whether the settings show this host node. A tenant cannot see one outside the selector by naming it.
    fn is_chosen(&self, host: &Node, claimed: bool) -> bool {
        match self.selector.is_empty() {
            _ if self.shows_all => true,
            true => claimed,
            false => self.selector.matches(&host.meta.labels.to_map()),
        }
    }

    fn show_real(&self, job: &mut Job, host: &Node, tenant: Option<&Node>) -> Step {
        let (key, policy) = (&host.meta.key, self.policy.get().policy.clone());
        let (spec, mut status) = (host.spec.unpack(), host.status.unpack());
        if let Some(node) = tenant.filter(|node| is_another_machine(&node.spec.unpack(), &spec)) {
            return self.dismiss(job, node);
        }
        let allowed = policy.fence.selector.matches(&host.meta.labels.to_map());
        let shown = DesiredNode::real(&host.meta, spec, &status, |taint| policy.hides(taint), allowed);
        status::subtract(&mut status, &self.usage.on(key));
        take(&mut status, "daemonEndpoints");
        if let Some(addresses) = &self.addresses {
            addresses.give(job, key, tenant, &mut status)?;
        }
        let wanted_images = host.images.filter(|_| !self.clears_images);
        let images = match wanted_images {
            _ if wanted_images == tenant.and_then(|node| node.images) => None,
            Some(_) => Some(job.read_cached(Side::Host.object(kinds::NODE, key))?["status"]["images"].take()),
            None => Some(Value::Null),
        };
        show(job, key, tenant, &shown, status, images, self.tenant_scheduler);
        Ok(())
    }

    /// Deletes a Node. No pod is bound to it from here on, unless the deletion is shown to have failed.
    fn dismiss(&self, job: &mut Job, node: &Node) -> Step {
        let Meta { key, uid, .. } = &node.meta;
        let (dismissed, spared) = (uid.clone(), uid.clone());
        job.change(&self.dismissed, move |nodes| _ = nodes.insert(dismissed));
        let target = Side::Tenant.object(kinds::NODE, key);
        let Err(error) = job.ask(target.clone().delete(&node.meta, None))? else { return Ok(()) };
        let is_over = !matches!(error.code, 0 | 504);
        if is_over && job.read_cached(target)?["metadata"]["uid"] == **uid {
            job.change(&self.dismissed, move |nodes| _ = nodes.remove(&spared));
        }
        Err(error.into())
    }

    /// A Node that the tenant made is its own affair, except that a scheduler would choose it again and again.
    fn fence_off(&self, job: &mut Job, node: &Node) {
        let message =
            "this Node was made in the virtual cluster, and adds no machine: pods run on the host's nodes";
        notice::warn_once(job, kinds::NODE, &node.meta, Reason::SyncWarning, message);
        let mut spec = json!({"taints": node.spec.field("taints")});
        let is_fenced = items(&spec["taints"]).iter().any(|taint| taint["key"] == keys::NOT_ALLOWED);
        if self.tenant_scheduler && !is_fenced {
            push(&mut spec, "taints", not_allowed_taint());
            job.send(
                Side::Tenant
                    .object(kinds::NODE, &node.meta.key)
                    .patch_unchanged(&node.meta, json!({"spec": spec})),
            );
        }
    }
}

/// vCluster's Nodes carry the same marks.
fn is_ours(node: &Meta) -> bool {
    node.annotations.get(keys::MANAGED_LABELS).is_some() || node.labels.get(keys::FAKE_NODE).is_some()
}

fn is_another_machine(shown: &Value, host: &Value) -> bool {
    FIXED_FIELDS
        .iter()
        .any(|field| !shown[field].is_null() && !host[field].is_null() && shown[field] != host[field])
}

/// Makes the one write that is most needed. `images` is given only where they differ.
fn show(
    job: &mut Job,
    key: &Key,
    node: Option<&Node>,
    shown: &DesiredNode,
    mut status: Value,
    images: Option<Value>,
    keep_heartbeat: bool,
) {
    let target = Side::Tenant.object(kinds::NODE, key);
    let Some(node) = node else {
        let mut new = json!({"metadata": {"name": key.name()}});
        if let Some(patch) = Meta::of(&new).and_then(|blank| shown.patch(&blank, &Value::Null)) {
            json_patch::merge(&mut new, &patch);
        }
        put(&mut status, "images", images);
        new["status"] = status;
        return job.send(target.create(&new));
    };
    if let Some(patch) = shown.patch(&node.meta, &node.spec.unpack()) {
        return job.send(target.patch_unchanged(&node.meta, patch));
    }
    let mut patch = status::patch(&node.status.unpack(), &status, keep_heartbeat).unwrap_or_default();
    if let Some(images) = images {
        patch["images"] = images;
    }
    if !patch.is_null() {
        job.send(target.subresource("status").patch(&node.meta, json!({"status": patch})));
    }
}
