//! Looking at what the syncer has done. Names here are virtual: `name` in `default`, or `namespace/name`.

use serde_json::{Value, json};

use super::{BARRIER, Tenant, VIRTUAL_USER, rights};
use crate::audit::Audit;
use crate::objects::{condition, pod, text, uid};
use crate::process::unique;
use crate::wait::eventually;

impl Tenant {
    /// This tenant's objects of a kind on the host.
    #[track_caller]
    pub fn twins(&self, kind: &str) -> Vec<Value> {
        self.host.select(kind, &format!("vcluster.loft.sh/managed-by={}", self.name))
    }

    /// The host's copy of a virtual object, if there is one now.
    #[track_caller]
    pub fn find_twin(&self, kind: &str, name: &str) -> Option<Value> {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        self.twins(kind).into_iter().find(|object| {
            let annotations = &object["metadata"]["annotations"];
            annotations["vcluster.loft.sh/object-name"] == name
                && annotations["vcluster.loft.sh/object-namespace"] == namespace
        })
    }

    /// Waits until the host's copy exists and passes the test.
    #[track_caller]
    pub fn wait_twin(&self, kind: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the host's copy of {kind} {name}"), || self.find_twin(kind, name).filter(&test))
    }

    #[track_caller]
    pub fn twin(&self, kind: &str, name: &str) -> Value {
        self.wait_twin(kind, name, |_| true)
    }

    #[track_caller]
    pub fn wait_no_twin(&self, kind: &str, name: &str) {
        eventually(&format!("the host's copy of {kind} {name} to go"), || {
            self.find_twin(kind, name).is_none()
        });
    }

    #[track_caller]
    pub fn host_pod(&self, name: &str) -> Value {
        self.twin("pods", name)
    }

    /// Waits until the virtual pod is Running, and returns it.
    #[track_caller]
    pub fn running(&self, name: &str) -> Value {
        let is_running = |pod: &Value| pod["status"]["phase"] == "Running";
        eventually(&format!("pod {name} to run"), || self.virt.find("pods", name).filter(is_running))
    }

    /// Waits until the virtual pod has `PodScheduled=False` with this text in its reason or message,
    /// and returns that condition.
    #[track_caller]
    pub fn held(&self, name: &str, why: &str) -> Value {
        eventually(&format!("pod {name} to be held for {why:?}"), || {
            let found = condition(&self.virt.find("pods", name)?, "PodScheduled").clone();
            let says_why = text(&found["reason"]).contains(why) || text(&found["message"]).contains(why);
            (found["status"] == "False" && says_why).then_some(found)
        })
    }

    /// How many host pods the simulated kubelets have started for this virtual pod.
    pub fn starts(&self, virtual_pod: &Value) -> usize {
        self.cluster.kubelets.starts(uid(virtual_pod))
    }

    /// Starts recording the syncer's calls to both API servers.
    pub fn audit(&self) -> Audit {
        let account = format!("system:serviceaccount:{}:vc-{}", self.namespace, self.name);
        let trails = [self.cluster.plane.trail(&account), self.plane.trail(VIRTUAL_USER)];
        Audit { trails, tenant: self.name.clone() }
    }

    /// Sends a pod through the syncer and back, and removes it. By then the syncer has had its turn at
    /// earlier changes to pods on both sides, so what has not happened is not just late.
    #[track_caller]
    pub fn barrier(&self) {
        let name = format!("{BARRIER}{}", unique());
        let scheduled_here =
            self.flags.lock().iter().any(|flag| rights::turns_on(flag, "--enable-scheduler"));
        // A pod that fits nowhere brings no node into the virtual cluster, but the virtual scheduler must place it.
        let selector = if scheduled_here { json!({}) } else { json!({"harness.test/barrier": "never"}) };
        let spec = json!({
            "nodeSelector": selector, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1,
        });
        self.virt.create(pod(&name, json!({"spec": spec})));
        eventually("the barrier pod to come back through the syncer", || {
            let pod = self.virt.get("pods", &name);
            let is_held = condition(&pod, "PodScheduled")["status"] == "False";
            pod["status"]["phase"] == "Running" || is_held
        });
        self.virt.delete("pods", &name);
        self.virt.wait_gone("pods", &name);
        self.wait_no_twin("pods", &name);
    }

    /// Checks that the syncer comes to rest: barriers pass with no other write, for longer than a Node's
    /// next write can be put off. A syncer that keeps writing never gets there.
    #[track_caller]
    pub fn assert_at_rest(&self) {
        const QUIET: std::time::Duration = std::time::Duration::from_millis(1200);
        self.barrier();
        eventually("the syncer to stop writing", || {
            let (audit, began) = (self.audit(), std::time::Instant::now());
            while began.elapsed() < QUIET {
                self.barrier();
            }
            Some(audit.unprompted_writes()).filter(|writes| !writes.is_empty()).map_or(Ok(()), Err)
        });
    }

    /// Waits until `default/kubernetes` has the front's address. If a stop cuts that write short, the API server can
    /// hold the address back for minutes.
    #[track_caller]
    pub fn wait_api_address(&self) {
        let front = self.host.get("services", &self.name);
        self.virt
            .wait("services", "kubernetes", |api| api["spec"]["clusterIP"] == front["spec"]["clusterIP"]);
    }

    /// Waits until the syncer has stopped writing, then checks that a restart writes nothing either.
    #[track_caller]
    pub fn assert_restart_is_silent(&self) {
        self.wait_api_address();
        self.assert_at_rest();
        self.stop();
        let audit = self.audit();
        self.resume();
        self.assert_at_rest();
        assert_eq!(audit.unprompted_writes(), [], "a restart at rest wrote");
    }
}
