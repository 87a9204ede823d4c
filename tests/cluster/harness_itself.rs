//! What the other tests take on trust. No syncer runs here.

use harness::{Tenant, condition, deployment, eventually, items, json, pod, uid};

#[test]
fn simulated_kubelets_take_a_pod_through_its_life() {
    let t = Tenant::builder().build();
    t.host.create(pod(
        "web",
        "
        metadata:
          finalizers: [test/keep]
          annotations: {kubelet.test/state: pending, vcluster.loft.sh/object-uid: life}
        spec:
          readinessGates: [{conditionType: test/gate}]
          initContainers: [{name: init, image: 'init:1'}]
          containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 10m}}}]",
    ));
    let wait = |test: &dyn Fn(&harness::Value) -> bool| t.host.wait("pods", "web", test);
    let pending = wait(&|pod| pod["status"]["startTime"].is_string());
    assert_eq!(pending["status"]["phase"], "Pending");
    assert_eq!(t.cluster.kubelets.starts("life"), 0);

    t.host.patch("pods", "web", "metadata: {annotations: {kubelet.test/state: null}}");
    let running = wait(&|pod| pod["status"]["phase"] == "Running");
    assert_eq!(condition(&running, "Ready")["reason"], "ReadinessGatesNotReady");
    t.host.strategic("pods/status", "web", "status: {conditions: [{type: test/gate, status: 'True'}]}");
    wait(&|pod| condition(pod, "Ready")["status"] == "True");

    if !harness::plane::lacks("a resize", 33) {
        t.host.strategic(
            "pods/resize",
            "web",
            "spec: {containers: [{name: app, resources: {requests: {cpu: 20m}}}]}",
        );
        wait(&|pod| pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == "20m");
    }
    t.host.patch(
        "pods/ephemeralcontainers",
        "web",
        "spec: {ephemeralContainers: [{name: debug, image: 'sh:1'}]}",
    );
    wait(&|pod| pod["status"]["ephemeralContainerStatuses"][0]["state"]["running"].is_object());

    t.host.delete("pods", "web");
    let ended = wait(&|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    assert_eq!(ended["status"]["phase"], "Succeeded");
    assert_eq!(t.cluster.kubelets.starts("life"), 1);
    t.host.patch("pods", "web", "metadata: {finalizers: null}");
    t.host.wait_gone("pods", "web");
}

#[test]
fn a_private_node_takes_only_its_tenants_pods() {
    let t = Tenant::builder().build();
    let node = t.add_node("a", "");
    let wants_it = pod("web", json!({"spec": {"nodeSelector": {"pool": t.name}}}));
    let stranger = t.host.create_namespace(&format!("{}-stranger", t.namespace));
    stranger.create(&wants_it);
    t.host.create(&wants_it);
    t.host.wait("pods", "web", |pod| pod["spec"]["nodeName"] == node.as_str());
    stranger.wait("pods", "web", |pod| condition(pod, "PodScheduled").to_string().contains("another test"));
    stranger.delete("pods", "web");
}

#[test]
fn the_syncer_has_only_the_documented_rights_and_its_calls_are_recorded() {
    let t = Tenant::builder().withhold("delete pods").build();
    let code = |method, kind, name| t.account.request(method, &t.host.path(kind, name)).send().code;
    let audit = t.audit();
    assert_eq!(
        [code("GET", "pods", ""), code("GET", "nodes", ""), code("DELETE", "pods", "x")],
        [200, 403, 403]
    );
    assert_eq!(code("GET", "secrets", "kube-system/"), 403);
    t.set_flags(&["--sync=ingresses,nodes"]);
    t.withhold(&[]);
    assert_eq!([code("GET", "nodes", ""), code("DELETE", "pods", "x")], [200, 404]);
    t.admin.create(pod("web", ""));
    eventually("three writes in the audit logs", || {
        let writes: Vec<_> =
            audit.writes().into_iter().map(|call| (call.server, call.name, call.code)).collect();
        let expected = [("host", "x".into(), 403), ("host", "x".into(), 404), ("virtual", "web".into(), 201)];
        if writes == expected { Ok(()) } else { Err(writes) }
    });
}

#[test]
fn a_snapshot_undoes_all_that_a_tenant_did() {
    let t = Tenant::builder().build();
    let service = t.virt.get("services", "kubernetes");
    let mut snapshot = t.plane.snapshot();
    t.virt.create_namespace("shop");
    t.virt.create(deployment("web", 3, "metadata: {finalizers: [test/keep]}"));
    t.virt.patch("namespaces", "default", "metadata: {labels: {used: 'yes'}}");
    t.virt.delete("services", "kubernetes");
    eventually("the Deployment's pods", || t.virt.list("pods").len() == 3);

    t.plane.reset(&mut snapshot);
    assert_eq!(t.virt.names("pods"), [""; 0]);
    assert!(t.virt.find("namespaces", "shop").is_none());
    assert!(t.virt.get("namespaces", "default")["metadata"]["labels"]["used"].is_null());
    assert_eq!(uid(&t.virt.get("services", "kubernetes")), uid(&service));

    t.virt.create_namespace("shop");
    t.virt.create(deployment("web", 2, ""));
    eventually("the controllers to carry on", || t.virt.list("pods").len() == 2);
    assert!(t.virt.list("pods").iter().all(|pod| items(&pod["metadata"]["finalizers"]).is_empty()));
}
