//! Services, with the same addresses on both sides.

mod api_service;
mod endpoints;
mod readdress;
mod replicas_from_host;
mod replicas_to_host;
mod slices;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use endpoints::ENDPOINTS;
use serde_json::Value;
pub use slices::ENDPOINT_SLICES;

use super::annotated::Annotated;
use super::context::Context;
use super::entry::Entry;
use super::rights::Need;
use crate::client::{ApiError, kinds};
use crate::engine::{Index, Job, OrWait, Running, Step, Triggers};
use crate::mirror::{Caches, Mirror, Owner, Pair, Rename, Rules, Shape, Wanted};
use crate::object::{Key, Labels, Meta, Unpacked};
use crate::placement::Reason;
use crate::settings::Preset;
use crate::translate::metadata::is_copy_of;
use crate::translate::{imported, keys, service};

/// The host's load balancer may fill these in, and its operator `externalIPs`.
const FILLED_IN: [&str; 3] = ["loadBalancerIP", "loadBalancerClass", "externalTrafficPolicy"];
const USUAL_CHANGE: Duration = Duration::from_secs(10);
const SHAPE: Shape = Shape::to_host(kinds::SERVICE, &[("spec", Owner::Source), ("status", Owner::Copy)]);

pub const SERVICES: Entry = Entry {
    rights: |services, settings, namespace| {
        [services].into_iter().chain(replicas_from_host::rights(settings, namespace)).collect()
    },
    start,
    ..Entry::new(SHAPE, "sync.toHost.services", "All but `default/kubernetes`")
        .by_default(Preset::On, Need::Essential)
};

fn start(context: &Context, entry: &Entry) -> Vec<Running> {
    let holders = Index::default();
    let services = Services {
        caches: context.caches(kinds::SERVICE),
        annotated: Annotated::new(context, kinds::SERVICE),
        holders: holders.clone(),
        allow_external_ips: context.settings.sync.allow_external_ips,
        syncs_endpoints: [kinds::ENDPOINTS, kinds::ENDPOINT_SLICE]
            .iter()
            .any(|kind| context.settings.sync.has(kind.plural)),
        replicas: context.settings.handed_in.services_from_host.iter().map(|it| it.to.clone()).collect(),
    };
    let mut running = entry.mirror(context, services);
    running.extend([
        api_service::start(context, holders),
        replicas_from_host::start(context),
        replicas_to_host::start(context),
    ]);
    running
}

struct Services {
    caches: Arc<Caches>,
    annotated: Annotated,
    /// The tenant's Service at each address.
    holders: Index,
    allow_external_ips: bool,
    syncs_endpoints: bool,
    /// Where the host's own Services are shown.
    replicas: Vec<Key>,
}

impl Rules for Services {
    fn triggers(&self, on: &mut Triggers<Mirror>) {
        self.annotated.triggers(on);
        on.fill(&self.holders, &self.caches.tenant, |_, service| {
            service::addresses(&service.body()["spec"]).map(Key::cluster).collect()
        });
    }

    fn rename_in_annotations(&self, annotations: &mut Labels, namespace: &str, rename: &mut Rename) {
        self.annotated.rename(annotations, namespace, rename);
    }

    fn prepare(&self, key: &Key, job: &mut Job) -> Step {
        let tenant = self.caches.tenant.get(key).filter(|_| *key != api_service::key());
        tenant.map_or(Ok(()), |tenant| readdress::resume(&tenant, job))
    }

    fn is_wanted(&self, source: &Meta) -> bool {
        source.key != api_service::key()
            && !self.replicas.contains(&source.key)
            && !imported::is_mapped(source)
    }

    fn rewrite(&self, pair: &Pair, wanted: &mut Wanted, _: &mut Job) -> Step {
        let (names, tenant, host) = (&self.caches.names, &pair.source.body["spec"], pair.in_copy("spec"));
        wanted.body["spec"] =
            service::host_spec(names, pair.namespace(), tenant, host, self.allow_external_ips);
        Ok(())
    }

    /// Only a copy with a record of what was sent shows whether the tenant removed such a field, or never had it.
    fn may_change(&self, pair: &Pair, path: &[String]) -> bool {
        let has_record = pair.copy.is_some_and(|copy| copy.meta.annotations.get(keys::SENT).is_some());
        let is_hosts = |field: &str| match field {
            "externalIPs" => !self.allow_external_ips,
            _ => FILLED_IN.contains(&field) && pair.source.body["spec"][field].is_null(),
        };
        has_record || !matches!(path, [spec, field] if spec == "spec" && is_hosts(field))
    }

    fn must_replace(&self, pair: &Pair, _: &dyn Fn(&str) -> bool) -> bool {
        let (ours, theirs) = (&pair.source.body["spec"]["clusterIP"], &pair.in_copy("spec")["clusterIP"]);
        let is_inherited = pair.copy.is_some_and(|copy| !is_copy_of(&copy.meta, &pair.source.meta));
        let clash = !ours.is_null() && !theirs.is_null() && ours != theirs;
        clash && (is_inherited || ours == "None" || theirs == "None")
    }

    fn concede(&self, pair: &Pair, body: &mut Value, error: &ApiError) -> bool {
        service::concede(&mut body["spec"], pair.in_copy("spec"), &error.message)
    }

    fn bring_back(&self, pair: &Pair, copy: &Unpacked, job: &mut Job) -> Step {
        let (ours, theirs) = (&pair.source.body["spec"], &copy.body["spec"]);
        let asks_external = !ours["externalIPs"].is_null() && ours["externalIPs"] != theirs["externalIPs"];
        if asks_external && !self.allow_external_ips {
            let message = "externalIPs are ignored, as the syncer runs without --allow-external-ips";
            pair.warn(job, Reason::SyncWarning, message);
        }
        if !self.syncs_endpoints && !service::has_selector(ours) && ours["type"] != "ExternalName" {
            let message =
                "with no selector it leads nowhere, as the operator has turned the sync of Endpoints off";
            pair.warn(job, Reason::SyncWarning, message);
        }
        if pair.is_unsettled {
            return Ok(());
        }
        readdress::begin(&self.holders, pair.source, theirs, job)?;
        if ours["type"] != theirs["type"] && job.has_waited(USUAL_CHANGE) {
            pair.warn(job, Reason::SyncWarning, &format!("on the host its type is {}", theirs["type"]));
        }
        (ours["type"] == theirs["type"]).or_wait("the host to take the Service's type")
    }
}
