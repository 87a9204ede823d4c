use harness::kube_ovn::subnet;
use harness::kubevirt::{Controller, machine};
use harness::{Tenant, Value, condition, eventually, json, name, process, text, uid, yaml};

use super::tenant;

const VM: &str = "database";
const EXAMPLE: &str = include_str!("../../../docs/examples/machine.yaml");
const CONFORMS: &str = "vcluster.loft.sh/PlacementConforms";

fn runs_on(t: &Tenant, vm: &str, node: &str) -> Value {
    t.virt.wait("virtualmachineinstances", vm, |it| it["status"]["nodeName"] == node)
}

fn pool(name: &str) -> String {
    format!("{{onDrift: evict, workloads: {{nodePlacement: {{nodeSelector: {{pool: {name}}}}}}}}}")
}

#[test]
fn the_manuals_machine_runs_in_its_region_and_is_migrated_when_the_policy_changes() {
    let t = tenant(include_str!("../../../docs/examples/kubevirt.yaml"), &[]);
    t.set_placement(&pool("blue"));
    t.resume();
    let _kubevirt = Controller::start(&t.host);
    let written = t.virt.create(EXAMPLE);
    t.virt.wait("virtualmachines", VM, |it| condition(it, "PodScheduled")["reason"] == "SubnetNotFound");
    assert_eq!(t.find_twin("virtualmachines", VM), None);
    let status = t.run("status", &[]).ok();
    assert!(
        status.contains("SubnetNotFound (1)") && status.contains("VirtualMachine default/database, waiting"),
        "{status}"
    );
    let west = subnet("west-net", json!({"topology.kubernetes.io/region": "west"}), &t.namespace);
    t.host.create(&west);
    runs_on(&t, VM, "blue-2");
    let own = t.virt.wait("virtualmachines", VM, |it| it["status"]["printableStatus"] == "Running");
    assert_eq!((&own["spec"], condition(&own, "PodScheduled")), (&written["spec"], &Value::Null));

    let copy = t.twin("virtualmachines", VM);
    let file = t.file("machine.json", &json!([yaml(EXAMPLE), west]).to_string());
    let explained =
        process::run(t.bare_command().arg("explain").args(t.args(t.port)).args(["-o", "yaml", "-f", &file]))
            .ok();
    let explained = yaml(explained.split("---").next().unwrap());
    for field in ["nodeSelector", "affinity", "tolerations"] {
        assert_eq!(
            explained["spec"]["template"]["spec"][field], copy["spec"]["template"]["spec"][field],
            "{field}"
        );
    }

    // As `virtctl expose vm` makes it.
    t.virt.create("{apiVersion: v1, kind: Service, metadata: {name: ssh}, spec: {selector: {vmi.kubevirt.io/id: database}, ports: [{port: 22}]}}");
    let service = t.twin("services", "ssh");
    t.host.wait("endpoints", name(&service), |it| it["subsets"][0]["addresses"][0]["nodeName"] == "blue-2");

    t.set_placement(&pool("green"));
    runs_on(&t, VM, "green-2");
    t.virt.wait("virtualmachines", VM, |it| condition(it, CONFORMS).is_null());
    eventually("the migration to be shown", || t.virt.list("virtualmachineinstancemigrations").len() == 1);
    t.assert_restart_is_silent();
    assert_eq!(t.host.list("virtualmachineinstancemigrations").len(), 1);
    assert_eq!(uid(&t.twin("virtualmachines", VM)), uid(&copy));

    // As KubeVirt does for `virtctl stop`.
    t.host.patch("virtualmachines", name(&copy), "spec: {runStrategy: Halted}");
    t.virt.wait("virtualmachines", VM, |it| it["spec"]["runStrategy"] == "Halted");
    t.virt.wait_gone("virtualmachineinstances", VM);
    t.virt.delete("virtualmachines", VM);
    t.virt.wait_gone("virtualmachines", VM);
    assert_eq!(t.find_twin("virtualmachines", VM), None);

    // An instance has no status subresource, so the host would store the tenant's.
    let spec = &machine("", "")["spec"]["template"]["spec"];
    let status = json!({"phase": "Running", "nodeName": "gpu-1"});
    t.virt.create(json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": "bare"}, "spec": spec, "status": status}));
    t.virt
        .wait("virtualmachineinstances", "bare", |it| text(&it["status"]["nodeName"]).starts_with("green-"));
    t.assert_at_rest();
}
