use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::client::kinds::{CONFIG_MAP, NAMESPACE, POD, SECRET};
use crate::kinds::world::World;
use crate::settings::Settings;

const COPY: &str = "apps/registry";
const PULL: &str = "{type: kubernetes.io/dockerconfigjson, data: {a: b25l}, metadata: {labels: {team: ops}}}";

fn config(kind: &str, by_name: &str) -> String {
    format!("sync: {{fromHost: {{{kind}: {{enabled: true, mappings: {{byName: {{{by_name}}}}}}}}}}}")
}

fn with_pull_secret() -> World {
    let mut world = World::in_vcluster_pod(&config("secrets", "ops/pull: apps/registry"));
    world.host.put(SECRET, "ops/pull", PULL);
    world.settle();
    world
}

#[test]
fn a_named_secret_follows_the_host_whatever_the_tenant_does() {
    let mut world = with_pull_secret();
    assert!(world.tenant.get(NAMESPACE, "apps").is_object());
    let shown = |world: &mut World| {
        let copy = world.settle().tenant.get(SECRET, COPY);
        json!([copy["data"], copy["metadata"]["labels"]])
    };
    world.tenant.put(
        SECRET,
        COPY,
        "{data: {a: bWluZQ==, b: bWluZQ==}, metadata: {labels: null, annotations: null}}",
    );
    assert_eq!(shown(&mut world), json!([{"a": "b25l"}, {"team": "ops"}]));
    world.tenant.erase(SECRET, COPY);
    world.host.put(SECRET, "ops/pull", "data: {a: dHdv}");
    assert_eq!(shown(&mut world), json!([{"a": "dHdv"}, {"team": "ops"}]));
    assert!(!world.writes().iter().any(|write| write.contains("ops/pull")));

    world.host.fail("get secrets", 500);
    world.host.erase(SECRET, "ops/pull");
    assert_eq!(world.settle().tenant.names(SECRET), ["registry"], "absence needs proof");
    world.host.heal();
    assert_eq!(world.settle().tenant.names(SECRET), [""; 0]);
}

#[test]
fn only_what_is_named_is_read() {
    let mut world = World::in_vcluster_pod(&config("secrets", "ops/pull: shop/*, /own: shop/own"));
    let asked = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let noted = asked.clone();
    world.host.script(move |request| {
        if request.resource == "secrets" && !request.query.contains_key("labelSelector") {
            let name = request.query.get("fieldSelector").map_or(request.key.name(), |it| &it[14..]);
            noted.lock().insert(format!("{}/{name}", request.key.namespace()));
        }
        Ok(())
    });
    ["ops/pull", "ops/other", "team/own"].iter().for_each(|name| world.host.put(SECRET, name, PULL));
    world.tenant.put(
        SECRET,
        "shop/other",
        "metadata: {annotations: {vcluster.loft.sh/imported-as: shop/other}}",
    );
    assert_eq!(world.settle().tenant.names(SECRET), ["own", "pull"]);
    assert_eq!(Vec::from_iter(asked.lock().iter()), ["ops/pull", "team/own"]);
}

#[test]
fn a_pod_uses_it_and_no_edit_reaches_even_its_copy_on_the_host() {
    let mut world = with_pull_secret();
    world.add_pod("apps/web", "spec: {imagePullSecrets: [{name: registry}]}");
    assert_eq!(
        world.settle().copy(POD, "apps/web")["spec"]["imagePullSecrets"][0]["name"],
        "registry-x-apps-x-vc"
    );
    world.tenant.fail("patch secrets", 403);
    world.tenant.put(SECRET, COPY, "{data: {a: bWluZQ==}, metadata: {labels: {team: mine}}}");
    let on_host = world.settle().copy(SECRET, COPY);
    assert_eq!([&on_host["data"]["a"], &on_host["metadata"]["labels"]["team"]], ["b25l", "ops"]);
    world.host.put(SECRET, "ops/pull", "data: {a: dHdv}");
    assert_eq!(world.settle().copy(SECRET, COPY)["data"]["a"], "dHdv");
}

#[test]
fn a_wildcard_leaves_out_what_is_private_and_leaves_the_tenants_own() {
    let mut world = World::in_vcluster_pod(&config("configMaps", "'': shop, ops/first: shop/settings"));
    world.host.put(CONFIG_MAP, "ops/first", "data: {from: ops}");
    for (name, labels) in [
        ("settings", ""),
        ("more", ""),
        ("kube-root-ca.crt", ""),
        ("config", "app: vcluster"),
        ("vc-other", ""),
        ("other-certs", ""),
        ("release", "owner: helm"),
        ("a-x-b-x-other", "vcluster.loft.sh/managed-by: other"),
    ] {
        world.host.put(CONFIG_MAP, &format!("team/{name}"), &format!("metadata: {{labels: {{{labels}}}}}"));
    }
    world.tenant.put(CONFIG_MAP, "shop/mine", "{}");
    let all = world.settle().tenant.list(CONFIG_MAP);
    let in_shop = all.iter().map(|it| &it["metadata"]).filter(|it| it["namespace"] == "shop");
    assert_eq!(in_shop.map(|it| &it["name"]).collect::<Vec<_>>(), ["mine", "more", "settings"]);
    assert_eq!(world.tenant.get(CONFIG_MAP, "shop/settings")["data"]["from"], "ops");
}

#[test]
fn a_mapping_that_is_taken_out_takes_its_copy_but_not_the_tenants_clone() {
    let mut world = with_pull_secret();
    let annotations = world.tenant.get(SECRET, COPY)["metadata"]["annotations"].take();
    world.tenant.put_json(SECRET, "shop/registry", &json!({"metadata": {"annotations": annotations}}));
    world.stop();
    world.settings = Settings::in_vcluster_pod(&config("secrets", "")).into();
    assert_eq!(world.settle().tenant.get(SECRET, COPY), Value::Null);
    assert!(world.tenant.get(SECRET, "shop/registry").is_object());
}

#[test]
fn a_mapping_without_its_right_stops_no_other_and_deletes_nothing() {
    let mut world = with_pull_secret();
    world.stop();
    world.settings =
        Settings::in_vcluster_pod(&config("secrets", "ops/pull: apps/registry, /token: shop/token")).into();
    world
        .host
        .script(|request| if request.key.namespace() == "ops" { Err((403, "no".into())) } else { Ok(()) });
    world.host.put(SECRET, "team/token", "type: kubernetes.io/service-account-token");
    assert_eq!(world.settle().tenant.names(SECRET), ["registry", "token"]);
    assert_eq!(world.tenant.get(SECRET, "shop/token")["type"], "Opaque");
}
