//! `--leader-elect`.

use std::time::Duration;

use harness::process::Signal;
use harness::proxy::Mishap;
use harness::tenant::Syncer;
use harness::webhook::Webhook;
use harness::{Tenant, Value, eventually, json, pod, text, within};

const QUICK: [&str; 4] = ["--leader-elect", "--lease-duration=14", "--renew-deadline=12", "--retry-period=1"];

fn lease(t: &Tenant) -> String {
    format!("vcluster-{}-controller", t.name)
}

fn holder(t: &Tenant) -> String {
    text(&t.host.find("leases", &lease(t)).unwrap_or_default()["spec"]["holderIdentity"]).to_owned()
}

fn leads(t: &Tenant, replica: &Syncer) -> bool {
    let holder = holder(t);
    !holder.is_empty() && replica.log().contains(&format!("leading, as {holder}"))
}

fn wait_lost(t: &Tenant, times: usize) {
    eventually("the leader to step down", || t.log().matches("no longer syncing").count() == times);
}

#[test]
fn all_replicas_serve_one_syncs_and_another_takes_over_after_sigterm() {
    let t = Tenant::builder().flags(&["--leader-elect"]).build();
    let audit = t.audit();
    let mut replicas = vec![t.replica(), t.replica(), t.replica()];
    for (number, replica) in replicas.iter().enumerate() {
        replica.wait_ready();
        replica.front.create(pod(&format!("web-{number}"), ""));
        t.running(&format!("web-{number}"));
    }
    assert_eq!(replicas.iter().filter(|replica| replica.log().contains("leading, as")).count(), 1);
    let creates = audit.writes().into_iter().filter(|call| call.verb == "create" && call.resource == "pods");
    assert_eq!(creates.filter(|call| call.server == "host").count(), 3);
    assert_eq!(t.host.get("leases", &lease(&t))["spec"]["leaseDurationSeconds"], 60);

    let leader = replicas.remove(replicas.iter().position(|replica| leads(&t, replica)).unwrap());
    leader.process.signal(Signal::TERM);
    within(Duration::from_secs(5), "a takeover", || replicas.iter().any(|replica| leads(&t, replica)));
    assert!(leader.wait_exit().success());
    t.virt.create(pod("later", ""));
    t.running("later");
    assert_eq!(t.host.get("leases", &lease(&t))["spec"]["leaseTransitions"], 1);
    assert!(t.virt.list("pods").iter().all(|pod| t.starts(pod) == 1));
}

#[test]
fn a_claim_fails_if_another_was_written_since_its_read() {
    let t = Tenant::builder().flags(&QUICK).build();
    let (host, name) = (t.host.clone(), lease(&t));
    host.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}));
    let _webhook = Webhook::start(&t, move |request| {
        if request["object"]["spec"]["holderIdentity"].as_str().is_some_and(|holder| holder != "rival") {
            host.patch("leases", &name, "spec: {holderIdentity: rival, leaseDurationSeconds: 3600}");
        }
        Ok(json!([]))
    });
    let audit = t.audit();
    t.resume();
    eventually("a conflict", || {
        audit.calls().iter().any(|call| call.resource == "leases" && call.code == 409)
    });
    assert_eq!(holder(&t), "rival");
    assert!(!t.log().contains("leading, as"), "{}", t.log());
}

#[test]
fn a_leader_that_loses_its_lease_stops_writing_and_goes_on_serving() {
    let t = Tenant::builder().flags(&QUICK).build();
    let (host, _virt) = t.proxies();
    t.resume();
    t.barrier();
    // The syncer reads the Lease again and again after the pod is made, and would long since have synced it.
    let assert_idle = |name: &str, looks: &dyn Fn() -> usize| {
        let audit = t.audit();
        t.front().create(pod(name, ""));
        let before = looks();
        eventually("two more looks at the Lease", || looks() >= before + 2);
        let writes = audit.writes().into_iter().filter(|call| call.name != name || call.verb != "create");
        assert_eq!(writes.collect::<Vec<_>>(), []);
        assert_eq!(t.find_twin("pods", name), None);
    };

    let seize = |spec: Value| t.host.patch("leases", &lease(&t), json!({"spec": spec}));
    seize(json!({"holderIdentity": "another", "leaseDurationSeconds": 3600}));
    wait_lost(&t, 1);
    let audit = t.audit();
    assert_idle("while-seized", &|| audit.calls().iter().filter(|call| call.resource == "leases").count());
    assert_eq!(holder(&t), "another");
    // A holder that never renews is outwaited.
    host.trap(Mishap::Refuse(500), "limit=", 1000);
    seize(json!({"leaseDurationSeconds": 1}));
    // It may be the only replica behind the Service, so it stays ready while it lists.
    eventually("the new leader to list", || host.traps_left() < 1000);
    assert_eq!(t.front().request("GET", "/readyz").send().code, 200);
    host.clear_traps();
    t.running("while-seized");
    t.barrier();

    host.trap(Mishap::Refuse(500), "/leases/", 1000);
    wait_lost(&t, 2);
    assert_idle("while-cut-off", &|| 1000 - host.traps_left());
    // A server that has just started refuses everyone for a moment.
    host.clear_traps();
    host.trap(Mishap::Refuse(403), "/leases/", 2);
    t.running("while-cut-off");
}

#[test]
fn a_leader_that_is_frozen_or_has_no_virtual_server_is_replaced() {
    let t = Tenant::builder().flags(&QUICK).build();
    let (_host, virt) = t.proxies();
    t.resume();
    let first = t.syncer();
    eventually("the first replica to lead", || leads(&t, &first));
    let direct = format!("--kube-config={}", t.admin.kubeconfig().display());
    t.set_flags(&[&QUICK[..], &[&direct]].concat());
    let second = t.replica();
    second.wait_ready();

    // A server that has lost etcd still tells its version.
    virt.trap(Mishap::Refuse(500), " /api", 1_000_000);
    virt.trap(Mishap::Refuse(500), " /readyz", 1_000_000);
    virt.cut(|| true);
    t.virt.create(pod("a", ""));
    t.running("a");
    assert!(leads(&t, &second));

    virt.clear_traps();
    second.process.signal(Signal::STOP);
    t.virt.create(pod("b", ""));
    t.running("b");
    t.assert_at_rest();
    let audit = t.audit();
    second.process.signal(Signal::CONT);
    eventually("the thawed leader to step down", || second.log().contains("no longer syncing"));
    assert_eq!(audit.writes(), []);
    assert!(leads(&t, &first));
}
