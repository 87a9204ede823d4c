//! Every mirrored kind but pods and nodes.

mod adoption;
mod claims;
mod configuration;
mod coredns;
mod events;
mod handed_in;
mod optional;
mod scheduling;
mod services;

use harness::{Tenant, Value, eventually, json, merged, text};

/// A core object. The name may be `namespace/name`.
fn object(kind: &str, name: &str, rest: &str) -> Value {
    let (namespace, name) =
        name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    merged(
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}}),
        rest,
    )
}

fn service(name: &str, rest: &str) -> Value {
    merged(object("Service", name, "spec: {selector: {app: web}, ports: [{name: http, port: 80}]}"), rest)
}

fn claim(name: &str, rest: &str) -> Value {
    let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    merged(object("PersistentVolumeClaim", name, spec), rest)
}

fn host_name(t: &Tenant, name: &str) -> String {
    format!("{name}-x-default-x-{}", t.name)
}

#[track_caller]
fn event_saying(t: &Tenant, about: &str, words: &str) -> Value {
    eventually(&format!("an event about {about} that says {words:?}"), || {
        t.virt.events(about).into_iter().find(|event| text(&event["message"]).contains(words))
    })
}
