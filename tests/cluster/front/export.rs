//! Kubeconfigs that hold a ServiceAccount's token.

use harness::{Tenant, Value, eventually, json, yaml};

use super::secret_text;

#[test]
fn an_exported_account_has_its_role_and_a_token_that_is_kept_while_it_works() {
    let t = Tenant::builder().build();
    let elsewhere = t.host.create_namespace(&format!("{}-cd", t.namespace));
    let account = format!("--serviceaccount={}:vc-{}", t.namespace, t.name);
    elsewhere.kubectl(&["create", "role", "export", "--verb=create,get,patch", "--resource=secrets"]).ok();
    elsewhere.kubectl(&["create", "rolebinding", "export", "--role=export", &account]).ok();
    let start = |account: Value| {
        let export = json!({
            "name": "flux", "namespace": elsewhere.namespace, "server": t.front().endpoint.url, "serviceAccount": account,
        });
        let config = json!({"exportKubeConfig": {"insecure": true, "additionalSecrets": [export]}});
        t.restart(&[&format!("--config={}", t.file("config.yaml", &config.to_string()))]);
        eventually("the Secret", || elsewhere.find("secrets", "flux"))
    };
    let kubectl = |secret: &Value, args: &[&str]| {
        let file = t.file("exported.conf", &secret_text(secret, "config"));
        t.front().kubectl(&[args, &["--kubeconfig", &file]].concat())
    };
    let may = |secret: &Value, verb| kubectl(secret, &["auth", "can-i", verb, "deployments"]).code == Some(0);
    let with_role = |role| json!({"name": "flux", "namespace": "delivery", "clusterRole": role});

    assert_ne!(secret_text(&start(json!({})), "client-key"), "");
    let own = yaml(&secret_text(&t.host.get("secrets", &format!("vc-{}", t.name)), "config"));
    assert_eq!(own["clusters"][0]["cluster"]["insecure-skip-tls-verify"], true);

    let first = start(with_role("edit"));
    assert_eq!([secret_text(&first, "client-key"), secret_text(&first, "client-certificate")], ["", ""]);
    let user = json!({"token": secret_text(&first, "token")});
    assert_eq!(yaml(&secret_text(&first, "config"))["users"][0]["user"], user);
    assert!(kubectl(&first, &["auth", "whoami"]).ok().contains("system:serviceaccount:delivery:flux"));
    eventually("the role to count", || may(&first, "create"));

    assert_eq!(start(with_role("view")), first);
    eventually("the role to change", || may(&first, "list") && !may(&first, "create"));
    assert_eq!(start(with_role("")), first);
    eventually("the role to go", || !may(&first, "list"));

    t.virt.ns("delivery").delete("serviceaccounts", "flux");
    // The API server remembers a good token for some seconds.
    eventually("the token to be refused", || kubectl(&first, &["auth", "whoami"]).code != Some(0));
    let second = start(with_role("view"));
    eventually("the new token to work", || may(&second, "list"));
}

#[test]
fn another_tenants_export_is_left_alone() {
    let t = Tenant::builder().build();
    let metadata = json!({"name": "shared", "annotations": {"vcluster.loft.sh/exported-by": "other/vc"}});
    let theirs = t.host.create(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"config": "eA=="}}),
    );
    t.restart(&["--out-kube-config-secret=shared"]);
    t.wait_log("it is the export of tenant other/vc: choose another name");
    assert_eq!(t.host.get("secrets", "shared"), theirs);
}
