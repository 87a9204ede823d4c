//! A pod's token Secret, from before the host pod until that has finished.

use super::*;
use crate::client::Side;

fn secrets(world: &World) -> Vec<Value> {
    world.host.list(kinds::SECRET)
}

#[test]
fn no_host_pod_is_made_while_its_token_is_on_the_way() {
    for (side, call) in [(Side::Tenant, "create serviceaccounts/token"), (Side::Host, "create secrets")] {
        let mut world = world("");
        let server = if side == Side::Host { world.host.clone() } else { world.tenant.clone() };
        world.settle();
        server.fail(call, 500);
        world.add_pod(WEB, WITH_TOKEN);
        assert!(world.pass(MOMENT).host_web().is_null(), "{call}");
        server.heal();
        assert!(world.settle().host_web().is_object(), "{call}");
        assert_eq!(secrets(&world)[0]["metadata"]["ownerReferences"][0]["name"], "vc");
    }
}

#[test]
fn a_pod_that_is_deleted_while_its_secret_is_on_the_way_gets_no_host_pod() {
    let mut world = world("");
    world.settle().host.delay(10 * MOMENT);
    world.add_pod(WEB, WITH_TOKEN);
    assert_eq!(secrets(world.pass(MOMENT)).len(), 1);
    world.tenant.erase(kinds::POD, WEB);
    assert!(!world.settle().writes().iter().any(|write| write.contains("create pods")));
}

#[test]
fn a_second_status_in_one_job_is_written_too() {
    let mut world = world("");
    world.host.fail("create secrets", 403);
    world.add_pod(WEB, WITH_TOKEN);
    world.run_pod(WEB, "a").assert_says(SYNCED, "TokenFailed");
    // The next job passes this on while it asks for the token, and only then learns that all is well.
    world.host.heal();
    world.host.put(kinds::POD, COPY, "status: {podIP: 10.1.0.1}");
    world.writes();
    assert_eq!(world.pass(MOMENT).complaint(SYNCED), "");
    assert_eq!(world.writes().iter().filter(|write| write.contains("pods/status")).count(), 2);
}

#[test]
fn the_secret_is_written_again_when_it_is_due_or_missing() {
    let mut world = running("", WITH_TOKEN);
    let first = secrets(&world).remove(0);
    assert_eq!(secrets(world.pass(Duration::from_secs(2300)))[0], first);
    assert_ne!(secrets(world.pass(Duration::from_secs(200)))[0]["data"], first["data"]);
    world.host.erase(kinds::SECRET, &format!("team/{}", text(&first["metadata"]["name"])));
    assert_eq!(secrets(world.pass(MOMENT)).len(), 1);
}

#[test]
fn a_finished_pods_secret_goes_and_stays_away() {
    let mut world = running("", WITH_TOKEN);
    world.host.put(kinds::POD, COPY, "status: {phase: Succeeded}");
    assert!(secrets(world.pass(MOMENT)).is_empty());
    world.stop();
    assert!(secrets(world.settle()).is_empty());
    assert_eq!(world.web()["status"]["phase"], "Succeeded");
}

#[test]
fn the_secret_lasts_as_long_as_the_host_pod_and_no_longer() {
    for is_down in [false, true] {
        let mut world = running("", WITH_TOKEN);
        world.tenant.erase(kinds::POD, WEB);
        assert_eq!(secrets(world.settle()).len(), 1, "the host pod is still stopping");
        if is_down {
            world.stop();
        }
        world.host.erase(kinds::POD, COPY);
        assert!(secrets(world.settle()).is_empty());
    }
}

#[test]
fn a_pod_that_never_reaches_the_host_keeps_no_secret() {
    let mut world = world("");
    world.host.fail("create pods", 403);
    world.add_pod(WEB, WITH_TOKEN);
    assert!(secrets(world.settle()).is_empty());
    world.assert_at_rest();

    world.host.heal();
    world.host.fail("create pods", 409);
    world.add_pod("shop/other", WITH_TOKEN);
    assert_eq!(secrets(world.settle()).len(), 1);
    world.tenant.delete(kinds::POD, "shop/other");
    assert!(secrets(world.pass(MOMENT)).is_empty());
}
