//! A vcluster.yaml as a values file.

use harness::{Value, items, json, text};

use super::{EVERY_KEY, assert_refused, render};

#[test]
fn every_key_shows_in_the_objects() {
    let release = render(EVERY_KEY);
    let rendered = json!(release.0).to_string();
    let words = EVERY_KEY.split(|c: char| !c.is_alphanumeric() && c != '-');
    let missing: Vec<_> = words.filter(|word| word.starts_with("m-") && !rendered.contains(word)).collect();
    assert_eq!(missing, [""; 0]);

    let extra = |object: &&Value| ["m-extra", "vc-m-template"].contains(&harness::name(object));
    for object in release.0.iter().filter(|object| !extra(object)).chain([release.template()]) {
        let metadata = &object["metadata"];
        assert_eq!(
            [&metadata["labels"]["m-every-label"], &metadata["annotations"]["m-every-annotation"]],
            ["a"; 2]
        );
    }
    let (service, api) = (&release.get("Service", "vc")["spec"], release.container("kube-apiserver"));
    assert_eq!(
        (&service["ports"][0]["nodePort"], &service["loadBalancerIP"]),
        (&json!(30085), &json!("192.0.2.10"))
    );
    assert_eq!(api["image"], "m-registry.example/kube-apiserver:v1.33.4");
    for word in ["m-variable", "m-kubernetes-variable", "/m-mount"] {
        assert!(
            api.to_string().contains(word) && !release.container("etcd").to_string().contains(word),
            "{word}"
        );
    }
    assert!(
        api["securityContext"]["runAsUser"].is_null()
            && release.container("syncer")["livenessProbe"].is_null()
    );
    assert_eq!(items(&release.get("Role", "vc-vc")["rules"]).len(), 1);
    assert!(!rendered.contains("vcluster-kube-dns"));
}

#[test]
fn the_syncers_keys_reach_the_binary_and_decide_the_pod() {
    let release = render(
        "
        sync:
          toHost: {pods: {enforceTolerations: ['spot:NoSchedule', {key: team, value: shop}]}, secrets: {all: true}}
          fromHost: {nodes: {enabled: true, selector: {labels: {pool: blue, worker: null}}}}
        controlPlane:
          proxy: {port: 9443, extraSANs: [shop.example]}
          distro: {k8s: {enabled: true, version: 1.33.4, scheduler: {enabled: true}}}
          backingStore: {etcd: {external: {enabled: true, endpoint: 'etcd:2379, http://b:2379', tls: {caFile: /tls/ca.crt}}}}
          statefulSet: {highAvailability: {replicas: 2}, resources: {limits: {memory: 8Gi}}}
        networking: {advanced: {clusterDomain: shop.local}}
        policies: {podSecurityStandard: restricted}
        exportKubeConfig: {additionalSecrets: [{name: one, namespace: cd}, {name: two, namespace: cd}]}
        global: {syncer: {nodeSelector: zone=a}, placement: {onDrift: evict}, other: {chart: value}}
        telemetry: {enabled: false}",
    );
    let explained = release.explain();
    for rule in ["pool=blue", "worker=", "zone=a", "spot:NoSchedule", "team=shop"] {
        assert!(explained.contains(rule), "{rule}: {explained}");
    }
    assert_eq!(release.config()["policies"]["podSecurityStandard"], "restricted");
    assert_eq!(release.placement().trim(), "onDrift: evict");
    assert_eq!(release.container("syncer")["ports"][0]["containerPort"], 9443);
    assert_eq!(release.container("kube-scheduler")["image"], "registry.k8s.io/kube-scheduler:v1.33.4");
    assert_eq!(release.container("kube-apiserver")["resources"]["limits"]["memory"], "8Gi");
    for flag in [
        "--etcd-servers=https://etcd:2379,http://b:2379",
        "--etcd-cafile=/tls/ca.crt",
        "--service-account-issuer=https://kubernetes.default.svc.shop.local",
    ] {
        assert!(release.args("kube-apiserver").contains(&flag), "{flag}");
    }
    assert_eq!(release.get("Role", "vc-vc-v-team")["rules"][1]["resourceNames"], json!(["one", "two"]));
}

#[test]
fn empty_sections_and_defaults_that_are_spelled_out_change_nothing() {
    let plain = render("");
    for values in [
        "sync:\r\n  toHost:\r\ncontrolPlane:\r\n  statefulSet:\r\n  distro:\r\n    k8s:\r\nrbac:\r\npolicies:\r\n",
        "{controlPlane: {statefulSet: {image: {registry: ghcr.io, repository: loft-sh/vcluster-pro, tag: ''},
            security: {containerSecurityContext: {runAsUser: 0, runAsGroup: 0}}}},
          policies: {resourceQuota: {enabled: auto, quota: {count/pods: 20}}},
          integrations: {kubeVirt: {enabled: false, webhook: {enabled: true}}}, plugins: {}}",
    ] {
        let release = render(values);
        assert_eq!(release.template()["spec"], plain.template()["spec"]);
        assert_eq!(release.get("Role", "vc-vc"), plain.get("Role", "vc-vc"));
        release.explain();
    }
}

#[test]
fn images_and_volumes_are_read_as_vcluster_reads_them() {
    for (parts, image) in [
        ("{registry: registry.example, repository: team/syncer, tag: '2'}", "registry.example/team/syncer:2"),
        ("{repository: team/syncer, tag: '2'}", "ghcr.io/team/syncer:2"),
        ("{repository: registry.example/syncer, tag: '2'}", "registry.example/syncer:2"),
        ("{tag: '2'}", "syncer:2"),
    ] {
        let release = render(&format!("controlPlane: {{statefulSet: {{image: {parts}}}}}"));
        assert_eq!(release.container("syncer")["image"], image);
    }
    // The volume `data` is the pod's or a claim's, and never both.
    for (persistence, volume, claim) in [
        ("{volumeClaim: {enabled: false}}", json!([{"name": "data", "emptyDir": {}}]), Value::Null),
        ("{dataVolume: [{name: data, nfs: {}}]}", json!([{"name": "data", "nfs": {}}]), Value::Null),
        (
            "{volumeClaimTemplates: [{metadata: {name: data}}]}",
            json!([]),
            json!([{"metadata": {"name": "data"}}]),
        ),
    ] {
        let release = render(&format!("controlPlane: {{statefulSet: {{persistence: {persistence}}}}}"));
        let volumes = items(&release.template()["spec"]["volumes"]).iter().filter(|it| it["name"] == "data");
        assert_eq!(volumes.cloned().collect::<Value>(), volume);
        assert_eq!(release.get("StatefulSet", "vc")["spec"]["volumeClaimTemplates"], claim);
    }
    for persistence in ["{volumeClaim: {enabled: false}}", "{dataVolume: [{name: data, emptyDir: {}}]}"] {
        let store = "backingStore: {etcd: {deploy: {enabled: true}}}";
        let release =
            render(&format!("controlPlane: {{{store}, statefulSet: {{persistence: {persistence}}}}}"));
        assert_eq!(
            release.get("StatefulSet", "vc")["spec"]["volumeClaimTemplates"][0]["metadata"]["name"],
            "data"
        );
        assert!(items(&release.template()["spec"]["volumes"]).iter().all(|it| it["name"] != "data"));
    }
    let release = render("controlPlane: {statefulSet: {resources: {limits: {memory: 100Mi}}}}");
    assert_eq!(release.container("kube-apiserver")["resources"]["requests"]["memory"], "100Mi");
    let release = render("global: {placment: {onDrift: evict}, password: secret}");
    assert_eq!(release.config()["global"], json!({"placment": {}, "password": {}}));
    let release = render("controlPlane: {coredns: {overwriteManifests: 'kind: Own'}}");
    assert_eq!(text(&release.get("ConfigMap", "vc-coredns")["data"]["coredns.yaml"]).trim(), "kind: Own");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let both = "{privateNodes: {enabled: true}, controlPlane: {service: {enabled: false}}}";
    for (values, why) in [
        (both, "privateNodes.enabled: "),
        (both, "controlPlane.service.enabled: "),
        ("controlPlane: {distro: {k3s: {enabled: true}}}", "k3s"),
        ("controlPlane: {statefulSet: {resources: {limit: {cpu: 1}}}}", "'limit'"),
        ("controlPlane: {distro: {k8s: {version: 1.30}}}", "k8s/version"),
        ("controlPlane: {statefulSet: {image: {repository: loft-sh/vcluster-oss}}}", "vCluster's image"),
        ("controlPlane: {ingress: {enabled: true}}", "needs a host"),
        (
            "controlPlane: {coredns: {service: {spec: {ports: [{port: 5353}]}}}}",
            "neither ports nor a selector",
        ),
        ("controlPlane: {service: {httpsNodePort: 30443}}", "NodePort or LoadBalancer"),
        ("exportKubeConfig: {serviceAccount: {clusterRole: view}}", "no name"),
        (
            "exportKubeConfig: {serviceAccount: {name: a},
              additionalSecrets: [{name: b, serviceAccount: {name: a, clusterRole: view}}]}",
            "kube-system/a with two values",
        ),
        ("{podSecurityStandard: privileged, policies: {podSecurityStandard: baseline}}", "one setting"),
        ("{placement: {onDrift: evict}, global: {placement: {onDrift: report}}}", "under global too"),
        (
            "{placement: {infra: {nodePlacement: {nodeSelector: {pool: a}}}},
              controlPlane: {statefulSet: {scheduling: {nodeSelector: {pool: b}}}}}",
            "differ on nodeSelector pool",
        ),
        ("api:", "left empty"),
    ] {
        assert_refused(values, why);
    }
}

#[test]
fn the_manuals_examples_render() {
    let pages = [include_str!("../../../docs/values.md"), include_str!("../../../docs/install.md")].concat();
    let examples: Vec<_> =
        pages.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 6);
    for example in examples {
        render(example).explain();
    }
}
