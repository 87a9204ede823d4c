//! `syncer check`: what `start` would meet with these flags. It changes nothing.

mod custom;
mod handed_in;
mod metrics;
mod networks;
mod placement;
mod quota;
mod release;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use serde_json::Value;

use super::init::service_range;
use super::rights;
use super::start::takeover;
use super::{Failure, Outcome, in_pod};
use crate::client::{self, ApiError, Cluster, Kind, Side, kinds};
use crate::kinds::registry;
use crate::kinds::rights::{Need, Right};
use crate::object::Key;
use crate::object::json::text;
use crate::placement::{Policy, Rules};
use crate::settings::{CommandLine, Namespaces, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// Report instead whether the vCluster release --name, in --target-namespace, can be taken over
    #[arg(long)]
    takeover: bool,
    #[command(flatten)]
    flags: CommandLine,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Ok,
    Warn,
    Fail,
}

/// Prints each finding as it is made.
#[derive(Default)]
struct Report {
    failed: bool,
}

impl Report {
    fn exit_code(&self) -> ExitCode {
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn add(&mut self, verdict: Verdict, topic: &str, finding: impl Display) {
        self.failed |= verdict == Verdict::Fail;
        let verdict = match verdict {
            Verdict::Ok => "ok",
            Verdict::Warn => "warn",
            Verdict::Fail => "FAIL",
        };
        // Part of a finding may be an answer of the tenant's API server.
        let finding = finding.to_string().replace(char::is_control, " ");
        // A reader that has gone changes nothing about the exit code.
        let _ = writeln!(std::io::stdout(), "{verdict:<4}  {topic:<9}  {finding}");
    }
}

pub async fn run(Arguments { takeover, flags }: Arguments) -> Outcome {
    let config = in_pod(flags.clone())?;
    if takeover {
        return release::run(flags, config).await;
    }
    let namespaces = config.namespaces().map_err(Failure::BadInput)?;
    config.policy(Rules::default()).map_err(Failure::BadInput)?;
    let mut report = Report::default();

    let policy = policy(&mut report, &config);
    let host = reach(&mut report, Side::Host, client::host_config().await).await;
    let tenant = client::tenant_config(&config.kube_config).await;
    let tenant = reach(&mut report, Side::Tenant, tenant).await;
    if let Some(tenant) = &tenant {
        tenant_rights(&mut report, tenant).await;
    }
    if let Some(host) = &host {
        host_rights(&mut report, host, &registry::rights(&config, &namespaces)).await;
        own_objects(&mut report, host, &config, &namespaces).await;
        custom::kinds(&mut report, host, &config).await;
        handed_in::sources(&mut report, host, &config, &namespaces.target).await;
        quota::control_plane(&mut report, host, &Key::new(&namespaces.own, &config.name)).await;
        quota::workloads(&mut report, host, &namespaces.target, config.pods.service_account.as_deref()).await;
        if let Some(tenant) = &tenant {
            service_ranges(&mut report, host, tenant, &namespaces.target).await;
        }
        metrics::findings(&mut report, &config, host, tenant.as_ref()).await;
        if let Some(policy) = &policy {
            nodes_and_subnets(&mut report, host, policy, &namespaces.target).await;
        }
        takeover::refuse_init_manifests(host, &namespaces.own, &config.name).await?;
    }
    Ok(report.exit_code())
}

fn policy(report: &mut Report, config: &Settings) -> Option<Policy> {
    let Some(path) = &config.placement.file else { return config.policy(Rules::default()).ok() };
    let policy = config.placement.load_rules().and_then(|rules| config.policy(rules));
    match &policy {
        Ok(_) => report.add(Verdict::Ok, "placement", format!("{} is valid", path.display())),
        Err(error) => report.add(Verdict::Fail, "placement", error),
    }
    policy.ok()
}

async fn reach(report: &mut Report, side: Side, config: anyhow::Result<kube::Config>) -> Option<Cluster> {
    let reached = async {
        let config = config?;
        let (cluster, url) = (Cluster::new(side, &config, Default::default())?, &config.cluster_url);
        let version =
            cluster.get_path("/version").await.map_err(|error| anyhow::anyhow!("{url}: {error}"))?;
        anyhow::Ok((cluster, format!("{url} runs Kubernetes {}", text(&version["gitVersion"]))))
    };
    match reached.await {
        Ok((cluster, finding)) => {
            report.add(Verdict::Ok, side.name(), finding);
            Some(cluster)
        }
        Err(error) => {
            report.add(Verdict::Fail, side.name(), format!("{error:#}"));
            None
        }
    }
}

async fn tenant_rights(report: &mut Report, tenant: &Cluster) {
    let (verdict, finding) = match rights::is_tenant_admin(tenant).await {
        Ok(true) => (Verdict::Ok, "everything in the virtual cluster".into()),
        Ok(false) => {
            (Verdict::Fail, "--kube-config is not an admin's. Bind its user to cluster-admin".into())
        }
        Err(error) => (Verdict::Fail, format!("cannot ask the virtual cluster: {error}")),
    };
    report.add(verdict, "rights", finding);
}

async fn host_rights(report: &mut Report, host: &Cluster, rights: &[Right]) {
    for right in rights {
        match rights::refused(right, host).await {
            Ok(None) => report.add(Verdict::Ok, "rights", right),
            Ok(Some(missing)) => {
                let verdict = if right.need == Need::Optional { Verdict::Warn } else { Verdict::Fail };
                report.add(verdict, "rights", missing.refusal());
            }
            Err(error) => {
                return report.add(Verdict::Fail, "rights", format!("cannot ask the host: {error}"));
            }
        }
    }
}

async fn own_objects(report: &mut Report, host: &Cluster, config: &Settings, namespaces: &Namespaces) {
    let key = Key::new(&namespaces.own, &config.service_name);
    let (verdict, finding) = match host.read(Side::Host.object(kinds::SERVICE, &key)).await {
        Ok(Some(_)) => (Verdict::Ok, format!("Service {key} is the tenant's API address")),
        Ok(None) => (
            Verdict::Fail,
            format!(
                "there is no Service {key} to be the tenant's API address. Create it, or set --service-name"
            ),
        ),
        Err(error) => (Verdict::Fail, format!("cannot read Service {key}: {error}")),
    };
    report.add(verdict, "services", finding);
}

async fn service_ranges(report: &mut Report, host: &Cluster, tenant: &Cluster, namespace: &str) {
    let tenants = match service_range::listed(tenant).await {
        Ok(Some(ranges)) => Ok(ranges),
        Ok(None) => service_range::discover(tenant, "default", None).await,
        Err(error) => Err(error.into()),
    };
    let hosts = service_range::discover(host, namespace, tenants.as_ref().ok()).await;
    let (verdict, finding) = match (hosts, tenants) {
        (Ok(host), Ok(tenant)) if tenant.covers(&host) => (
            Verdict::Ok,
            format!("the virtual Service range {tenant} has every address of the host's, {host}"),
        ),
        (Ok(host), Ok(tenant)) => (
            Verdict::Fail,
            format!(
                "the virtual Service range {tenant} lacks addresses of the host's, {host}. \
                 Start the virtual API server with the host's (Helm: serviceCIDR)"
            ),
        ),
        (Err(error), _) => (Verdict::Warn, format!("cannot find the host's Service range: {error:#}")),
        (_, Err(error)) => (Verdict::Warn, format!("cannot find the virtual Service range: {error:#}")),
    };
    report.add(verdict, "services", finding);
}

async fn nodes_and_subnets(report: &mut Report, host: &Cluster, policy: &Policy, namespace: &str) {
    let nodes = list(host, kinds::NODE, "", placement::Node::of).await;
    match &nodes {
        Ok(nodes) => {
            placement::classes(policy, nodes).for_each(|(verdict, line)| report.add(verdict, "nodes", line))
        }
        Err(error) if error.is_forbidden() => {
            let finding =
                "not checked, as this account may not list them. Run this with a KUBECONFIG that may";
            report.add(Verdict::Warn, "nodes", finding);
        }
        Err(error) => report.add(Verdict::Fail, "nodes", format!("cannot list them: {error}")),
    }
    networks::check(report, host, policy).await;
    if !policy.regional {
        return;
    }
    match list(host, kinds::SUBNET, "", placement::Subnet::of).await {
        Ok(mut subnets) => {
            subnets.retain(|subnet| subnet.can_be_joined(policy));
            let regions = nodes.iter().flat_map(|nodes| placement::regions(policy, &subnets, nodes));
            let has_default = policy.rules.networks.as_ref().is_some_and(|it| it.default.is_some());
            for (verdict, line) in
                regions.chain(placement::bindings(&subnets, namespace).filter(|_| !has_default))
            {
                report.add(verdict, "subnets", line);
            }
        }
        Err(error) if error.code == 404 => {
            let finding = "the host does not serve subnets.kubeovn.io, so a pod that names a Subnet is held. \
                           Install Kube-OVN, or remove --enforce-regional-scheduling";
            report.add(Verdict::Fail, "subnets", finding);
        }
        Err(error) => report.add(Verdict::Fail, "subnets", format!("cannot list them: {error}")),
    }
}

/// Keeps a record of each object of a kind, a page at a time.
async fn list<R>(
    host: &Cluster,
    kind: &'static Kind,
    namespace: &str,
    record: fn(&Value) -> R,
) -> Result<Vec<R>, ApiError> {
    host.records(&Side::Host.list(kind, namespace), record).await
}
