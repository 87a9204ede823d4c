//! Logs, exec, attach and port-forward reach a pod's twin, and nothing else.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use harness::http::Reply;
use harness::{Api, Tenant, Value, eventually, json, name, pod};

use super::mock_kubelet::MockKubelet;
use super::wire::Wire;
use super::{assert_status, grant};

const PODS: &str = "/api/v1/namespaces/default/pods";
const SPDY: [&str; 3] =
    ["Connection: Upgrade", "Upgrade: SPDY/3.1", "X-Stream-Protocol-Version: v4.channel.k8s.io"];
pub const WEBSOCKET: [&str; 5] = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Origin: https://localhost",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
];

/// A tenant whose pods run on one node with a mock kubelet.
fn tenant() -> (Tenant, MockKubelet) {
    let (t, kubelet) = (Tenant::builder().build(), MockKubelet::start());
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
    });
    t.add_node("mock", json!({"status": status}));
    t.restart(&[&format!("--node-selector=pool={}", t.name)]);
    (t, kubelet)
}

fn get(api: &Api, rest: &str) -> Reply {
    api.request("GET", &format!("{PODS}/{rest}")).send()
}

fn debuggers(names: &[&str]) -> Value {
    let containers: Value = names.iter().map(|name| json!({"name": name, "image": "app:1"})).collect();
    json!({"spec": {"ephemeralContainers": containers}})
}

fn switches(api: &Api, method: &str, rest: &str, headers: &[&str]) -> bool {
    Wire::to(api).ask(&format!("{method} {PODS}/{rest}"), headers).starts_with("HTTP/1.1 101")
}

#[test]
fn logs_and_streams_come_from_the_twin() {
    let (t, kubelet) = tenant();
    let front = t.front();
    t.virt.create(pod("web", ""));
    t.running("web");
    let twin = format!("{}/{}", t.namespace, name(&t.host_pod("web")));

    assert_eq!(
        front.kubectl(&["logs", "web", "--tail=3"]).ok().trim(),
        format!("/containerLogs/{twin}/app?tailLines=3")
    );
    let mut followed = front.request("GET", &format!("{PODS}/web/log?follow=true")).lines().unwrap();
    assert_eq!(followed.next().unwrap(), format!("/containerLogs/{twin}/app?follow=true"));
    assert_status(&get(&front, "web/log?previous=true"), 400, "nothing in /containerLogs/default/web/app");
    assert_status(&get(&front, "web/log?tailLines=-1"), 422, "\"web\" is invalid");
    assert_status(&get(&front, "gone/log"), 404, "pods \"gone\" not found");

    for (rest, at_kubelet) in [
        (
            "web/exec?command=sh&command=-c&command=a%26b&stdout=true",
            format!("/exec/{twin}/app?command=sh&command=-c&command=a%26b&output=1"),
        ),
        ("web/attach?stdin=true", format!("/attach/{twin}/app?input=1")),
        ("web/portforward?ports=80", format!("/portForward/{twin}?port=80")),
    ] {
        for (method, headers) in [("POST", &SPDY[..]), ("GET", &WEBSOCKET[..])] {
            kubelet.take_requests();
            let mut stream = Wire::to(&front);
            let head = stream.ask(&format!("{method} {PODS}/{rest}"), headers);
            assert!(head.starts_with("HTTP/1.1 101"), "{method} {rest}: {head}");
            let bytes: Vec<u8> = (0..=255).cycle().take(50_000).collect();
            stream.send(&bytes);
            assert!(stream.receive(bytes.len()) == bytes);
            let asked = kubelet.take_requests().concat();
            assert!(asked.starts_with(&format!("{method} {at_kubelet} ")), "{asked}");
        }
    }

    t.virt.patch("pods/ephemeralcontainers", "web", debuggers(&["debugger"]));
    eventually("the tenant's debugger", || get(&front, "web/log?container=debugger").is_ok());
    t.host.patch("pods", name(&t.host_pod("web")), "metadata: {managedFields: [{}]}");
    assert!(get(&front, "web/log?container=debugger").is_ok());

    // Only the leader has caches.
    t.restart(&[&format!("--node-selector=pool={}", t.name), "--leader-elect"]);
    let follower = t.replica();
    follower.wait_ready();
    assert!(get(&follower.front, "web/log").body.contains(&twin));

    t.withhold(&["pods/log"]);
    assert_status(
        &eventually("the right to go", || Some(get(&front, "web/log")).filter(|reply| !reply.is_ok())),
        403,
        "ask its operator",
    );
}

#[test]
fn the_virtual_cluster_decides_who_may() {
    let (t, kubelet) = tenant();
    let front = t.front();
    for name in ["web", "vault"] {
        t.virt.create(pod(name, ""));
    }
    t.running("web");
    t.running("vault");
    t.virt.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}));
    let (token, robot) = (t.virt.token("robot"), "system:serviceaccount:default:robot");
    let alice = t.plane.user("alice", &[]).at(&front.endpoint.url);
    let exec = "web/exec?command=id&stdout=true";

    let callers =
        [("alice", &alice), (robot, &front.with_token(&token)), ("system:anonymous", &front.anonymous())];
    for (index, (user, caller)) in callers.into_iter().enumerate() {
        assert_status(
            &get(caller, "web/log"),
            403,
            &format!("User \"{user}\" cannot get resource \"pods/log\""),
        );
        let rule = json!({"verbs": ["get"], "resources": ["pods/log"], "resourceNames": ["web"]});
        grant(&t.virt, user, &format!("logs-{index}"), rule);
        assert!(get(caller, "web/log").body.starts_with("/containerLogs/"));
        assert_status(&get(caller, "vault/log"), 403, "pods \"vault\" is forbidden");
    }
    assert_eq!(get(&front.with_token("wrong"), "web/log").code, 401);
    let as_bob = front.request("GET", &format!("{PODS}/web/log")).header("impersonate-user", "bob").send();
    assert_status(&as_bob, 403, "User \"bob\"");

    kubelet.take_requests();
    let vault = name(&t.host_pod("vault")).to_owned();
    for rest in [
        "web/log/../../vault/log".to_owned(),
        "web%2F..%2Fvault/log".into(),
        "web/log%2F..%2F..%2Fvault%2Flog".into(),
        "%76ault/log/".into(),
        "/vault/log".into(),
        "web/log/../exec?command=id".into(),
        "web/log?container=../../vault/app".into(),
        format!("web/log?container=app%2F..%2F..%2F{vault}%2Fapp"),
        format!("web%252F..%252F{vault}/log"),
        format!("{vault}/log"),
    ] {
        let reply = get(&alice, &rest);
        assert!(!reply.is_ok(), "{reply:?}");
    }
    assert!(!switches(&alice, "POST", exec, &SPDY) && !switches(&alice, "GET", exec, &WEBSOCKET));
    assert_eq!(kubelet.take_requests(), [""; 0]);

    // As on an API server, SPDY takes `create`, and a WebSocket takes `get` too.
    grant(&t.virt, "alice", "exec", json!({"verbs": ["create"], "resources": ["pods/exec"]}));
    assert!(switches(&alice, "POST", exec, &SPDY) && !switches(&alice, "GET", exec, &WEBSOCKET));
    assert!(!switches(&alice, "POST", "web/attach?stdin=true", &SPDY));

    // A browser's token opens the stream, and does not travel to the host.
    grant(&t.virt, robot, "browser", json!({"verbs": ["get", "create"], "resources": ["pods/exec"]}));
    let encoded = BASE64_URL_SAFE_NO_PAD.encode(&token);
    let offer =
        format!("Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.{encoded}, v4.channel.k8s.io");
    assert!(switches(&front.anonymous(), "GET", exec, &[&WEBSOCKET[..], &[&offer]].concat()));
    let asked = kubelet.take_requests().pop().unwrap();
    assert!(asked.lines().any(|line| line == "Sec-Websocket-Protocol: v4.channel.k8s.io"), "{asked}");

    if harness::plane::lacks("ValidatingAdmissionPolicy", 30) {
        return;
    }
    t.virt.create(NO_SHELLS);
    eventually("admission to refuse", || !switches(&front, "POST", "web/exec?command=sh&stdout=true", &SPDY));
    assert_status(&get(&front, "web/exec?command=sh&stdout=true"), 422, "no shells");
    assert!(switches(&front, "POST", exec, &SPDY));
}

const NO_SHELLS: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-shells}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec]}]
  validations: [{expression: "object.command[0] != 'sh'", message: no shells}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-shells}
spec: {policyName: no-shells, validationActions: [Deny]}
"#;

#[test]
fn only_the_tenants_own_containers_of_the_very_twin_are_reached() {
    let (t, kubelet) = tenant();
    let front = t.front();
    // With pods left alone, the test plays both the syncer and a host that injects containers.
    t.restart(&["--sync=-pods"]);
    let node = format!("{}-mock", t.name);
    let web = t.virt.create(pod("web", ""));
    assert_eq!(get(&front, "web/log").code, 204);

    let host_name = format!("web-x-default-x-{}", t.name);
    let containers = ["mesh", "app"].map(|name| json!({"name": name, "image": "app:1"}));
    t.host.create(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": host_name,
            "labels": {"vcluster.loft.sh/managed-by": t.name},
            "annotations": {
                "vcluster.loft.sh/object-name": "web",
                "vcluster.loft.sh/object-namespace": "default",
                "vcluster.loft.sh/object-uid": harness::uid(&web),
            },
        },
        "spec": {"nodeName": node, "containers": containers, "initContainers": [{"name": "hosts", "image": "app:1"}]},
    }));
    assert!(get(&front, "web/log").body.ends_with("/app\n"));
    assert!(get(&front, "web/log?container=&container=mesh").body.ends_with("/app\n"));
    kubelet.take_requests();
    for container in ["mesh", "hosts"] {
        let refusal = format!("container {container} is not valid for pod web");
        assert_status(&get(&front, &format!("web/log?container={container}")), 400, &refusal);
        assert!(!switches(&front, "POST", &format!("web/attach?stdin=true&container={container}"), &SPDY));
    }
    t.host.patch("pods/ephemeralcontainers", &host_name, debuggers(&["operator"]));
    t.virt.patch("pods/ephemeralcontainers", "web", debuggers(&["mesh", "operator"]));
    for container in ["mesh", "operator"] {
        assert_status(&get(&front, &format!("web/log?container={container}")), 400, "has not started");
    }
    // As on an older host, which does not record who added an ephemeral container.
    t.host.patch("pods", &host_name, "metadata: {managedFields: [{}]}");
    assert_status(&get(&front, "web/log?container=operator"), 400, "has not started");

    for (part, key) in
        [("annotations", "object-uid"), ("annotations", "object-namespace"), ("labels", "managed-by")]
    {
        let key = format!("vcluster.loft.sh/{key}");
        let own = t.host.get("pods", &host_name)["metadata"][part][&key].clone();
        t.host.patch("pods", &host_name, json!({"metadata": {part: {&key: "another"}}}));
        assert_eq!(get(&front, "web/log").code, 204, "{key}");
        t.host.patch("pods", &host_name, json!({"metadata": {part: {&key: own}}}));
    }
    assert_eq!(kubelet.take_requests(), [""; 0]);
}
