//! Keeps a cache filled through kube's `watcher`, and decides what each failure means.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::Api;
use kube::runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::wire::Wire;
use crate::client::{ApiError, Cluster, Kind};
use crate::engine::cache::{Feed, State};
use crate::engine::metrics::Contact;
use crate::engine::source::Source;

/// The page size decides the peak memory of a restart.
const PAGE: u32 = 25;
const LARGEST_PAGE: u32 = 6400;
/// The server ends each watch after this long.
const WATCH_SECONDS: u32 = 30;
/// Just short of when kube would resume a silent watch, which may by then lead to another store.
const SILENCE: Duration = Duration::from_millis(WATCH_SECONDS as u64 * 1000 + 4500);
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const REFUSED_RETRY: Duration = Duration::from_secs(10);
/// A new Role takes a moment to count, and so does every Role on a server that has just started.
pub const PATIENCE_WITH_RIGHTS: Duration = Duration::from_secs(5);

/// How long an optional kind that fails by itself may hold up the start.
const PATIENCE_WITH_FAILURE: Duration = Duration::from_secs(5);

/// Returns only when a kind that the syncer cannot do without is refused from the start.
pub(super) async fn follow(
    cache: &dyn Feed,
    cluster: Cluster,
    contact: Contact,
    essentials_are_listed: impl Fn() -> bool,
) -> anyhow::Error {
    let (source, heard) = (cache.source(), contact.clone());
    let client = cluster.for_watching(SILENCE, source.metadata_only, move || heard.touch());
    let api = match source.namespace.as_str() {
        "" => Api::all_with(client, &source.kind),
        namespace => Api::namespaced_with(client, namespace, &source.kind),
    };
    let mut trouble =
        Trouble { source, reported: None, pause: FIRST_RETRY, refused_since: None, failing_since: None };
    let turn_off = |trouble: &mut Trouble, feature, cause: String, error: &ApiError| {
        trouble.report(format!("{feature} is off: {cause}"), error);
        cache.set_state(State::Unavailable(cause));
    };
    let mut page = PAGE;
    loop {
        // Each round lists afresh: after an outage the store may be another, whose versions mean nothing.
        let error = feed(cache, api.clone(), page, &mut trouble).await;
        if error.is_forbidden() || error.code == 404 {
            // An optional kind must not hold up the start.
            let is_patient = source.optional_for.is_none() || cache.is_synced();
            let since = trouble.refused_since.get_or_insert_with(Instant::now);
            if is_patient && since.elapsed() < PATIENCE_WITH_RIGHTS {
                trouble.wait().await;
                continue;
            }
            let cause = refusal(source, &error);
            match source.optional_for {
                Some(feature) => {
                    turn_off(&mut trouble, feature, cause, &error);
                    contact.expect_none();
                }
                None if cache.is_synced() => trouble.report(cause, &error),
                None => return anyhow::anyhow!("{cause} ({error})"),
            }
            sleep(REFUSED_RETRY).await;
            continue;
        }
        // While the essential kinds fail too, the server is down, and that turns off no feature.
        let fails_alone = !cache.is_synced() && essentials_are_listed();
        trouble.failing_since = fails_alone.then(|| trouble.failing_since.unwrap_or_else(Instant::now));
        let is_hopeless = trouble.failing_since.is_some_and(|since| since.elapsed() >= PATIENCE_WITH_FAILURE);
        match source.optional_for.filter(|_| is_hopeless) {
            // The server has compacted the history that a watch would resume from, or a list go on with.
            _ if error.code == 410 && !cache.is_in_list() => {}
            _ if error.code == 410 && page < LARGEST_PAGE => {
                page *= 4;
                tracing::warn!("listing {source} took longer than the server waits; taking {page} at a time");
            }
            Some(feature) => turn_off(&mut trouble, feature, format!("{source} cannot be listed"), &error),
            None => trouble.report(format!("cannot watch {source}; retrying"), &error),
        }
        trouble.refused_since = None;
        trouble.pause = trouble.pause.max(error.retry_after);
        trouble.wait().await;
    }
}

fn refusal(source: &Source, error: &ApiError) -> String {
    let (side, Kind { plural, group, .. }) = (source.side.name(), source.kind);
    let resource = if group.is_empty() { (*plural).to_owned() } else { format!("{plural}.{group}") };
    match (error.is_forbidden(), source.namespace.as_str()) {
        (false, _) => format!("the {side} cluster does not serve {resource}"),
        (true, "") => {
            format!("the syncer may not read {side} {resource}. Grant get, list and watch in a ClusterRole")
        }
        (true, namespace) => format!(
            "the syncer may not read {side} {resource}. Grant get, list and watch in a Role in namespace {namespace}"
        ),
    }
}

struct Trouble<'a> {
    source: &'a Source,
    reported: Option<String>,
    pause: Duration,
    refused_since: Option<Instant>,
    failing_since: Option<Instant>,
}

impl Trouble<'_> {
    fn report(&mut self, message: String, error: &ApiError) {
        if self.reported.as_ref() != Some(&message) {
            tracing::warn!(error = error.message, "{message}");
            self.reported = Some(message);
        }
    }

    async fn wait(&mut self) {
        sleep(self.pause).await;
        self.pause = LONGEST_RETRY.min(self.pause * 2);
    }

    fn over(&mut self) {
        (self.pause, self.refused_since) = (FIRST_RETRY, None);
        if self.reported.take().is_some() {
            tracing::info!("watching {} again", self.source);
        }
    }
}

async fn feed(cache: &dyn Feed, api: Api<Wire>, page: u32, trouble: &mut Trouble<'_>) -> ApiError {
    let config = watcher::Config {
        label_selector: cache.source().labels.clone(),
        field_selector: cache.source().fields.clone(),
        ..watcher::Config::default().page_size(page).timeout(WATCH_SECONDS)
    };
    let mut events = pin!(watcher::watcher(api, config));
    // A list can work where the watch is refused, so trouble is over only once the watch has lasted.
    let (mut listing, mut probation) = (true, None);
    loop {
        let event = match probation {
            _ if listing => match timeout(PAGE_DEADLINE, events.next()).await {
                Ok(event) => event,
                Err(elapsed) => return ApiError::unanswered(elapsed),
            },
            Some(end) => match timeout_at(end, events.next()).await {
                Ok(event) => event,
                Err(_) => {
                    probation = None;
                    trouble.over();
                    continue;
                }
            },
            None => events.next().await,
        };
        match event {
            Some(Ok(Event::Init)) => {
                listing = true;
                cache.begin_list();
            }
            Some(Ok(Event::InitDone)) => {
                (listing, probation) = (false, Some(Instant::now() + LONGEST_RETRY));
                cache.end_list();
            }
            Some(Ok(Event::InitApply(wire) | Event::Apply(wire))) => {
                wire.open(|object| cache.observe(object))
            }
            Some(Ok(Event::Delete(wire))) => cache.observe_deletion(&wire.meta.key, wire.meta.version),
            Some(Err(error)) => match api_error(error) {
                // A relist would add to the load of a server that is throttling.
                error if error.code == 429 => sleep(LONGEST_RETRY.max(error.retry_after)).await,
                error => return error,
            },
            None => return ApiError::unanswered(anyhow::anyhow!("the watch ended")),
        }
    }
}

fn api_error(error: watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => status.as_ref().into(),
        other => ApiError::unanswered(other),
    }
}
