//! A tenant sleeps, wakes and is paused, in the chart's pod with its launchers.

use std::time::Duration;

use harness::chart_pod::ChartPod;
use harness::{Api, Tenant, Value, deployment, eventually, json, name, pod, text, uid, within};

pub const MARK: &str = "vcluster.loft.sh/sleep";
const VALUES: &str = "sleep: {auto: {afterInactivity: 30s}}";
pub const OWN_DNS: &str = "spec: {dnsPolicy: Default}";
const DOZE: Duration = Duration::from_secs(150);

/// Does what an operator does with `kubectl annotate`.
pub fn mark(t: &Tenant, value: Option<&str>) {
    t.host.patch("services", &t.name, json!({"metadata": {"annotations": {MARK: value}}}));
}

pub fn host_pods(t: &Tenant) -> Vec<Value> {
    t.host.select("pods", &format!("vcluster.loft.sh/managed-by={}", t.name))
}

pub fn programs(pod: &ChartPod) -> usize {
    pod.processes().values().map(|family| family.len() - 1).sum()
}

fn pods_of(caller: &Api) -> harness::http::Reply {
    caller.request("GET", "/api/v1/namespaces/default/pods").send()
}

/// Stands in for the pod of the processes, so that there is something to resize.
fn create_own_pod(t: &Tenant, chart: &ChartPod) -> impl Fn() -> Value + use<> {
    let spec = json!({"containers": chart.spec["containers"], "volumes": chart.spec["volumes"]});
    let (host, name) = (t.host.clone(), format!("{}-0", t.name));
    host.create(pod(&name, json!({"spec": spec})));
    move || host.get("pods", &name)["spec"]["containers"][1]["resources"]["requests"].clone()
}

#[test]
fn an_unused_tenant_sleeps_and_one_request_wakes_it() {
    let t = Tenant::builder().build();
    let mut chart = ChartPod::start(&t, &crate::chart::folder(), VALUES);
    let requests = create_own_pod(&t, &chart);
    let (admin, awake) = (chart.admin(), requests());
    admin.wait("serviceaccounts", "default", |_| true);
    admin.create(deployment("web", 2, OWN_DNS));
    let spec = json!({"clusterIP": harness::host::spare_cluster_ip(), "ports": [{"port": 80}]});
    let service = admin
        .create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}));
    let bare = admin.create(pod("bare", OWN_DNS));
    let bound = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "bare"}}});
    let token = admin.post("serviceaccounts/token", "default", bound).ok();
    let workload = admin.with_token(text(&token["status"]["token"]));
    let strangers = [workload, admin.anonymous(), admin.with_token("made-up")];
    let running = |count| {
        let pods = host_pods(&t);
        (pods.len() == count && pods.iter().all(|pod| pod["status"]["phase"] == "Running")).then_some(pods)
    };
    let first = eventually("the pods to run", || running(3));

    within(DOZE, "the bare pod to be named, whoever else calls", || {
        strangers.iter().for_each(|stranger| drop(pods_of(stranger)));
        t.log().contains("staying awake, although unused: Pod default/bare would not be brought back")
    });
    let kubeconfig = format!("--kube-config={}", chart.path("pki/admin.conf"));
    let status = t.run("status", &[&kubeconfig]).ok();
    assert!(status.contains("after 30s unused, but not while\n  Pod default/bare would not"), "{status}");
    let copy = first.iter().find(|pod| name(pod).starts_with("bare-")).unwrap();
    t.host.patch("pods", name(copy), "metadata: {annotations: {kubelet.test/state: succeeded}}");
    let wait_asleep = |chart: &ChartPod, times: usize| {
        within(DOZE, "sleep", || t.log().matches("the tenant is asleep").count() == times);
        assert_eq!((programs(chart), host_pods(&t).len()), (0, 1));
    };
    wait_asleep(&chart, 1);
    for path in ["/healthz", "/readyz", "/livez", "/livez?exclude=etcd"] {
        assert_eq!(admin.anonymous().request("GET", path).send().code, 200, "{path}");
    }
    for stranger in &strangers {
        assert!(pods_of(stranger).message().contains("asleep, and cannot check these credentials"));
    }
    let can_resize = !harness::plane::lacks("resizing in place", 33);
    eventually("the requests to be given back", || !can_resize || requests()["memory"] == "4Mi");

    // Neither a launcher's restart nor the syncer's ends the sleep.
    chart.restart("etcd");
    chart.restart("syncer");
    wait_asleep(&chart, 2);

    assert_eq!(uid(&admin.get("pods", "bare")), uid(&bare));
    eventually("the workload to come back", || {
        host_pods(&t).iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    });
    assert_eq!(admin.get("services", "web")["spec"]["clusterIP"], service["spec"]["clusterIP"]);
    assert!(t.host.get("services", &t.name)["metadata"]["annotations"][MARK].is_null());
    eventually("the requests to be restored", || requests() == awake);

    // A pause spares what nothing would bring back, and no request ends it.
    let kept = admin.create(pod("kept", OWN_DNS));
    admin.wait("pods", "kept", |pod| pod["status"]["phase"] == "Running");
    mark(&t, Some("paused"));
    t.wait_log("the tenant is paused");
    assert_eq!((programs(&chart), host_pods(&t).len()), (0, 2));
    assert_eq!(pods_of(&admin).message(), "the operator has paused this cluster");
    mark(&t, None);
    eventually("the workload to come back", || host_pods(&t).len() == 4);
    assert_eq!((uid(&admin.get("pods", "kept")), t.starts(&kept)), (uid(&kept), 1));

    // A program's death is not hidden.
    harness::process::kill(chart.processes()["kube-controller-manager"][0]);
    let launcher = chart.container("kube-controller-manager");
    assert_eq!(eventually("the launcher to end", || launcher.exited()).code(), Some(1));
    assert!(launcher.log().contains("kube-controller-manager has ended with signal: 9"));
}
