//! Priority classes and disruption budgets.

use harness::{Tenant, Value, condition, deployment, eventually, json, merged, name, pod, uid};

use super::{event_saying, host_name};

const BUDGETS: &str = "poddisruptionbudgets";

fn class(name: &str, rest: &str) -> Value {
    merged(
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}),
        rest,
    )
}

#[test]
fn priority_classes_are_capped_never_default_and_a_preempted_pod_shows_why() {
    let t = Tenant::start(&["--sync=priorityclasses", "--max-priority=1000"]);
    let on_host = |name: &str| format!("vcluster-{name}-x-{}-x-{}", t.namespace, t.name);
    let valued = |name: &str, value: i32| {
        t.host.wait("priorityclasses", &on_host(name), |copy| copy["value"] == value)
    };
    t.virt.create(class("low", "{value: 5, globalDefault: true}"));
    t.virt.create(class("high", "value: 9000"));
    assert_eq!(valued("low", 5)["globalDefault"], Value::Null);
    valued("high", 1000);
    valued("system-node-critical", 1000);

    t.add_node("small", "status: {capacity: {cpu: '1'}, allocatable: {cpu: '1'}}");
    let hungry = |name: &str| {
        let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}});
        let spec =
            json!({"priorityClassName": name, "nodeSelector": {"pool": t.name}, "containers": [container]});
        pod(name, json!({"metadata": {"finalizers": ["example.test/keep"]}, "spec": spec}))
    };
    t.virt.create(hungry("low"));
    t.running("low");
    t.virt.create(hungry("high"));
    t.running("high");
    assert_eq!(t.host_pod("high")["spec"]["priority"], 1000);
    assert_eq!(event_saying(&t, "low", "Preempted by")["related"], Value::Null);
    t.virt.wait("pods", "low", |pod| condition(pod, "DisruptionTarget")["reason"] == "PreemptionByScheduler");

    t.restart(&["--sync=priorityclasses", "--max-priority=2000"]);
    valued("high", 2000);
    t.virt.delete("priorityclasses", "low");
    t.host.wait_gone("priorityclasses", &on_host("low"));
    t.assert_restart_is_silent();
}

#[test]
fn without_the_sync_a_pod_that_names_a_class_runs() {
    let t = Tenant::start(&[]);
    t.virt.create(class("polite", "{value: 9000, preemptionPolicy: Never}"));
    eventually("admission to see the class", || {
        t.virt.try_create(pod("web", "spec: {priorityClassName: polite}")).code == 201
    });
    t.running("web");
    assert_eq!(t.host_pod("web")["spec"]["priorityClassName"], Value::Null);
}

#[test]
fn a_host_drain_respects_a_budget_that_covers_one_namespace() {
    let t = Tenant::start(&["--sync=poddisruptionbudgets"]);
    t.virt.create_namespace("other");
    t.virt.create(pod("other/stranger", "metadata: {labels: {app: web}}"));
    t.virt.create(deployment("web", 3, ""));
    t.running("other/stranger");
    t.virt.wait("deployments", "web", |web| web["status"]["readyReplicas"] == 3);
    t.virt.create(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {selector: {}}}",
    );
    let allows = |rule: &str, keep: u8| {
        t.virt.patch(BUDGETS, "web", format!("spec: {rule}"));
        t.wait_twin(BUDGETS, "web", |copy| {
            let status = &copy["status"];
            [&status["desiredHealthy"], &status["currentHealthy"], &status["disruptionsAllowed"]]
                == [keep, 3, 3 - keep]
        })
    };
    allows("{minAvailable: 3}", 3);
    allows("{minAvailable: 30%}", 1);
    let budget = allows("{minAvailable: null, maxUnavailable: 1}", 2);
    t.assert_restart_is_silent();

    // With no syncer, no replacement refills the budget.
    t.stop();
    let evict = |pod: &Value| {
        let name = host_name(&t, name(pod));
        t.host
            .post(
                "pods/eviction",
                &name,
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}),
            )
            .code
    };
    let pods = t.virt.select("pods", "app=web");
    assert_eq!([evict(&pods[0]), evict(&pods[1])], [201, 429]);
    t.resume();
    assert_eq!(uid(&t.twin(BUDGETS, "web")), uid(&budget));
    t.virt.delete(BUDGETS, "web");
    t.wait_no_twin(BUDGETS, "web");
}
