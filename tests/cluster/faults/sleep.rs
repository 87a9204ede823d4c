//! A kill at each step of falling asleep and of waking.

use std::path::Path;

use harness::chart_pod::ChartPod;
use harness::process::Signal;
use harness::proxy::Mishap;
use harness::{Tenant, deployment, eventually, pod, uid};

use crate::sleep::{MARK, OWN_DNS, host_pods, mark, programs};

#[test]
fn a_kill_at_any_step_of_falling_asleep_or_waking_recovers() {
    let t = Tenant::builder().build();
    let (host, virt) = t.proxies();
    t.resume();
    t.virt.create(deployment("web", 3, ""));
    let wait_awake = |count| {
        eventually("the pods to run, each on its own copy", || {
            let (own, copies) = (t.virt.list("pods"), host_pods(&t));
            let runs = |pod| t.starts(pod) == 1 && pod["status"]["phase"] == "Running";
            let source = |copy: &harness::Value| {
                copy["metadata"]["annotations"]["vcluster.loft.sh/object-uid"].clone()
            };
            (own.len(), copies.len()) == (count, count)
                && own.iter().all(|pod| runs(pod) && copies.iter().any(|copy| source(copy) == uid(pod)))
        });
        assert!(t.host.get("services", &t.name)["metadata"]["annotations"][MARK].is_null());
    };
    let wait_asleep = || {
        let asleep = || t.front().anonymous().request("GET", "/version").send().message().contains("asleep");
        eventually("sleep", asleep);
        assert_eq!(host_pods(&t), [] as [harness::Value; 0]);
    };
    let kill_at = |proxy: &harness::proxy::Proxy, mishap, call: &str, provoke: &dyn Fn()| {
        proxy.trap(mishap, call, 1000);
        provoke();
        eventually(call, || proxy.traps_left() < 1000);
        t.kill();
        proxy.clear_traps();
        t.resume();
    };
    let (refuse, service) = (Mishap::Refuse(500), format!("PATCH {}", t.host.path("services", &t.name)));
    let (tire, wake) = (|| mark(&t, Some("asleep")), || drop(t.front().list("pods")));

    for (proxy, mishap, call) in [
        (&virt, refuse, "GET /apis/batch/v1/jobs"),
        (&host, refuse, "DELETE /api/v1/namespaces/"),
        (&host, Mishap::LoseReply, "DELETE /api/v1/namespaces/"),
    ] {
        wait_awake(3);
        kill_at(proxy, mishap, call, &tire);
        wait_asleep();
        wake();
    }

    // Until the host knows of the waking, a restart goes back to sleep.
    wait_awake(3);
    tire();
    wait_asleep();
    kill_at(&host, refuse, &service, &wake);
    wait_asleep();
    kill_at(&host, Mishap::LoseReply, &service, &wake);
    wait_awake(3);

    // What would be lost calls the sleep off.
    t.virt.create(pod("bare", ""));
    wait_awake(4);
    tire();
    t.wait_log("awake, as Pod default/bare would not be brought back");
    t.barrier();
    wait_awake(4);
}

#[test]
fn a_kill_while_the_programs_stop_or_start_recovers() {
    let t = Tenant::builder().build();
    let mut chart = ChartPod::start(&t, &crate::chart::folder(), "sleep: {auto: {afterInactivity: 1h}}");
    let admin = chart.admin();
    let web = admin.create(deployment("web", 1, OWN_DNS));
    let wait_running = || {
        eventually(
            "the workload",
            || matches!(&host_pods(&t)[..], [it] if it["status"]["phase"] == "Running"),
        );
    };
    wait_running();

    // A frozen launcher holds the syncer at its step: etcd runs, and the controller manager does not.
    let server_is_wanted = chart.path("launch/kube-apiserver.run");
    let (tire, wake) = (|| mark(&t, Some("asleep")), || mark(&t, None));
    for (provoke, is_waking) in [(&tire as &dyn Fn(), false), (&wake, true)] {
        chart.container("kube-apiserver").signal(Signal::STOP);
        provoke();
        eventually("the API server's turn", || Path::new(&server_is_wanted).exists() == is_waking);
        chart.restart("syncer");
        chart.container("kube-apiserver").signal(Signal::CONT);
        if !is_waking {
            t.wait_log("the tenant is asleep");
            assert_eq!((programs(&chart), host_pods(&t).len()), (0, 0));
        }
    }
    wait_running();
    assert_eq!((programs(&chart), uid(&admin.get("deployments", "web"))), (3, uid(&web)));
}
