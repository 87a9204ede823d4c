use harness::host::{spare_cluster_ip, spare_node_port};
use harness::plane::PlaneOptions;
use harness::{Tenant, Value, eventually, items, json, merged, name, pod, process, text, uid};

use super::{event_saying, host_name, object, service};

const SAVED: &str = "vcluster.loft.sh/saved-service";

/// Waits until both sides have the same addresses, and returns the virtual Service.
#[track_caller]
fn agreed(t: &Tenant, name: &str) -> Value {
    eventually(&format!("both sides to agree on Service {name}"), || {
        let (ours, theirs) = (t.virt.get("services", name), t.find_twin("services", name)?);
        let fields = ["type", "clusterIP", "clusterIPs", "ports", "healthCheckNodePort", "externalName"];
        let same = fields.iter().all(|field| ours["spec"][field] == theirs["spec"][field]);
        (same && ours["metadata"]["annotations"][SAVED].is_null()).then_some(ours)
    })
}

/// Gives a virtual Service's address and node ports to others on the host, unless others have them already.
fn take_on_host(t: &Tenant, wanted: &Value) {
    let spec = &wanted["spec"];
    let ports =
        items(&spec["ports"]).iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let ports = ports.filter(|port| port.is_number());
    let ports = ports.map(|port| json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}));
    for (number, spec) in ports.chain([json!({"clusterIP": spec["clusterIP"]})]).enumerate() {
        let rival = service(&format!("rival-{}-{number}", name(wanted)), "");
        let reply = t.host.try_create(merged(rival, json!({"spec": spec})));
        assert!(reply.code == 201 || reply.message().contains("already allocated"), "{}", reply.message());
    }
}

#[test]
fn services_of_every_type_match_and_select_only_their_own_namespace() {
    let t = Tenant::start(&[]);
    let (address, node_port) = (spare_cluster_ip(), spare_node_port());
    let ports = format!("[{{port: 80, nodePort: {node_port}}}]");
    t.virt.create(service("web", &format!("spec: {{type: NodePort, clusterIP: {address}, ports: {ports}}}")));
    t.virt.create(service("headless", "spec: {clusterIP: None}"));
    t.virt.create(service("alias", "spec: {type: ExternalName, externalName: example.test, selector: null}"));
    t.virt.create(service("balanced", "spec: {type: LoadBalancer, externalTrafficPolicy: Local}"));
    t.virt.create(service("grabby", "spec: {externalIPs: [192.0.2.7]}"));
    let web = agreed(&t, "web");
    assert_eq!(
        (text(&web["spec"]["clusterIP"]), &web["spec"]["ports"][0]["nodePort"]),
        (&*address, &json!(node_port))
    );
    for name in ["headless", "alias", "balanced"] {
        agreed(&t, name);
    }
    event_saying(&t, "grabby", "--allow-external-ips");
    assert_eq!(t.twin("services", "grabby")["spec"]["externalIPs"], Value::Null);

    t.virt.create_namespace("other");
    for name in ["other/stranger", "mine"] {
        t.virt.create(pod(name, "metadata: {labels: {app: web}}"));
        t.running(name);
    }
    let endpoints =
        t.host.wait("endpoints", &host_name(&t, "web"), |found| found["subsets"][0]["addresses"].is_array());
    let selected =
        items(&endpoints["subsets"][0]["addresses"]).iter().map(|it| text(&it["targetRef"]["name"]));
    assert_eq!(selected.collect::<Vec<_>>(), [host_name(&t, "mine")]);

    let status = "status: {loadBalancer: {ingress: [{hostname: lb.example.test}]}}";
    t.host.patch("services/status", &host_name(&t, "balanced"), status);
    t.virt.wait("services", "balanced", |it| {
        it["status"]["loadBalancer"]["ingress"][0]["hostname"] == "lb.example.test"
    });
    t.assert_restart_is_silent();

    t.virt.patch("services", "alias", "spec: {type: NodePort, externalName: null}");
    t.virt.patch("services", "balanced", "spec: {type: ClusterIP}");
    t.virt.patch("services", "web", "spec: {type: ExternalName, externalName: example.test}");
    t.virt.delete("services", "headless");
    for name in ["alias", "balanced", "web"] {
        agreed(&t, name);
    }
    t.wait_no_twin("services", "headless");
    t.restart(&["--allow-external-ips"]);
    t.wait_twin("services", "grabby", |copy| copy["spec"]["externalIPs"] == json!(["192.0.2.7"]));
}

#[test]
fn a_service_keeps_its_uid_and_owners_when_the_host_has_given_its_address_away() {
    let t = Tenant::builder().build();
    let balancer =
        "spec: {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerSourceRanges: [10.0.0.0/8]}";
    let apply = |rest: &str| {
        let file = t.file("applied.json", &merged(service("applied", balancer), rest).to_string());
        t.virt.kubectl(&["apply", "--server-side", "-f", &file]).ok();
    };
    let helm = |port: u16| {
        std::fs::create_dir_all(t.dir.join("chart/templates")).unwrap();
        t.file("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
        let spec = format!("spec: {{type: NodePort, ports: [{{port: {port}}}]}}");
        t.file(
            "chart/templates/service.yaml",
            &merged(service("charted", &spec), "metadata: {namespace: default}").to_string(),
        );
        process::run(t.virt.tool("helm").args(["upgrade", "--install", "shop"]).arg(t.dir.join("chart")))
            .ok();
    };
    let created = "
        metadata: {annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: 10.0.0.0/8}}
        spec: {type: LoadBalancer, externalIPs: [192.0.2.7], ports: [{name: a, port: 1}, {name: b, port: 2}]}";
    t.virt.create(service("created", created));
    apply("");
    helm(80);
    let before = ["created", "applied", "charted"].map(|name| t.virt.get("services", name));
    before.iter().for_each(|wanted| take_on_host(&t, wanted));
    t.resume();
    for before in &before {
        let after = agreed(&t, name(before));
        assert_ne!(after["spec"]["clusterIP"], before["spec"]["clusterIP"]);
        assert_ne!(after["spec"]["ports"][0]["nodePort"], before["spec"]["ports"][0]["nodePort"]);
        assert_eq!(uid(&after), uid(before));
        for kept in [
            "/metadata/managedFields",
            "/metadata/annotations",
            "/spec/type",
            "/spec/loadBalancerSourceRanges",
        ] {
            assert_eq!(after.pointer(kept), before.pointer(kept), "{kept} of {}", name(before));
        }
    }
    apply("spec: {type: NodePort, externalTrafficPolicy: Cluster, loadBalancerSourceRanges: null}");
    assert_eq!(agreed(&t, "applied")["spec"]["type"], "NodePort");
    helm(81);
    assert_eq!(agreed(&t, "charted")["spec"]["ports"][0]["port"], 81);

    let (held, taken) = (agreed(&t, "created"), &before[0]["spec"]["ports"][0]["nodePort"]);
    t.virt.patch(
        "services",
        "created",
        json!([{"op": "replace", "path": "/spec/ports/0/nodePort", "value": taken}]),
    );
    assert_eq!(agreed(&t, "created")["spec"], held["spec"]);
    t.assert_restart_is_silent();
}

#[test]
fn endpoints_follow_for_selectorless_services_and_for_the_api() {
    let t = Tenant::start(&[]);
    let subsets =
        |ip: &str| format!("subsets: [{{addresses: [{{ip: {ip}}}], ports: [{{name: http, port: 80}}]}}]");
    t.virt.create(service("outside", "spec: {selector: null}"));
    t.virt.create(object("Endpoints", "outside", &subsets("192.0.2.1")));
    let copied =
        |ip: &str| t.wait_twin("endpoints", "outside", |copy| copy["subsets"][0]["addresses"][0]["ip"] == ip);
    copied("192.0.2.1");
    t.virt.patch("services", "outside", "spec: {selector: {app: none}}");
    t.wait_no_twin("endpoints", "outside");
    t.host.wait("endpoints", &host_name(&t, "outside"), |made| made["subsets"].is_null());
    t.virt.wait("endpoints", "outside", |made| made["subsets"].is_null());
    t.virt.patch("services", "outside", "spec: {selector: null}");
    t.wait_twin("services", "outside", |copy| copy["spec"]["selector"].is_null());
    t.virt.patch("endpoints", "outside", subsets("192.0.2.2"));
    copied("192.0.2.2");
    let slice = "{apiVersion: discovery.k8s.io/v1, metadata: {labels: {kubernetes.io/service-name: outside}},
        addressType: IPv4, endpoints: [{addresses: [192.0.2.3], targetRef: {kind: Pod, name: a}}]}";
    t.virt.create(object("EndpointSlice", "mine", slice));
    t.twin("endpointslices", "mine");
    // One for the slice, and the host's own for the Endpoints.
    eventually("the host's Service to have each address once", || {
        let of_service = format!("kubernetes.io/service-name={}", host_name(&t, "outside"));
        let slices = t.host.select("endpointslices", &of_service);
        let mut addresses: Vec<_> =
            slices.iter().filter_map(|it| it["endpoints"][0]["addresses"][0].as_str()).collect();
        addresses.sort_unstable();
        addresses == ["192.0.2.2", "192.0.2.3"]
    });

    let front = t.host.get("services", &t.name);
    let labels = json!({"metadata": {"labels": front["spec"]["selector"]}, "spec": {"serviceAccountName": format!("vc-{}", t.name)}});
    t.host.create(pod("control-plane", labels));
    let ip =
        &t.host.wait("pods", "control-plane", |pod| pod["status"]["podIP"].is_string())["status"]["podIP"];
    let wanted =
        json!([{"addresses": [{"ip": ip}], "ports": [{"name": "https", "port": 8443, "protocol": "TCP"}]}]);
    t.virt.wait("endpoints", "kubernetes", |found| found["subsets"] == wanted);
    t.virt.wait("endpointslices", "kubernetes", |found| found["endpoints"][0]["addresses"][0] == *ip);
    t.assert_restart_is_silent();
    assert_eq!(t.find_twin("services", "kubernetes"), None);
}

#[test]
fn a_service_takes_an_address_from_a_range_that_only_the_host_has() {
    if harness::plane::lacks("ServiceCIDR", 33) {
        return;
    }
    let api_flags = vec!["--service-cluster-ip-range=10.200.0.0/16".into()];
    let t = Tenant::builder().plane(PlaneOptions { api_flags, ..PlaneOptions::tenant() }).build();
    // Before any range is added, as it could get an address from that.
    let before = t.virt.create(service("web", ""));
    t.resume();
    let after = agreed(&t, "web");
    assert_eq!(uid(&after), uid(&before));
    assert_ne!(after["spec"]["clusterIP"], before["spec"]["clusterIP"]);

    // Each adds a range, and a dry run would be judged by any one of those.
    let names = Vec::from_iter((0..20).map(|number| format!("web-{number}")));
    names.iter().for_each(|name| _ = t.virt.create(service(name, "")));
    names.iter().for_each(|name| _ = agreed(&t, name));
    t.wait_api_address();
}

#[test]
fn an_annotation_that_the_host_refuses_blocks_neither_a_port_nor_a_removal() {
    if harness::plane::lacks("ValidatingAdmissionPolicy", 30) {
        return;
    }
    let t = Tenant::start(&[]);
    t.virt.create(service("web", "spec: {type: LoadBalancer, loadBalancerIP: 192.0.2.1}"));
    agreed(&t, "web");
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}]
  validations: [{expression: '!has(object.metadata.annotations) || !has(object.metadata.annotations.bad)', message: no bad notes}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}";
    t.host.create(policy.replace("NAMESPACE", &t.namespace));
    let (bad, dry_run) =
        ("metadata: {annotations: {bad: x}}", format!("{}?dryRun=All", t.host.path("services", "")));
    eventually("the policy to hold", || {
        t.host.request("POST", &dry_run).json(service("probe", bad)).send().message().contains("no bad notes")
    });
    t.virt.patch("services", "web", bad);
    event_saying(&t, "web", "no bad notes");
    t.virt.patch("services", "web", "spec: {loadBalancerIP: null, ports: [{name: http, port: 81}]}");
    t.wait_twin("services", "web", |copy| {
        copy["spec"]["ports"][0]["port"] == 81 && copy["spec"]["loadBalancerIP"].is_null()
    });
    t.host.delete("validatingadmissionpolicybindings", &t.namespace);
    t.host.delete("validatingadmissionpolicies", &t.namespace);
}
