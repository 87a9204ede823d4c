//! What is known of a host node that is shown as a stand-in.

use crate::client::{ApiError, Side, kinds};
use crate::engine::{Change, Job, Step};
use crate::kinds::records::{HostPod, Node};
use crate::object::{Document, Key, Labels};
use crate::translate::stand_in::{ARCH, HOSTNAME, OS};

use super::Nodes;

const SHOWN: [&str; 3] = [HOSTNAME, OS, ARCH];

impl Nodes {
    /// Each label from the best source: the host's Node, else a pod that selected it, else the stand-in so far.
    /// A label that went away would take the pods of DaemonSets with it.
    pub(super) fn known_labels(&self, job: &mut Job, key: &Key, stand_in: Option<&Node>) -> Step<Labels> {
        // A pod that needs Windows says so, and most DaemonSets ask for this label.
        let mut labels = Labels::from([(OS.into(), "linux".into())]);
        labels.extend(stand_in.into_iter().flat_map(|node| node.meta.labels.to_map()));
        let mut pods = self.hosting.referrers(key);
        pods.sort();
        labels
            .extend(pods.iter().filter_map(|pod| self.pods.host.get(pod)).flat_map(|pod| selected_by(&pod)));
        // A tenant learns nothing of a node by naming it.
        if !pods.is_empty() {
            match job.glance(Side::Host.object(kinds::NODE, key))? {
                Ok(node) => {
                    let node: Document = serde_json::from_slice(&node).map_err(ApiError::unanswered)?;
                    labels.extend(node.meta.labels.to_map());
                }
                // Pods wait for a new stand-in, which is planned again once it is there.
                Err(error) if error.is_refusal() || stand_in.is_none() => {}
                Err(error) => return Err(error.into()),
            }
        }
        labels.retain(|key, _| SHOWN.contains(&key.as_str()));
        Ok(labels)
    }

    /// The node of a newly bound pod, if that pod tells something new of it.
    pub(super) fn learns_from(&self, change: &Change<HostPod>) -> Option<Key> {
        let pod = change.new.filter(|_| change.affects(|pod| &pod.0.node) && !self.host.is_synced())?;
        let node = self.tenant.get(&pod.0.node_key()?)?;
        let is_news = |(key, value): &(String, String)| node.meta.labels.get(key) != Some(value);
        selected_by(pod).iter().any(is_news).then(|| node.meta.key.clone())
    }
}

/// The host's scheduler has seen these labels on the pod's node.
fn selected_by(pod: &HostPod) -> Vec<(String, String)> {
    let selector = pod.0.outline.field("nodeSelector");
    let selected = |key: &str| Some((key.to_owned(), selector[key].as_str()?.to_owned()));
    [OS, ARCH].into_iter().filter_map(selected).collect()
}
