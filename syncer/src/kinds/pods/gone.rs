//! A virtual pod whose host pod has gone, or was never needed.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::inputs::Pods;
use super::{marks, status, telling};
use crate::client::{ApiError, Side, kinds};
use crate::engine::{Job, OrWait, Step, Stop};
use crate::kinds::records::{HostPod, PodView, TenantPod};
use crate::mirror::notice;
use crate::object::json::{items, text};
use crate::object::{Key, Meta};
use crate::placement::Reason;
use crate::translate::metadata::is_copy_of;
use crate::translate::{keys, pod};

const GONE: &str = "the pod does not exist on the host";

impl Pods {
    /// Ends a pod that has started or is terminating. It is never made again: that is its controller's job.
    pub(super) fn finish(&self, job: &mut Job, tenant_pod: &TenantPod, last_seen: Option<&HostPod>) -> Step {
        let (meta, tenant) = (&tenant_pod.pod.meta, PodView::new(&tenant_pod.pod));
        let only_finalizers_left = meta.grace_seconds == Some(0) && !meta.finalizers.is_empty();
        if only_finalizers_left && tenant.pod.finished {
            return Ok(());
        }
        // Another store's pods have their host pods elsewhere.
        if tenant.pod.started && last_seen.is_none() {
            if self.store.is_distrusted() {
                let message = format!(
                    "{GONE}, which has another virtual store's; the operator has to pass --accept-store"
                );
                notice::warn_once(job, kinds::POD, meta, Reason::HostPodGone, &message);
            }
            self.store.prove(job)?;
        }
        self.prove_gone(job, meta, last_seen.map(|host| &host.0.meta))?;
        if !meta.terminating && !tenant.pod.finished && last_seen.is_none_or(|host| !host.0.finished) {
            notice::warn(
                job,
                kinds::POD,
                meta,
                Reason::HostPodGone,
                &format!("{GONE} any more, so it is deleted"),
            );
        }
        // Whoever watches the pod, or holds it with a finalizer, waits for a final phase.
        let last_word = match last_seen.filter(|host| host.0.finished) {
            _ if tenant.pod.finished => None,
            Some(host) => {
                let retell = telling::reteller(&self.names, tenant_pod);
                Some(status::from_host(&tenant, &PodView::new(&host.0), false, self.tenant_version, &retell))
            }
            None => (!meta.finalizers.is_empty()).then(|| lost(&tenant.status)),
        };
        if let Some(update) = last_word.and_then(|want| status::update(&tenant, &want))
            && let Err(error) = job.ask(update)?
            && !error.is_refusal()
        {
            return Err(error.into());
        }
        if !only_finalizers_left {
            job.send(Side::Tenant.object(kinds::POD, &meta.key).delete(meta, Some(0)));
        }
        Ok(())
    }

    /// Stops the plan if a live read finds the host pod, which the cache then lacks.
    fn prove_gone(&self, job: &mut Job, tenant: &Meta, last_seen: Option<&Meta>) -> Step {
        for key in self.names.candidates(&tenant.key) {
            let target = Side::Host.object(kinds::POD, &key);
            let Some(host) = job.read_object(target.clone())? else { continue };
            let seen = last_seen.filter(|seen| seen.uid == host.meta.uid);
            let has_tokens = marks::mounts_tokens(&host, &tenant.uid);
            if seen.is_none() && !has_tokens && !is_copy_of(&host.meta, tenant) {
                continue;
            }
            if tenant.terminating && !host.meta.terminating {
                job.send(target.delete(&host.meta, tenant.grace_seconds.map(|grace| grace.max(1))));
            }
            let marked =
                seen.cloned().map_or_else(|| self.marked_anew(job, tenant, &host.meta, has_tokens), Ok)?;
            return marks::restore(&self.names, job, tenant, &host.meta, &marked);
        }
        Ok(())
    }

    /// The marks for a host pod that this process has never seen with its own.
    fn marked_anew(&self, job: &mut Job, tenant: &Meta, host: &Meta, has_tokens: bool) -> Step<Meta> {
        let mut wanted =
            pod::host_meta(&self.names, tenant, &self.placer.namespace(job, tenant)?.labels, Some(host));
        // Its tokens are renewed only if it has one.
        if has_tokens {
            wanted.own.insert(
                keys::PLACEMENT.into(),
                host.annotations.get(keys::PLACEMENT).unwrap_or_default().into(),
            );
        }
        Meta::of(&json!({"metadata": wanted.create(&host.key, None)})).or_wait("readable metadata")
    }

    /// Whether a host pod was made, bound and deleted while no syncer looked. Its token Secret dates the try,
    /// and the host's events tell what came of it.
    pub(super) fn ran_unseen(&self, job: &mut Job, tenant: &TenantPod, host: &Key) -> Step<bool> {
        // Where the name is taken, its events are another pod's.
        let has_evidence = self.reads_events && tenant.held != Some(Reason::NameTaken);
        let Some(secret) = self.tokens.made_earlier(job, tenant).filter(|_| has_evidence) else {
            return Ok(false);
        };
        let about = format!("involvedObject.kind=Pod,involvedObject.name={}", host.name());
        let list = Side::Host.object(kinds::EVENT, &Key::new(host.namespace(), "")).get();
        let events: Value = match job.ask(list.param("fieldSelector", &about))? {
            Ok(body) => serde_json::from_slice(&body).map_err(ApiError::unanswered)?,
            // The right to read events is optional.
            Err(error) if error.is_refusal() => return Ok(false),
            Err(error) => return Err(Stop::Failed(error)),
        };
        Ok(tell_of_a_run(items(&events["items"]), &secret.meta))
    }
}

/// Whether a pod that was made after `secret` was bound. The events may be about earlier pods of its name too.
fn tell_of_a_run(events: &[Value], secret: &Meta) -> bool {
    // Times alone cannot tell: the Secret's is in whole seconds, and an earlier pod may be bound after it.
    let is_older =
        |pod: &&Value| text(&pod["resourceVersion"]).parse().is_ok_and(|it: u64| it < secret.version);
    let pods = events.iter().map(|event| &event["involvedObject"]);
    let earlier: HashSet<_> = pods.filter(is_older).map(|pod| &pod["uid"]).collect();
    events.iter().filter(|event| !earlier.contains(&event["involvedObject"]["uid"])).any(|event| {
        let time = event["eventTime"].as_str().or(event["firstTimestamp"].as_str());
        matches!(event["reason"].as_str(), Some("Scheduled" | "Started"))
            && time.and_then(|time| time.parse::<Timestamp>().ok()).is_some_and(|time| time >= secret.created)
    })
}

fn lost(status: &Value) -> Value {
    let mut failed = status.clone();
    failed["phase"] = "Failed".into();
    failed["reason"] = Reason::HostPodGone.to_string().into();
    failed["message"] = GONE.into();
    failed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_pod_of_the_name_is_not_taken_for_this_ones_run() {
        let secret =
            json!({"metadata": {"resourceVersion": "20", "creationTimestamp": "2030-01-01T00:00:01Z"}});
        let secret = Meta::of(&secret).unwrap();
        let event = |reason: &str, uid: &str, version: &str| {
            let pod = json!({"uid": uid, "resourceVersion": version});
            json!({"reason": reason, "involvedObject": pod, "eventTime": "2030-01-01T00:00:01.170000Z"})
        };
        let mut events = vec![event("Scheduled", "earlier", "9"), event("Started", "earlier", "21")];
        assert!(!tell_of_a_run(&events, &secret));
        events.push(event("FailedScheduling", "own", "22"));
        assert!(!tell_of_a_run(&events, &secret));
        events.push(event("Scheduled", "own", "23"));
        assert!(tell_of_a_run(&events, &secret));
    }
}
