//! Custom resources, against real API servers. With `CRD_DIR`, against the projects' own CRDs too.

mod any_kind;
mod machines;

use std::sync::{Arc, LazyLock};

use harness::{Host, Tenant, json, kubevirt};

/// CRDs come and stay, so these tests share a host of their own.
pub fn host() -> Arc<Host> {
    static HOST: LazyLock<Arc<Host>> = LazyLock::new(|| {
        let host = Host::private();
        kubevirt::install(&host.api);
        host.api.create(harness::kube_ovn::SUBNET_CRD);
        host
    });
    HOST.clone()
}

/// A tenant with this `vcluster.yaml` and KubeVirt's rights, whose syncer is not started.
pub fn tenant(config: &str, flags: &[&str]) -> Tenant {
    let roles = ["syncer-definitions", "syncer-kubevirt", "syncer-subnets"];
    let t =
        roles.into_iter().fold(Tenant::builder().host(&host()).fresh(), |it, role| it.grant(role)).build();
    let config = format!("--config={}", t.file("vcluster.yaml", config));
    t.set_flags(&[&[config.as_str()], flags].concat());
    t
}

/// Gives the syncer all rights on these groups.
fn grant(t: &Tenant, groups: &[&str]) {
    let (version, role) = ("rbac.authorization.k8s.io/v1", json!({"name": format!("custom-{}", t.name)}));
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["create", "delete", "get", "list", "patch", "watch"]}]);
    t.host.create(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": role, "rules": rules}));
    t.host.create(json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": role,
        "roleRef": {"kind": "ClusterRole", "name": role["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": format!("vc-{}", t.name), "namespace": t.namespace}],
    }));
}
