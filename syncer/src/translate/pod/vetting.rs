//! What keeps a pod from the host: a field that we do not understand or trust, Pod Security, and size.

use serde_json::Value;

use super::{CONTAINER_LISTS, affinity};
use crate::object::Labels;
use crate::object::json::{fields, items};
use crate::placement::{Hold, Reason};
use crate::translate::pod_security::{Level, violations};

const SPEC: &str = "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy \
    enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname \
    hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority \
    priorityClassName readinessGates resources restartPolicy runtimeClassName schedulerName schedulingGates \
    securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain \
    terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes";
/// Cloud disks and SAN volumes are left out: the host attaches any that a pod names, with its own credentials.
/// So is `gitRepo`, which `baseline` allows.
const VOLUME: &str = "name projected configMap secret emptyDir persistentVolumeClaim downwardAPI ephemeral hostPath \
    image csi nfs azureFile cephfs flexVolume glusterfs iscsi rbd scaleIO storageos";
const PROJECTION: &str = "serviceAccountToken configMap downwardAPI secret";
const VALUE_FROM: &str = "fieldRef secretKeyRef configMapKeyRef resourceFieldRef fileKeyRef";
const ENV_FROM: &str = "configMapRef secretRef prefix";

/// Refuses what the host must not be given, in a whole spec or in one of ephemeral containers.
pub fn vet(spec: &Value, annotations: &Labels, allowed: &[String], level: Option<Level>) -> Result<(), Hold> {
    check_counts(spec)?;
    if let Some(field) = unvetted_field(spec, allowed) {
        let (danger, mend) = match field.as_str() {
            "volumes.gitRepo" => ("runs git as root on the node", "Clone in an init container"),
            _ => ("could name a host object or steer placement", "Remove it"),
        };
        let message = format!(
            "{field} {danger}, so the pod is not sent to the host. \
             {mend}, or ask the operator for --allow-pod-field={field}"
        );
        return Err(Hold { reason: Reason::UnsupportedField, message });
    }
    let Some(level) = level else { return Ok(()) };
    let broken = violations(level, annotations, spec);
    let message = || format!("the pod breaks Pod Security level {level:?}: {}", broken.join("; "));
    if broken.is_empty() { Ok(()) } else { Err(Hold { reason: Reason::PodSecurity, message: message() }) }
}

/// What [`vet`] judges of an operator's template. One without containers has fields of the operator's own beside a pod's.
pub fn vetted_part(spec: &Value) -> Value {
    let is_pods =
        |field: &str| field == "resourceClaims" || SPEC.split_ascii_whitespace().any(|known| known == field);
    let judged = fields(spec).filter(|(field, _)| spec["containers"].is_array() || is_pods(field));
    judged.map(|(field, value)| (field, value.clone())).collect()
}

/// Each of these costs more than its few bytes: a call, a search, or a comparison with all others on the host.
fn check_counts(spec: &Value) -> Result<(), Hold> {
    let sources = items(&spec["volumes"]).iter().flat_map(|volume| items(&volume["projected"]["sources"]));
    let tokens = sources.filter(|source| !source["serviceAccountToken"].is_null());
    let containers = CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list]));
    let counts = [
        ("tolerations", items(&spec["tolerations"]).len(), 10_000),
        ("serviceAccountToken sources", tokens.count(), 512),
        ("envFrom entries", containers.map(|each| items(&each["envFrom"]).len()).sum(), 2_000),
        (
            "required podAffinity terms with both namespaces and a namespaceSelector",
            affinity::namespace_searches(spec),
            64,
        ),
    ];
    match counts.into_iter().find(|(_, count, limit)| count > limit) {
        Some((what, count, limit)) => Err(Reason::PodTooLarge
            .because(format!("the pod has {count} {what}, and the limit is {limit}; use fewer"))),
        None => Ok(()),
    }
}

/// The first unknown or untrusted field that `allowed` does not name, as a path that `--allow-pod-field` takes.
pub(super) fn unvetted_field(spec: &Value, allowed: &[String]) -> Option<String> {
    let volumes = items(&spec["volumes"]);
    let containers = || CONTAINER_LISTS.iter().flat_map(|list| items(&spec[list]));
    let projections = volumes.iter().flat_map(|volume| items(&volume["projected"]["sources"]));
    let variables = containers().flat_map(|container| items(&container["env"]));
    let env_sources = containers().flat_map(|container| items(&container["envFrom"]));
    std::iter::once((spec, "", SPEC))
        .chain(volumes.iter().map(|volume| (volume, "volumes.", VOLUME)))
        .chain(projections.map(|source| (source, "volumes.projected.", PROJECTION)))
        .chain(variables.map(|variable| (&variable["valueFrom"], "env.valueFrom.", VALUE_FROM)))
        .chain(env_sources.map(|source| (source, "envFrom.", ENV_FROM)))
        .flat_map(|(object, prefix, known)| {
            let unknown = fields(object)
                .filter(|(field, _)| !known.split_ascii_whitespace().any(|known| known == *field));
            unknown.map(move |(field, _)| format!("{prefix}{field}"))
        })
        .find(|path| !allowed.iter().any(|allowed| allowed.trim_start_matches("spec.") == path))
}
