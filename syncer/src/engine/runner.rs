//! Runs plans, a bounded number at once and one at a time for each key, and makes their calls.

use std::collections::HashMap;
use std::convert::Infallible;
use std::mem::take;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{Either, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::{Instant, interval, sleep_until};

use super::backoff::{Answer, Backoff, step};
use super::batching::set_load;
use super::clock::now;
use super::job::{Job, OFFERED, Step, Stop};
use super::metrics::Metrics;
use super::queue::{Item, Items, Queue};
use super::slots::JobSlots;
use super::triggers::Planner;
use super::watch::Watches;
use crate::client::{Call, Clusters, Verb};
use crate::object::Key;

/// More runs than a plan usually needs; one that is still asking goes to the back of the queue.
const RUNS: usize = 32;
/// Each call in flight holds a connection, and a tenant decides how many a pod needs.
const CALLS_AT_ONCE: usize = 8;
const TIDY_EVERY: Duration = Duration::from_secs(5);
/// For a failure that is no call's, and so has no backoff of its own.
const RETRY: Duration = Duration::from_secs(5);

pub(super) struct Lane {
    pub name: &'static str,
    pub planner: Arc<dyn Planner>,
    pub queue: Queue,
    pub lag: Histogram,
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.queue.depth.set(0);
    }
}

#[derive(Default)]
pub(super) struct Lanes(Mutex<HashMap<usize, Weak<Lane>>>);

impl Lanes {
    pub fn insert(&self, lane: &Arc<Lane>) {
        let mut lanes = self.0.lock();
        lanes.retain(|_, lane| lane.strong_count() > 0);
        lanes.insert(lane.queue.lane, Arc::downgrade(lane));
    }

    fn of(&self, item: &Item) -> Option<Arc<Lane>> {
        self.0.lock().get(&item.0)?.upgrade()
    }
}

pub(super) struct Runner<'a> {
    pub clusters: &'a Clusters,
    pub metrics: &'a Metrics,
    pub watches: &'a Watches,
    pub lanes: &'a Lanes,
}

impl Runner<'_> {
    pub async fn run(&self, items: Items) -> Infallible {
        let mut items = pin!(items);
        let mut backoffs: HashMap<Item, Backoff> = HashMap::new();
        let mut slots = JobSlots::default();
        let mut jobs = FuturesUnordered::new();
        scopeguard::defer!(set_load(0));
        let mut tidy = interval(TIDY_EVERY);
        loop {
            set_load(jobs.len());
            let may_start =
                |item: &Item| slots.admits(item, backoffs.get(item).is_some_and(Backoff::has_failures));
            // Read first: a turn that ends between the two reads must not be missed.
            let vacancy = OptionFuture::from(slots.next_vacancy().map(sleep_until));
            let mut startable = match slots.has_room() {
                true => Either::Left(items.as_mut().hold_unless(may_start)),
                false => Either::Right(items.as_mut().hold()),
            };
            tokio::select! {
                biased;
                Some((item, mut backoff)) = jobs.next() => {
                    slots.end(&item);
                    if Backoff::prune(&mut backoff) {
                        backoffs.insert(item, backoff);
                    }
                }
                Some(()) = vacancy => {}
                _ = tidy.tick() => {
                    backoffs.retain(|item, backoff| backoff.prune() && self.lanes.of(item).is_some());
                    backoffs.shrink_to_fit();
                }
                Some(item) = startable.next() => {
                    let Some(lane) = self.lanes.of(&item) else { continue };
                    let backoff = backoffs.remove(&item).unwrap_or_default();
                    slots.start(item.clone(), backoff.has_failures());
                    jobs.push(async move { (item.clone(), self.turn(&lane, &item.1, backoff).await) });
                }
            }
        }
    }

    async fn turn(&self, lane: &Lane, key: &Key, backoff: Backoff) -> Backoff {
        if let Some(until) = backoff.rest_until.filter(|until| *until > Instant::now()) {
            lane.queue.push_at(key, until);
            return backoff;
        }
        let due_since = lane.queue.take(key);
        let mut job = Job { backoff, ..Job::default() };
        if let Err(stop) = self.work(lane, key, &mut job).await {
            self.note_stop(lane, key, &mut job, &stop);
        }
        // A long row of plans that call nothing must not keep the Lease from this thread. Yielding costs a system call.
        let may_be_in_a_row = due_since.is_none() || !lane.queue.is_empty();
        if job.answers.is_empty() && may_be_in_a_row {
            tokio::task::yield_now().await;
        }

        let Job { mut backoff, answers, wake, warning, waiting_since, when_done, is_outdated, .. } = job;
        backoff.waiting_since = waiting_since;
        if answers.iter().any(|(call, _)| call.verb != Verb::Get) {
            backoff.rest_until = Some(Instant::now() + lane.planner.pace());
            due_since.inspect(|since| lane.lag.observe(since.elapsed().as_secs_f64()));
        }
        if let Some(message) = warning.as_ref().filter(|_| warning != backoff.warning) {
            tracing::warn!("{}", message.replace(char::is_control, " "));
        }
        backoff.warning = warning;
        let wake = if is_outdated { Some(Duration::ZERO) } else { wake };
        let wake = wake.and_then(|delay| Instant::now().checked_add(delay));
        if let Some(at) = backoff.end_job().into_iter().chain(wake).min() {
            lane.queue.push_at(key, at);
        }
        if let Some(when_done) = when_done.filter(|_| !backoff.has_failures()) {
            when_done();
        }
        backoff
    }

    /// Logs and counts why a job ended short of its goal, and sees to it that a failed one is tried again.
    fn note_stop(&self, lane: &Lane, key: &Key, job: &mut Job, stop: &Stop) {
        self.metrics.count_stop(lane.name, stop.into());
        tracing::debug!("{} {key}: {stop:?}", lane.name);
        match stop {
            Stop::Asked => job.wake_in(Duration::from_secs(1)),
            Stop::Failed(error) if !job.is_retry() => {
                job.warn(format!("cannot sync {} {key}; will retry: {error}", lane.name));
                job.wake_in(RETRY);
            }
            // A failed call has been logged, and its backoff brings the next job.
            Stop::Failed(_) | Stop::Waiting(_) | Stop::Held(_) => {}
        }
    }

    async fn work(&self, lane: &Lane, key: &Key, job: &mut Job) -> Step {
        for _ in 0..RUNS {
            (job.now, job.wake, job.warning) = (now(), None, None);
            let outcome = lane.planner.plan(key, job);
            take(&mut job.changes).into_iter().for_each(|change| change());
            let own = (&lane.queue, key);
            let ignored = take(&mut job.ignores_own_writes).then_some(own);
            let (first, rest) = (take(&mut job.wanted_first), take(&mut job.wanted));
            // What has changed during the first calls may outdate the rest.
            if first.is_empty() || (self.call_all(first, job, Some(own)).await && !lane.queue.is_due(key)) {
                self.call_all(rest, job, ignored).await;
            } else {
                rest.iter().for_each(|call| _ = job.places.remove(&step(call)));
            }
            if !take(&mut job.awaits_answer) {
                return outcome;
            }
        }
        Err(Stop::Asked)
    }

    /// Gives the job the answers, and returns whether all are successes.
    async fn call_all(&self, calls: Vec<Call>, job: &mut Job, ignored: Option<(&Queue, &Key)>) -> bool {
        let calls = stream::iter(calls).map(async |call| (self.call(&call, ignored).await, call));
        let answers = calls.buffer_unordered(CALLS_AT_ONCE).collect::<Vec<_>>().await;
        let all_succeeded = answers.iter().all(|(answer, _)| answer.is_ok());
        for (answer, call) in answers {
            let is_new_error = call.tag != OFFERED && job.backoff.note(&call, &answer);
            match &answer {
                Err(error) if is_new_error && !error.is_conflict() && !error.is_not_found() => {
                    tracing::warn!(error = error.message, "cannot {call}; will retry");
                }
                Err(error) => tracing::debug!(error = error.message, "cannot {call}"),
                Ok(_) => tracing::debug!("{call}"),
            }
            job.places.insert(step(&call), Some(job.answers.len()));
            job.answers.push((call, answer));
        }
        all_succeeded
    }

    async fn call(&self, call: &Call, ignored: Option<(&Queue, &Key)>) -> Answer {
        let returns_object = match call.verb {
            Verb::Get | Verb::Delete => false,
            Verb::Create => call.target.subresource.is_none(),
            Verb::Replace | Verb::MergePatch | Verb::StrategicPatch | Verb::Apply => true,
        };
        let watches =
            if returns_object && !call.query.contains("dryRun") { self.watches.all() } else { vec![] };
        let feeds = watches.iter().filter_map(|watch| Some((&watch.feed, watch.feed.accepts(&call.target)?)));
        let feeds: Vec<_> = feeds.collect();
        let body = self.clusters.side(call.target.side).call(call).await?;
        for (feed, list) in feeds {
            let absorb = || feed.absorb(str::from_utf8(&body).unwrap_or_default(), list);
            match ignored {
                Some((queue, key)) => queue.ignoring(key, absorb),
                None => absorb(),
            }
        }
        // A copy, so that the connection can reuse its buffer.
        Ok(bytes::Bytes::copy_from_slice(&body))
    }
}
