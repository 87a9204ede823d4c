//! The pods that the chart makes.

use harness::{Host, binaries, items, json, merged, process, text};

use super::{EVERYTHING, EXISTING, Release, folder, render, template};

#[test]
fn the_pod_has_only_the_parts_that_are_asked_for() {
    let (plain, everything) = (render(""), render(EVERYTHING));
    assert_eq!(
        plain.container_names(),
        ["init", "etcd", "kube-apiserver", "wait", "syncer", "kube-controller-manager"]
    );
    assert_eq!(render(EXISTING).container_names(), ["syncer"]);
    assert_eq!(
        everything.container_names(),
        ["init", "kube-apiserver", "wait", "syncer", "kube-controller-manager", "kube-scheduler"]
    );
    for container in ["kube-controller-manager", "kube-scheduler"] {
        assert!(everything.args(container).contains(&"--leader-elect=true"));
    }
    for container in plain.containers() {
        let has_token = items(&container["volumeMounts"]).iter().any(|mount| mount["name"] == "host-account");
        assert_eq!(has_token, container["command"][0] == "syncer");
    }

    let when_deleted = |release: &Release| {
        release.get("StatefulSet", "vc")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"]
            .clone()
    };
    assert_eq!(when_deleted(&plain), "Retain");
    assert_eq!(when_deleted(&render("autoDeletePersistentVolumeClaims: true")), "Delete");

    let (monitor, service) =
        (everything.get("ServiceMonitor", "vc"), everything.get("Service", "vc-metrics"));
    let labels = &service["metadata"]["labels"];
    assert_eq!(merged(labels.clone(), &monitor["spec"]["selector"]["matchLabels"]), *labels);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
}

#[test]
fn openshift_chooses_the_ids_and_lets_endpoints_name_pods() {
    let detected = template(&folder(), "", &["--api-versions=security.openshift.io/v1"]).ok();
    for release in [render("openshift: {enable: true}"), Release::read(&detected)] {
        let pod = release.template().to_string();
        assert!(
            ["\"runAsUser\"", "\"runAsGroup\"", "\"fsGroup\""].iter().all(|id| !pod.contains(id)),
            "{pod}"
        );
        assert_eq!(release.template()["spec"]["securityContext"]["runAsNonRoot"], true);
        assert!(release.get("Role", "vc-vc").to_string().contains("endpoints/restricted"));
    }
}

#[test]
fn a_default_limit_yields_to_what_the_values_state() {
    let limits = |values: &str| render(values).container("kube-apiserver")["resources"]["limits"].clone();
    assert_eq!(limits(""), json!({"cpu": "1500m", "memory": "4Gi", "ephemeral-storage": "2Gi"}));
    assert_eq!(limits("api: {resources: {limits: {memory: 1Gi}}}")["memory"], "1Gi");
    assert_eq!(limits("api: {resources: {requests: {cpu: 0.75, memory: 2048Mi}}}"), limits(""));
    assert_eq!(
        limits("api: {resources: {requests: {cpu: 1, memory: 3G}}}"),
        json!({"ephemeral-storage": "2Gi"})
    );
    assert!(
        limits("api: {resources: {requests: null}}").is_null() && limits("defaultLimits: null").is_null()
    );
}

#[test]
fn the_scheduler_accepts_a_configuration_that_has_it_ask_the_syncer() {
    let values =
        "{sync: {nodes: {enabled: true, enableScheduler: true}}, kubevirt: {enforceRegionalScheduling: true},
                   placement: {workloads: {nodePlacement: {nodeSelector: {pool: a}}}}}";
    let release = render(values);
    assert!(release.explain().contains("pool=a"));
    assert!(release.args("kube-scheduler").contains(&"--config=/config/scheduler.yaml"));
    assert!(release.args("syncer").contains(&"--scheduler-extender-address=127.0.0.1:10261"));

    let (dir, kubeconfig) = (process::scratch("scheduler"), Host::shared().api.kubeconfig());
    let config = text(&release.get("ConfigMap", "vc-config")["data"]["scheduler.yaml"]);
    let config = config.replace("/pki/scheduler.conf", &kubeconfig.to_string_lossy());
    // With this flag it only writes out what it has understood.
    let mut scheduler = process::command(binaries::kubernetes().join("kube-scheduler"));
    scheduler.args(["--secure-port=0", "--write-config-to"]).arg(dir.join("read.yaml"));
    process::run(scheduler.arg("--config").arg(process::write(dir.join("given.yaml"), config))).ok();
    let read = harness::yaml(&std::fs::read_to_string(dir.join("read.yaml")).unwrap());
    let asks =
        ["urlPrefix", "filterVerb", "preemptVerb", "nodeCacheCapable"].map(|key| &read["extenders"][0][key]);
    assert_eq!(json!(asks), json!(["http://127.0.0.1:10261", "filter", "preempt", true]));

    let own = render(
        "{sync: {nodes: {enabled: true, enableScheduler: true}}, scheduler: {extraArgs: [--config, /own]}}",
    );
    assert!(!json!(own.0).to_string().contains("10261"));
}

#[test]
fn go_programs_are_tuned_for_memory_unless_the_operator_says_otherwise() {
    let values_of = |release: &Release, container: &str, name: &str| {
        let named = items(&release.container(container)["env"]).iter().filter(|it| it["name"] == name);
        Vec::from_iter(named.map(|it| it["value"].clone()))
    };
    let (plain, busy) =
        (render(""), render("controlPlane: {statefulSet: {env: [{name: GOGC, value: '100'}]}}"));
    for container in ["kube-apiserver", "kube-controller-manager"] {
        assert_eq!(values_of(&plain, container, "GOGC"), ["30"]);
        assert_eq!(values_of(&busy, container, "GOGC"), ["100"]);
        assert_eq!(values_of(&busy, container, "GODEBUG"), ["memprofilerate=0"]);
    }
    assert!(values_of(&plain, "etcd", "GOGC").is_empty());
}
