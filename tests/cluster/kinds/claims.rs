use harness::{Tenant, Value, eventually, json, merged, name, pod, text, uid};

use super::{claim, event_saying, object};

const CLAIMS: &str = "persistentvolumeclaims";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// A StorageClass named after the tenant, whose volumes the test provisions.
fn storage_class(t: &Tenant, mode: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": t.name},
        "provisioner": "disks.test", "allowVolumeExpansion": true, "volumeBindingMode": mode,
    })
}

/// Makes a host volume of the tenant's class, and returns its name.
fn provision(t: &Tenant, suffix: &str, overlay: Value) -> String {
    let spec = json!({
        "storageClassName": t.name, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "disks.test", "volumeHandle": suffix},
    });
    let volume =
        merged(object("PersistentVolume", &format!("{}-{suffix}", t.name), ""), json!({"spec": spec}));
    name(&t.host.create(merged(volume, json!({"spec": overlay})))).to_owned()
}

fn in_phase(t: &Tenant, name: &str, phase: &str) -> Value {
    t.virt.wait(CLAIMS, name, |claim| claim["status"]["phase"] == phase)
}

#[test]
fn a_claim_is_bound_and_grows_through_the_host_with_no_cluster_rights() {
    let t = Tenant::start(&[]);
    t.host.create(storage_class(&t, "Immediate"));
    let volume = provision(&t, "data", json!({}));
    t.virt.create(claim("data", &format!("spec: {{storageClassName: {}}}", t.name)));
    assert_eq!(in_phase(&t, "data", "Bound")["spec"]["volumeName"], volume);
    let stand_in = t.virt.wait("persistentvolumes", &volume, |volume| volume["status"]["phase"] == "Bound");
    assert_eq!(
        (text(&stand_in["spec"]["claimRef"]["name"]), &stand_in["spec"]["csi"]),
        ("data", &Value::Null)
    );
    let host = t.twin(CLAIMS, "data");
    assert_eq!(host["metadata"]["ownerReferences"], Value::Null);

    eventually("admission to see the stand-in class", || {
        t.virt.try_patch(CLAIMS, "data", "spec: {resources: {requests: {storage: 2Gi}}}").code == 200
    });
    t.wait_twin(CLAIMS, "data", |copy| copy["spec"]["resources"]["requests"]["storage"] == "2Gi");
    t.host.patch("persistentvolumeclaims/status", name(&host), "status: {capacity: {storage: 2Gi}}");
    t.virt.wait(CLAIMS, "data", |claim| claim["status"]["capacity"]["storage"] == "2Gi");
    t.virt.wait("persistentvolumes", &volume, |volume| volume["spec"]["capacity"]["storage"] == "2Gi");
    t.assert_restart_is_silent();

    t.virt.delete(CLAIMS, "data");
    t.virt.wait_gone(CLAIMS, "data");
    assert_eq!(t.find_twin(CLAIMS, "data"), None);
    t.virt.wait_gone("persistentvolumes", &volume);
    t.virt.wait_gone("storageclasses", &t.name);

    let own = "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /}}";
    t.virt.create(object("PersistentVolume", "own", own));
    event_saying(&t, "own", "this volume is ignored");
}

#[test]
fn a_generic_ephemeral_volume_lives_as_long_as_its_pod() {
    let t = Tenant::start(&[]);
    provision(&t, "scratch", json!({}));
    let spec = merged(claim("", "")["spec"].clone(), json!({"storageClassName": t.name}));
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
    t.virt.create(pod("job", json!({"spec": {"volumes": [volume]}})));
    t.running("job");
    in_phase(&t, "job-scratch", "Bound");
    t.virt.delete("pods", "job");
    t.virt.wait_gone(CLAIMS, "job-scratch");
    t.wait_no_twin(CLAIMS, "job-scratch");
}

#[test]
fn the_virtual_scheduler_chooses_where_a_volume_is_made_within_the_fence() {
    let t =
        Tenant::builder().flags(&["--sync=nodes", "--enable-scheduler", "--node-selector=pool=blue"]).start();
    t.host.create(storage_class(&t, "WaitForFirstConsumer"));
    t.virt.wait("storageclasses", &t.name, |_| true);
    let of_class = format!("spec: {{storageClassName: {}}}", t.name);
    let chosen = |copy: &Value| copy["metadata"]["annotations"][SELECTED_NODE].as_str().map(str::to_owned);

    t.virt.create(merged(
        claim("outside", &of_class),
        json!({"metadata": {"annotations": {SELECTED_NODE: "green-1"}}}),
    ));
    event_saying(&t, "outside", "green-1 is not one that this cluster may use");
    assert_eq!(chosen(&t.twin(CLAIMS, "outside")), None);

    t.virt.create(merged(
        claim("retried", &of_class),
        json!({"metadata": {"annotations": {SELECTED_NODE: "blue-1"}}}),
    ));
    let retried = t.wait_twin(CLAIMS, "retried", |copy| chosen(copy).is_some());
    t.host.patch(CLAIMS, name(&retried), json!({"metadata": {"annotations": {SELECTED_NODE: null}}}));
    t.virt.wait(CLAIMS, "retried", |claim| chosen(claim).is_none());

    let keys = ["topology.kubernetes.io/zone", "kubernetes.io/hostname"];
    for (name, key) in ["zonal", "unreadable"].into_iter().zip(keys) {
        if name == "unreadable" {
            t.withhold(&["persistentvolumes"]);
        }
        t.virt.create(claim(name, &of_class));
        t.virt.create(pod(
            name,
            format!("spec: {{volumes: [{{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]}}"),
        ));
        let copy = t.wait_twin(CLAIMS, name, |copy| chosen(copy).is_some());
        let node = t.host.get("nodes", &chosen(&copy).unwrap());
        let affinity = |key: &str| {
            let test = json!({"key": key, "operator": "In", "values": [node["metadata"]["labels"][key]]});
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [test]}]}})
        };
        let reserved = json!({"namespace": t.namespace, "name": harness::name(&copy), "uid": uid(&copy)});
        let volume = provision(&t, name, json!({"claimRef": reserved, "nodeAffinity": affinity(keys[0])}));
        assert_eq!(t.running(name)["spec"]["nodeName"], harness::name(&node));
        assert_eq!(t.virt.get("persistentvolumes", &volume)["spec"]["nodeAffinity"], affinity(key));
    }
}
