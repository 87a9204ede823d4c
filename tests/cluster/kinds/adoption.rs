use harness::host::spare_cluster_ip;
use harness::{Tenant, Value, json, merged, name, uid};

use super::{claim, host_name, object, service};

/// The host object that vCluster 0.18 makes for a virtual one.
fn as_vcluster_left_it(t: &Tenant, manifest: Value, tenant: &Value) -> Value {
    let front = t.host.get("services", &t.name);
    let metadata = json!({
        "name": host_name(t, name(tenant)),
        "labels": {"vcluster.loft.sh/managed-by": t.name, "vcluster.loft.sh/namespace": "default"},
        "annotations": {
            "vcluster.loft.sh/object-name": name(tenant),
            "vcluster.loft.sh/object-namespace": "default",
            "vcluster.loft.sh/object-uid": uid(tenant),
        },
        "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": t.name, "uid": uid(&front), "controller": false}],
    });
    let mut host = merged(manifest, json!({"metadata": metadata}));
    if host["kind"] == "Service" {
        host["spec"]["selector"] = merged(
            metadata["labels"].clone(),
            json!({format!("vcluster.loft.sh/label-{}-x-a172cedcae", t.name): "web"}),
        );
    }
    host
}

#[test]
fn vclusters_objects_are_adopted_as_they_are() {
    let t = Tenant::builder().flags(&["--sync-all-configmaps", "--sync-all-secrets"]).build();
    let manifests = [
        ("configmaps", object("ConfigMap", "settings", "data: {mode: live}")),
        ("secrets", object("Secret", "login", "data: {user: ZXhhbXBsZQ==}")),
        ("services", service("web", &format!("spec: {{clusterIP: {}}}", spare_cluster_ip()))),
        ("persistentvolumeclaims", claim("data", "")),
    ];
    let [unchanged @ .., (claims, _, old_claim)] = manifests.map(|(kind, manifest)| {
        let tenant = t.virt.create(&manifest);
        let host = t.host.create(as_vcluster_left_it(&t, manifest, &tenant));
        (kind, tenant, host)
    });
    t.resume();
    let adopted = t.wait_twin(claims, "data", |claim| claim["metadata"]["ownerReferences"].is_null());
    assert_eq!(uid(&adopted), uid(&old_claim));
    t.virt.wait(claims, "data", |claim| {
        claim["metadata"]["finalizers"].to_string().contains("vcluster.loft.sh/host-claim")
    });
    t.virt.delete(claims, "data");
    t.wait_no_twin(claims, "data");
    t.assert_restart_is_silent();
    for (kind, tenant, host) in unchanged {
        assert_eq!(t.virt.get(kind, name(&tenant)), tenant);
        assert_eq!(t.host.get(kind, name(&host)), host);
    }
}
