//! What is cached of a pod, on each side.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::conditions::{CONFORMS, SCHEDULED};
use crate::engine::Described;
use crate::object::json::{Lazy, Packed, Text};
use crate::object::{Document, Key, Meta};
use crate::placement::{Reason, is_daemon_set};
use crate::translate::keys;
use crate::translate::pod::{Referent, TokenSource, references, token_sources};

/// What both sides keep.
#[derive(Debug)]
pub struct Pod {
    pub meta: Meta,
    /// Empty while the pod is unbound.
    pub node: Box<str>,
    pub started: bool,
    /// Succeeded or Failed.
    pub finished: bool,
    pub running: bool,
    /// The parts of the spec that can change, or that placement reads.
    pub outline: Packed,
    pub status: Packed,
}

#[derive(Debug)]
pub struct HostPod(pub Pod);

#[derive(Debug)]
pub struct TenantPod {
    pub pod: Pod,
    /// Kept only until the pod starts: after that no host pod is ever made from it.
    pub spec: Option<Packed>,
    pub account: Box<str>,
    pub tokens: Box<[TokenSource]>,
    /// The reason, while the pod's status says that the syncer holds it.
    pub held: Option<Reason>,
    /// Whether its status says that it cannot be scheduled, for whatever reason.
    pub stuck: bool,
    /// Since when its status has said that it breaks the placement.
    pub drifted: Option<Timestamp>,
    uses: Box<[(Referent, Box<str>)]>,
}

/// A pod with its packed parts opened.
pub struct PodView<'a> {
    pub pod: &'a Pod,
    pub spec: Lazy<'a>,
    pub status: Lazy<'a>,
}

impl<'a> PodView<'a> {
    pub fn new(pod: &'a Pod) -> Self {
        Self { pod, spec: pod.outline.unpack_later(), status: pod.status.unpack_later() }
    }

    /// Whether the spec has changed since the status last followed it.
    pub fn has_unseen_spec(&self) -> bool {
        let generation = self.pod.meta.generation;
        generation > 1 && generation > self.status["observedGeneration"].as_i64().unwrap_or(1)
    }
}

impl Pod {
    pub fn node_key(&self) -> Option<Key> {
        (!self.node.is_empty()).then(|| Key::cluster(&self.node))
    }
}

impl HostPod {
    pub fn is_daemon(&self) -> bool {
        self.0.meta.annotations.get(keys::OWNER_SET_KIND) == Some("DaemonSet")
    }
}

impl TenantPod {
    pub fn is_daemon(&self) -> bool {
        self.pod.meta.owners.iter().any(|owner| is_daemon_set(&owner.api_version, &owner.kind))
    }

    /// The virtual objects of one kind that the pod refers to.
    pub fn uses(&self, referent: Referent) -> impl Iterator<Item = Key> {
        let used = self.uses.iter().filter(move |used| used.0 == referent);
        used.map(|used| Key::new(self.pod.meta.namespace(), &used.1))
    }
}

/// A struct of JSON fields that are read without being parsed, and written only where present.
macro_rules! raw_fields {
    ($name:ident { $($field:ident),* $(; $($list:ident),*)? }) => {
        #[derive(Deserialize, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct $name<'a> {
            $(#[serde(borrow, skip_serializing_if = "Option::is_none")] $field: Option<&'a RawValue>,)*
            $($(#[serde(borrow, default, skip_serializing_if = "Vec::is_empty")] $list: Vec<Container<'a>>,)*)?
        }
    };
}

raw_fields!(Container { name, image, resources });
raw_fields!(Outline {
    node_name, node_selector, affinity, tolerations, scheduler_name, scheduling_gates, runtime_class_name,
    resources, overhead, resource_claims, readiness_gates, active_deadline_seconds, ephemeral_containers;
    containers, init_containers
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress<'a> {
    #[serde(borrow, default)]
    phase: Text<'a>,
    start_time: Option<serde::de::IgnoredAny>,
    #[serde(borrow, default)]
    conditions: Vec<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    #[serde(borrow)]
    status: Text<'a>,
    #[serde(borrow)]
    reason: Text<'a>,
    #[serde(borrow)]
    last_transition_time: Option<Text<'a>>,
}

impl Pod {
    fn read(object: Document<'_>) -> serde_json::Result<(Self, Vec<Condition<'_>>)> {
        let (spec, status) = (object.field("spec"), object.field("status"));
        let outline: Outline = serde_json::from_str(spec)?;
        let Progress { phase, start_time, conditions } = serde_json::from_str(status)?;
        let started = start_time.is_some() || !matches!(&*phase.0, "" | "Pending");
        let pack = if started { Packed::new } else { Packed::brief };
        let pod = Self {
            meta: object.meta,
            node: outline
                .node_name
                .map(|name| serde_json::from_str(name.get()))
                .transpose()?
                .unwrap_or_default(),
            started,
            finished: matches!(&*phase.0, "Succeeded" | "Failed"),
            outline: pack(&serde_json::to_string(&outline)?),
            running: phase.0 == "Running",
            status: pack(status),
        };
        Ok((pod, conditions))
    }
}

impl Described for HostPod {
    fn describe(object: Document) -> serde_json::Result<Self> {
        Pod::read(object).map(|(pod, _)| Self(pod))
    }

    fn meta(&self) -> &Meta {
        &self.0.meta
    }
}

/// A pod's account, tokens and the objects that it uses.
type Needs = (Box<str>, Box<[TokenSource]>, Box<[(Referent, Box<str>)]>);

fn needs_in(spec: &str) -> serde_json::Result<Needs> {
    let (mut spec, mut uses) = (references::parts_with_names(spec)?, Vec::new());
    references::each(&mut spec, &mut |referent, name| uses.push((referent, Box::from(name.as_str()))));
    uses.sort();
    uses.dedup();
    Ok((spec["serviceAccountName"].as_str().unwrap_or("default").into(), token_sources(&spec), uses.into()))
}

impl TenantPod {
    fn read(object: Document, (account, tokens, uses): Needs) -> serde_json::Result<Self> {
        let spec = object.field("spec");
        let (pod, conditions) = Pod::read(object)?;
        let failed = |kind| conditions.iter().find(|found| found.kind.0 == kind && found.status.0 == "False");
        let since = |condition: &Condition| condition.last_transition_time.as_ref()?.0.parse().ok();
        Ok(Self {
            spec: (!pod.started).then(|| Packed::new(spec)),
            account,
            tokens,
            held: failed(SCHEDULED)
                .and_then(|found| found.reason.0.parse().ok().filter(|it| Reason::holds_a_pod(*it))),
            stuck: failed(SCHEDULED).is_some(),
            drifted: failed(CONFORMS).and_then(since),
            uses,
            pod,
        })
    }
}

impl Described for TenantPod {
    fn describe(object: Document) -> serde_json::Result<Self> {
        let needs = needs_in(object.field("spec"))?;
        Self::read(object, needs)
    }

    fn describe_next(&self, object: Document) -> serde_json::Result<Self> {
        let (old, new) = (&self.pod.meta, &object.meta);
        // Older servers count no generations. There, only an ephemeral container can add to the needs.
        let may_differ = (&old.uid, old.generation) != (&new.uid, new.generation)
            || object.field("spec").contains("ephemeralContainers");
        match may_differ {
            true => Self::describe(object),
            false => Self::read(object, (self.account.clone(), self.tokens.clone(), self.uses.clone())),
        }
    }

    fn meta(&self) -> &Meta {
        &self.pod.meta
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::Record;

    #[test]
    fn what_a_pod_uses_follows_each_change_that_can_add_to_it() {
        let pod = |uid: &str, generation: i64, list: &str, secret: &str| {
            let spec = json!({list: [{"name": "app", "envFrom": [{"secretRef": {"name": secret}}]}]});
            json!({"metadata": {"name": "web", "uid": uid, "generation": generation}, "spec": spec})
                .to_string()
        };
        let first = TenantPod::decode(&pod("a", 0, "containers", "old")).unwrap();
        for (next, used) in [
            // No server allows this one, so it is not looked for.
            (pod("a", 0, "containers", "new"), "old"),
            (pod("b", 0, "containers", "new"), "new"),
            (pod("a", 2, "containers", "new"), "new"),
            (pod("a", 0, "ephemeralContainers", "new"), "new"),
        ] {
            let renewed = first.renew(serde_json::from_str(&next).unwrap()).unwrap();
            assert_eq!(Vec::from_iter(renewed.uses(Referent::Secret)), [Key::cluster(used)], "{next}");
        }
    }
}
