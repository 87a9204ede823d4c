//! Finding each cluster, and the connections to it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::Stream;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Short, so that connections which fell silent are not reused by the retries that follow.
const IDLE_CONNECTION: Duration = Duration::from_secs(10);
/// Finds a server that vanished during a relayed stream, which has no deadline.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// Caps each connection's read buffer, which would otherwise grow to 400 KiB and stay there.
const READ_BUFFER: usize = 32 * 1024;

/// Opens a connection to an API server, directly or through a proxy.
type Route = BoxCloneSyncService<http::Uri, TokioIo<TcpStream>, BoxError>;

/// Makes a request on the caller's thread. A `kube::Client` would pass each to the thread that made the client.
pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Stream>, BoxError>;

/// The in-cluster account, else `KUBECONFIG`.
pub async fn host_config() -> anyhow::Result<kube::Config> {
    if let Ok(config) = kube::Config::incluster() {
        return Ok(config);
    }
    const MEND: &str = "cannot find the host cluster: run in a pod with a service account, or set KUBECONFIG";
    let kubeconfig = Kubeconfig::from_env().context(MEND)?.context(MEND)?;
    load(kubeconfig).await.context(MEND)
}

pub async fn tenant_config(path: &Path) -> anyhow::Result<kube::Config> {
    let context = || format!("cannot use --kube-config={}", path.display());
    let kubeconfig = Kubeconfig::read_from(path).with_context(context)?;
    load(kubeconfig).await.with_context(context)
}

async fn load(kubeconfig: Kubeconfig) -> anyhow::Result<kube::Config> {
    let mut clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let names_proxy = clusters.any(|cluster| cluster.proxy_url.is_some());
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // As with kubectl, HTTPS_PROXY is not for this machine's own servers.
    if !names_proxy && is_loopback(config.cluster_url.host().unwrap_or_default()) {
        config.proxy_url = None;
    }
    // Renewing one may use up the refresh token in the file, which we cannot write.
    if config.auth_info.auth_provider.as_ref().is_some_and(|provider| provider.name == "oidc") {
        tracing::warn!(
            "the kubeconfig's OIDC id-token will not be renewed. Use an exec plugin, such as kubelogin"
        );
    }
    // So that a proxy which cannot work is reported with the file that names it.
    route(&config)?;
    Ok(config)
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// It has none of kube's retries, which can hold one call for minutes.
pub(super) fn transport(config: &kube::Config) -> anyhow::Result<Transport> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(|mut request: http::Request<Body>| {
            // The API server also takes the field manager's name from this.
            let agent = http::HeaderValue::from_static(concat!("syncer/", env!("CARGO_PKG_VERSION")));
            request.headers_mut().insert(http::header::USER_AGENT, agent);
            request
        })
        .map_err(BoxError::from)
        .service(pool(config)?);
    let boxed = |body: Incoming| body.map_err(BoxError::from).boxed_unsync();
    Ok(Transport::new(service.map_response(move |response| response.map(boxed))))
}

pub(super) fn pool<B>(config: &kube::Config) -> anyhow::Result<Client<HttpsConnector<Route>, B>>
where
    B: hyper::body::Body<Data: Send> + Send,
{
    Ok(Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_CONNECTION)
        .http1_max_buf_size(READ_BUFFER)
        .build(config.rustls_https_connector_with_connector(route(config)?)?))
}

fn route(config: &kube::Config) -> anyhow::Result<Route> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    let Some(url) = &config.proxy_url else { return Ok(Route::new(tcp.map_err(BoxError::from))) };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    // The URL may hold a password, so it is not shown.
    let proxy = proxy.filter(|proxy| proxy.uri().scheme_str() == Some("http")).context(
        "its proxy-url, or HTTPS_PROXY, is not an http:// proxy. Give one, or list the API server in NO_PROXY",
    )?;
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Route::new(tunnel.map_err(BoxError::from)))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::client::{Cluster, Side};

    async fn through(proxy: &str) -> anyhow::Result<kube::Config> {
        let yaml = format!(
            "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], \
             clusters: [{{name: a, cluster: {{server: 'http://api.invalid:6443', proxy-url: '{proxy}'}}}}]}}"
        );
        let mut config = load(Kubeconfig::from_yaml(&yaml)?).await?;
        config.root_cert = Some(Vec::new());
        Ok(config)
    }

    #[tokio::test]
    async fn a_kubeconfigs_proxy_is_used_or_refused() {
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = through(&format!("http://me:p%40ss@{}", proxy.local_addr().unwrap())).await.unwrap();
        let client = kube::Client::new(transport(&config).unwrap(), "");
        let call = client.request_text(http::Request::get("/version").body(Vec::new()).unwrap());
        let serve = async {
            let (mut stream, mut seen) = (proxy.accept().await.unwrap().0, Vec::new());
            for answer in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"] {
                stream.read_buf(&mut seen).await.unwrap();
                while !seen.ends_with(b"\r\n\r\n") {
                    assert!(stream.read_buf(&mut seen).await.unwrap() > 0);
                }
                stream.write_all(answer.as_bytes()).await.unwrap();
            }
            anyhow::Ok((String::from_utf8(seen)?, stream))
        };
        let (answer, (seen, _stream)) = tokio::try_join!(async { Ok(call.await?) }, serve).unwrap();
        assert_eq!(answer, "ok");
        assert!(
            seen.starts_with("CONNECT api.invalid:6443") && seen.contains("Basic bWU6cEBzcw=="),
            "{seen}"
        );

        let refused = through("socks5://me:secret@127.0.0.1:1").await.unwrap_err().to_string();
        assert!(refused.contains("http://") && !refused.contains("secret"), "{refused}");
    }

    #[test]
    fn a_call_needs_no_thread_but_its_callers() {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (maker, caller) = (runtime(), runtime());
        let server = caller.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut config =
            kube::Config::new(format!("http://{}", server.local_addr().unwrap()).parse().unwrap());
        config.root_cert = Some(Vec::new());
        let cluster =
            maker.block_on(async { Cluster::new(Side::Host, &config, Default::default()) }).unwrap();
        drop(maker);
        caller.spawn(async move {
            let mut stream = server.accept().await?.0;
            stream.read_buf(&mut Vec::with_capacity(4096)).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n7").await
        });
        assert_eq!(caller.block_on(cluster.get_path("/version")), Ok(7.into()));
    }
}
