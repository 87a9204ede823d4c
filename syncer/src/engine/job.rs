//! What a plan may do: ask for calls, read their answers, change variables, and ask to be woken.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;

use super::backoff::{Answer, Backoff, step};
use super::record::Record;
use super::variable::Variable;
use super::watch::Watched;
use crate::client::{ApiError, Call, Target, Verb};
use crate::object::Unpacked;
use crate::placement::Hold;

pub type Step<T = ()> = Result<T, Stop>;

/// Why a plan ended short of its goal.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Stop {
    /// It needs an answer, and runs again once that has come.
    Asked,
    /// It waits for this, which a trigger or a timer will bring.
    Waiting(&'static str),
    /// It may not go on, and the tenant's object says why.
    Held(Hold),
    /// A call failed, or its answer made no sense. It is tried again.
    Failed(ApiError),
}

impl From<Hold> for Stop {
    fn from(hold: Hold) -> Self {
        Self::Held(hold)
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// Stops a plan for something that is not there, or not true, yet.
pub trait OrWait<T> {
    fn or_wait(self, awaited: &'static str) -> Step<T>;
}

impl<T> OrWait<T> for Option<T> {
    fn or_wait(self, awaited: &'static str) -> Step<T> {
        self.ok_or(Stop::Waiting(awaited))
    }
}

impl OrWait<()> for bool {
    fn or_wait(self, awaited: &'static str) -> Step {
        self.then_some(()).or_wait(awaited)
    }
}

/// The tag of calls whose failure is dropped.
pub(super) const OFFERED: usize = usize::MAX;

type Effect = Box<dyn FnOnce() + Send>;

/// One turn of a key. Each step (a verb, a target and a tag) is made at most once in it.
#[derive(Default)]
pub struct Job {
    pub now: Timestamp,
    pub(super) backoff: Backoff,
    pub(super) answers: Vec<(Call, Answer)>,
    pub(super) wanted: Vec<Call>,
    /// See [`Self::then`].
    pub(super) wanted_first: Vec<Call>,
    /// Each step that has been wanted, and its place among the answers once it has one.
    pub(super) places: HashMap<u64, Option<usize>>,
    pub(super) changes: Vec<Effect>,
    pub(super) awaits_answer: bool,
    pub(super) ignores_own_writes: bool,
    /// The plan wanted a step that this job has made already, but with another body.
    pub(super) is_outdated: bool,
    pub(super) wake: Option<Duration>,
    pub(super) warning: Option<String>,
    pub(super) waiting_since: Option<Timestamp>,
    pub(super) when_done: Option<Effect>,
}

impl Job {
    /// Makes a call along with the others of this run. A failure is retried with backoff.
    pub fn send(&mut self, call: Call) {
        let made = self.places.get(&step(&call)).and_then(|place| self.answers.get((*place)?));
        self.is_outdated |= made.is_some_and(|(made, answer)| answer.is_ok() && made.body != call.body);
        self.answer(call);
    }

    /// Makes a call that is not worth a retry.
    pub fn offer(&mut self, call: Call) {
        self.answer(call.tagged(OFFERED));
    }

    /// Like [`Self::send`], and the plan is run again with the answer. During a backoff, that is the last error.
    pub fn ask(&mut self, call: Call) -> Step<Result<Bytes, ApiError>> {
        let answer = self.answer(call);
        self.awaits_answer |= answer.is_none();
        answer.ok_or(Stop::Asked)
    }

    /// [`Self::ask`] for a call without which the plan cannot go on.
    pub fn make(&mut self, call: Call) -> Step<Bytes> {
        self.ask(call)?.map_err(Stop::Failed)
    }

    /// Puts the calls that this run has asked for ahead of its further ones. Those are made only if these succeed, and
    /// no trigger has fired meanwhile. The plan is run again either way.
    pub fn then(&mut self) {
        self.wanted_first.append(&mut self.wanted);
        self.awaits_answer = true;
    }

    /// A live read. `None` is proof of absence.
    pub fn read(&mut self, target: Target) -> Step<Option<Value>> {
        match self.ask(target.get())? {
            Ok(body) => Ok(Some(serde_json::from_slice(&body).map_err(ApiError::unanswered)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A live read that may well be refused, and is worth neither a retry nor a line in the log.
    pub fn glance(&mut self, target: Target) -> Step<Result<Bytes, ApiError>> {
        self.ask(target.get().tagged(OFFERED))
    }

    /// A live read of an object that a cache has.
    pub fn read_cached(&mut self, target: Target) -> Step<Value> {
        self.read(target)?.or_wait("a watch to report a deletion")
    }

    /// [`Self::read`], with the metadata parsed.
    pub fn read_object(&mut self, target: Target) -> Step<Option<Unpacked>> {
        let unreadable = || ApiError::unanswered(anyhow::anyhow!("its metadata cannot be read")).into();
        self.read(target)?.map(|object| Unpacked::of(object).ok_or_else(unreadable)).transpose()
    }

    /// Whether a call for this key failed in an earlier job, and has not succeeded since.
    pub fn is_retry(&self) -> bool {
        self.backoff.has_failures()
    }

    /// Whether a call for this key has failed more than once in a row.
    pub fn keeps_failing(&self) -> bool {
        self.backoff.most_failures() > 1
    }

    /// Whether this job has already made that step with success.
    pub fn succeeded(&self, verb: Verb, target: &Target) -> bool {
        self.answers
            .iter()
            .any(|(call, answer)| call.verb == verb && call.target == *target && answer.is_ok())
    }

    /// Says that this run's writes call for no further job. Only for creations and `patch_unchanged`:
    /// the answer to another patch can hide somebody else's change.
    pub fn ignore_own_writes(&mut self) {
        self.ignores_own_writes = true;
    }

    /// Changes a variable when this run has ended, before its calls are made.
    pub fn change<T: Send + Sync + 'static>(
        &mut self,
        variable: &Variable<T>,
        change: impl FnOnce(&mut T) + Send + 'static,
    ) {
        let variable = variable.clone();
        self.changes.push(Box::new(move || variable.change(change)));
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// Stops the plan for something whose end no trigger would tell of.
    pub fn poll(&mut self, awaited: &'static str, every: Duration) -> Stop {
        self.wake_in(every);
        Stop::Waiting(awaited)
    }

    /// True once `time` has come; until then, wakes the plan at that time.
    pub fn reached(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake_in(time.duration_since(self.now).unsigned_abs());
        }
        time <= self.now
    }

    /// Whether every plan for this key has asked this for `patience`. Until then, wakes it at that time.
    pub fn has_waited(&mut self, patience: Duration) -> bool {
        let since = *self.waiting_since.insert(self.backoff.waiting_since.unwrap_or(self.now));
        self.reached(since + patience)
    }

    /// Tells the operator, once for as long as this key's plans keep saying the same.
    pub fn warn(&mut self, message: String) {
        self.warning = Some(message);
    }

    /// Drops the record from its cache once this job has ended with no failure.
    pub fn forget<R: Record>(&mut self, cache: &Watched<R>, record: &Arc<R>) {
        let (cache, record) = (cache.clone(), record.clone());
        self.when_done = Some(Box::new(move || cache.forget(&record)));
    }

    fn answer(&mut self, call: Call) -> Option<Answer> {
        let step = step(&call);
        if let Some(place) = self.places.get(&step) {
            return place.map(|place| self.answers[place].1.clone());
        }
        let remembered = self.backoff.recall(&call);
        if remembered.is_none() {
            self.places.insert(step, None);
            self.wanted.push(call);
        }
        remembered
    }
}
