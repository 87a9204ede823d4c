//! How a pod ends, from either side.

use harness::proxy::Mishap;
use harness::{Tenant, condition, deployment, eventually, json, name, pod};

use super::{BLUE, node_of};

const LINGERING: &str = "metadata: {finalizers: [test/keep], annotations: {kubelet.test/termination: hold}}";
const RELEASE: &str = "metadata: {annotations: {kubelet.test/termination: null}}";

#[test]
fn a_deletion_goes_down_with_its_grace_and_status_keeps_coming_up() {
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("web", LINGERING));
    t.running("web");
    for grace in [600, 300] {
        t.virt
            .request("DELETE", &t.virt.path("pods", "web"))
            .json(json!({"gracePeriodSeconds": grace}))
            .send()
            .ok();
        t.wait_twin("pods", "web", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == grace);
    }
    let host = t.host_pod("web");
    t.host.patch("pods", name(&host), "metadata: {annotations: {kubelet.test/state: unready}}");
    t.virt.wait("pods", "web", |pod| condition(pod, "Ready")["status"] == "False");

    t.host.patch("pods", name(&host), RELEASE);
    let ended = t.virt.wait("pods", "web", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    assert_eq!(ended["status"]["phase"], "Succeeded");
    t.assert_at_rest();
    t.virt.patch("pods", "web", "metadata: {finalizers: null}");
    t.virt.wait_gone("pods", "web");
}

#[test]
fn an_eviction_on_the_host_ends_the_virtual_pod_and_shows_why() {
    let t = Tenant::start(&[BLUE]);
    t.virt.create(pod("web", LINGERING));
    let web = t.running("web");
    let host = t.host_pod("web");
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(&host)}});
    t.host.post("pods/eviction", name(&host), eviction).ok();
    t.virt.wait("pods", "web", |pod| {
        pod["metadata"]["deletionGracePeriodSeconds"] == 30
            && condition(pod, "DisruptionTarget")["status"] == "True"
    });
    t.host.patch("pods", name(&host), RELEASE);
    t.virt.wait("pods", "web", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    assert_eq!(t.starts(&web), 1);
    assert!(t.twins("pods").is_empty());
}

#[test]
fn the_hosts_events_tell_of_a_pod_that_ran_while_the_syncer_was_down() {
    let t = Tenant::start(&[]);
    let web = t.virt.create(pod("web", json!({"spec": {"nodeSelector": {"pool": t.name}}})));
    t.held("web", "Unschedulable");
    let host = t.host_pod("web");
    t.stop();
    t.add_node("a", "");
    t.host.wait("pods", name(&host), |pod| pod["status"]["phase"] == "Running");
    eventually("the scheduler's event", || {
        t.host.events(name(&host)).iter().any(|event| event["reason"] == "Scheduled")
    });
    t.host.delete_now("pods", name(&host));
    t.resume();
    t.virt.wait_gone("pods", "web");
    assert_eq!(t.starts(&web), 1);
    t.host.wait_gone("secrets", &format!("sa-token-{}", harness::uid(&web)));
}

#[test]
fn the_events_of_an_earlier_pod_of_its_name_do_not_end_a_new_one() {
    let t = Tenant::builder().build();
    let (host, _virt) = t.proxies();
    let taken = format!("web-x-default-x-{}", t.name);
    t.host.create(pod(&taken, json!({"spec": {"nodeSelector": {"pool": t.name}}})));
    let wait_event =
        |reason| eventually(reason, || t.host.events(&taken).iter().any(|it| it["reason"] == reason));
    wait_event("FailedScheduling");
    host.trap(Mishap::Refuse(500), &format!("POST {}", t.host.path("pods", "").trim_end_matches('/')), 1000);
    t.resume();
    let web = t.virt.create(pod("web", ""));
    t.host.wait("secrets", &format!("sa-token-{}", harness::uid(&web)), |_| true);
    t.stop();
    host.clear_traps();
    t.add_node("a", "");
    wait_event("Scheduled");
    t.host.delete_now("pods", &taken);
    t.resume();
    assert_eq!(harness::uid(&t.running("web")), harness::uid(&web));
}

#[test]
fn pods_on_a_lost_node_are_replaced_and_the_node_leaves() {
    let t = Tenant::builder().build();
    let lost = t.add_node("a", "");
    t.restart(&[&format!("--node-selector=pool={}", t.name)]);
    t.virt.create(deployment("web", 1, ""));
    let running_on = |node: &str| {
        let pods = t.virt.list("pods");
        (pods.len() == 1 && node_of(&pods[0]) == node && pods[0]["status"]["phase"] == "Running")
            .then(|| pods[0].clone())
    };
    let first = eventually("the first pod", || running_on(&lost));
    let spare = t.add_node("b", "");
    t.cluster.remove_node(&lost);
    // What the host's controllers do about a dead node, without their minutes of waiting.
    let host = t.host_pod(name(&first));
    t.host.strategic("pods/status", name(&host), "status: {conditions: [{type: Ready, status: 'False'}]}");
    t.virt.wait("pods", name(&first), |pod| condition(pod, "Ready")["status"] == "False");
    t.host.delete_now("pods", name(&host));
    eventually("its replacement", || running_on(&spare));
    t.virt.wait_gone("nodes", &lost);
}
