//! Components are stopped in the reverse order of their starting.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, LocalSet};
use tokio::time::timeout;

use crate::engine::let_work_gather;

/// As large as a main thread's. Only what is used takes memory.
const STACK_BYTES: usize = 8 << 20;

/// Resolves when it is a component's turn to stop.
pub type Stop = BoxFuture<'static, ()>;

pub struct Supervisor {
    running: RefCell<Vec<Rc<Component>>>,
    ended: mpsc::UnboundedSender<anyhow::Error>,
}

struct Component {
    name: &'static str,
    grace: Duration,
    stop: watch::Sender<bool>,
    task: JoinHandle<()>,
}

/// A point in the order of components.
pub struct Level(usize);

impl Supervisor {
    /// Runs `start`, which adds components and waits between them for what the next one needs.
    /// Stops them all on `shutdown`, when `start` fails, or when one of them ends unasked.
    pub async fn run<E: From<anyhow::Error>>(
        shutdown: impl Future<Output = ()>,
        start: impl AsyncFnOnce(&Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let (ended, mut failures) = mpsc::unbounded_channel();
        let supervisor = Self { running: RefCell::default(), ended };
        let supervise = async {
            let outcome = tokio::select! {
                Err(error) = Box::pin(start(&supervisor)) => Err(error),
                Some(error) = failures.recv() => Err(error.into()),
                () = shutdown => Ok(()),
            };
            supervisor.stop_above(&Level(0)).await;
            outcome
        };
        LocalSet::new().run_until(supervise).await
    }

    pub fn level(&self) -> Level {
        Level(self.running.borrow().len())
    }

    /// Stops the components that were added since. If this is cut short, the shutdown goes on from there.
    pub async fn stop_above(&self, level: &Level) {
        let last = || self.running.borrow().iter().skip(level.0).last().cloned();
        while let Some(component) = last() {
            component.stop().await;
            self.running.borrow_mut().pop();
        }
    }

    /// Adds a component that has `grace` in which to end, once told to. After that it is dropped.
    pub fn add<F>(&self, name: &'static str, grace: Duration, run: impl FnOnce(Stop) -> F)
    where
        F: Future<Output = Result<()>> + 'static,
    {
        let ((stop, is_asked), ended) = (watch::channel(false), self.ended.clone());
        let mut asked = is_asked.clone();
        let stopped = async move { asked.wait_for(|is_asked| *is_asked).map(drop).await };
        let work = AssertUnwindSafe(Box::pin(run(stopped.boxed()))).catch_unwind();
        let task = tokio::task::spawn_local(async move {
            let error = work.await.ok().and_then(Result::err);
            if !*is_asked.borrow() {
                let _ = ended.send(error.unwrap_or_else(|| anyhow!("{name} has ended unexpectedly")));
            }
        });
        self.running.borrow_mut().push(Component { name, grace, stop, task }.into());
    }

    /// Adds endless work that has nothing to finish.
    pub fn add_chore(&self, name: &'static str, work: impl Future + 'static) {
        self.add(name, Duration::MAX, |stop| futures::future::select(stop, Box::pin(work)).map(|_| Ok(())));
    }

    /// Adds a component with a thread of its own, so that it can stall no other.
    pub fn add_thread<F>(
        &self,
        name: &'static str,
        grace: Duration,
        run: impl FnOnce(Stop) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<()>> + 'static,
    {
        self.add(name, grace, async move |stop| {
            let (done, outcome) = oneshot::channel();
            let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
            // As a task, since each waking of a runtime's own future costs a system call.
            let work = async move || tokio::task::spawn_local(run(stop)).await?;
            thread.spawn(move || done.send(block_on(work()).flatten()))?;
            outcome.await.map_err(|_| anyhow!("{name} has ended unexpectedly"))?
        });
    }
}

impl Component {
    /// The task holds the receivers, so they are gone just when it is.
    async fn stop(&self) {
        self.stop.send_replace(true);
        if timeout(self.grace, self.stop.closed()).await.is_err() {
            tracing::warn!("{} did not finish within {:?}", self.name, self.grace);
            self.task.abort();
        }
    }
}

/// Runs `work` on this thread alone: sharing it between two would add half to the CPU used.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .on_thread_park(let_work_gather)
        .enable_all()
        .build_local(Default::default())?;
    let outcome = runtime.block_on(work);
    // A name lookup may still be blocking one of the runtime's threads.
    runtime.shutdown_background();
    Ok(outcome)
}
