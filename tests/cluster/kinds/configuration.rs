use harness::Tenant;

use super::{event_saying, host_name, object};

#[test]
fn what_the_host_cannot_change_is_replaced_and_what_is_not_ours_is_left() {
    let t = Tenant::start(&["--sync-all-configmaps", "--sync-all-secrets"]);
    t.virt.create(object("ConfigMap", "frozen", "{immutable: true, data: {a: one}}"));
    t.virt.create(object("Secret", "typed", "stringData: {username: me}"));
    let token = "{type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: default}}}";
    t.virt.create(object("Secret", "token", token));
    assert_eq!(t.twin("configmaps", "frozen")["immutable"], true);
    assert_eq!(t.twin("secrets", "token")["type"], "Opaque");
    t.twin("secrets", "typed");

    t.stop();
    t.virt.delete("configmaps", "frozen");
    t.virt.delete("secrets", "typed");
    t.virt.delete("secrets", "token");
    t.virt.create(object("ConfigMap", "frozen", "{immutable: true, data: {a: two}}"));
    t.virt.create(object("Secret", "typed", "{type: kubernetes.io/basic-auth, stringData: {username: me}}"));
    let foreign = t.host.create(object("ConfigMap", &host_name(&t, "taken"), "data: {owner: operator}"));
    t.virt.create(object("ConfigMap", "taken", "data: {owner: tenant}"));
    t.resume();
    t.wait_twin("configmaps", "frozen", |copy| copy["data"]["a"] == "two");
    t.wait_twin("secrets", "typed", |copy| copy["type"] == "kubernetes.io/basic-auth");
    t.wait_no_twin("secrets", "token");
    event_saying(&t, "taken", "another object on the host has the name");
    assert_eq!(t.host.get("configmaps", &host_name(&t, "taken")), foreign);
    // It would be tried again.
    t.virt.delete("configmaps", "taken");
    t.assert_restart_is_silent();
}
