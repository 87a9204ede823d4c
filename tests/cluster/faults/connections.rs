//! One kind of trouble at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use harness::proxy::Mishap;
use harness::webhook::Webhook;
use harness::{Tenant, deployment, eventually, json, name, pod, within};

use super::{config_map, furnish, holdings};

#[test]
fn silent_connections_are_replaced_within_a_minute() {
    let t = Tenant::builder().build();
    let (host, virt) = t.proxies();
    t.resume();
    furnish(&t, "old");
    assert!(host.silence(|| true) > 5 && virt.silence(|| true) > 5);
    t.virt.create(pod("new", ""));
    within(Duration::from_secs(60), "a pod to go down and its status to come up", || {
        t.virt.get("pods", "new")["status"]["phase"] == "Running"
    });
}

#[test]
fn a_restart_at_rest_writes_nothing_and_deletes_nothing() {
    let t = Tenant::start(&[]);
    furnish(&t, "web");
    let spread = "spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: pool,
        whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: spread}}}]}";
    t.virt.create(deployment("spread", 4, spread.replace('\n', " ")));
    t.virt.create(pod("done", "metadata: {annotations: {kubelet.test/state: succeeded}}"));
    t.virt.create(pod("unschedulable", "spec: {nodeSelector: {pool: none}}"));
    t.virt.wait("deployments", "spread", |it| it["status"]["readyReplicas"] == 4);
    t.virt.wait("pods", "done", |it| it["status"]["phase"] == "Succeeded");
    t.held("unschedulable", "Unschedulable");
    t.assert_at_rest();

    let (before, audit) = (holdings(&t), t.audit());
    t.stop();
    t.resume();
    t.barrier();
    t.kill();
    t.resume();
    t.barrier();
    assert_eq!(audit.unprompted_writes(), []);
    assert_eq!(holdings(&t), before);
}

#[test]
fn fifty_refused_pods_neither_delay_a_good_one_nor_hammer_the_host() {
    let t = Tenant::start(&[]);
    t.host.patch(
        "namespaces",
        &t.namespace,
        "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}",
    );
    let probe = format!("{}?dryRun=All", t.host.path("pods", ""));
    let refused = |name: &str| pod(name, "spec: {hostPID: true}");
    eventually("the host to enforce the level", || {
        t.host.request("POST", &probe).json(refused("probe")).send().code == 403
    });
    let audit = t.audit();
    (0..50).for_each(|number| drop(t.virt.create(refused(&format!("refused-{number}")))));
    (0..50).for_each(|number| drop(t.held(&format!("refused-{number}"), "HostRefused")));
    let began = Instant::now();
    t.virt.create(pod("good", ""));
    t.host_pod("good");
    assert!(began.elapsed() < Duration::from_secs(3), "the good pod took {:?}", began.elapsed());

    let tries = |calls: &[harness::audit::Call], number: usize| -> Vec<_> {
        let prefix = format!("refused-{number}-x-");
        let tries = calls.iter().filter(|call| call.verb == "create" && call.resource == "pods");
        tries.filter(|call| call.name.starts_with(&prefix)).map(|call| call.at).collect()
    };
    let calls = eventually("a fourth try of the last pod", || {
        Some(audit.calls()).filter(|calls| tries(calls, 49).len() >= 4)
    });
    for times in (0..50).map(|number| tries(&calls, number)) {
        let early = times.iter().filter(|at| at.duration_since(times[0]).as_secs() < 6).count();
        assert!(early <= 4, "{times:?}");
    }
    // Beside its tries: a token, a status and an event for each pod, and the good pod's own.
    let others = calls.iter().filter(|call| call.is_write() && call.server == "virtual").count();
    assert!(others <= 50 * 3 + 12, "{others} writes to the virtual cluster");
}

#[test]
fn fifty_pods_that_the_host_is_slow_to_refuse_do_not_hold_up_a_good_one() {
    let t = Tenant::start(&[]);
    let (verdict, waiting) = (Arc::new(OnceLock::<String>::new()), Arc::new(AtomicUsize::new(0)));
    let _webhook = Webhook::start(&t, {
        let (verdict, waiting) = (verdict.clone(), waiting.clone());
        move |request| {
            if !name(&request["object"]).starts_with("slow-") {
                return Ok(json!([]));
            }
            waiting.fetch_add(1, Ordering::Relaxed);
            Err(verdict.wait().clone())
        }
    });
    (0..50).for_each(|number| drop(t.virt.create(pod(&format!("slow-{number}"), ""))));
    t.virt.create(pod("good", ""));
    t.running("good");
    // Each is still on its first try: no deadline had to pass to make room.
    eventually("each pod to reach the webhook", || waiting.load(Ordering::Relaxed) >= 50);
    assert!(!t.log().contains("slow-"), "{}", t.log());
    assert_eq!(waiting.load(Ordering::Relaxed), 50);

    verdict.set("at last".into()).unwrap();
    (0..50).for_each(|number| drop(t.held(&format!("slow-{number}"), "at last")));
}

#[test]
fn a_relist_finds_what_vanished_and_outlasts_throttling() {
    let t = Tenant::builder().build();
    let (host, virt) = t.proxies();
    t.resume();
    furnish(&t, "dropped");
    t.virt.create(pod("evicted", ""));
    let evicted = t.running("evicted");

    // Neither deletion is ever delivered by a watch.
    host.silence(|| true);
    virt.silence(|| true);
    t.virt.delete_now("pods", "dropped");
    t.virt.delete("services", "dropped");
    t.host.delete_now("pods", name(&t.host_pod("evicted")));
    // A proxy may give the 410 as the status of the watch request itself.
    virt.trap(Mishap::Refuse(410), "watch=true", 5);
    host.cut(|| true);
    virt.cut(|| true);
    ["pods", "services", "configmaps"].iter().for_each(|kind| t.wait_no_twin(kind, "dropped"));
    t.virt.wait_gone("pods", "evicted");
    assert_eq!(t.starts(&evicted), 1);

    // A list of many pages would never end if each 429 sent it back to the first.
    t.stop();
    (0..60).for_each(|number| drop(t.virt.create(config_map(&format!("filler-{number}")))));
    virt.trap(Mishap::Refuse(429), "continue=", 2);
    let audit = t.audit();
    t.resume();
    let is_first_page = |call: &&harness::audit::Call| {
        call.verb == "list" && call.uri.starts_with("/api/v1/configmaps?") && !call.uri.contains("continue=")
    };
    assert_eq!((virt.traps_left(), audit.calls().iter().filter(is_first_page).count()), (0, 1));
}

#[test]
fn a_pod_whose_writes_all_lose_their_replies_runs_once() {
    let t = Tenant::builder().build();
    let (host, virt) = t.proxies();
    t.resume();
    t.barrier();
    for (proxy, on) in [(&host, "/pods"), (&host, "/secrets"), (&virt, "/binding"), (&virt, "web/status")] {
        proxy.trap(Mishap::LoseReply, on, 1);
    }
    t.virt.create(pod("web", ""));
    let web = t.running("web");
    eventually("each reply to be lost", || host.traps_left() + virt.traps_left() == 0);

    // Deleted on the host just as the syncer learns nothing more from the virtual cluster.
    virt.silence(|| true);
    t.host.patch("pods", name(&t.host_pod("web")), json!({"metadata": {"labels": {"a": "b"}}}));
    t.host.delete_now("pods", name(&t.host_pod("web")));
    virt.cut(|| true);
    t.virt.wait_gone("pods", "web");
    assert_eq!((t.starts(&web), t.find_twin("pods", "web")), (1, None));
}
