//! A tenant's pod that has no host pod yet: make one, or say why not.

use serde_json::Value;

use super::inputs::Pods;
use super::telling::{self, RECHECK, held_unless_brief};
use super::{cordons, gated, marks, networks, update};
use crate::client::{ApiError, Call, Side, kinds};
use crate::engine::{Job, OrWait, Step, Stop};
use crate::kinds::records::TenantPod;
use crate::mirror::notice;
use crate::object::{Key, Meta};
use crate::placement::{Decision, Hold, Reason, listed};
use crate::translate::metadata::{is_copy_of, tenant_key};
use crate::translate::{keys, pod};

/// A host pod that is ready to be sent.
struct Draft {
    pod: Value,
    call: Call,
    /// One for each field that it does not honour.
    warnings: Vec<Hold>,
}

impl Pods {
    pub(super) fn create(&self, job: &mut Job, tenant: &TenantPod) -> Step {
        if self.tenant_scheduler && tenant.pod.node.is_empty() {
            return self.await_binding(job, tenant);
        }
        let (meta, host_key) = (&tenant.pod.meta, self.names.host_key(&tenant.pod.meta.key));
        let draft = self.draft(job, tenant, &host_key);
        let draft = draft.map_err(|stop| telling::explain(&self.names, job, tenant, "", stop));
        if matches!(draft, Err(Stop::Held(_))) && tenant.held.is_some() {
            // A pod that waits must not use up the host's quota of Secrets.
            self.tokens.release(job, tenant);
        }
        let draft = draft?;
        if tenant.held.is_some() {
            self.prepare(job, tenant, &host_key)?;
        }
        let Ok(answer) = job.ask(draft.call.clone()) else {
            job.ignore_own_writes();
            for why in draft.warnings.iter().filter(|_| !job.is_retry()).collect::<Vec<_>>() {
                notice::warn(job, kinds::POD, meta, why.reason, &why.message);
            }
            return Err(Stop::Asked);
        };
        // A pod that the cache has recognised does not come this far.
        let made = marks::meta_in(&answer.or_else(|error| self.not_made(job, tenant, &draft, error))?)?;
        let marked = self.mark(job, meta, &made, &draft);
        if let Err(Stop::Held(_)) = marked {
            job.send(Side::Host.object(kinds::POD, &host_key).delete(&made, None));
        }
        marked
    }

    /// All that can hold a pod before the host has it. One that is held already gets no tokens until that is past.
    fn draft(&self, job: &mut Job, tenant: &TenantPod, host_key: &Key) -> Step<Draft> {
        let meta = &tenant.pod.meta;
        let namespace = self.placer.namespace(job, meta)?;
        let spec = tenant.spec.as_ref().or_wait("a pod that has not started")?.unpack();
        self.rewriter.vet(meta, &spec)?;
        let decision = self.placer.decide(tenant, &namespace, &spec)?;
        self.rewriter.require_dns(&spec).map_err(|why| held_unless_brief(job, why))?;
        if let Some(message) = self.needs.missing(tenant, &spec) {
            job.wake_in(RECHECK);
            return Err(held_unless_brief(job, Reason::ObjectNotReady.because(message)));
        }
        if tenant.held.is_none() {
            self.prepare(job, tenant, host_key)?;
        }
        let (pod, warnings) = self.host_pod(job, meta, &namespace, spec, &decision, host_key)?;
        // An older host would otherwise drop the fields that it does not know, without a word.
        let call = Side::Host.object(kinds::POD, host_key).create(&pod).param("fieldValidation", "Strict");
        let draft = Draft { pod, call, warnings };
        let was_refused = matches!(tenant.held, Some(Reason::HostRefused | Reason::FieldDropped));
        if was_refused || gated::any_in(&draft.pod["spec"], &self.rewriter.settings.allowed_fields) {
            self.rehearse(job, tenant, &draft)?;
        }
        Ok(draft)
    }

    fn prepare(&self, job: &mut Job, tenant: &TenantPod, host_key: &Key) -> Step {
        if self.ran_unseen(job, tenant, host_key)? {
            return self.finish(job, tenant, None).and(Err(Stop::Waiting("the pod to go")));
        }
        // A kubelet mounts the tokens at once. Where they cannot be had, the pod goes ahead and says why it hangs.
        match self.tokens.keep_fresh(job, tenant, None) {
            Err(Stop::Failed(error)) if error.is_refusal() || job.keeps_failing() => Ok(()),
            stored => stored.inspect_err(|_| job.ignore_own_writes()),
        }
    }

    fn host_pod(
        &self,
        job: &mut Job,
        meta: &Meta,
        namespace: &Meta,
        spec: Value,
        decision: &Decision,
        host_key: &Key,
    ) -> Step<(Value, Vec<Hold>)> {
        let mut host_meta = pod::host_meta(&self.names, meta, &namespace.labels, None);
        host_meta.own.insert(keys::PLACEMENT.into(), decision.fingerprint());
        networks::settle(&mut host_meta, decision);
        update::record(&mut host_meta, &spec, decision);
        let mut warnings =
            Vec::from_iter(host_meta.warning().into_iter().chain(self.rewriter.account_warning()));
        let spec = self.rewriter.rewrite(job, meta, spec, |spec, context| {
            pod::add_fixed_annotations(&mut host_meta, spec, context);
            let avoided = self.cordons.to_avoid(spec);
            decision.apply(spec);
            cordons::avoid(spec, &avoided);
            warnings.extend(pod::rewrite(spec, context)?);
            Ok(())
        });
        // A pod that is too large with its Service variables may fit once Services have gone.
        if matches!(&spec, Err(Stop::Held(why)) if why.reason == Reason::PodTooLarge) {
            job.wake_in(RECHECK);
        }
        let metadata = host_meta.create(host_key, self.rewriter.front.owner_of(meta));
        Ok((Value::from_iter([("metadata", metadata), ("spec", spec?)]), warnings))
    }

    /// Holds the pod if a dry run shows that the host would refuse it, or store less than it needs.
    fn rehearse(&self, job: &mut Job, tenant: &TenantPod, draft: &Draft) -> Step {
        let answer = job.ask(draft.call.clone().param("dryRun", "All"))?;
        let answer = answer.or_else(|error| self.not_made(job, tenant, draft, error))?;
        let stored: Value = serde_json::from_slice(&answer).map_err(ApiError::unanswered)?;
        let dropped =
            gated::dropped(&draft.pod["spec"], &stored["spec"], &self.rewriter.settings.allowed_fields);
        let stays_unmarked = tenant.held == Some(Reason::FieldDropped)
            && Meta::of(&stored)
                .is_none_or(|stored| !marks::is_marked(&self.names, &stored, &tenant.pod.meta));
        let why = match dropped.is_empty() {
            true if stays_unmarked => marks::removed_by_host(),
            true => return Ok(()),
            false => Reason::FieldDropped.because(format!(
                "the host would run the pod without {}, as a feature gate is off there or its admission removes \
                 that. Do without it, or ask the operator",
                listed(dropped, ", ")
            )),
        };
        job.wake_in(RECHECK);
        Err(why.into())
    }

    /// Why the host did not make the pod.
    fn not_made<T>(&self, job: &mut Job, tenant: &TenantPod, draft: &Draft, error: ApiError) -> Step<T> {
        if !error.is_already_exists() {
            return Err(telling::explain(&self.names, job, tenant, "", error.into()));
        }
        let (meta, target) = (&tenant.pod.meta, &draft.call.target);
        let other = job.read_object(target.clone())?.or_wait("the next try")?;
        job.wake_in(RECHECK);
        if other.meta.terminating && tenant.held == Some(Reason::FieldDropped) {
            return Err(Stop::Waiting("the pod that lost its marks to go"));
        }
        if is_copy_of(&other.meta, meta) || marks::mounts_tokens(&other, &meta.uid) {
            self.mark(job, meta, &other.meta, draft)?;
        }
        // An earlier pod of ours is on its way to the cache, and is dealt with from there.
        (tenant_key(&self.names, &other.meta).as_ref() != Some(&meta.key)).or_wait("a watch to catch up")?;
        let message =
            format!("the host already has a pod named {}, which is not this one's", target.key.name());
        Err(Reason::NameTaken.because(message).into())
    }

    fn mark(&self, job: &mut Job, tenant: &Meta, host: &Meta, draft: &Draft) -> Step {
        marks::restore(&self.names, job, tenant, host, &Meta::of(&draft.pod).or_wait("readable metadata")?)
    }

    /// An earlier pod of this name still has the host name. `removal` is how its deletion stands.
    pub(super) fn wait_for_name(&self, job: &mut Job, tenant: &TenantPod, removal: Step) -> Stop {
        let what = " to delete an earlier pod of this name";
        let message = match removal.map_err(|stop| telling::explain(&self.names, job, tenant, what, stop)) {
            Err(Stop::Asked) => return Stop::Asked,
            Err(Stop::Held(why)) => why.message,
            _ if self.store.is_trusted() => {
                "an earlier pod of this name is still shutting down on the host".into()
            }
            _ => {
                "a host pod from another virtual store has this name; the operator has to pass --accept-store"
                    .into()
            }
        };
        held_unless_brief(job, Reason::NameTaken.because(message))
    }
}
