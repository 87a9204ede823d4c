//! The client under kube's `watcher`, which would resume a broken watch as if nothing had happened.

use std::io;
use std::time::Duration;

use futures::stream::try_unfold;
use http::header::ACCEPT;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use kube::client::Body;
use tokio::time::{sleep, timeout};

use super::error::retry_after;
use super::{Cluster, Stream};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The pauses before a throttled request is made again. The watcher would go back to a list's first page.
const THROTTLED: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

impl Cluster {
    /// A client for reads, on which an answer that is cut off, or silent for `silence`, is an error.
    pub fn for_watching(
        &self,
        silence: Duration,
        metadata_only: bool,
        on_success: impl Fn() + Clone + Send + 'static,
    ) -> kube::Client {
        let cluster = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (cluster, on_success) = (cluster.clone(), on_success.clone());
            async move {
                let (mut request, mut pauses) = (request.map(drop), THROTTLED.into_iter());
                if metadata_only {
                    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
                    let accepted = if is_watch { METADATA } else { METADATA_LIST };
                    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accepted));
                }
                let response = loop {
                    let response = cluster.send(request.clone().map(|()| Body::empty())).await?;
                    match pauses.next().filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS) {
                        Some(pause) => sleep(pause.max(retry_after(response.headers()))).await,
                        None => break response,
                    }
                };
                if response.status().is_success() {
                    on_success();
                }
                let next_frame = move |mut body: Stream| async move {
                    let frame = timeout(silence, body.frame()).await;
                    let frame = frame.map_err(|_| io::Error::other("the connection fell silent"))?;
                    // Not the error itself: kube takes one of the end-of-file kind for a normal end.
                    let broken = |_| io::Error::other("the connection was cut");
                    Ok::<_, io::Error>(frame.transpose().map_err(broken)?.map(|frame| (frame, body)))
                };
                Ok::<_, kube::Error>(response.map(|body| StreamBody::new(try_unfold(body, next_frame))))
            }
        });
        kube::Client::new(service, "")
    }
}
