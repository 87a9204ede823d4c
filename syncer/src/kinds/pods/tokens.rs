//! A pod's tokens: the virtual cluster's, and kept in a Secret that is there before the host pod is.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::signing::{Model, TokenKey};
use crate::client::{ApiError, Side, Target, Verb, kinds};
use crate::engine::{Job, Source, Step, Stop, Variable, Watched};
use crate::kinds::context::Context;
use crate::kinds::records::{Pod, TenantPod};
use crate::mirror::FrontService;
use crate::object::json::{put, text};
use crate::object::{Key, Meta, Object};
use crate::translate::pod::{TokenSource, token_secret_name};
use crate::translate::{Names, keys};

const LONGEST_USE: SignedDuration = SignedDuration::from_hours(24);
/// So that a change to the API server's issuer, audiences or key is soon followed.
const MODEL_USE: SignedDuration = SignedDuration::from_mins(10);
/// What admission asks for, for every pod.
const USUAL_SECONDS: i64 = 3607;

pub struct Tokens {
    /// All of our host Secrets.
    pub secrets: Watched<Object>,
    /// Watched only where there is a key.
    pub accounts: Watched<Meta>,
    key: Option<TokenKey>,
    model: Variable<Option<Model>>,
    names: Arc<Names>,
    front: FrontService,
}

/// The pod that a token Secret belongs to, and its UID.
pub fn pod_of(secret: &Meta) -> Option<(Key, &str)> {
    secret.annotations.get(keys::RENEW_AT)?;
    let pod = Key::new(secret.labels.get(keys::NAMESPACE)?, secret.annotations.get(keys::POD_NAME)?);
    Some((pod, secret.name().strip_prefix(&token_secret_name(""))?))
}

pub fn secret_key(names: &Names, pod_uid: &str) -> Key {
    Key::new(&names.host_namespace, &token_secret_name(pod_uid))
}

fn account_of(tenant: &TenantPod) -> Key {
    Key::new(tenant.pod.meta.namespace(), &tenant.account)
}

fn mint(tenant: &TenantPod) -> Target {
    Side::Tenant.object(kinds::SERVICE_ACCOUNT, &account_of(tenant)).subresource("token")
}

fn wants_only_the_usual(tenant: &TenantPod) -> bool {
    matches!(&*tenant.tokens, [one] if one.audience.is_empty() && one.seconds == Some(USUAL_SECONDS))
}

/// Asks for all of the pod's tokens at once. Each comes with its end.
fn request(job: &mut Job, tenant: &TenantPod) -> Step<Vec<(String, Timestamp)>> {
    let meta = &tenant.pod.meta;
    let ask = |(position, source): (usize, &TokenSource)| {
        let audiences: Vec<_> =
            Some(&source.audience).filter(|audience| !audience.is_empty()).into_iter().collect();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": meta.name(), "uid": meta.uid});
        let spec =
            json!({"audiences": audiences, "expirationSeconds": source.seconds, "boundObjectRef": pod});
        let answer = job.make(mint(tenant).create(&json!({"spec": spec})).tagged(position))?;
        let answer: Value = serde_json::from_slice(&answer).map_err(ApiError::unanswered)?;
        let ends = text(&answer["status"]["expirationTimestamp"]).parse().unwrap_or_default();
        Ok((text(&answer["status"]["token"]).into(), ends))
    };
    tenant.tokens.iter().enumerate().map(ask).collect::<Vec<_>>().into_iter().collect()
}

impl Tokens {
    pub fn new(context: &Context) -> Self {
        let secrets = context.engine.watch(context.shared.catalog.copies(kinds::SECRET).metadata_only());
        let settings = &context.settings;
        let file = settings.sync.sign_tokens.then(|| settings.front.server_ca_key.with_file_name("sa.key"));
        let key = file.and_then(|file| TokenKey::from_pem(&std::fs::read(file).ok()?));
        let accounts = Source::all(Side::Tenant, kinds::SERVICE_ACCOUNT).metadata_only();
        let accounts = context.engine.watch_if(key.is_some(), accounts.optional_for("signing tokens"));
        let (names, front) = (context.names.clone(), context.shared.front.clone());
        Self { secrets, accounts, key, model: Variable::default(), names, front }
    }

    /// Only for a pod with no node: the API server would name that in the token.
    fn sign(&self, job: &Job, tenant: &TenantPod, account: &Meta) -> Option<(String, Timestamp)> {
        let model = self.model.get();
        let is_recent = |model: &&Model| job.now.duration_since(model.received).abs() < MODEL_USE;
        let model = model.as_ref().filter(is_recent)?;
        let may = wants_only_the_usual(tenant) && tenant.pod.node.is_empty() && !self.are_minted(job, tenant);
        self.key.as_ref().filter(|_| may)?.sign(model, &tenant.pod.meta, account, job.now)
    }

    fn request_and_learn(&self, job: &mut Job, tenant: &TenantPod) -> Step<Vec<(String, Timestamp)>> {
        let tokens = request(job, tenant)?;
        if let (Some(key), [(token, _)], true) = (&self.key, &*tokens, wants_only_the_usual(tenant)) {
            let model = key.model(token, job.now);
            job.change(&self.model, |known| *known = model);
        }
        Ok(tokens)
    }

    /// Whether this job has got a token.
    fn are_minted(&self, job: &Job, tenant: &TenantPod) -> bool {
        job.succeeded(Verb::Create, &mint(tenant))
    }

    /// The Secret, if it was made before this job.
    pub fn made_earlier(&self, job: &Job, tenant: &TenantPod) -> Option<Arc<Object>> {
        let key = secret_key(&self.names, &tenant.pod.meta.uid);
        self.secrets
            .get(&key)
            .filter(|_| !job.succeeded(Verb::Create, &Side::Host.object(kinds::SECRET, &key)))
    }

    pub fn release(&self, job: &mut Job, tenant: &TenantPod) {
        if let Some(secret) = self.secrets.get(&secret_key(&self.names, &tenant.pod.meta.uid)) {
            job.send(Side::Host.object(kinds::SECRET, &secret.meta.key).delete(&secret.meta, None));
        }
    }

    /// Writes the Secret if it is missing or due. `host` is the host pod, once there is one.
    /// Before that, `Ok` can mean that the Secret goes ahead of this run's further calls.
    pub fn keep_fresh(&self, job: &mut Job, tenant: &TenantPod, host: Option<&Pod>) -> Step {
        // A pod that vCluster made reads its tokens from annotations.
        let has_no_use = |host: &Pod| host.finished || host.meta.annotations.get(keys::PLACEMENT).is_none();
        if tenant.tokens.is_empty() || host.is_some_and(has_no_use) {
            return Ok(());
        }
        let meta = &tenant.pod.meta;
        let key = secret_key(&self.names, &meta.uid);
        let secret = self.secrets.get(&key);
        let renew_at = secret.as_ref().and_then(|it| it.meta.annotations.get(keys::RENEW_AT)?.parse().ok());
        let is_ending = host.is_some_and(|host| host.meta.terminating);
        // The watch may have lagged while the account was made anew.
        let account = self.accounts.get(&account_of(tenant));
        let signed_for = secret.as_ref().and_then(|it| it.meta.annotations.get(keys::SIGNED_FOR));
        let is_void = signed_for.zip(account.as_ref()).is_some_and(|(uid, account)| *uid != *account.uid);
        if renew_at.is_some_and(|time| !is_void && !job.reached(time)) || (secret.is_none() && is_ending) {
            return Ok(());
        }
        let signed =
            account.filter(|_| secret.is_none()).and_then(|it| Some((self.sign(job, tenant, &it)?, it)));
        let (tokens, signed_for) = match signed {
            Some((token, account)) => (vec![token], Some(account.uid.to_string())),
            None => (self.request_and_learn(job, tenant)?, None),
        };
        let renew_at = tokens.iter().map(|(_, ends)| renewal(job.now, *ends)).min().unwrap_or(job.now);
        let mut data = Map::new();
        for (source, (token, _)) in tenant.tokens.iter().zip(&tokens) {
            let encoded = BASE64_STANDARD.encode(token);
            data.extend(source.keys.iter().map(|key| (key.to_string(), encoded.as_str().into())));
        }
        let mut body = json!({
            "metadata": {
                "name": key.name(),
                "labels": {keys::MANAGED_BY: self.names.marker(meta.namespace()), keys::NAMESPACE: meta.namespace()},
                "annotations": {keys::POD_NAME: meta.name(), keys::RENEW_AT: format!("{renew_at:.0}")},
            },
            "data": data,
        });
        put(&mut body["metadata"]["annotations"], keys::SIGNED_FOR, signed_for);
        put(&mut body["metadata"], "ownerReferences", Vec::from_iter(self.front.owner_of(meta)));
        let target = Side::Host.object(kinds::SECRET, &key);
        if secret.is_none() {
            match job.ask(target.clone().create(&body)) {
                Err(Stop::Asked) if host.is_none() => {
                    job.then();
                    return Ok(());
                }
                Ok(Err(error)) if error.is_already_exists() => {}
                created => return Ok(created?.map(drop)?),
            }
        }
        job.make(target.write(Verb::Replace, &body)).map(drop)
    }
}

/// After two thirds of a token's life: the kubelet needs up to two minutes to deliver the next one.
fn renewal(now: Timestamp, ends: Timestamp) -> Timestamp {
    // The floor keeps a clock that is far off from causing a stream of requests.
    now + (ends.duration_since(now) / 3 * 2).clamp(SignedDuration::from_mins(1), LONGEST_USE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_well_before_it_ends_and_at_least_daily() {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let after = |end: &str| renewal(now, end.parse().unwrap()).duration_since(now).as_secs();
        assert_eq!(after("2030-01-01T00:10:00Z"), 400);
        assert_eq!(after("2031-01-01T00:00:00Z"), 86_400);
        assert_eq!(after("2029-01-01T00:00:00Z"), 60);
    }
}
