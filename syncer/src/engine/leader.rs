//! Leader election on a Lease. Every write carries the version that was read, so only one can win.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::watch::PATIENCE_WITH_RIGHTS;
use crate::client::{ApiError, Cluster, Target, Verb};
use crate::object::json::text;

/// How often the Lease is read, so that a release or a takeover is seen promptly.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

pub struct Election {
    pub cluster: Cluster,
    /// While this server is not ready, a replica could sync nothing, so it neither takes nor renews the Lease.
    pub needs: Cluster,
    pub lease: Target,
    pub identity: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Election {
    /// Waits until the Lease is ours, and returns when the winning write began. Fails if rights are missing.
    pub async fn acquire(&self, on_following: impl Fn()) -> Result<Instant, ApiError> {
        // A holder is judged by how long its Lease has stood still here, as clocks may disagree.
        let mut last_change = (Value::Null, Instant::now());
        let (mut refused_since, mut reported) = (None, None);
        loop {
            let attempt = async {
                let lease = self.cluster.read(self.lease.clone()).await?;
                let spec = lease.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
                if *spec != last_change.0 {
                    last_change = (spec.clone(), Instant::now());
                }
                let term = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());
                let holder = text(&spec["holderIdentity"]);
                if holder.is_empty() || holder == self.identity || last_change.1.elapsed() > term {
                    return self.claim(lease).await.map(Some);
                }
                on_following();
                Ok(None)
            };
            match attempt.await {
                Ok(Some(since)) => return Ok(since),
                Ok(None) => (refused_since, reported) = (None, None),
                Err(error) if error.is_forbidden() => {
                    if refused_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE_WITH_RIGHTS {
                        return Err(error);
                    }
                }
                Err(error) => {
                    if !error.is_conflict() && reported.as_ref() != Some(&error) {
                        tracing::warn!(error = error.message, "cannot take the Lease; retrying");
                    }
                    (refused_since, reported) = (None, Some(error));
                }
            }
            sleep(LOOK_EVERY.min(self.retry_period)).await;
        }
    }

    /// Keeps the Lease, and returns once it is another's or could not be renewed in time.
    pub async fn hold(&self, mut renewed: Instant) {
        loop {
            let tend = async {
                sleep(LOOK_EVERY.min(self.retry_period)).await;
                match self.cluster.read(self.lease.clone()).await? {
                    Some(lease) if self.is_holder(&lease) && renewed.elapsed() < self.retry_period => {
                        Ok(Some(renewed))
                    }
                    Some(lease) if self.is_holder(&lease) => self.claim(Some(lease)).await.map(Some),
                    _ => Ok::<_, ApiError>(None),
                }
            };
            match timeout_at(renewed + self.renew_deadline, tend).await {
                Ok(Ok(Some(at))) => renewed = at,
                Ok(Err(error)) => tracing::warn!(error = error.message, "cannot renew the Lease"),
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    /// Frees the Lease if it is ours, so that another replica need not wait for it to run out.
    pub async fn release(&self) {
        let attempt = async || {
            let lease = self.cluster.read(self.lease.clone()).await?;
            if let Some(mut lease) = lease.filter(|lease| self.is_holder(lease)) {
                lease["spec"]["holderIdentity"] = "".into();
                self.cluster.call(&self.lease.clone().write(Verb::Replace, &lease)).await?;
            }
            Ok::<_, ApiError>(())
        };
        // Our own last renewal may still be on its way, and win.
        let release = async { attempt().await.is_ok() || attempt().await.is_ok() };
        if timeout(RELEASE_DEADLINE, release).await != Ok(true) {
            tracing::warn!("cannot release the Lease; the next leader will wait until it runs out");
        }
    }

    fn is_holder(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == self.identity
    }

    async fn claim(&self, lease: Option<Value>) -> Result<Instant, ApiError> {
        let unfit = |error: ApiError| ApiError {
            code: 0,
            message: format!("the virtual API server fails: {error}"),
            ..error
        };
        self.needs.check_ready().await.map_err(unfit)?;
        let began = Instant::now();
        let now = format!("{:.6}", Timestamp::now());
        let verb = if lease.is_some() { Verb::Replace } else { Verb::Create };
        let mut lease = lease.unwrap_or_else(|| json!({"metadata": {"name": self.lease.key.name()}}));
        let is_takeover = !self.is_holder(&lease);
        let spec = &mut lease["spec"];
        if is_takeover {
            spec["leaseTransitions"] = spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1).into();
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
        }
        spec["renewTime"] = now.into();
        spec["leaseDurationSeconds"] = self.lease_duration.as_secs().into();
        self.cluster.call(&self.lease.clone().write(verb, &lease)).await?;
        Ok(began)
    }
}
