//! What an API server was asked to do, from its audit log.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

use crate::objects::text;

/// Leaves out the control plane and the harness, which make most of the calls.
pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: [harness, system:apiserver, system:kube-controller-manager, system:kube-scheduler]
  - level: None
    userGroups: [system:nodes]
  - level: Metadata
";

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// `host` or `virtual`.
    pub server: &'static str,
    pub verb: String,
    /// With its subresource, as in `pods/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    pub at: jiff::Timestamp,
}

impl Call {
    pub fn is_write(&self) -> bool {
        let changes =
            ["create", "update", "patch", "delete", "deletecollection"].contains(&self.verb.as_str());
        changes && !self.resource.ends_with("reviews") && !self.uri.contains("dryRun=")
    }
}

/// One user's calls to one server, from the moment that this was made.
pub struct Trail {
    server: &'static str,
    log: PathBuf,
    user: String,
    offset: u64,
}

impl Trail {
    pub(crate) fn start(server: &'static str, log: PathBuf, user: &str) -> Self {
        let offset = log.metadata().expect("this control plane keeps no audit log").len();
        Self { server, log, user: user.into(), offset }
    }

    pub fn calls(&self) -> Vec<Call> {
        let (mut file, mut bytes) = (File::open(&self.log).unwrap(), Vec::new());
        file.seek(SeekFrom::Start(self.offset)).unwrap();
        file.read_to_end(&mut bytes).unwrap();
        let log = String::from_utf8_lossy(&bytes);
        let events = log.lines().filter(|line| line.contains(&self.user));
        events.filter_map(|line| self.call(&serde_json::from_str(line).ok()?)).collect()
    }

    fn call(&self, event: &Value) -> Option<Call> {
        // A watch is logged when it opens and again when it closes.
        let stage = if event["verb"] == "watch" { "ResponseStarted" } else { "ResponseComplete" };
        if event["user"]["username"] != self.user.as_str() || event["stage"] != stage {
            return None;
        }
        let object = &event["objectRef"];
        let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
        Some(Call {
            server: self.server,
            verb: text(&event["verb"]).into(),
            resource: resource.trim_end_matches('/').into(),
            namespace: text(&object["namespace"]).into(),
            name: text(&object["name"]).into(),
            uri: text(&event["requestURI"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            at: text(&event["requestReceivedTimestamp"]).parse().ok()?,
        })
    }
}

/// The syncer's calls to both servers, apart from those that a barrier caused.
pub struct Audit {
    pub(crate) trails: [Trail; 2],
    pub(crate) tenant: String,
}

impl Audit {
    pub fn calls(&self) -> Vec<Call> {
        let mut calls: Vec<_> = self.trails.iter().flat_map(Trail::calls).collect();
        calls.retain(|call| !call.name.contains(crate::tenant::BARRIER));
        calls.sort_by_key(|call| call.at);
        calls
    }

    /// The writes, less what the shared host prompted: other tests' nodes and classes, and its events about
    /// whatever is Pending. The syncer's own events end in a short digest, and do count, as does a refused one.
    pub fn unprompted_writes(&self) -> Vec<Call> {
        let is_own = |call: &Call| call.name.rsplit_once('.').is_some_and(|(_, digest)| digest.len() == 10);
        // A call that a kill cuts short is logged with a 5xx.
        let is_refused = |call: &Call| (400..500).contains(&call.code);
        let is_passed_on = |call: &Call| call.resource == "events" && !is_refused(call) && !is_own(call);
        let is_another_tests = |call: &Call| {
            let owner = call.name.split('-').next().unwrap_or_default();
            let is_tenant = owner.strip_prefix("vc").is_some_and(|number| number.parse::<u32>().is_ok());
            call.server == "virtual" && is_tenant && owner != self.tenant
        };
        self.writes().into_iter().filter(|call| !is_passed_on(call) && !is_another_tests(call)).collect()
    }

    /// Attempts to change something, refused ones included. Leases do not count.
    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.is_write() && call.resource != "leases").collect()
    }
}
