//! Gives a virtual Service the host's address and node ports, keeping its UID and its fields' owners.
//!
//! A ClusterIP can change only by way of ExternalName. Each of the three writes leaves on the Service
//! all that the next one needs, so a crash between them loses nothing:
//!
//! 1. Save the wanted spec and `managedFields` in an annotation, and switch to ExternalName.
//! 2. Restore the spec.
//! 3. Restore `managedFields`, which each change of the spec gives to us, and drop the annotation.

use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{ApiError, Side, kinds};
use crate::engine::{Index, Job, Step, Stop};
use crate::mirror::notice;
use crate::object::json::{diff, items, only, text};
use crate::object::{Key, Meta, Object, Unpacked};
use crate::placement::{Reason, listed};
use crate::translate::{keys, service, service_cidr};

/// Valid on a LoadBalancer alone, so it is set aside with the spec.
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
/// One job can make all three writes, which tags tell apart.
const LAST_STEP: usize = 1;
/// A wait that is over sooner is not worth a write.
const USUAL_MOVE: Duration = Duration::from_secs(10);

const UNDER_WAY: Stop = Stop::Waiting("the change of address");

/// Starts the change, and stops the plan, if one is needed. `holders` has the Service at each address.
pub fn begin(holders: &Index, tenant: &Unpacked, host: &Value, job: &mut Job) -> Step {
    let (meta, spec) = (&tenant.meta, &tenant.body["spec"]);
    let target = Side::Tenant.object(kinds::SERVICE, &meta.key);
    let wanted = service::with_host_addresses(spec, host);
    if wanted == *spec {
        return Ok(());
    }
    if wanted["clusterIPs"] != spec["clusterIPs"] {
        check_address(holders, tenant, &wanted, job)?;
    }
    let live = job.read_cached(target.clone())?;
    let ports = items(&spec["ports"]).iter().zip(items(&wanted["ports"]));
    let moved = ports.map(|(own, given)| (&own["nodePort"], &given["nodePort"]));
    let moved = moved.filter(|(own, given)| !own.is_null() && own != given);
    let moved = listed(moved.map(|(own, given)| format!("{own} is now {given}")), ", ");
    if !moved.is_empty() {
        let message = format!("node port {moved}, as the host would not give it");
        notice::warn(job, kinds::SERVICE, meta, Reason::SyncWarning, &message);
    }
    let (owners, ranges) = (&live["metadata"]["managedFields"], meta.annotations.get(SOURCE_RANGES));
    let saved = json!({"spec": wanted, "managedFields": owners, "sourceRanges": ranges});
    let (next, ranges) = if service::needs_parking(spec, &wanted) {
        (service::parked(&wanted), None)
    } else {
        (wanted, ranges)
    };
    let annotations = json!({keys::SAVED_SERVICE: saved.to_string(), SOURCE_RANGES: ranges});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": diff(spec, &next).unwrap_or_else(|| json!({}))});
    let answer = job.ask(target.patch_unchanged(meta, patch))?;
    Err(report(job, meta, answer.err()))
}

/// A Service must not give up its address for one that the virtual cluster will refuse.
fn check_address(holders: &Index, tenant: &Unpacked, wanted: &Value, job: &mut Job) -> Step {
    let meta = &tenant.meta;
    for address in service::addresses(wanted) {
        if let Some(holder) = holders.referrers(&Key::cluster(address)).iter().find(|it| **it != meta.key) {
            // The host will refuse that Service this address, and so it moves too.
            if job.has_waited(USUAL_MOVE) {
                let message =
                    format!("it has address {address} on the host, which Service {holder} still has here");
                notice::warn_once(job, kinds::SERVICE, meta, Reason::SyncError, &message);
            }
            return Err(job.poll("another Service to give up the address", Duration::from_secs(1)));
        }
    }
    let Some(why) = obstacle(tenant, wanted, job)? else { return Ok(()) };
    if job.has_waited(USUAL_MOVE) {
        let message = format!(
            "this Service has address {} on the host, which the virtual cluster refuses ({why}). The operator \
             must give both clusters the same Service range",
            text(&wanted["clusterIP"])
        );
        notice::warn_once(job, kinds::SERVICE, meta, Reason::SyncError, &message);
    }
    // What was refused is tried again, as any call that failed.
    Err(UNDER_WAY)
}

/// Why the virtual cluster will not give these addresses. A range that only the host has is added on the way.
fn obstacle(tenant: &Unpacked, wanted: &Value, job: &mut Job) -> Step<Option<String>> {
    let families = |spec| service::addresses(spec).map(|address| address.contains(':'));
    if families(wanted).ne(families(&tenant.body["spec"])) {
        return Ok(Some("its IP family is another".into()));
    }
    let service_cidr = |name: &str| Side::Tenant.object(kinds::SERVICE_CIDR, &Key::cluster(name));
    // A dry run is judged by any one of several ServiceCIDRs, so it serves only where there are none.
    let Some(ranges) = job.read(service_cidr(""))?.as_ref().and_then(service_cidr::in_use) else {
        return Ok((!passes_dry_run(&tenant.meta, wanted, job)?).then(|| "it takes no ServiceCIDRs".into()));
    };
    let addresses = service::addresses(wanted).filter_map(|address| address.parse().ok());
    let mut outside =
        addresses.filter(|address| !ranges.iter().any(|range| service_cidr::gives(range, *address)));
    let Some((name, object)) = outside.find_map(service_cidr::around).map(service_cidr::adding) else {
        return Ok(None);
    };
    match job.ask(service_cidr(&name).create(&object))? {
        Ok(_) => Err(job.poll("the API server to take up a range", Duration::from_secs(1))),
        Err(error) if error.is_refusal() || error.is_already_exists() => Ok(Some(error.to_string())),
        Err(error) => Err(error.into()),
    }
}

fn passes_dry_run(meta: &Meta, wanted: &Value, job: &mut Job) -> Step<bool> {
    let mut trial = only(wanted, &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]);
    trial["ports"] = json!([{"port": 1}]);
    let trial = json!({"metadata": {"generateName": "address-trial-"}, "spec": trial});
    match job.ask(Side::Tenant.object(kinds::SERVICE, &meta.key).create(&trial).param("dryRun", "All"))? {
        Err(error) if !error.is_refusal() => Err(error.into()),
        Err(error) => Ok(!(error.is_invalid() && error.message.contains("spec.clusterIP"))),
        Ok(_) => Ok(true),
    }
}

/// Makes the next write of a change that is under way, and stops the plan, if there is one.
pub fn resume(tenant: &Object, job: &mut Job) -> Step {
    let meta = &tenant.meta;
    let Some(saved) = meta.annotations.get(keys::SAVED_SERVICE) else { return Ok(()) };
    let saved: Value = serde_json::from_str(saved).unwrap_or_default();
    let (body, target) = (tenant.body(), Side::Tenant.object(kinds::SERVICE, &meta.key));
    let spec = &body["spec"];
    if !(service::is_parked(spec) && saved["spec"]["type"].is_string()) {
        let mut patch = json!({"metadata": {"annotations": {keys::SAVED_SERVICE: null}}});
        if !items(&saved["managedFields"]).is_empty() {
            patch["metadata"]["managedFields"] = saved["managedFields"].clone();
        }
        let answer = job.ask(target.patch_unchanged(meta, patch).tagged(LAST_STEP))?;
        return Err(report(job, meta, answer.err()));
    }
    let mut restored = service::unparked(spec, &saved["spec"]);
    let mut attempt = LAST_STEP;
    loop {
        attempt += 1;
        let annotations = json!({SOURCE_RANGES: saved["sourceRanges"]});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": diff(spec, &restored).ok_or(UNDER_WAY)?});
        match job.ask(target.clone().patch_unchanged(meta, patch).tagged(attempt))? {
            // A node port can be settled later, so it is no reason to go without an address.
            Err(error) if service::concede_node_ports(&mut restored, &Value::Null, &error.message) => {}
            answer => return Err(report(job, meta, answer.err())),
        }
    }
}

fn report(job: &mut Job, service: &Meta, error: Option<ApiError>) -> Stop {
    if let Some(error) = error.filter(|error| error.is_refusal() && !error.is_not_found()) {
        let message = format!("cannot take the host's address or node ports: {error}");
        notice::warn_once(job, kinds::SERVICE, service, Reason::SyncError, &message);
    }
    UNDER_WAY
}
