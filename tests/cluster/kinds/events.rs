use harness::{Tenant, Value, eventually, json, name, pod, text, uid};

use super::{claim, event_saying, host_name, service};

fn report(t: &Tenant, about: &Value, message: &str) -> Value {
    t.host.create(json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{}.17f3", name(about))},
        "involvedObject": {"kind": about["kind"], "namespace": t.namespace, "name": name(about), "uid": uid(about)},
        "type": "Warning", "reason": "Trouble", "message": message, "count": 1,
    }))
}

#[test]
fn host_events_come_back_under_virtual_names_for_one_write_each() {
    let t = Tenant::start(&[]);
    let audit = t.audit();
    let web = t.virt.create(pod("web", ""));
    let scheduled = event_saying(&t, "web", "Successfully assigned default/web to ");
    assert_eq!(scheduled["involvedObject"]["uid"], uid(&web));
    let calls = eventually("the audit log", || {
        let calls = audit.calls().into_iter().filter(|call| call.name == name(&scheduled));
        Some(calls.map(|call| call.verb).collect::<Vec<_>>()).filter(|verbs| !verbs.is_empty())
    });
    assert_eq!(calls, ["create"]);
    assert!(t.virt.kubectl(&["describe", "pod", "web"]).ok().contains("Successfully assigned"));

    t.virt.create(claim("data", ""));
    event_saying(&t, "data", "no persistent volumes available");
    t.virt.create(service("shop", ""));
    report(&t, &t.host.get("services", &t.name), "the operator's business");
    let missing = format!("secret \"{}\" not found", host_name(&t, "login"));
    let event = report(&t, &t.twin("services", "shop"), &missing);
    let mirrored = event_saying(&t, "shop", "secret \"login\" not found");
    t.host.patch("events", name(&event), "count: 5");
    t.virt.wait("events", name(&mirrored), |event| event["count"] == 5);

    // The host's binder repeats its event for as long as the claim waits.
    t.virt.delete("persistentvolumeclaims", "data");
    t.virt.wait_gone("persistentvolumeclaims", "data");
    t.stop();
    t.host.patch("events", name(&event), "count: 6");
    t.resume();
    t.virt.wait("events", name(&mirrored), |event| event["count"] == 6);
    t.assert_restart_is_silent();
    let all = t.virt.all_namespaces().list("events");
    assert!(!all.iter().any(|event| text(&event["message"]).contains("operator's business")));
}
