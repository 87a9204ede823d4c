//! Stand-ins for the CRDs of other projects, and for KubeVirt's controller.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Api, items, merged, name, text, uid};

pub const KINDS: [&str; 3] = ["VirtualMachine", "VirtualMachineInstance", "VirtualMachineInstanceMigration"];

/// Installs a CRD that takes anything, or `PLURAL.GROUP.yaml` from the folder in `CRD_DIR` if that has it.
pub fn define(host: &Api, group: &str, kind: &str, scope: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let file = std::env::var("CRD_DIR").map(|folder| format!("{folder}/{plural}.{group}.yaml"));
    let real = file.ok().and_then(|file| std::fs::read_to_string(file).ok());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let subresources = if kind == "VirtualMachineInstance" { json!({}) } else { json!({"status": {}}) };
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources});
    let own = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    });
    host.apply(real.map_or(own, |real| crate::yaml(&real)));
    crate::eventually("the kind to be served", || {
        host.request("GET", &host.path(&plural, "")).send().is_ok()
    });
}

pub fn install(host: &Api) {
    KINDS.iter().for_each(|kind| define(host, "kubevirt.io", kind, "Namespaced"));
}

/// The smallest machine that KubeVirt's CRD takes. The overlay applies to its template.
pub fn machine(name: &str, overlay: impl crate::objects::Manifest) -> Value {
    let template = merged(json!({"spec": {"domain": {"devices": {}}}}), overlay);
    let spec = json!({"runStrategy": "Always", "template": template});
    json!({"apiVersion": "kubevirt.io/v1", "kind": KINDS[0], "metadata": {"name": name}, "spec": spec})
}

fn owned_by(owner: &Value, own_name: &str, from: &Value) -> Value {
    let reference = json!({
        "apiVersion": "kubevirt.io/v1", "kind": owner["kind"], "name": name(owner), "uid": uid(owner), "controller": true,
    });
    json!({"name": own_name, "labels": from["labels"], "annotations": from["annotations"], "ownerReferences": [reference]})
}

/// The instance that KubeVirt would start for a machine on the host.
pub fn instance(machine: &Value) -> Value {
    let template = &machine["spec"]["template"];
    let metadata = owned_by(machine, name(machine), &template["metadata"]);
    json!({"apiVersion": "kubevirt.io/v1", "kind": KINDS[1], "metadata": metadata, "spec": template["spec"]})
}

/// The pod that KubeVirt would render for an instance: its own selectors win, and it adds to each required term.
pub fn launcher(instance: &Value, pod_name: &str) -> Value {
    let mut spec = json!({"containers": [{"name": "compute", "image": "launcher:1"}]});
    for field in
        ["nodeSelector", "affinity", "tolerations", "schedulerName", "dnsPolicy", "dnsConfig", "hostname"]
    {
        spec[field] = instance["spec"][field].clone();
    }
    if instance["spec"]["domain"]["cpu"]["dedicatedCpuPlacement"] == true {
        spec["nodeSelector"]["kubevirt.io/cpumanager"] = "true".into();
    }
    let required = &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let mut terms = items(&required["nodeSelectorTerms"]).to_vec();
    terms.resize(terms.len().max(1), json!({}));
    for term in &mut terms {
        let own = json!({"key": "node-labeller.kubevirt.io/obsolete-host-model", "operator": "DoesNotExist"});
        term["matchExpressions"] = items(&term["matchExpressions"]).iter().cloned().chain([own]).collect();
    }
    *required = json!({"nodeSelectorTerms": terms});
    let mut metadata = owned_by(instance, pod_name, &instance["metadata"]);
    metadata["labels"]["vmi.kubevirt.io/id"] = name(instance).into();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Starts, stops and migrates the machines of one host namespace, until it is dropped.
pub struct Controller(#[expect(dead_code, reason = "the thread ends with it")] Arc<()>);

impl Controller {
    pub fn start(host: &Api) -> Self {
        let (host, alive) = (host.clone(), Arc::new(()));
        let watched = Arc::downgrade(&alive);
        std::thread::spawn(move || {
            while watched.strong_count() > 0 {
                reconcile(&host);
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        Self(alive)
    }
}

/// Every write may lose a race, and is then made in the next round.
fn reconcile(host: &Api) {
    // Listed first, so that no migration gets a pod from an instance that is older than itself.
    let migrations = host.list("virtualmachineinstancemigrations");
    let (instances, pods) = (host.list("virtualmachineinstances"), host.list("pods"));
    for machine in host.list("virtualmachines") {
        let running = instances.iter().find(|it| name(it) == name(&machine));
        let wanted = instance(&machine);
        match (machine["spec"]["runStrategy"] == "Always", running) {
            (true, None) => drop(host.try_create(&wanted)),
            (false, Some(it)) => {
                drop(host.request("DELETE", &host.path("virtualmachineinstances", name(it))).send())
            }
            // As with `vmRolloutStrategy: LiveUpdate`.
            (true, Some(it)) => {
                let live = ["nodeSelector", "affinity", "tolerations"].into_iter();
                let changed = live.filter(|field| it["spec"][field] != wanted["spec"][field]);
                let set = |field| json!({"op": "add", "path": format!("/spec/{field}"), "value": wanted["spec"][field]});
                let patch: Vec<_> = changed.map(set).collect();
                (!patch.is_empty())
                    .then(|| host.try_patch("virtualmachineinstances", name(it), json!(patch)));
            }
            (false, None) => {}
        }
        let shown =
            if running.is_some_and(|it| it["status"]["phase"] == "Running") { "Running" } else { "Stopped" };
        if machine["status"]["printableStatus"] != shown {
            host.try_patch(
                "virtualmachines/status",
                name(&machine),
                json!({"status": {"printableStatus": shown}}),
            );
        }
    }
    for it in &instances {
        let moves = migrations.iter().filter(|migration| migration["spec"]["vmiName"] == name(it)).count();
        let pod_name = format!("virt-launcher-{}-{moves}", uid(it));
        match pods.iter().find(|pod| name(pod) == pod_name).map(|pod| text(&pod["spec"]["nodeName"])) {
            None => drop(host.try_create(launcher(it, &pod_name))),
            Some(node) if !node.is_empty() && it["status"]["nodeName"] != node => {
                host.try_patch(
                    "virtualmachineinstances",
                    name(it),
                    json!({"status": {"phase": "Running", "nodeName": node}}),
                );
            }
            Some(_) => {}
        }
    }
}
