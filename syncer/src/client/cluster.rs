//! Makes calls, each with a deadline, and counts them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::RwLock;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::Value;
use tower::ServiceExt;

use super::connect::{self, Transport};
use super::{ApiError, Call, Side, Stream, Target, error};

/// Long enough for an admission webhook that takes its default 10 s to fail.
const DEADLINE: Duration = Duration::from_secs(20);

pub type CallCounts = Family<CallLabels, Counter>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct CallLabels {
    cluster: &'static str,
    verb: &'static str,
    code: u16,
}

/// One API server. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    side: Side,
    transport: Arc<RwLock<Transport>>,
    counts: CallCounts,
    /// Whether the server runs beside this process.
    pub is_on_loopback: bool,
}

#[derive(Clone)]
pub struct Clusters {
    pub host: Cluster,
    pub tenant: Cluster,
}

impl Clusters {
    pub fn side(&self, side: Side) -> &Cluster {
        match side {
            Side::Host => &self.host,
            Side::Tenant => &self.tenant,
        }
    }
}

impl Cluster {
    pub fn new(side: Side, config: &kube::Config, counts: CallCounts) -> anyhow::Result<Self> {
        let is_on_loopback = connect::is_loopback(config.cluster_url.host().unwrap_or_default());
        Ok(Self { is_on_loopback, ..Self::over(side, connect::transport(config)?, counts) })
    }

    pub fn over(side: Side, transport: Transport, counts: CallCounts) -> Self {
        Self { side, transport: Arc::new(RwLock::new(transport)), counts, is_on_loopback: false }
    }

    /// Uses other credentials from now on, in every clone. Client certificates are read only once.
    pub fn reconnect(&self, config: &kube::Config) -> anyhow::Result<()> {
        *self.transport.write() = connect::transport(config)?;
        Ok(())
    }

    pub async fn call(&self, call: &Call) -> Result<Bytes, ApiError> {
        self.exchange(call.request()).await
    }

    pub async fn json(&self, call: &Call) -> Result<Value, ApiError> {
        serde_json::from_slice(&self.call(call).await?).map_err(ApiError::unanswered)
    }

    /// The object, or `None` where the server says that there is none.
    pub async fn read(&self, target: Target) -> Result<Option<Value>, ApiError> {
        match self.json(&target.get()).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads a path that is no object's, such as `/version`.
    pub async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        let body = self.exchange(http::Request::get(path).body(Body::empty())).await?;
        serde_json::from_slice(&body).map_err(ApiError::unanswered)
    }

    /// Fails until the server has made its built-in namespaces and roles, which `/version` does not wait for.
    pub async fn check_ready(&self) -> Result<(), ApiError> {
        match self.exchange(http::Request::get("/readyz").body(Body::empty())).await {
            Err(error) if error.code == 500 => Err(ApiError { message: "its /readyz fails".into(), ..error }),
            // A proxy or a strict role may keep this path from us.
            Err(error) if !matches!(error.code, 403 | 404) => Err(error),
            _ => Ok(()),
        }
    }

    /// The server's minor version: 34 for Kubernetes 1.34.
    pub async fn minor_version(&self) -> Result<u32, ApiError> {
        let version = self.get_path("/version").await?;
        // Some providers write "34+".
        let minor = version["minor"].as_str().unwrap_or_default().trim_end_matches('+');
        minor.parse().map_err(ApiError::unanswered)
    }

    pub(super) async fn exchange(
        &self,
        request: http::Result<http::Request<Body>>,
    ) -> Result<Bytes, ApiError> {
        let response = self.send(request.map_err(ApiError::unanswered)?).await?;
        let (status, asked) = (response.status(), error::retry_after(response.headers()));
        let body = tokio::time::timeout(DEADLINE, response.into_body().collect());
        let body = body.await.map_err(ApiError::unanswered)?.map_err(kube::Error::Service)?.to_bytes();
        if status.is_success() {
            return Ok(body);
        }
        let error = ApiError::from_response(status.as_u16(), &body);
        Err(ApiError { retry_after: error.retry_after.max(asked), ..error })
    }

    pub(super) async fn send(&self, request: http::Request<Body>) -> kube::Result<http::Response<Stream>> {
        let verb = match request.method().as_str() {
            "POST" => "create",
            "PUT" => "update",
            "PATCH" => "patch",
            "DELETE" => "delete",
            _ if request.uri().query().is_some_and(|query| query.contains("watch=true")) => "watch",
            _ if request.uri().query().is_some_and(|query| query.contains("limit=")) => "list",
            _ => "get",
        };
        let transport = self.transport.read().clone();
        let response = tokio::time::timeout(DEADLINE, transport.oneshot(request)).await;
        let response = response.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(kube::Error::Service);
        let code = response.as_ref().map_or(0, |response| response.status().as_u16());
        self.counts.get_or_create(&CallLabels { cluster: self.side.name(), verb, code }).inc();
        response
    }
}
