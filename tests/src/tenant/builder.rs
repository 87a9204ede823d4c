//! Setting up a tenant.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::rights::{Rights, turns_on};
use super::{Tenant, VirtualPlane};
use crate::host::Host;
use crate::plane::PlaneOptions;
use crate::process::{self, free_port, unique};

const EXTENDER: &str = "--scheduler-extender-address=";

/// The flag for an extender on a free port. The scheduler of a tenant that is built with it asks there.
pub fn extender_flag() -> String {
    format!("{EXTENDER}127.0.0.1:{}", free_port())
}

#[derive(Default)]
#[must_use]
pub struct Builder {
    name: Option<String>,
    namespace: Option<String>,
    host: Option<Arc<Host>>,
    plane: Option<PlaneOptions>,
    flags: Vec<String>,
    env: Vec<(String, String)>,
    placement: Option<String>,
    rights: Rights,
    without_dns: bool,
}

impl Builder {
    /// More flags for the syncer, each as `--name` or `--name=value`.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The text of a placement file, passed to every run as `--placement`.
    pub fn placement(mut self, text: &str) -> Self {
        self.placement = Some(text.into());
        self
    }

    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The host namespace. Another tenant may share it.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    pub fn host(mut self, host: &Arc<Host>) -> Self {
        self.host = Some(host.clone());
        self
    }

    /// A virtual control plane of its own, for a test that stops it or wipes its store.
    pub fn fresh(self) -> Self {
        self.plane(PlaneOptions::tenant())
    }

    /// A virtual control plane of its own, with other binaries or flags.
    pub fn plane(mut self, options: PlaneOptions) -> Self {
        self.plane = Some(options);
        self
    }

    /// Gives a role of `docs/rbac.yaml` that the flags do not call for.
    pub fn grant(mut self, role: &str) -> Self {
        self.rights.granted.push(role.into());
        self
    }

    /// Takes away a documented right: `pods/resize`, or `delete pods`.
    pub fn withhold(mut self, right: &str) -> Self {
        self.rights.withheld.push(right.into());
        self
    }

    /// Leaves out the Service `kube-system/kube-dns`.
    pub fn without_dns(mut self) -> Self {
        self.without_dns = true;
        self
    }

    /// Sets everything up, starts the syncer and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Tenant {
        let tenant = self.build();
        tenant.resume();
        tenant.wait_api_address();
        tenant
    }

    /// Sets everything up, and leaves the syncer for [`Tenant::resume`] to start.
    pub fn build(self) -> Tenant {
        let (cluster, plane) = std::thread::scope(|scope| {
            let plane = scope.spawn(|| self.plane.map_or_else(VirtualPlane::pooled, VirtualPlane::fresh));
            (self.host.unwrap_or_else(Host::shared), plane.join().expect("no virtual control plane"))
        });
        let number = unique();
        let name = self.name.unwrap_or_else(|| format!("vc{number}"));
        let namespace = self.namespace.unwrap_or_else(|| format!("team{number}"));
        let (host, virt) = (cluster.api.create_namespace(&namespace), plane.api.clone());
        for account in [format!("vc-{name}"), format!("vc-workload-{name}")] {
            host.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}));
        }
        host.apply(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {
                "selector": {"app": "vcluster", "release": name},
                "ports": [{"name": "https", "port": 443, "targetPort": 8443}],
            },
        }));
        if !self.without_dns {
            virt.create(DNS_SERVICE);
        }
        if self.flags.iter().any(|flag| turns_on(flag, "--enable-scheduler")) {
            let extender = |address| {
                let url = format!("http://{address}");
                json!({"urlPrefix": url, "filterVerb": "filter", "preemptVerb": "preempt", "nodeCacheCapable": true})
            };
            let extenders = self.flags.iter().filter_map(|flag| flag.strip_prefix(EXTENDER)).map(extender);
            plane.enable_scheduler_with(json!({"extenders": extenders.collect::<Vec<_>>()}));
        }
        let tenant = Tenant {
            account: host.with_token(&host.token(&format!("vc-{name}"))),
            admin: plane.user(super::VIRTUAL_USER, &["system:masters"]),
            dir: process::scratch("tenant"),
            port: free_port(),
            syncer: Mutex::default(),
            program: Mutex::default(),
            flags: Mutex::new(self.flags),
            env: self.env,
            rights: Mutex::new(self.rights),
            name,
            namespace,
            virt,
            host,
            plane,
            cluster,
        };
        tenant.route(&tenant.host.endpoint.url, &tenant.virt.endpoint.url);
        tenant.apply_rights();
        if let Some(text) = &self.placement {
            tenant.set_placement(text);
        }
        tenant
    }
}

pub const DNS_SERVICE: &str = "
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, targetPort: 1053, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP}
";
