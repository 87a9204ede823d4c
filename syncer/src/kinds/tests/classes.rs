use serde_json::Value;

use crate::client::Kind;
use crate::client::kinds::{
    CLAIM, INGRESS, INGRESS_CLASS, POD, PRIORITY_CLASS, RUNTIME_CLASS, STORAGE_CLASS,
};
use crate::kinds::world::World;

const SHARED: &str = "metadata: {labels: {shared: 'true'}}";
const WITHDRAWN: &str = "metadata: {labels: null}";

/// The host has `open`, which the selector matches, and `closed`, which it does not.
fn world_with(key: &str, kind: &Kind) -> World {
    let from_host = format!("{{{key}: {{enabled: true, selector: {{matchLabels: {{shared: true}}}}}}}}");
    let world = World::in_vcluster_pod(&format!(
        "{{syncer: {{maxPriority: 100}}, sync: {{toHost: {{ingresses: {{enabled: true}}}}, fromHost: {from_host}}}}}"
    ));
    world.host.put(kind, "open", SHARED);
    world.host.put(kind, "closed", "{}");
    world
}

#[test]
fn an_object_is_held_until_the_hosts_class_is_selected_whatever_the_tenant_has() {
    for (key, class, kind, names_it) in [
        ("runtimeClasses", RUNTIME_CLASS, POD, "spec: {runtimeClassName: NAME}"),
        ("priorityClasses", PRIORITY_CLASS, POD, "spec: {priorityClassName: NAME}"),
        ("storageClasses", STORAGE_CLASS, CLAIM, "spec: {storageClassName: NAME}"),
        (
            "storageClasses",
            STORAGE_CLASS,
            CLAIM,
            "{metadata: {annotations: {volume.beta.kubernetes.io/storage-class: NAME}}, spec: {storageClassName: open}}",
        ),
        ("ingressClasses", INGRESS_CLASS, INGRESS, "spec: {ingressClassName: NAME}"),
        (
            "ingressClasses",
            INGRESS_CLASS,
            INGRESS,
            "{metadata: {annotations: {kubernetes.io/ingress.class: NAME}}, spec: {ingressClassName: open}}",
        ),
    ] {
        let mut world = world_with(key, class);
        assert_eq!(world.settle().tenant.names(class), ["open"]);
        world.tenant.put(class, "closed", SHARED);
        for name in ["open", "closed"] {
            let (object, content) = (format!("shop/{name}"), names_it.replace("NAME", name));
            if kind == POD {
                world.add_pod(&object, &content)
            } else {
                world.tenant.put(kind, &object, &content)
            }
        }
        assert!(
            world.settle().copy(kind, "shop/open")["spec"].to_string().contains("ClassName\":\"open\""),
            "{key}"
        );
        assert_eq!(world.copy(kind, "shop/closed"), Value::Null, "{names_it}");
        let told = format!("{:?} {}", world.warnings(), world.tenant.get(kind, "shop/closed")["status"]);
        assert!(
            told.contains("ClassNotAllowed") && told.contains("closed is not one of the host's"),
            "{told}"
        );

        world.host.put(class, "closed", SHARED);
        assert!(world.settle().copy(kind, "shop/closed").is_object(), "{names_it}");
        world.host.put(class, "open", WITHDRAWN);
        assert_eq!(world.settle().tenant.names(class), ["closed"]);
        assert!(world.copy(kind, "shop/open").is_object(), "what is on the host stays");
    }
}

#[test]
fn naming_no_class_is_no_way_to_a_default_outside_the_selector() {
    let mut world = world_with("storageClasses", STORAGE_CLASS);
    world.host.put(
        STORAGE_CLASS,
        "closed",
        "metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}",
    );
    world.tenant.put(CLAIM, "shop/silent", "spec: {}");
    world.tenant.put(CLAIM, "shop/classless", "spec: {storageClassName: ''}");
    world.settle().assert_warned("silent ClassNotAllowed: it names no StorageClass");
    assert_eq!(world.host.names(CLAIM), ["classless-x-shop-x-vc"]);
    world.host.put(STORAGE_CLASS, "closed", "metadata: {annotations: null}");
    assert!(world.settle().copy(CLAIM, "shop/silent").is_object());

    world.tenant.put(CLAIM, "shop/silent", "spec: {storageClassName: closed}");
    assert_eq!(world.settle().copy(CLAIM, "shop/silent")["spec"]["storageClassName"], Value::Null);
}

#[test]
fn a_class_in_an_omitted_annotation_is_no_way_to_that_default_either() {
    for (key, class, kind, annotation) in [
        ("storageClasses", STORAGE_CLASS, CLAIM, "volume.beta.kubernetes.io/storage-class"),
        ("ingressClasses", INGRESS_CLASS, INGRESS, "kubernetes.io/ingress.class"),
    ] {
        let mut world = world_with(key, class);
        let mark = format!("{}.kubernetes.io/is-default-class", class.name.to_lowercase());
        world.host.put(class, "closed", &format!("metadata: {{annotations: {{{mark}: 'true'}}}}"));
        world.settle().place(&format!("hostMetadata: {{omit: [{annotation}]}}"));
        let named = format!("{{metadata: {{annotations: {{{annotation}: open}}}}, spec: {{}}}}");
        world.tenant.put(kind, "shop/web", &named);
        world.settle().assert_warned(&format!("web ClassNotAllowed: it names no {}", class.name));
        assert_eq!(world.copy(kind, "shop/web"), Value::Null);
    }
}

#[test]
fn a_pod_whose_class_is_withdrawn_can_still_be_debugged() {
    let mut world = world_with("runtimeClasses", RUNTIME_CLASS);
    world.add_pod("shop/web", "spec: {runtimeClassName: open}");
    world.settle().host.put(RUNTIME_CLASS, "open", WITHDRAWN);
    world.settle().tenant.put(POD, "shop/web", "spec: {ephemeralContainers: [{name: debug, image: sh}]}");
    assert_eq!(world.settle().copy(POD, "shop/web")["spec"]["ephemeralContainers"][0]["name"], "debug");
}

#[test]
fn a_claim_whose_class_is_withdrawn_is_still_kept_in_step() {
    let mut world = world_with("storageClasses", STORAGE_CLASS);
    world.tenant.put(CLAIM, "shop/data", "spec: {storageClassName: open}");
    world.settle().host.put(STORAGE_CLASS, "open", WITHDRAWN);
    world.settle().tenant.put(CLAIM, "shop/data", "metadata: {labels: {a: b}}");
    assert_eq!(world.settle().copy(CLAIM, "shop/data")["metadata"]["labels"]["a"], "b");
}

#[test]
fn a_selector_holds_everything_while_the_classes_cannot_be_read() {
    let mut world = world_with("ingressClasses", INGRESS_CLASS);
    world.host.fail("list ingressclasses", 403);
    world.tenant.put(INGRESS, "shop/web", "spec: {ingressClassName: open}");
    world.settle().assert_warned("web ClassNotAllowed: the syncer may not read host ingressclasses");
    world.host.heal();
    assert!(world.settle().copy(INGRESS, "shop/web").is_object());
}

#[test]
fn no_imported_priority_passes_the_cap_and_no_other_tenants_class_shows() {
    let mut world = World::new("--sync=hostpriorityclasses --max-priority=100");
    let theirs = "{labels: {vcluster.loft.sh/managed-by: b}, annotations: {vcluster.loft.sh/object-name: a}}";
    world.host.put(PRIORITY_CLASS, "theirs", &format!("{{value: 1, metadata: {theirs}}}"));
    for (name, value) in [("low", 100), ("high", 101), ("system-node-critical", 2_000_001_000)] {
        world.host.put(PRIORITY_CLASS, name, &format!("value: {value}"));
        world.add_pod(&format!("shop/{name}"), &format!("spec: {{priorityClassName: {name}}}"));
    }
    assert_eq!(world.settle().tenant.names(PRIORITY_CLASS), ["low"]);
    assert_eq!(world.copy(POD, "shop/low")["spec"]["priorityClassName"], "low");
    assert_eq!(world.copy(POD, "shop/high"), Value::Null);
    let system = world.copy(POD, "shop/system-node-critical");
    assert!(system.is_object() && system["spec"]["priorityClassName"].is_null());
}
