//! ServiceCIDRs, by which a virtual cluster of Kubernetes 1.33 or later takes more Service ranges.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::object::json::{items, text};

/// The ranges in a list of ServiceCIDRs from which addresses are still given. `None` where the API server has not made
/// its own, as then it heeds none.
pub fn in_use(list: &Value) -> Option<Vec<IpNet>> {
    let all = items(&list["items"]);
    let lasting = all.iter().filter(|one| one["metadata"]["deletionTimestamp"].is_null());
    let ranges =
        lasting.flat_map(|one| items(&one["spec"]["cidrs"])).filter_map(|cidr| text(cidr).parse().ok());
    all.iter().any(|one| one["metadata"]["name"] == "kubernetes").then(|| ranges.collect())
}

/// Whether an API server with this range would give a Service this address.
pub fn gives(range: &IpNet, address: IpAddr) -> bool {
    range.contains(&address) && address != range.network() && address != range.broadcast()
}

/// The smallest range of at least 256 addresses that gives this one.
pub fn around(address: IpAddr) -> Option<IpNet> {
    let longest = if address.is_ipv4() { 24 } else { 120 };
    let mut ranges = (0..=longest).rev().filter_map(|length| Some(IpNet::new(address, length).ok()?.trunc()));
    ranges.find(|range| gives(range, address))
}

/// The name and the object that add a range of the host's.
pub fn adding(range: IpNet) -> (String, Value) {
    let name = format!("host-{range}").replace(['.', ':', '/'], "-");
    let object = json!({"metadata": {"name": name}, "spec": {"cidrs": [range.to_string()]}});
    (name, object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_never_starts_or_ends_with_its_address() {
        let range = |address: &str| around(address.parse().unwrap()).unwrap().to_string();
        assert_eq!(
            ["10.7.0.9", "10.7.1.0", "10.7.1.255", "fd00::9"].map(range),
            ["10.7.0.0/24", "10.7.0.0/23", "10.7.0.0/22", "fd00::/120"]
        );
    }
}
