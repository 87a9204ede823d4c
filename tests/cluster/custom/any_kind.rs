use harness::kubevirt::define;
use harness::{eventually, items, json, name, text};

use super::{grant, tenant};

const CRD: &str = "caches.example.com";
const GATEWAY_API: &str = "gateway.networking.k8s.io";

#[test]
fn the_manuals_example_works_once_the_host_has_its_crds() {
    let t =
        tenant(include_str!("../../../docs/examples/custom-resources.yaml"), &["--node-selector=pool=blue"]);
    grant(&t, &["example.com", "cert-manager.io"]);
    for (kind, scope) in
        [("Certificate", "Namespaced"), ("Issuer", "Namespaced"), ("ClusterIssuer", "Cluster")]
    {
        define(&t.host, "cert-manager.io", kind, scope);
    }
    t.host.create("{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: public, labels: {tenants: allowed}}, spec: {selfSigned: {}}}");
    t.resume();
    t.wait_log("caches.example.com is not synced until this changes: the host has no such CRD");
    assert!(t.run("check", &[]).stdout.contains("FAIL  kinds      caches.example.com is not synced"));
    define(&t.host, "example.com", "Cache", "Namespaced");
    t.wait_log("syncing caches.example.com/v1");

    t.virt.create("{apiVersion: v1, kind: Secret, metadata: {name: sessions-password}}");
    t.virt.create(include_str!("../../../docs/examples/cache.yaml"));
    let copy = t.twin("caches", "sessions");
    assert_eq!(copy["spec"]["passwordSecret"], name(&t.twin("secrets", "sessions-password")));
    assert_eq!(copy["spec"]["template"]["spec"]["nodeSelector"], json!({"pool": "blue"}));
    t.host.patch("caches/status", name(&copy), "status: {ready: true}");
    t.virt.wait("caches", "sessions", |it| it["status"]["ready"] == true);

    let issued = t.twin("certificates", "shop")["spec"]["secretName"].clone();
    t.host.create(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": issued}, "data": {"a": "Yg=="}}),
    );
    t.virt.wait("secrets", "shop-tls", |it| it["data"]["a"] == "Yg==");
    t.virt.wait("clusterissuers", "public", |_| true);

    let names = |crd: &harness::Value| crd["spec"]["names"]["shortNames"].clone();
    t.virt.patch("customresourcedefinitions", CRD, "spec: {names: {shortNames: [mine]}}");
    t.virt.wait("customresourcedefinitions", CRD, |crd| names(crd).is_null());
    t.assert_restart_is_silent();

    t.host.patch("caches", name(&copy), "metadata: {finalizers: [example.com/flush]}");
    t.virt.delete("caches", "sessions");
    t.wait_twin("caches", "sessions", |it| it["metadata"]["deletionTimestamp"].is_string());
    assert!(t.virt.find("caches", "sessions").is_some());
    t.host.patch("caches", name(&copy), "metadata: {finalizers: null}");
    t.virt.wait_gone("caches", "sessions");
    t.virt.delete("secrets", "shop-tls");
    t.host.wait_gone("secrets", text(&issued));
}

/// What these presets write has to pass the projects' schemas and defaults.
#[test]
fn routes_and_external_secrets_come_to_rest() {
    let config =
        "{integrations: {externalSecrets: {enabled: true, sync: {toHost: {stores: {enabled: true}}}}},
        sync: {toHost: {gatewayApi: {httpRoutes: {enabled: true}}},
          fromHost: {gateways: {enabled: true, mappings: {byName: {/edge: default/shared}}}}}}";
    let t = tenant(config, &[]);
    grant(&t, &[GATEWAY_API, "external-secrets.io"]);
    ["Gateway", "HTTPRoute"].iter().for_each(|kind| define(&t.host, GATEWAY_API, kind, "Namespaced"));
    ["ExternalSecret", "SecretStore"]
        .iter()
        .for_each(|kind| define(&t.host, "external-secrets.io", kind, "Namespaced"));
    t.host.create(
        "{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge}, spec: {gatewayClassName: envoy,
          listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: wildcard}]}}]}}",
    );
    t.resume();
    assert!(!t.virt.wait("gateways", "shared", |_| true).to_string().contains("wildcard"));
    t.virt.create(
        "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},
          spec: {parentRefs: [{name: shared}], rules: [{backendRefs: [{name: web, port: 80}]}]}}
        ---
        {apiVersion: external-secrets.io/v1, kind: SecretStore, metadata: {name: fake}, spec: {provider: {fake: {data: []}}}}
        ---
        {apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: db},
          spec: {secretStoreRef: {name: fake}, dataFrom: [{extract: {key: db}}]}}",
    );
    let route = t.twin("httproutes", "web");
    let parent = &route["spec"]["parentRefs"][0];
    assert_eq!([&parent["namespace"], &parent["name"]], [&json!(t.namespace), &json!("edge")]);
    let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": harness::objects::now()});
    let parents =
        json!([{"parentRef": parent, "controllerName": "example.com/edge", "conditions": [accepted]}]);
    t.host.patch("httproutes/status", name(&route), json!({"status": {"parents": parents}}));
    eventually("the route's status", || {
        items(&t.virt.get("httproutes", "web")["status"]["parents"])
            .iter()
            .any(|it| it["parentRef"]["name"] == "shared")
    });
    assert_eq!(
        t.twin("externalsecrets", "db")["spec"]["secretStoreRef"]["name"],
        name(&t.twin("secretstores", "fake"))
    );
    t.assert_restart_is_silent();
}
