//! Every Pending pod says why, and goes ahead by itself.

use std::time::Duration;

use harness::webhook::Webhook;
use harness::{Tenant, condition, json, pod, text, uid, within};

use super::{BLUE, names_in, warnings};

/// The promise is 20 s; the rest is for a machine that runs several clusters at once.
#[track_caller]
fn goes_ahead(t: &Tenant, name: &str) {
    within(Duration::from_secs(30), "the pod to go ahead", || {
        t.virt.get("pods", name)["status"]["phase"] == "Running"
    });
    assert_eq!(condition(&t.virt.get("pods", name), "PodScheduled")["status"], "True");
}

#[test]
fn the_hosts_quota_admission_and_scheduler_are_quoted() {
    let t = Tenant::start(&[]);
    t.host.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}");
    t.host.wait("resourcequotas", "none", |quota| quota["status"]["used"].is_object());
    t.virt.create(pod("web", json!({"spec": {"nodeSelector": {"pool": t.name}}})));
    let held = t.held("web", "exceeded quota");
    assert!(text(&held["message"]).contains("pods \"web\""), "{held}");

    let policy = Webhook::start(&t, |_| Err("no owner\u{1b}[2J\nlabel".into()));
    t.host.delete("resourcequotas", "none");
    let held = t.held("web", "no owner");
    assert!(!text(&held["message"]).contains(char::is_control) && !t.log().contains('\u{1b}'));
    drop(policy);
    t.held("web", "didn't match Pod's node affinity/selector");
    t.add_node("a", "");
    goes_ahead(&t, "web");
    assert_eq!(warnings(&t, "web", "HostRefused").len(), 1);
}

#[test]
fn a_pod_that_no_scheduler_looks_at_names_its_scheduler() {
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("web", "spec: {schedulerName: volcano}"));
    assert!(text(&t.held("web", "NotScheduled")["message"]).contains("volcano"));
    let host = t.host_pod("web");
    let binding = json!({"metadata": {"name": harness::name(&host)}, "target": {"name": "blue-1"}});
    t.host.post("pods/binding", harness::name(&host), binding).ok();
    goes_ahead(&t, "web");
}

#[test]
fn a_foreign_pod_on_the_name_is_left_alone() {
    let t = Tenant::start(&[BLUE]);
    let name = format!("web-x-default-x-{}", t.name);
    let foreign = t.host.create(pod(&name, "spec: {nodeName: green-1}"));
    t.virt.create(pod("web", ""));
    t.held("web", "NameTaken");
    t.virt.delete("pods", "web");
    t.virt.create(pod("web", ""));
    t.held("web", "NameTaken");
    assert_eq!(uid(&t.host.get("pods", &name)), uid(&foreign));
    t.host.delete("pods", &name);
    goes_ahead(&t, "web");
}

#[test]
fn a_field_that_could_name_a_host_object_holds_the_pod_until_the_operator_allows_it() {
    if harness::plane::lacks("resourceClaims", 34) {
        return;
    }
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("gpu", "spec: {resourceClaims: [{name: gpu, resourceClaimName: shared}]}"));
    t.held("gpu", "--allow-pod-field=resourceClaims");
    assert!(t.twins("pods").is_empty());
    t.restart(&[BLUE, "--allow-pod-field=resourceClaims"]);
    assert_eq!(names_in(&t.host_pod("gpu")["spec"]["resourceClaims"]), ["gpu"]);
}

#[test]
fn pod_security_holds_pods_and_ephemeral_containers_by_rule() {
    let t = Tenant::start(&[BLUE, "--enforce-pod-security-standard=baseline"]);
    t.virt.create(pod("escape", "spec: {hostPID: true}"));
    assert!(text(&t.held("escape", "PodSecurity")["message"]).contains("hostPID"));
    t.virt.create(pod("web", ""));
    t.running("web");
    let debuggers = "spec: {ephemeralContainers: [{name: root, image: 'sh:1', securityContext: {privileged: true}}, {name: plain, image: 'sh:1'}]}";
    t.virt.strategic("pods/ephemeralcontainers", "web", debuggers);
    t.virt.wait("pods", "web", |pod| {
        condition(pod, "vcluster.loft.sh/Synced")["message"].to_string().contains("privileged")
    });
    assert_eq!(names_in(&t.host_pod("web")["spec"]["ephemeralContainers"]), ["plain"]);
    assert_eq!(t.twins("pods").len(), 1);
}

#[test]
fn a_pod_waits_for_dns_and_the_front_only_while_it_needs_them() {
    let t = Tenant::builder().flags(&[BLUE]).without_dns().start();
    t.virt.create(pod(
        "web",
        "spec: {dnsConfig: {options: [{name: timeout, value: '1'}], searches: [corp.example]}}",
    ));
    t.virt.create(pod("resolver", "spec: {dnsPolicy: Default}"));
    t.running("resolver");
    t.held("web", "DnsNotReady");

    let front = t.host.get("services", &t.name);
    t.restart(&[BLUE, "--service-name=later"]);
    t.virt.create("{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {selector: {a: b}, ports: [{port: 53}]}}");
    t.held("web", "FrontNotFound");
    t.host.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "later"}, "spec": {"ports": front["spec"]["ports"]}}));
    goes_ahead(&t, "web");
    let dns = json!({
        "nameservers": [t.twin("services", "kube-system/kube-dns")["spec"]["clusterIP"]],
        "searches": ["default.svc.cluster.local", "svc.cluster.local", "cluster.local", "corp.example"],
        "options": [{"name": "ndots", "value": "5"}, {"name": "timeout", "value": "1"}],
    });
    assert_eq!(t.host_pod("web")["spec"]["dnsConfig"], dns);
}

#[test]
fn a_pod_waits_for_its_own_configuration_and_claims() {
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("first", ""));
    t.running("first");
    t.host.create(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {configmaps: '0'}}}",
    );
    t.host.wait("resourcequotas", "full", |quota| quota["status"]["used"].is_object());
    t.virt.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}");
    t.virt.create(pod("web", "spec: {volumes: [{name: a, configMap: {name: settings, optional: true}}]}"));

    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}";
    t.virt.create(
        format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: db-tmp}}, {claim}}}")
            .as_str(),
    );
    let volumes =
        format!("spec: {{volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{{claim}}}}}}}]}}");
    t.virt.create(pod("db", volumes.as_str()));
    t.held("web", "ConfigMap default/settings has not reached the host");
    t.held("db", "PersistentVolumeClaim default/db-tmp was not made for this pod");
    assert_eq!(t.twins("pods").len(), 1);

    t.host.delete("resourcequotas", "full");
    goes_ahead(&t, "web");
}

#[test]
fn without_the_right_to_mirror_classes_or_accounts_pods_run_without_them() {
    let flags = [BLUE, "--sync=priorityclasses,serviceaccounts"];
    let t = Tenant::builder().flags(&flags).withhold("priorityclasses").withhold("serviceaccounts").start();
    t.virt.create(pod("kube-system/dns", "spec: {priorityClassName: system-cluster-critical}"));
    t.running("kube-system/dns");
    assert_eq!(
        t.host_pod("kube-system/dns")["spec"]["serviceAccountName"],
        format!("vc-workload-{}", t.name)
    );
}

#[test]
fn a_binding_that_the_virtual_cluster_refuses_is_reported() {
    if harness::plane::lacks("ValidatingAdmissionPolicy", 30) {
        return;
    }
    let t = Tenant::start(&[BLUE]);
    t.virt.create(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]}
  validations: [{expression: 'false', message: bindings are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}",
    );
    let binding = json!({"metadata": {"name": "none"}, "target": {"name": "a"}});
    harness::eventually("the policy to hold", || {
        t.virt.post("pods/binding", "none", &binding).message().contains("frozen")
    });
    t.virt.create(pod("web", ""));
    t.held("web", "bindings are frozen");
    t.virt.delete("validatingadmissionpolicybindings", "frozen");
    goes_ahead(&t, "web");
}
