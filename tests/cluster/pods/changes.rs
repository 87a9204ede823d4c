//! Changes to a pod that is on the host already, and what the host itself adds to it.

use harness::webhook::Webhook;
use harness::{Tenant, Value, condition, items, json, pod, uid};

use super::{BLUE, names_in};

const SIZED: &str = "spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 10m}}}]}";

fn count_key(pod: &Value, key: &str) -> usize {
    items(&pod["spec"]["tolerations"]).iter().filter(|toleration| toleration["key"] == key).count()
}

#[test]
fn every_kind_of_later_change_reaches_the_same_host_pod() {
    let t = Tenant::start(&[BLUE, "--enforce-toleration=spot:NoSchedule"]);
    t.virt.create(harness::merged(pod("web", SIZED), "metadata: {labels: {old: a}, annotations: {old: a}}"));
    t.running("web");
    let before = t.host_pod("web");
    let on_host = |test: &dyn Fn(&Value) -> bool| t.wait_twin("pods", "web", test);

    t.virt.patch("pods", "web", "metadata: {labels: {old: null, new: b}, annotations: {old: null, new: b}}");
    let relabelled = on_host(&|pod| pod["metadata"]["annotations"]["vcluster.loft.sh/labels"] == "new=\"b\"");
    let annotations = &relabelled["metadata"]["annotations"];
    assert_eq!((&annotations["old"], &annotations["new"]), (&Value::Null, &json!("b")));
    assert!(!relabelled["metadata"]["labels"].as_object().unwrap().values().any(|value| value == "a"));
    t.virt.patch("namespaces", "default", "metadata: {labels: {tier: golden}}");
    on_host(&|pod| pod["metadata"]["labels"].to_string().contains("golden"));

    t.virt.strategic(
        "pods",
        "web",
        "spec: {activeDeadlineSeconds: 9000, containers: [{name: app, image: 'app:2'}]}",
    );
    on_host(&|pod| {
        pod["spec"]["activeDeadlineSeconds"] == 9000 && pod["spec"]["containers"][0]["image"] == "app:2"
    });

    t.virt.update("pods", "web", |pod| {
        let tolerations = pod["spec"]["tolerations"].as_array_mut().unwrap();
        tolerations[0]["tolerationSeconds"] = 17.into();
        tolerations.push(json!({"key": "spot", "operator": "Exists", "effect": "NoSchedule"}));
        tolerations.push(json!({"key": "added", "value": "1"}));
    });
    let tolerant = on_host(&|pod| count_key(pod, "added") == 1);
    assert_eq!(count_key(&tolerant, "spot"), 1);
    assert_eq!(items(&tolerant["spec"]["tolerations"]).len(), 4);
    assert!(
        items(&tolerant["spec"]["tolerations"])
            .iter()
            .any(|toleration| toleration["tolerationSeconds"] == 17)
    );

    let debuggers = "spec: {ephemeralContainers: [{name: one, image: 'sh:1', targetContainerName: app}, \
        {name: two, image: 'sh:1', env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: a}}}]}]}";
    t.virt.strategic("pods/ephemeralcontainers", "web", debuggers);
    // They are sent side by side, so the host may have them in either order.
    t.virt.wait("pods", "web", |pod| {
        matches!(names_in(&pod["status"]["ephemeralContainerStatuses"])[..], ["one", "two"] | ["two", "one"])
    });
    let debugged = t.host_pod("web");
    let sent =
        |name| items(&debugged["spec"]["ephemeralContainers"]).iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(sent("one")["targetContainerName"], "app");
    assert!(sent("two").to_string().contains(&format!("login-x-default-x-{}", t.name)));
    assert_eq!(uid(&debugged), uid(&before));
    t.assert_at_rest();
}

#[test]
fn a_resize_goes_down_and_its_generation_comes_back() {
    if harness::plane::lacks("a resize with observedGeneration", 34) {
        return;
    }
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("web", SIZED));
    t.running("web");
    // The host's generation runs ahead of the tenant's from here on.
    t.host.patch("pods", harness::name(&t.host_pod("web")), "spec: {activeDeadlineSeconds: 9000}");
    t.virt.strategic(
        "pods/resize",
        "web",
        "spec: {containers: [{name: app, resources: {requests: {cpu: 20m}}}]}",
    );
    let resized = t.virt.wait("pods", "web", |pod| {
        pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == "20m"
            && pod["status"]["observedGeneration"] == pod["metadata"]["generation"]
    });
    assert_ne!(resized["metadata"]["generation"], t.host_pod("web")["metadata"]["generation"]);
    // So the syncer never has to pass a removal on.
    let mut without = t.virt.get("pods", "web");
    without["spec"]["containers"][0]["resources"]["requests"] = json!({"memory": "1Mi"});
    let answer = t.virt.request("PUT", &t.virt.path("pods/resize", "web")).json(without).send();
    assert!(answer.message().contains("cannot be removed"), "{}", answer.message());
    t.assert_at_rest();
}

#[test]
fn what_the_host_adds_stays_on_the_host_and_is_hidden_from_the_tenant() {
    let t = Tenant::start(&[BLUE]);
    let _mesh = Webhook::start(&t, |request| {
        Ok(match request["operation"] == "CREATE" && request["name"].to_string().contains("web") {
            false => json!([]),
            true => json!([
                {"op": "add", "path": "/spec/containers/-", "value": {"name": "mesh", "image": "mesh:1"}},
                {"op": "add", "path": "/spec/containers/0/resources", "value": {"requests": {"cpu": "1m"}}},
                {"op": "replace", "path": "/spec/containers/1/image", "value": "mirror/log:1"},
                {"op": "add", "path": "/spec/schedulingGates/-", "value": {"name": "host/queue"}},
                {"op": "add", "path": "/spec/tolerations/-", "value": {"key": "host", "operator": "Exists"}},
                {"op": "remove", "path": "/spec/tolerations/0"},
                {"op": "add", "path": "/metadata/labels/mesh", "value": "on"},
                {"op": "replace", "path": "/metadata/annotations/port", "value": "15020"},
                {"op": "remove", "path": "/metadata/annotations/network"},
            ]),
        })
    });
    let spec = "spec: {schedulingGates: [{name: tenant/gate}], tolerations: [{key: gpu}], containers: [{name: app, image: 'app:1'}, {name: log, image: 'log:1'}]}";
    t.virt.create(harness::merged(pod("web", spec), "metadata: {annotations: {port: '80', network: any}}"));
    t.host_pod("web");
    t.virt.patch("pods", "web", "spec: {schedulingGates: null}");
    let gated = t.wait_twin("pods", "web", |pod| names_in(&pod["spec"]["schedulingGates"]) == ["host/queue"]);
    t.held("web", "SchedulingGated");
    t.host.patch("pods", harness::name(&gated), "spec: {schedulingGates: null}");

    let web = t.running("web");
    assert_eq!(names_in(&web["status"]["containerStatuses"]), ["app", "log"]);
    assert_eq!(web["status"]["qosClass"], "BestEffort");
    t.virt.update("pods", "web", |pod| {
        pod["metadata"]["labels"] = json!({"a": "b"});
        pod["spec"]["containers"][0]["image"] = "app:2".into();
        pod["spec"]["tolerations"].as_array_mut().unwrap().push(json!({"key": "added"}));
    });
    let host = t.wait_twin("pods", "web", |pod| {
        count_key(pod, "added") == 1 && pod["spec"]["containers"][0]["image"] == "app:2"
    });
    let images: Vec<_> =
        items(&host["spec"]["containers"]).iter().map(|container| &container["image"]).collect();
    assert_eq!(images, ["app:2", "mirror/log:1", "mesh:1"]);
    assert_eq!(host["spec"]["containers"][0]["resources"]["requests"]["cpu"], "1m");
    assert_eq!(count_key(&host, "gpu"), 0);
    assert_eq!((count_key(&host, "host"), &host["metadata"]["labels"]["mesh"]), (1, &json!("on")));
    t.assert_at_rest();
    let annotations = &t.host_pod("web")["metadata"]["annotations"];
    assert_eq!(json!([annotations["port"], annotations["network"]]), json!(["15020", null]));
    t.virt.patch("pods", "web", "metadata: {annotations: {port: '81'}}");
    t.wait_twin("pods", "web", |pod| pod["metadata"]["annotations"]["port"] == "81");
}

#[test]
fn a_readiness_gate_is_the_tenants_to_set() {
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("web", "spec: {readinessGates: [{conditionType: shop/warm}]}"));
    assert_eq!(condition(&t.running("web"), "Ready")["status"], "False");
    for status in ["True", "False"] {
        let conditions =
            json!([{"type": "shop/warm", "status": status}, {"type": "shop/note", "status": "True"}]);
        t.virt.strategic("pods/status", "web", json!({"status": {"conditions": conditions}}));
        let web = t.virt.wait("pods", "web", |pod| condition(pod, "Ready")["status"] == status);
        assert_eq!(condition(&web, "shop/warm")["status"], status);
        assert_eq!(condition(&web, "shop/note")["status"], "True");
    }
    t.virt.strategic("pods/status", "web", "status: {conditions: [{type: shop/warm, $patch: delete}]}");
    t.wait_twin("pods", "web", |pod| condition(pod, "shop/warm").is_null());
    t.assert_at_rest();
}
