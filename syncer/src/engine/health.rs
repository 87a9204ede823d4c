use std::sync::Arc;

use parking_lot::Mutex;

/// Whether the syncer is ready, and if not, what it waits for.
#[derive(Clone)]
pub struct Health(Arc<Mutex<Result<(), String>>>);

impl Default for Health {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Err("waiting for the API servers".into()))))
    }
}

impl Health {
    pub fn ready(&self) -> Result<(), String> {
        self.0.lock().clone()
    }

    /// Once ready, a replica stays so: it serves the front all the same while it takes the lead.
    pub fn set(&self, ready: Result<(), String>) {
        let mut state = self.0.lock();
        if state.is_err() {
            *state = ready;
        }
    }
}
