//! Services, whose addresses and node ports must come out the same on both sides.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Names, selector};
use crate::object::json::{fields, find, items, items_mut, put, take, text};

/// What a Service points at for the moment in which it has no address.
const PARKED_AT: &str = "address-change.invalid";
/// What an ExternalName Service cannot have.
const NOT_WHILE_PARKED: [&str; 10] = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "healthCheckNodePort",
    "externalTrafficPolicy",
    "internalTrafficPolicy",
    "allocateLoadBalancerNodePorts",
    "loadBalancerClass",
    "loadBalancerSourceRanges",
];

/// The Service's own ClusterIP; `None` for a headless or ExternalName one.
pub fn address(spec: &Value) -> Option<&str> {
    spec["clusterIP"].as_str().filter(|address| !matches!(*address, "" | "None"))
}

/// The port at which the syncer's own Service leads to the front.
pub fn https_port(ports: &Value) -> Option<&Value> {
    find(ports, "name", &"https".into()).or(items(ports).first())
}

pub fn has_selector(spec: &Value) -> bool {
    fields(&spec["selector"]).next().is_some()
}

/// The spec to ask the host for. `host` is the one it has, or null.
pub fn host_spec(names: &Names, namespace: &str, tenant: &Value, host: &Value, external_ips: bool) -> Value {
    let mut spec = tenant.clone();
    if has_selector(tenant) {
        let mut scoped =
            selector::in_namespace(names, &json!({"matchLabels": tenant["selector"]}), namespace);
        put(&mut spec, "selector", take(&mut scoped, "matchLabels"));
    }
    if !external_ips {
        take(&mut spec, "externalIPs");
        if tenant["type"] == "ClusterIP" {
            // It is valid only beside externalIPs.
            take(&mut spec, "externalTrafficPolicy");
        }
    }
    let mut hosts = Vec::new();
    let changes_families =
        tenant["clusterIP"] == host["clusterIP"] && tenant["ipFamilyPolicy"] != host["ipFamilyPolicy"];
    if !tenant["clusterIP"].is_null() && !host["clusterIP"].is_null() && !changes_families {
        hosts.extend(["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]);
    }
    if !tenant["healthCheckNodePort"].is_null() && !host["healthCheckNodePort"].is_null() {
        hosts.push("healthCheckNodePort");
    }
    for field in hosts {
        put(&mut spec, field, host[field].clone());
    }
    spec
}

/// Leaves to the host the address or node port that its `refusal` names. False where nothing changed.
pub fn concede(spec: &mut Value, host: &Value, refusal: &str) -> bool {
    let asked = spec.clone();
    if refusal.contains("spec.clusterIP") && address(spec).is_some() {
        for field in ["clusterIP", "clusterIPs"] {
            put(spec, field, host[field].clone());
        }
    }
    if refusal.to_lowercase().replace(' ', "").contains("healthchecknodeport") {
        take(spec, "healthCheckNodePort");
    }
    concede_node_ports(spec, host, refusal);
    *spec != asked
}

/// [`concede`] for the ports alone.
pub fn concede_node_ports(spec: &mut Value, host: &Value, refusal: &str) -> bool {
    let position = |rest: &str| rest.split_once("].nodePort")?.0.parse::<usize>().ok();
    let positions = refusal.split("spec.ports[").skip(1).filter_map(position);
    // TCP and UDP can share a number.
    let refused: HashSet<_> = positions.filter_map(|at| spec["ports"][at]["nodePort"].as_u64()).collect();
    let is_refused = |number: &Value| number.as_u64().is_some_and(|number| refused.contains(&number));
    let held = node_ports(host);
    for port in items_mut(spec, "ports").iter_mut().filter(|port| is_refused(&port["nodePort"])) {
        // Asking again for a number that was just refused would never end.
        let number = held.get(text(&port["name"])).copied().filter(|number| !is_refused(number));
        put(port, "nodePort", number.cloned());
    }
    !refused.is_empty()
}

/// By the port's name.
fn node_ports(spec: &Value) -> HashMap<&str, &Value> {
    items(&spec["ports"])
        .iter()
        .filter_map(|port| Some((text(&port["name"]), port.get("nodePort")?)))
        .collect()
}

/// One for each IP family; none for a headless Service.
pub fn addresses(spec: &Value) -> impl Iterator<Item = &str> {
    items(&spec["clusterIPs"]).iter().map(text).filter(|address| *address != "None")
}

/// The virtual spec with the host's value for each address and node port that both have.
pub fn with_host_addresses(tenant: &Value, host: &Value) -> Value {
    let mut spec = tenant.clone();
    if address(tenant).is_some() && address(host).is_some() {
        put(&mut spec, "clusterIP", host["clusterIP"].clone());
        for (ours, theirs) in items_mut(&mut spec, "clusterIPs").iter_mut().zip(items(&host["clusterIPs"])) {
            ours.clone_from(theirs);
        }
    }
    if !tenant["healthCheckNodePort"].is_null() && !host["healthCheckNodePort"].is_null() {
        put(&mut spec, "healthCheckNodePort", host["healthCheckNodePort"].clone());
    }
    let held = node_ports(host);
    for port in items_mut(&mut spec, "ports").iter_mut().filter(|port| !port["nodePort"].is_null()) {
        if let Some(&number) = held.get(text(&port["name"])) {
            put(port, "nodePort", number.clone());
        }
    }
    spec
}

/// Whether getting from one spec to the other changes what is immutable, but by way of ExternalName.
pub fn needs_parking(from: &Value, to: &Value) -> bool {
    ["clusterIPs", "healthCheckNodePort"].iter().any(|field| from[field] != to[field])
}

/// The ExternalName spec that stands in for `spec`.
pub fn parked(spec: &Value) -> Value {
    let mut parked = spec.clone();
    for field in NOT_WHILE_PARKED {
        take(&mut parked, field);
    }
    for port in items_mut(&mut parked, "ports") {
        take(port, "nodePort");
    }
    put(&mut parked, "type", "ExternalName");
    put(&mut parked, "externalName", PARKED_AT);
    parked
}

pub fn is_parked(spec: &Value) -> bool {
    text(&spec["type"]) == "ExternalName" && spec["externalName"] == PARKED_AT
}

/// Undoes [`parked`], keeping what the tenant has edited meanwhile.
pub fn unparked(parked: &Value, saved: &Value) -> Value {
    let mut spec = parked.clone();
    for field in NOT_WHILE_PARKED.iter().chain(&["type", "externalName"]) {
        put(&mut spec, field, saved[field].clone());
    }
    let held = node_ports(saved);
    for port in items_mut(&mut spec, "ports") {
        let number = held.get(text(&port["name"])).copied();
        put(port, "nodePort", number.cloned());
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balancer(address: &str, node_port: u16) -> Value {
        json!({
            "type": "LoadBalancer", "clusterIP": address, "clusterIPs": [address], "selector": {"app": "web"},
            "externalTrafficPolicy": "Local", "healthCheckNodePort": node_port + 2,
            "ports": [
                {"name": "tcp", "nodePort": node_port},
                {"name": "udp", "nodePort": node_port},
                {"name": "other", "nodePort": node_port + 1},
            ],
        })
    }

    #[test]
    fn only_what_the_host_refused_is_given_up() {
        let mut spec = balancer("10.96.0.9", 30000);
        assert!(!concede(&mut spec, &Value::Null, "exceeded quota"));
        let refusal = "spec.ports[0].nodePort: Invalid value: 30000: provided port is already allocated";
        assert!(concede(&mut spec, &Value::Null, refusal));
        assert!(!concede(&mut spec, &Value::Null, refusal));
        assert_eq!(
            spec["ports"],
            json!([{"name": "tcp"}, {"name": "udp"}, {"name": "other", "nodePort": 30001}])
        );
        assert_eq!(address(&spec), Some("10.96.0.9"));
    }

    #[test]
    fn a_node_port_that_is_refused_twice_is_left_to_the_host() {
        let (mut spec, host) = (balancer("10.96.0.9", 30000), balancer("10.96.0.9", 31000));
        let concessions = (0..9).take_while(|_| concede(&mut spec, &host, "spec.ports[2].nodePort")).count();
        assert!(concessions < 9, "{spec}");
    }

    #[test]
    fn parking_loses_nothing_and_keeps_an_edit() {
        let wanted = with_host_addresses(&balancer("10.96.0.9", 30000), &balancer("10.96.7.7", 31000));
        assert_eq!(wanted, balancer("10.96.7.7", 31000));
        let mut waiting = parked(&wanted);
        assert!(is_parked(&waiting));
        assert_eq!(unparked(&waiting, &wanted), wanted);
        waiting["selector"]["app"] = "new".into();
        assert_eq!(unparked(&waiting, &wanted)["selector"]["app"], "new");
    }

    #[test]
    fn external_addresses_need_the_operators_leave() {
        let tenant =
            json!({"type": "ClusterIP", "externalIPs": ["192.0.2.1"], "externalTrafficPolicy": "Cluster"});
        let spec = |allowed| host_spec(&Names::example(), "shop", &tenant, &Value::Null, allowed);
        assert_eq!((spec(false), spec(true)), (json!({"type": "ClusterIP"}), tenant.clone()));
    }
}
