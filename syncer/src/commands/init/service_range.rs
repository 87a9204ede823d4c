//! The host's Service range, which the virtual API server must share.

use anyhow::{Context, Result, anyhow, ensure};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::client::{ApiError, Cluster, Side, Target, kinds};
use crate::object::json::{items, text};
use crate::object::{Key, Meta};
use crate::settings::Ranges;
use crate::translate::service_cidr;

const ANNOTATION: &str = "vcluster.loft.sh/service-cidr";
const HINT: &str = "The range of valid IPs is ";
/// Of up to eight ranges, so many dry runs miss a given one less than once in ten million.
const DRAWS: usize = 128;

/// Where the range is kept, so that it is found out only once.
pub enum Record {
    ConfigMap(Key),
    /// An annotation of the syncer's own Service, as today's vCluster has it.
    Service(Key),
}

/// Keeps the given ranges in the record; without any, those that it has; else the host's.
pub async fn record(
    host: &Cluster,
    record: &Record,
    namespace: &str,
    given: Option<&Ranges>,
) -> Result<Ranges> {
    let (target, place) = match record {
        Record::ConfigMap(key) => (Side::Host.object(kinds::CONFIG_MAP, key), format!("ConfigMap {key}")),
        Record::Service(key) => (Side::Host.object(kinds::SERVICE, key), format!("Service {key}")),
    };
    let failed = || format!("cannot keep the Service range in {place}");
    let stored = host.read(target.clone()).await.with_context(failed)?.unwrap_or_default();
    let recorded = match record {
        Record::ConfigMap(_) => text(&stored["data"]["cidr"]),
        Record::Service(_) => {
            ensure!(!stored.is_null(), "there is no {place}. Check the name (VCLUSTER_NAME or --name)");
            text(&stored["metadata"]["annotations"][ANNOTATION])
        }
    };
    let ranges = match given.cloned().or(recorded.parse().ok()) {
        Some(ranges) => ranges,
        None => discover(host, namespace, None).await.context(
            "cannot find the host's Service range. Set --service-cidr (Helm: serviceCIDR). The dry run gave",
        )?,
    };
    if ranges.to_string() != recorded {
        let body = match record {
            Record::ConfigMap(key) => {
                json!({"metadata": {"name": key.name()}, "data": {"cidr": ranges.to_string()}})
            }
            Record::Service(_) => json!({"metadata": {"annotations": {ANNOTATION: ranges.to_string()}}}),
        };
        let call = match Meta::of(&stored) {
            Some(meta) => target.patch_unchanged(&meta, body),
            None => target.create(&body),
        };
        host.call(&call).await.with_context(failed)?;
        tracing::info!("recorded the Service range {ranges} in {place}");
    }
    Ok(ranges)
}

/// From Kubernetes 1.33 an API server keeps the range that it first ran with, and takes more only as ServiceCIDRs.
pub async fn offer(tenant: &Cluster, ranges: &Ranges) -> Result<(), ApiError> {
    let Some(in_use) = listed(tenant).await? else { return Ok(()) };
    for range in ranges.0.iter().filter(|range| !in_use.contains(range)) {
        let (name, object) = service_cidr::adding(*range);
        tenant.call(&service_cidrs().create(&object)).await?;
        tracing::info!("added the Service range {range} to the virtual cluster, as ServiceCIDR {name}");
    }
    Ok(())
}

/// The ranges of the virtual cluster's ServiceCIDRs; `None` where it takes none.
pub async fn listed(tenant: &Cluster) -> Result<Option<Ranges>, ApiError> {
    Ok(tenant.read(service_cidrs()).await?.as_ref().and_then(service_cidr::in_use).map(Ranges))
}

fn service_cidrs() -> Target {
    Side::Tenant.object(kinds::SERVICE_CIDR, &Key::cluster(""))
}

/// One range of each family: of several, one within `preferred` if there is one.
pub async fn discover(cluster: &Cluster, namespace: &str, preferred: Option<&Ranges>) -> Result<Ranges> {
    let headless = json!({"ipFamilyPolicy": "PreferDualStack", "clusterIP": "None", "selector": {"a": "b"}});
    let service = dry_run(cluster, namespace, headless).await?;
    let mut ranges = Vec::new();
    for family in items(&service["spec"]["ipFamilies"]) {
        ranges.push(draw_range(cluster, namespace, family, preferred).await?.to_string());
    }
    ranges.join(",").parse().map_err(|why: String| anyhow!(why))
}

/// An API server names its range when a dry run asks for an address outside it. Of several it takes one at random, and
/// names none if that one is being deleted.
async fn draw_range(
    cluster: &Cluster,
    namespace: &str,
    family: &Value,
    preferred: Option<&Ranges>,
) -> Result<IpNet> {
    let outside = if family == "IPv6" { "2001:db8::1" } else { "4.4.4.4" };
    let mut drawn = Err(anyhow!("no error for the address {outside}"));
    for _ in 0..DRAWS {
        let error =
            match dry_run(cluster, namespace, json!({"clusterIP": outside, "ipFamilies": [family]})).await {
                Err(error) if error.is_invalid() => error,
                Err(error) => return Err(error.into()),
                Ok(_) => continue,
            };
        let named =
            error.message.split_once(HINT).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        match named {
            Some(range) if preferred.is_none_or(|preferred| preferred.contains(&range)) => return Ok(range),
            Some(range) => drawn = Ok(range),
            None => drawn = drawn.or(Err(error.into())),
        }
    }
    drawn
}

async fn dry_run(host: &Cluster, namespace: &str, mut spec: Value) -> Result<Value, ApiError> {
    spec["ports"] = json!([{"port": 443}]);
    let service = json!({"metadata": {"generateName": "service-range-"}, "spec": spec});
    let call = Side::Host.object(kinds::SERVICE, &Key::new(namespace, "")).create(&service);
    host.json(&call.param("dryRun", "All")).await
}
