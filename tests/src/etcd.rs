//! One etcd for every control plane in this process, each under a prefix of its own.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http::{Credential, Endpoint};
use crate::objects::{items, merged, text};
use crate::process::{self, Process, free_port};
use crate::wait::eventually;

static ETCD: LazyLock<(Endpoint, Process)> = LazyLock::new(|| {
    let dir = process::scratch("etcd");
    let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut command = process::command(crate::binaries::kubernetes().join("etcd"));
    command.arg("--data-dir").arg(dir.join("data")).args([
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
    ]);
    command.args(["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=200"]);
    command.arg("--quota-backend-bytes=8000000000").env("ETCD_UNSUPPORTED_ARCH", "arm64");
    let process = Process::spawn(&mut command, dir.join("etcd.log"));
    let endpoint = Endpoint::new(&clients, "", Credential::Anonymous);
    eventually("etcd to answer", || {
        process.assert_alive();
        endpoint.request("GET", "/health").try_send().is_ok_and(|reply| reply.is_ok())
    });
    (endpoint, process)
});

pub(crate) fn url() -> &'static str {
    &ETCD.0.url
}

fn call(operation: &str, body: Value) -> Value {
    ETCD.0.request("POST", &format!("/v3/kv/{operation}")).json(body).send().ok()
}

/// The keys below a prefix, less the API server's own heartbeat.
fn range(prefix: &str, options: Value) -> BTreeMap<String, Value> {
    let [key, end] = ['/', '0'].map(|last| BASE64_STANDARD.encode(format!("{prefix}{last}")));
    let reply = call("range", merged(json!({"key": key, "range_end": end}), options));
    let decode = |key: &Value| String::from_utf8(BASE64_STANDARD.decode(text(key)).unwrap()).unwrap();
    let entries = items(&reply["kvs"]).iter().map(|entry| (decode(&entry["key"]), entry.clone()));
    entries.filter(|(key, _)| !key.contains("/leases/kube-system/apiserver-")).collect()
}

/// Runs `remove`, and puts back the last value that `key` had.
pub(crate) fn undo_removal(key: &str, remove: impl FnOnce()) {
    remove();
    let key = BASE64_STANDARD.encode(key);
    let now: u64 = text(&call("range", json!({"key": key}))["header"]["revision"]).parse().unwrap();
    let value_at = |revision| {
        call("range", json!({"key": key, "revision": revision}))["kvs"][0]["value"].as_str().map(String::from)
    };
    call("put", json!({"key": key, "value": (1..now).rev().find_map(value_at).unwrap()}));
}

/// A copy of everything that one API server stores.
pub struct Snapshot {
    prefix: String,
    entries: BTreeMap<String, Value>,
}

impl Snapshot {
    pub(crate) fn take(prefix: &str) -> Self {
        Self { prefix: prefix.into(), entries: range(prefix, json!({})) }
    }

    /// Puts the store back, under a running control plane: its watchers see ordinary changes.
    /// No finalizer or grace period applies, so this takes milliseconds.
    pub fn restore(&mut self) {
        eventually("the controllers to stop writing", || self.undo_changes() == 0);
    }

    pub(crate) fn undo_changes(&mut self) -> usize {
        let current = range(&self.prefix, json!({"keys_only": true}));
        let mut added: Vec<_> = current.iter().filter(|(key, _)| !self.entries.contains_key(*key)).collect();
        // Oldest first, so that an owner is gone before it can miss what it made.
        added.sort_by_key(|(_, entry)| text(&entry["create_revision"]).parse::<u64>().unwrap());
        let mut changes = added.len();
        for batch in added.chunks(100) {
            let deletes =
                batch.iter().map(|(_, entry)| json!({"request_delete_range": {"key": entry["key"]}}));
            call("txn", json!({"success": deletes.collect::<Vec<_>>()}));
        }
        for (key, entry) in &mut self.entries {
            if current.get(key).is_none_or(|found| found["mod_revision"] != entry["mod_revision"]) {
                let reply = call("put", json!({"key": entry["key"], "value": entry["value"]}));
                entry["mod_revision"] = reply["header"]["revision"].clone();
                changes += 1;
            }
        }
        changes
    }
}
