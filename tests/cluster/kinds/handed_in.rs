//! What the operator hands in, between real API servers.

use harness::{Tenant, Value, eventually, json, merged, pod, text, uid, yaml};

use super::{claim, event_saying, object, service};

const EXAMPLE: &str = include_str!("../../../docs/examples/handed-in.yaml");

fn configure(t: &Tenant, config: &str) {
    t.set_flags(&[&format!("--config={}", t.file("vcluster.yaml", config))]);
}

fn class(api_version: &str, kind: &str, name: &str, rest: &str) -> Value {
    merged(object(kind, name, rest), json!({"apiVersion": api_version}))
}

#[test]
fn the_example_works_with_just_the_rights_that_the_chart_gives() {
    let t = Tenant::builder().grant("syncer-hoststorageclasses").build();
    let name = format!("platform-{}", t.name);
    let (platform, example) =
        (t.host.create_namespace(&name), EXAMPLE.replace("platform/", &format!("{name}/")));
    let (config, role) = crate::chart::config_and_role_in(&example, &name);
    configure(&t, &config);
    platform.create(object("Secret", "registry", "stringData: {token: one}"));
    let postgres = platform.create(service("postgres", "{}"));
    let refused = t.run("check", &[]).stdout;
    assert!(refused.contains("may not get, list, watch secrets named registry"), "{refused}");
    platform.create(&role);
    let account = format!("--serviceaccount={}:vc-{}", t.namespace, t.name);
    platform.kubectl(&["create", "rolebinding", "reads", "--role", harness::name(&role), &account]).ok();
    eventually("the role to count", || {
        t.account.request("GET", &platform.path("secrets", "registry")).send().code == 200
    });
    let allowed = "{provisioner: a.test, metadata: {labels: {tenants: allowed}}}";
    t.host.create(class("storage.k8s.io/v1", "StorageClass", &t.name, allowed));
    let checked = t.run("check", &[]).stdout;
    assert!(checked.contains("registry gives the tenant default/pull-secret"), "{checked}");
    assert!(!checked.contains("FAIL  rights") && !checked.contains("FAIL  handed"), "{checked}");
    t.resume();

    let first = t.virt.wait("secrets", "pull-secret", |copy| copy["data"]["token"] == "b25l");
    t.virt.create(pod("web", "spec: {volumes: [{name: a, secret: {secretName: pull-secret}}]}"));
    t.running("web");
    t.virt.patch("secrets", "pull-secret", "{immutable: true, stringData: {token: mine}}");
    t.virt.wait("secrets", "pull-secret", |copy| uid(copy) != uid(&first) && copy["data"] == first["data"]);
    platform.patch("secrets", "registry", "stringData: {token: two}");
    t.wait_twin("secrets", "pull-secret", |copy| copy["data"]["token"] == "dHdv");

    let data = t.virt.ns("data");
    eventually("a slice for DNS to answer from", || {
        let slices = data.select("endpointslices", "kubernetes.io/service-name=postgres");
        slices.iter().any(|slice| slice["endpoints"][0]["addresses"][0] == postgres["spec"]["clusterIP"])
    });
    t.virt.create(service("web", "spec: {type: NodePort}"));
    let selector = t.twin("services", "web")["spec"]["selector"].take();
    t.host.wait("services", "storefront", |replica| replica["spec"]["selector"] == selector);

    t.virt.wait("storageclasses", &t.name, |_| true);
    t.virt.create(class("storage.k8s.io/v1", "StorageClass", "mine", allowed));
    t.virt.create(claim("held", "spec: {storageClassName: mine}"));
    event_saying(&t, "held", "StorageClass mine is not one of the host's");
    t.virt.wait("resourcequotas", "trial/small", |_| true);
    t.assert_restart_is_silent();

    platform.delete("services", "postgres");
    data.wait_gone("endpoints", "postgres");
    t.host.delete("storageclasses", &t.name);
}

#[test]
fn a_pod_runs_with_the_hosts_priority_and_runtime_class() {
    let t = Tenant::builder().grant("syncer-hostpriorityclasses").grant("syncer-runtimeclasses").build();
    let chosen = json!({"enabled": true, "selector": {"matchLabels": {"for": t.name}}});
    configure(
        &t,
        &json!({"sync": {"fromHost": {"priorityClasses": chosen, "runtimeClasses": chosen}}}).to_string(),
    );
    let labelled =
        |rest: &str| merged(yaml(rest), json!({"metadata": {"labels": {"for": t.name}}})).to_string();
    t.host.create(class("scheduling.k8s.io/v1", "PriorityClass", &t.name, &labelled("value: 7")));
    let runtime = labelled("{handler: runc, overhead: {podFixed: {cpu: 1m}}}");
    t.host.create(class("node.k8s.io/v1", "RuntimeClass", &t.name, &runtime));
    t.virt.create(class("node.k8s.io/v1", "RuntimeClass", "mine", &runtime));
    t.resume();
    let admitted = |name: &str, spec: Value| {
        eventually("admission to know the class", || {
            t.virt.try_create(pod(name, json!({"spec": spec}))).code == 201
        });
    };
    admitted("web", json!({"priorityClassName": t.name, "runtimeClassName": t.name}));
    let spec = t.host_pod("web")["spec"].take();
    assert_eq!((&spec["priority"], text(&spec["runtimeClassName"])), (&json!(7), &*t.name));
    admitted("other", json!({"runtimeClassName": "mine"}));
    t.held("other", "ClassNotAllowed");
    t.assert_restart_is_silent();
}

#[test]
fn manifests_bring_a_crd_with_its_objects_and_take_them_away_again() {
    const WIDGET: &str = "{apiVersion: handed.test/v1, kind: Widget, metadata: {name: one}, mode: 0644}";
    const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
      metadata: {name: widgets.handed.test, namespace: ignored},
      spec: {group: handed.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1,
        served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
    let t = Tenant::builder().build();
    let start = |objects: &[&str]| {
        configure(
            &t,
            &json!({"experimental": {"deploy": {"vcluster": {"manifests": objects.join("\n---\n")}}}})
                .to_string(),
        );
        t.resume();
    };
    start(&[WIDGET, CRD]);
    t.virt.wait("widgets", "one", |widget| widget["mode"] == 0o644);
    t.virt.wait("configmaps", "kube-system/syncer-manifests", |record| record.to_string().contains("Widget"));
    let crd = t.virt.get("customresourcedefinitions", "widgets.handed.test");
    t.stop();
    start(&[&CRD.replace(", namespace: ignored", "")]);
    t.virt.wait_gone("widgets", "one");
    t.assert_restart_is_silent();
    assert_eq!(uid(&t.virt.get("customresourcedefinitions", "widgets.handed.test")), uid(&crd));
    t.stop();
    start(&[]);
    t.virt.wait_gone("customresourcedefinitions", "widgets.handed.test");
}
