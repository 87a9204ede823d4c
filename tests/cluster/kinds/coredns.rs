use harness::{Tenant, merged, name, text, uid, yaml};

const MANIFEST: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    forward . {{.HOST_CLUSTER_DNS}}
    {{.LOG_IN_DEBUG}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 1
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      priorityClassName: system-cluster-critical
      containers:
        - name: coredns
          image: {{.IMAGE}}
          securityContext:
            runAsUser: {{.RUN_AS_USER}}
            runAsGroup: {{.RUN_AS_GROUP}}
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, targetPort: 1053, protocol: UDP}]
";

#[test]
fn the_coredns_manifest_is_filled_in_and_applied_when_it_changes() {
    let t = Tenant::builder().without_dns().build();
    let flag = format!("--coredns-manifest={}", t.file("coredns.yaml", MANIFEST));
    t.set_flags(&[&flag, "--default-image-registry=mirror.test/"]);
    // As vCluster left it, from a key that has since been emptied.
    let filled = MANIFEST
        .replace("{{.IMAGE}}", "dns:1")
        .replace("{{.RUN_AS_USER}}", "1")
        .replace("{{.RUN_AS_GROUP}}", "1");
    let deployment = filled.split("---").nth(1).unwrap();
    let old = merged(yaml(deployment), "spec: {template: {spec: {nodeSelector: {pool: gone}}}}");
    let path = format!("{}?fieldManager=vcluster", t.virt.path("deployments", "kube-system/"));
    let old = t.virt.request("POST", &path).json(old).send().ok();
    t.resume();
    let ready = |count: u8| {
        t.virt.wait("deployments", "kube-system/coredns", |it| it["status"]["readyReplicas"] == count)
    };
    let adopted = ready(1);
    assert_eq!(uid(&adopted), uid(&old));
    assert!(adopted["spec"]["template"]["spec"]["nodeSelector"].is_null());
    let container = &adopted["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "mirror.test/coredns/coredns:1.11.0");
    assert!(container["securityContext"]["runAsUser"].as_u64() > Some(0));
    assert!(!text(&t.virt.get("configmaps", "kube-system/coredns")["data"]["Corefile"]).contains("{{"));
    t.assert_restart_is_silent();

    let service = t.virt.get("services", "kube-system/kube-dns");
    t.virt.ns("kube-system").delete("services", name(&service));
    t.virt.wait("services", "kube-system/kube-dns", |again| uid(again) != uid(&service));

    t.stop();
    t.file("coredns.yaml", &MANIFEST.replace("replicas: 1", "replicas: 2"));
    t.resume();
    ready(2);
    t.stop();
    t.file("coredns.yaml", &MANIFEST.replace("IMAGE", "IMAEG"));
    t.resume();
    t.wait_log("IMAEG");
}
