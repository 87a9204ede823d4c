//! The kinds that `--sync` adds.

use harness::{Tenant, Value, eventually, json, name, pod, text, uid};

use super::{host_name, object};

const INGRESS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {nginx.ingress.kubernetes.io/auth-secret: default/users}}
spec:
  tls: [{secretName: tls}]
  rules:
    - host: shop.example.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}";

const POLICY: &str = "
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: web}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}
        - ipBlock: {cidr: 192.0.2.0/24}
  egress:
    - to: [{namespaceSelector: {}}]
      ports: [{port: 53, protocol: UDP}]";

#[test]
fn ingresses_policies_and_accounts_go_down_under_host_names() {
    let t = Tenant::start(&["--sync=ingresses", "--sync=networkpolicies", "--sync=serviceaccounts"]);
    t.virt.create(object("Secret", "tls", ""));
    t.virt.create(object("Secret", "users", ""));
    t.virt.create(INGRESS);
    let ingress = t.twin("ingresses", "shop");
    assert_eq!(
        ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"],
        host_name(&t, "web")
    );
    assert_eq!(ingress["spec"]["tls"][0]["secretName"], name(&t.twin("secrets", "tls")));
    let users = format!("{}/{}", t.namespace, name(&t.twin("secrets", "users")));
    assert_eq!(ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/auth-secret"], users);
    t.host.patch("ingresses", name(&ingress), "spec: {ingressClassName: shared}");
    t.host.patch("ingresses/status", name(&ingress), "status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}}");
    t.virt.wait("ingresses", "shop", |it| {
        it["spec"]["ingressClassName"] == "shared"
            && it["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.9"
    });

    let long = "s".repeat(50);
    let conditions = format!("alb.ingress.kubernetes.io/conditions.{long}: '[]'");
    let routed = INGRESS.replace("name: shop", "name: long").replace("name: web", &format!("name: {long}"));
    t.virt.create(
        routed.replace("annotations: {", &format!("annotations: {{{conditions}, ")).replace("tls}", "b}"),
    );
    t.twin("ingresses", "long");

    let account =
        "{metadata: {annotations: {cloud.test/role: reader}}, imagePullSecrets: [{name: operators}]}";
    t.virt.create(object("ServiceAccount", "reader", account));
    let copy = t.twin("serviceaccounts", "reader");
    assert_eq!(copy["metadata"]["annotations"]["cloud.test/role"], "reader");
    assert_eq!(
        (&copy["automountServiceAccountToken"], &copy["imagePullSecrets"]),
        (&json!(false), &Value::Null)
    );

    t.virt.create_namespace("other");
    t.host.create(pod("operators", json!({"spec": {"serviceAccountName": format!("vc-{}", t.name)}})));
    for name in ["mine", "other/theirs"] {
        t.virt.create(pod(name, "metadata: {labels: {app: web}}"));
        t.running(name);
    }
    t.virt.create(POLICY);
    let policy = t.twin("networkpolicies", "web");
    let selected = |holder: &Value| {
        let labels = holder["podSelector"]["matchLabels"].as_object().unwrap().iter();
        let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={}", text(value))).collect();
        let pods = t.host.select("pods", &selector.join(","));
        pods.iter()
            .map(|pod| pod["metadata"]["annotations"]["vcluster.loft.sh/object-name"].clone())
            .collect::<Vec<_>>()
    };
    let peers = &policy["spec"]["ingress"][0]["from"];
    assert_eq!([&policy["spec"], &peers[0], &peers[1]].map(selected), [["mine"], ["mine"], ["theirs"]]);
    assert_eq!(peers[2], json!({"ipBlock": {"cidr": "192.0.2.0/24"}}));
    t.assert_restart_is_silent();

    t.virt.delete("ingresses", "shop");
    t.wait_no_twin("ingresses", "shop");
    t.wait_no_twin("secrets", "tls");
}

#[test]
fn the_hosts_classes_and_storage_facts_come_up() {
    let t = Tenant::builder().build();
    let selector = format!("--node-selector=pool={}", t.name);
    t.set_flags(&["--sync=nodes", "--enable-scheduler", &selector, "--sync=ingressclasses"]);
    t.plane.enable_scheduler();
    let (shown, hidden) =
        (t.add_node("shown", ""), t.add_node("hidden", "metadata: {labels: {pool: elsewhere}}"));
    let storage = |kind: &str, name: &str, rest: Value| {
        harness::merged(
            json!({"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}}),
            rest,
        )
    };
    let class = |provisioner: &str| storage("StorageClass", &t.name, json!({"provisioner": provisioner}));
    t.host.create(class("old.test"));
    t.host.create(storage("CSIDriver", &t.name, json!({"spec": {"storageCapacity": true}})));
    t.host.create(storage(
        "CSIStorageCapacity",
        "room",
        json!({"storageClassName": t.name, "capacity": "1Ti"}),
    ));
    for node in [&shown, &hidden] {
        t.host.create(storage(
            "CSINode",
            node,
            json!({"spec": {"drivers": [{"name": t.name, "nodeID": node}]}}),
        ));
    }
    let ingress_class =
        json!({"apiVersion": "networking.k8s.io/v1", "spec": {"controller": "example.test/lb"}});
    t.host.create(storage("IngressClass", &t.name, ingress_class));
    let own = t.virt.create(storage("StorageClass", "tenants-own", json!({"provisioner": "own.test"})));
    t.resume();

    let room = format!("kube-system/room-x-{}", t.namespace);
    t.virt.wait("csistoragecapacities", &room, |room| room["capacity"] == "1Ti");
    t.virt.wait("csidrivers", &t.name, |driver| driver["spec"]["storageCapacity"] == true);
    t.virt.wait("csinodes", &shown, |_| true);
    t.virt.wait("storageclasses", &t.name, |_| true);
    t.virt.wait("ingressclasses", &t.name, |_| true);
    t.host.patch("csistoragecapacities", "room", "capacity: 1Gi");
    t.virt.wait("csistoragecapacities", &room, |room| room["capacity"] == "1Gi");
    t.virt.patch("storageclasses", &t.name, "allowVolumeExpansion: true");
    t.virt.wait("storageclasses", &t.name, |class| class["allowVolumeExpansion"].is_null());

    t.stop();
    t.host.delete("storageclasses", &t.name);
    t.host.create(class("new.test"));
    t.host.delete("csidrivers", &t.name);
    t.host.delete("csistoragecapacities", "room");
    t.resume();
    t.virt.wait("storageclasses", &t.name, |class| class["provisioner"] == "new.test");
    t.virt.wait_gone("csidrivers", &t.name);
    t.virt.wait_gone("csistoragecapacities", &room);
    assert_eq!(t.virt.names("csinodes"), [shown.as_str()]);
    t.host.patch("nodes", &shown, "metadata: {labels: {pool: elsewhere}}");
    eventually("the CSINode to go with its Node", || t.virt.names("csinodes").is_empty());
    assert_eq!(uid(&t.virt.get("storageclasses", "tenants-own")), uid(&own));
}

#[test]
fn a_pod_that_runs_as_a_synced_account_keeps_the_operators_pull_secret() {
    let t = Tenant::builder().build();
    let file = "controlPlane: {advanced: {workloadServiceAccount: {imagePullSecrets: [{name: mirror}]}}}";
    t.set_flags(&[&format!("--config={}", t.file("vcluster.yaml", file)), "--sync=serviceaccounts"]);
    t.resume();
    t.virt.create(pod("web", ""));
    t.running("web");
    assert_eq!(t.host_pod("web")["spec"]["imagePullSecrets"], json!([{"name": "mirror"}]));
    t.assert_at_rest();
}
