use serde_json::{Value, json};

use crate::client::kinds::{ENDPOINT_SLICE, ENDPOINTS, SECRET, SERVICE, SERVICE_CIDR};
use crate::engine::testing::{Request, Server, yaml};
use crate::kinds::world::World;
use crate::object::json::{items_mut, text};
use crate::translate::{keys, service};

const WEB: &str = "shop/web";
const COPY: &str = "team/web-x-shop-x-vc";
const API: &str = "default/kubernetes";
const NODE_PORT: &str = "
    metadata: {managedFields: [{manager: helm}]}
    spec: {type: NodePort, clusterIP: 10.0.0.5, clusterIPs: [10.0.0.5], selector: {app: web}, ports: [{port: 80, nodePort: 30005}]}";
const PORT_MOVED: &str = "web SyncWarning: node port 30005 is now 30006, as the host would not give it";
const SUBSETS: &str = "subsets: [{addresses: [{ip: 192.0.2.1, targetRef: {kind: Pod, name: a}}]}]";

/// The host has given 10.0.0.5 and 30005 to others, and offers this address and 30006.
fn with_taken_address(offered: &'static str) -> World {
    let world = World::new("");
    world.host.script(move |request| {
        if request.resource != "services" || !matches!(request.verb, "create" | "patch") {
            return Ok(());
        }
        let spec = &mut request.new["spec"];
        if spec["clusterIP"] == "10.0.0.5" {
            return Err((422, "spec.clusterIPs: failed to allocate IP 10.0.0.5: already allocated".into()));
        }
        if spec["ports"][0]["nodePort"] == 30005 {
            return Err((422, "spec.ports[0].nodePort: provided port is already allocated".into()));
        }
        if spec["clusterIP"].is_null() {
            json_patch::merge(spec, &json!({"clusterIP": offered, "clusterIPs": [offered]}));
        }
        items_mut(spec, "ports").iter_mut().for_each(|port| port["nodePort"] = 30006.into());
        Ok(())
    });
    guard_addresses(&world.tenant);
    world.tenant.put(SERVICE, WEB, NODE_PORT);
    world
}

/// As an API server does: an address cannot be changed, and a change of the spec changes its owners.
fn guard_addresses(server: &Server) {
    server.script(|request| {
        if (request.verb, &*request.resource) == ("patch", "services")
            && request.old["spec"] != request.new["spec"]
        {
            request.new["metadata"]["managedFields"] = json!([{"manager": "syncer"}]);
            let [old, new] = [&request.old, &request.new].map(|it| service::address(&it["spec"]));
            if old.zip(new).is_some_and(|(old, new)| old != new) {
                return Err((422, "spec.clusterIPs[0]: may not change once set".into()));
            }
        }
        Ok(())
    });
}

#[track_caller]
fn assert_moved(world: &mut World, address: &str) {
    let service = world.settle().tenant.get(SERVICE, WEB);
    let wanted = yaml(&NODE_PORT.replace("10.0.0.5", address).replace("30005", "30006"));
    assert_eq!(service["spec"], wanted["spec"]);
    assert_eq!(service["metadata"]["managedFields"], wanted["metadata"]["managedFields"]);
    assert_eq!(service["metadata"]["annotations"][keys::SAVED_SERVICE], Value::Null);
    assert_eq!(world.copy(SERVICE, WEB)["spec"]["clusterIP"], address);
}

#[test]
fn a_service_takes_the_address_and_node_port_that_the_host_offers() {
    let mut world = with_taken_address("10.0.0.6");
    assert_moved(&mut world, "10.0.0.6");
    assert_eq!(world.warnings(), [PORT_MOVED]);
}

#[test]
fn a_change_of_address_is_finished_after_a_crash_at_any_write() {
    for allowed in 0..3 {
        let (mut world, mut writes) = (with_taken_address("10.0.0.6"), 0);
        world.tenant.script(move |request| {
            writes += usize::from((request.verb, &*request.resource) == ("patch", "services"));
            if writes > allowed && request.verb == "patch" { Err((500, "down".into())) } else { Ok(()) }
        });
        world.settle().stop();
        let saved = &world.tenant.get(SERVICE, WEB)["metadata"]["annotations"][keys::SAVED_SERVICE];
        assert_eq!(saved.is_string(), allowed > 0);
        world.tenant.heal();
        guard_addresses(&world.tenant);
        assert_moved(&mut world, "10.0.0.6");
        assert!(!world.writes().iter().any(|write| write.contains("delete")));
    }
}

#[test]
fn a_node_port_that_the_tenant_refuses_does_not_leave_a_service_without_an_address() {
    let mut world = with_taken_address("10.0.0.6");
    world.tenant.script(|request| match request.new["spec"]["ports"][0]["nodePort"] == 30006 {
        true if request.verb == "patch" => {
            Err((422, "spec.ports[0].nodePort: not in the valid range".into()))
        }
        _ => Ok(()),
    });
    let spec = &world.settle().tenant.get(SERVICE, WEB)["spec"];
    assert_eq!([&spec["type"], &spec["clusterIP"]], ["NodePort", "10.0.0.6"]);
}

#[test]
fn a_garbled_record_of_a_change_is_dropped() {
    let mut world = World::new("");
    world.tenant.put(SERVICE, WEB, NODE_PORT);
    world.tenant.put_json(SERVICE, WEB, &json!({"metadata": {"annotations": {keys::SAVED_SERVICE: "[1"}}}));
    assert_eq!(world.settle().copy(SERVICE, WEB)["spec"]["clusterIP"], "10.0.0.5");
    assert_eq!(world.tenant.get(SERVICE, WEB)["metadata"]["annotations"], json!({}));
}

#[test]
fn a_service_keeps_its_address_while_another_has_the_one_that_it_needs() {
    let mut world = with_taken_address("10.0.0.6");
    world.tenant.put(SERVICE, "shop/other", "spec: {clusterIP: 10.0.0.6, clusterIPs: [10.0.0.6]}");
    world
        .settle()
        .assert_warned("web SyncError: it has address 10.0.0.6 on the host, which Service shop/other");
    assert_eq!(world.tenant.get(SERVICE, WEB)["spec"]["clusterIP"], "10.0.0.5");
    world.tenant.erase(SERVICE, "shop/other");
    assert_moved(&mut world, "10.0.0.6");
}

#[test]
fn a_range_is_added_just_where_none_gives_the_hosts_address() {
    for (present, added) in [
        ("spec: {cidrs: [10.7.0.0/16]}", None),
        ("spec: {cidrs: [10.0.0.0/16]}", Some("10.7.0.0/23")),
        ("spec: {cidrs: [10.7.1.0/24]}", Some("10.7.0.0/23")),
        (
            "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [a]}, spec: {cidrs: [10.7.0.0/16]}}",
            Some("10.7.0.0/23"),
        ),
    ] {
        let mut world = with_taken_address("10.7.1.0");
        world.tenant.put(SERVICE_CIDR, "kubernetes", present);
        // As a server does whose draw falls on another of its ranges.
        world.tenant.script(refuses_dry_runs);
        assert_moved(&mut world, "10.7.1.0");
        let ranges = world.tenant.list(SERVICE_CIDR);
        let ours = ranges.iter().filter(|range| range["metadata"]["name"] != "kubernetes");
        assert!(ours.map(|range| text(&range["spec"]["cidrs"][0])).eq(added), "{present}: {ranges:?}");
        assert_eq!(world.warnings(), [PORT_MOVED]);
    }
}

fn refuses_dry_runs(request: &mut Request) -> Result<(), (u16, String)> {
    let refusal = (422, "spec.clusterIPs: failed to allocate IP: not in the valid range".into());
    if request.query.contains_key("dryRun") { Err(refusal) } else { Ok(()) }
}

#[test]
fn a_service_keeps_its_address_and_says_why_until_the_hosts_can_be_given() {
    for (call, code, why) in [
        ("list servicecidrs", 404, "takes no ServiceCIDRs"),
        ("create servicecidrs", 403, "(scripted failure"),
    ] {
        let mut world = with_taken_address("10.7.0.6");
        world.tenant.put(SERVICE_CIDR, "kubernetes", "spec: {cidrs: [10.0.0.0/16]}");
        world.tenant.script(refuses_dry_runs);
        world.tenant.fail(call, code);
        world.settle().assert_warned(why);
        assert_eq!(world.tenant.get(SERVICE, WEB)["spec"], yaml(NODE_PORT)["spec"]);
        world.tenant.heal();
        guard_addresses(&world.tenant);
        assert_moved(&mut world, "10.7.0.6");
    }
}

#[test]
fn a_service_keeps_its_address_where_no_range_would_help() {
    for (offered, range, why) in
        [("fd00::6", "kubernetes", "IP family"), ("10.7.0.6", "unheeded", "takes no ServiceCIDRs")]
    {
        let mut world = with_taken_address(offered);
        world.tenant.put(SERVICE_CIDR, range, "spec: {cidrs: [10.7.0.0/16]}");
        world.tenant.script(refuses_dry_runs);
        world.settle().assert_warned(why);
        assert_eq!(world.tenant.get(SERVICE, WEB)["spec"], yaml(NODE_PORT)["spec"]);
        assert_eq!(world.tenant.names(SERVICE_CIDR), [range]);
    }
}

#[test]
fn a_second_address_waits_for_its_holder_and_gets_its_range_too() {
    let mut world = with_taken_address("10.7.0.6");
    world.host.script(|request| {
        if request.new["spec"]["clusterIP"] == "10.7.0.6" {
            request.new["spec"]["clusterIPs"] = json!(["10.7.0.6", "fd07::6"]);
        }
        Ok(())
    });
    world.tenant.put(SERVICE_CIDR, "kubernetes", "spec: {cidrs: [10.0.0.0/16, 'fd00::/108']}");
    world.tenant.put(SERVICE, WEB, "spec: {clusterIPs: [10.0.0.5, 'fd00::5']}");
    world.tenant.put(SERVICE, "shop/other", "spec: {clusterIP: 10.0.0.9, clusterIPs: [10.0.0.9, 'fd07::6']}");
    world.settle().assert_warned("address fd07::6 on the host, which Service shop/other");
    world.tenant.erase(SERVICE, "shop/other");
    assert_eq!(world.settle().tenant.get(SERVICE, WEB)["spec"]["clusterIPs"], json!(["10.7.0.6", "fd07::6"]));
    assert_eq!(world.tenant.names(SERVICE_CIDR), ["host-10-7-0-0-24", "host-fd07---120", "kubernetes"]);
}

#[test]
fn the_copy_of_an_earlier_service_with_another_address_is_replaced() {
    let mut world = World::new("");
    world.tenant.put(SERVICE, WEB, NODE_PORT);
    world.settle().stop();
    world.tenant.erase(SERVICE, WEB);
    world.tenant.put(SERVICE, WEB, &NODE_PORT.replace("10.0.0.5", "10.0.0.9"));
    assert_eq!(world.settle().copy(SERVICE, WEB)["spec"]["clusterIP"], "10.0.0.9");
}

#[test]
fn what_the_tenant_removes_leaves_the_host_and_what_the_host_removes_leaves_the_tenant() {
    let mut world = World::new("--allow-external-ips");
    let spec =
        "spec: {type: LoadBalancer, loadBalancerIP: 192.0.2.1, externalIPs: [192.0.2.2], selector: {a: b}}";
    world.tenant.put(SERVICE, WEB, spec);
    world.settle().host.put(SERVICE, COPY, "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}");
    assert!(world.settle().tenant.get(SERVICE, WEB)["status"]["loadBalancer"]["ingress"].is_array());
    world.tenant.put(SERVICE, WEB, "spec: {loadBalancerIP: null, externalIPs: null, selector: null}");
    world.host.put(SERVICE, COPY, "status: {loadBalancer: {ingress: null}}");
    assert_eq!(world.settle().copy(SERVICE, WEB)["spec"], json!({"type": "LoadBalancer"}));
    assert_eq!(world.tenant.get(SERVICE, WEB)["status"], json!({"loadBalancer": {}}));
}

#[test]
fn what_the_hosts_balancer_filled_in_stays_with_or_without_a_record() {
    for record in [json!({}), json!({keys::SENT: null})] {
        let mut world = World::new("");
        world.tenant.put(SERVICE, WEB, "spec: {type: LoadBalancer}");
        let filled =
            json!({"loadBalancerIP": "192.0.2.1", "loadBalancerClass": "a", "externalIPs": ["192.0.2.1"]});
        world.settle().host.put_json(
            SERVICE,
            COPY,
            &json!({"metadata": {"annotations": record}, "spec": filled}),
        );
        world.settle().tenant.put(SERVICE, WEB, "spec: {ports: [{port: 1}]}");
        let mut wanted = json!({"type": "LoadBalancer", "ports": [{"port": 1}]});
        json_patch::merge(&mut wanted, &filled);
        assert_eq!(world.settle().copy(SERVICE, WEB)["spec"], wanted);
    }
}

#[test]
fn external_addresses_leave_the_host_with_the_operators_leave() {
    let mut world = World::new("--allow-external-ips");
    world.tenant.put(SERVICE, WEB, "spec: {type: ClusterIP, externalIPs: [192.0.2.2]}");
    world.settle().stop();
    world.settings = World::settings_for("");
    assert_eq!(world.settle().copy(SERVICE, WEB)["spec"], json!({"type": "ClusterIP"}));
    world.assert_warned("web SyncWarning: externalIPs are ignored");
}

#[test]
fn a_secret_that_an_annotation_names_is_the_tenants_own() {
    const TLS: &str = "service.beta.kubernetes.io/oci-load-balancer-tls-secret";
    let mut world = World::new("");
    world.tenant.put(SECRET, "shop/vc-certs", "{}");
    world.tenant.put_json(SERVICE, WEB, &json!({"metadata": {"annotations": {TLS: "vc-certs"}}, "spec": {}}));
    assert_eq!(world.settle().copy(SERVICE, WEB)["metadata"]["annotations"][TLS], "vc-certs-x-shop-x-vc");
    assert_eq!(world.host.names(SECRET), ["vc-certs-x-shop-x-vc"]);
    world.tenant.erase(SERVICE, WEB);
    assert_eq!(world.settle().host.names(SECRET), [""; 0]);
}

#[test]
fn endpoints_go_to_the_host_only_while_their_service_has_no_selector() {
    let mut world = World::new("");
    world.tenant.put(SERVICE, WEB, NODE_PORT);
    world.tenant.put(ENDPOINTS, WEB, SUBSETS);
    world.settle().host.put_json(ENDPOINTS, COPY, &json!({"metadata": {"labels": {keys::MANAGED_BY: "vc"}}}));
    let controllers = world.host.get(ENDPOINTS, COPY);
    assert_eq!(world.settle().copy(ENDPOINTS, WEB), controllers);

    world.tenant.put(SERVICE, WEB, "spec: {selector: null}");
    let target = json!({"kind": "Pod", "namespace": "team", "name": "a-x-shop-x-vc"});
    let subsets = json!([{"addresses": [{"ip": "192.0.2.1", "targetRef": target}]}]);
    assert_eq!(world.settle().copy(ENDPOINTS, WEB)["subsets"], subsets);
    world.tenant.put(ENDPOINTS, WEB, "subsets: null");
    assert_eq!(world.settle().copy(ENDPOINTS, WEB)["subsets"], Value::Null);
    world.tenant.put(SERVICE, WEB, "spec: {selector: {app: web}}");
    assert_eq!(world.settle().copy(ENDPOINTS, WEB), Value::Null);
}

#[test]
fn what_would_lead_nowhere_says_so() {
    let mut world = World::new("--sync=-endpoints");
    world.tenant.put(SERVICE, WEB, "spec: {type: ClusterIP}");
    world.tenant.put(SERVICE, "shop/alias", "spec: {type: ExternalName}");
    world.settle().assert_warned("web SyncWarning: with no selector it leads nowhere");
    assert_eq!(world.warnings().len(), 1);
}

fn with_api_service() -> World {
    let world = World::new("");
    guard_addresses(&world.tenant);
    world.tenant.put(SERVICE, API, "spec: {type: ClusterIP, clusterIP: 10.0.0.2, clusterIPs: [10.0.0.2]}");
    world.host.put(SERVICE, "team/vc", "spec: {ports: [{name: https, port: 443}]}");
    let subsets = "[{addresses: [{ip: 10.1.0.1, nodeName: a}], ports: [{name: other, port: 1}, {name: https, port: 8443}]}]";
    world.host.put(ENDPOINTS, "team/vc", &format!("subsets: {subsets}"));
    world
}

/// Its address, and where its Endpoints and its slice lead.
fn api(world: &mut World) -> [String; 3] {
    let [service, endpoints, slice] =
        [SERVICE, ENDPOINTS, ENDPOINT_SLICE].map(|kind| world.settle().tenant.get(kind, API));
    let subset = &endpoints["subsets"][0];
    [
        text(&service["spec"]["clusterIP"]).to_owned(),
        format!("{}:{}", text(&subset["addresses"][0]["ip"]), subset["ports"][0]["port"]),
        format!("{}:{}", text(&slice["endpoints"][0]["addresses"][0]), slice["ports"][0]["port"]),
    ]
}

#[test]
fn the_api_service_has_the_fronts_address_and_endpoints_and_no_copy() {
    let mut world = with_api_service();
    assert_eq!(api(&mut world), ["10.0.0.1", "10.1.0.1:8443", "10.1.0.1:8443"]);
    assert_eq!((world.copy(SERVICE, API), world.warnings()), (Value::Null, vec![]));
    world.tenant.erase(ENDPOINTS, API);
    assert_eq!(api(&mut world)[1], "10.1.0.1:8443");
    world.host.put(ENDPOINTS, "team/vc", "subsets: null");
    assert_eq!(api(&mut world), ["10.0.0.1", ":null", ":null"]);
}

#[test]
fn the_api_service_works_while_the_hosts_endpoints_cannot_be_read() {
    for code in [403, 500] {
        let mut world = with_api_service();
        world.host.fail("list endpoints", code);
        assert_eq!(api(&mut world), ["10.0.0.1", "10.0.0.1:443", "10.0.0.1:443"]);
        world.host.heal();
        assert_eq!(api(&mut world), ["10.0.0.1", "10.1.0.1:8443", "10.1.0.1:8443"]);
    }
}

#[test]
fn endpoints_that_the_tenant_refuses_keep_back_neither_the_address_nor_the_slice() {
    let mut world = with_api_service();
    world.tenant.fail("create endpoints", 500);
    assert_eq!(api(&mut world), ["10.0.0.1", ":null", "10.1.0.1:8443"]);
}

#[test]
fn a_new_node_port_outlasts_a_blip_and_one_that_is_taken_is_told() {
    let mut world = with_taken_address("10.0.0.6");
    world.tenant.put(SERVICE, WEB, NODE_PORT);
    world.settle().assert_warned("node port 30005 is now 30006");
    for (code, port) in [(500, 30100), (409, 30101)] {
        world.host.fail("patch services", code);
        world.tenant.put(SERVICE, WEB, &format!("spec: {{ports: [{{port: 80, nodePort: {port}}}]}}"));
        world.settle().host.heal();
        assert_eq!(world.settle().host.get(SERVICE, COPY)["spec"]["ports"][0]["nodePort"], port);
    }
}

#[test]
fn a_backends_key_and_an_allowed_annotation_are_copied_as_they_are() {
    let mut world = World::new("--allow-annotation=haproxy.org/*");
    let annotations =
        json!({"alb.ingress.kubernetes.io/conditions.web": "[]", "haproxy.org/ssl-certificate": "wildcard"});
    world.tenant.put_json(SERVICE, WEB, &json!({"metadata": {"annotations": annotations}, "spec": {}}));
    let copy = world.settle().host.get(SERVICE, COPY);
    for (key, value) in crate::object::json::fields(&annotations) {
        assert_eq!(copy["metadata"]["annotations"][key], *value);
    }
}
