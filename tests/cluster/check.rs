//! `syncer check`, and the rights that `start` insists on.

use harness::plane::PlaneOptions;
use harness::process::Ran;
use harness::{Host, Tenant, json};

/// Asserts that one line has this verdict and all of these texts.
#[track_caller]
fn assert_finds(ran: &Ran, verdict: &str, texts: &[&str]) {
    let matches = |line: &str| line.starts_with(verdict) && texts.iter().all(|text| line.contains(text));
    assert!(ran.stdout.lines().any(matches), "no {verdict} {texts:?} in:\n{}{}", ran.stdout, ran.stderr);
    assert_eq!(ran.code, Some(ran.stdout.contains("FAIL").into()), "{}", ran.stdout);
}

#[test]
fn the_documented_rights_pass_and_each_missing_one_is_named() {
    let kinds = "nodes,priorityclasses,poddisruptionbudgets,serviceaccounts,networkpolicies,ingresses";
    let t = Tenant::builder().build();
    let audit = t.audit();
    let ran = t.run("check", &[]);
    assert_finds(&ran, "ok", &["host", "runs Kubernetes v1."]);
    assert_finds(&ran, "ok", &["virtual", "runs Kubernetes v1."]);
    assert_finds(&ran, "ok", &["Service range 10.96.0.0/12"]);
    assert_finds(&ran, "warn", &["nodes", "not checked"]);
    assert_eq!((ran.code, ran.stdout.lines().filter(|line| !line.starts_with("ok")).count()), (Some(0), 1));
    assert_eq!(audit.writes(), []);

    let flags = [&*format!("--sync={kinds}"), "--enable-scheduler", "--leader-elect"];
    let ran = t.run("check", &flags);
    assert_finds(
        &ran,
        "FAIL",
        &["may not get, list, watch nodes across the host (for --sync=nodes)", "ClusterRole"],
    );
    assert_finds(&ran, "FAIL", &["leases.coordination.k8s.io", &t.namespace]);
    t.set_flags(&flags);
    let ran = t.run("check", &[]);
    assert!(ran.code == Some(0) && !ran.stdout.contains("may not"), "{}", ran.stdout);

    t.set_flags(&[]);
    t.withhold(&["pods/resize"]);
    let ran = t.run("check", &[]);
    assert_finds(&ran, "warn", &["may not patch pods/resize", "in-place resize"]);
    assert_eq!(ran.code, Some(0));

    t.withhold(&["delete pods", "create secrets", "pods/resize"]);
    let refusal =
        format!("the syncer may not delete pods in host namespace {}. Grant that in a Role", t.namespace);
    assert_finds(&t.run("check", &[]), "FAIL", &[&refusal]);
    assert_eq!(t.spawn().wait_exit().code(), Some(1));
    let log = t.log();
    assert!(
        log.contains(&refusal) && log.contains("may not create secrets") && !log.contains("resize"),
        "{log}"
    );
}

#[test]
fn what_would_fail_exits_with_one() {
    let api_flags = vec!["--service-cluster-ip-range=10.43.0.0/16".into()];
    let t = Tenant::builder().plane(PlaneOptions { api_flags, ..PlaneOptions::tenant() }).build();
    assert_finds(&t.run("check", &[]), "FAIL", &["10.43.0.0/16", "10.96.0.0/12", "serviceCIDR"]);
    assert_finds(&t.run("check", &["--service-name=absent"]), "FAIL", &["no Service", "absent"]);
    let broken = format!("--placement={}", t.file("broken.yaml", "worklods: {}"));
    assert_finds(&t.run("check", &[&broken]), "FAIL", &["broken.yaml:1:1"]);
    let visitor = format!("--kube-config={}", t.plane.user("visitor", &[]).kubeconfig().display());
    assert_finds(&t.run("check", &[&visitor]), "FAIL", &["cluster-admin"]);
    assert_finds(&t.run("check", &["--kube-config=absent.conf"]), "FAIL", &["virtual", "absent.conf"]);
    assert_eq!(t.run("check", &["--node-selector=a b"]).code, Some(2));

    t.plane.stop_api();
    let ran = t.run("check", &[]);
    assert_finds(&ran, "FAIL", &["virtual", &t.virt.endpoint.url]);
    assert_finds(&ran, "ok", &["rights", "pods"]);
    t.route(&t.virt.endpoint.url, &t.virt.endpoint.url);
    assert_finds(&t.run("check", &[]), "FAIL", &["host", "no answer"]);
}

#[test]
fn any_one_of_the_hosts_service_ranges_will_do() {
    if harness::plane::lacks("ServiceCIDR", 33) {
        return;
    }
    let with = |ranges: &str, plane| PlaneOptions {
        api_flags: vec![format!("--service-cluster-ip-range={ranges}")],
        ..plane
    };
    let host = Host::empty(with("10.96.0.0/12,fd00::/108", PlaneOptions::host()));
    let t =
        Tenant::builder().host(&host).plane(with("10.43.0.0/16,fd43::/108", PlaneOptions::tenant())).build();
    for (name, cidrs) in
        [("more", ["10.43.0.0/16", "fd43::/108"]), ("leaving", ["10.44.0.0/16", "fd44::/108"])]
    {
        t.host.create(json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR",
            "metadata": {"name": name, "finalizers": ["example.test/kept"]}, "spec": {"cidrs": cidrs},
        }));
    }
    t.host.delete("servicecidrs", "leaving");
    harness::eventually("the host to use the range", || t.run("check", &[]).code == Some(0));
    for _ in 0..10 {
        assert_finds(&t.run("check", &[]), "ok", &["every address of the host's, 10.43.0.0/16,fd43::/108"]);
    }
}

#[test]
fn a_quota_that_refuses_pods_is_named() {
    let t = Tenant::builder().build();
    t.host.create(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {limits.cpu: 1}}}",
    );
    t.host.wait("resourcequotas", "tight", |quota| quota["status"]["used"].is_object());
    harness::eventually("the quota to count", || t.run("check", &[]).stdout.contains("tight"));
    assert_finds(&t.run("check", &[]), "warn", &["quota: tight", "limits.cpu", "LimitRange"]);

    let template = "spec: {containers: [{name: api, image: 'app:1', resources: {limits: {cpu: 2}},
                                         volumeMounts: [{name: data, mountPath: /data}]}]}";
    let claim = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let set = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [harness::yaml(claim)]}});
    t.host.create(harness::merged(harness::deployment(&t.name, 1, template), set));
    let mut as_operator = t.bare_command();
    as_operator.env("KUBECONFIG", t.host.kubeconfig()).arg("check").args(t.args(t.port));
    assert_finds(&harness::process::run(&mut as_operator), "FAIL", &["StatefulSet", "exceeded quota: tight"]);
}

#[test]
fn pools_taints_and_regions_are_reported_and_never_fail() {
    let placement = "
        workloads: {nodePlacement: {nodeSelector: {pool: blue}}}
        rules:
          - {name: untolerating, nodePlacement: {nodeSelector: {pool: gpu}}}
          - {name: gpu, nodePlacement: {nodeSelector: {pool: gpu}, tolerations: ['dedicated=gpu:NoSchedule']}}
          - {name: fenced-out, nodePlacement: {nodeSelector: {pool: green}}}";
    let flags = ["--node-selector=pool!=green", "--enforce-regional-scheduling"];
    let t = Tenant::builder()
        .host(&Host::private())
        .flags(&flags)
        .placement(placement)
        .grant("syncer-nodes")
        .build();
    assert_finds(&t.run("check", &[]), "FAIL", &["does not serve subnets.kubeovn.io"]);

    t.host.create(harness::kube_ovn::SUBNET_CRD);
    for (name, region) in [("west-net", "west"), ("moon-net", "moon")] {
        let labels = json!({"topology.kubernetes.io/region": region});
        t.host.create(harness::kube_ovn::subnet(name, labels, &t.namespace));
    }
    let ran = t.run("check", &[]);
    assert_finds(&ran, "ok", &["class workloads matches blue-1, blue-2"]);
    assert_finds(&ran, "ok", &["class gpu matches gpu-1"]);
    assert_finds(&ran, "warn", &["class untolerating matches only nodes with taints"]);
    assert_finds(&ran, "warn", &["class untolerating does not tolerate dedicated=gpu:NoSchedule on gpu-1"]);
    assert_finds(&ran, "warn", &["class fenced-out matches no node"]);
    assert_finds(&ran, "ok", &["region west (Subnet west-net) has blue-2"]);
    assert_finds(&ran, "warn", &["region moon (Subnet moon-net) has no node"]);
    assert_finds(&ran, "warn", &["is bound to Subnets moon-net, west-net", "not pinned"]);
    assert!(
        ran.code == Some(0) && !ran.stdout.contains("class gpu does not") && !ran.stdout.contains("green-")
    );
}
