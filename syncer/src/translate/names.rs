//! Host names and label keys, by vCluster's formulas.

use std::fmt;
use std::sync::Arc;

use super::keys;
use crate::object::Key;

const LONGEST: usize = 63;
const KEPT_WHEN_CUT: usize = 52;

/// The label by which a chart's Services and policies select its control plane.
const RELEASE: &str = "release";
/// The network policies of vCluster's chart trust a pod with such an `app`, and Helm takes a Secret with that
/// `owner` for the record of a release.
const TRUSTED_LABELS: [(&str, &str); 3] = [("app", "loft"), ("app", "vcluster-snapshot"), ("owner", "helm")];

/// How a tenant's label keys are written on the host. The affinity of a running pod cannot be edited,
/// so a tenant keeps its format for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum LabelFormat {
    /// As vCluster did up to 0.20.
    #[default]
    Hashed,
    /// As vCluster does from 0.21.
    Plain,
}

/// Names one virtual cluster's objects on the host.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The virtual cluster's name, which is also the marker on its namespaced host objects.
    pub cluster: String,
    pub host_namespace: String,
    pub label_format: LabelFormat,
    /// Label keys that are also copied as they are; `prefix/*` names a group.
    pub plain_labels: Vec<String>,
    /// Annotations that go to the host although the filter would keep them off it.
    pub allowed_annotations: Vec<String>,
    pub omitted: Omitted,
}

/// Tells the keys of `hostMetadata.omit`, which change while the syncer runs.
#[derive(Clone, Default)]
pub struct Omitted(Option<Arc<KeyTest>>);

type KeyTest = dyn Fn(&str) -> bool + Send + Sync;

impl Omitted {
    pub fn new(test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(test)))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.as_ref().is_some_and(|test| test(key))
    }
}

impl fmt::Debug for Omitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Omitted")
    }
}

impl Names {
    pub fn new(cluster: &str, host_namespace: &str) -> Self {
        Self { cluster: cluster.to_owned(), host_namespace: host_namespace.to_owned(), ..Self::default() }
    }

    /// The host name for a new object. An empty namespace means a cluster-scoped one.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        if !name.is_empty() && is_ambiguous(namespace) {
            let cluster = &self.cluster;
            let readable = format!("{name}-x-{namespace}-x-{cluster}");
            return with_digest(&readable, &format!("{namespace}/{name}/{cluster}"));
        }
        self.vcluster_object(namespace, name)
    }

    /// Where an object's copy may be: under the name for new objects, else under vCluster's.
    pub fn candidates(&self, key: &Key) -> Vec<Key> {
        let (namespace, name) = (key.namespace(), key.name());
        let host_namespace = if namespace.is_empty() { "" } else { &self.host_namespace };
        let adopted = is_ambiguous(namespace).then(|| self.vcluster_object(namespace, name));
        [self.object(namespace, name)]
            .iter()
            .chain(&adopted)
            .map(|name| Key::new(host_namespace, name))
            .collect()
    }

    /// The host key for a new object.
    pub fn host_key(&self, key: &Key) -> Key {
        self.candidates(key).swap_remove(0)
    }

    /// The value of the `managed-by` label on the copy of an object in this virtual namespace.
    pub fn marker(&self, namespace: &str) -> String {
        match namespace {
            "" => cut(&format!("{}-x-{}", self.host_namespace, self.cluster)),
            _ => self.cluster.clone(),
        }
    }

    pub fn label(&self, key: &str) -> String {
        self.label_in(&self.cluster, key)
    }

    pub fn cluster_label(&self, key: &str) -> String {
        self.label_in(&format!("{}-x-{}", self.host_namespace, self.cluster), key)
    }

    /// The host's value for a tenant's label, on an object or in a selector.
    pub fn label_value(&self, key: &str, value: &str) -> String {
        if self.label_format == LabelFormat::Plain && TRUSTED_LABELS.contains(&(key, value)) {
            return format!("{value}-x-{}", digest(value));
        }
        value.to_owned()
    }

    /// The key under which a pod carries a label of its virtual namespace.
    pub fn namespace_label(&self, key: &str) -> String {
        cut(&format!("vcluster.loft.sh/ns-label-{}-x-{}", self.cluster, digest(key)))
    }

    fn label_in(&self, scope: &str, key: &str) -> String {
        // KubeVirt would overwrite its own two with the host's name.
        let is_reserved =
            key == RELEASE || key.starts_with(keys::PREFIX) || keys::MACHINE_NAMES.contains(&key);
        if self.label_format == LabelFormat::Plain && !is_reserved {
            return key.to_owned();
        }
        cut(&format!("vcluster.loft.sh/label-{scope}-x-{}", digest(key)))
    }

    fn vcluster_object(&self, namespace: &str, name: &str) -> String {
        match (namespace, name) {
            (_, "") => String::new(),
            ("", _) => cut(&format!("vcluster-{name}-x-{}-x-{}", self.host_namespace, self.cluster)),
            _ => cut(&[name, namespace, &self.cluster].join("-x-")),
        }
    }
}

/// Whether vCluster's formula could give an object here the name of one in another namespace.
fn is_ambiguous(namespace: &str) -> bool {
    namespace.contains("-x-") || namespace.starts_with("x-")
}

/// The text where it fits in 63 bytes, else its start and a digest of the whole.
pub fn cut(text: &str) -> String {
    if text.len() <= LONGEST { text.to_owned() } else { with_digest(text, text) }
}

/// The first ten hex digits of the text's SHA-256.
pub fn digest(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let start = hash.as_ref().iter().take(5).fold(0u64, |start, byte| start << 8 | u64::from(*byte));
    format!("{start:010x}")
}

fn with_digest(readable: &str, identity: &str) -> String {
    let start = &readable[..readable.floor_char_boundary(KEPT_WHEN_CUT)];
    format!("{start}-{}", digest(identity)).replace(".-", "-")
}

#[cfg(test)]
impl Names {
    pub(crate) fn example() -> Self {
        Self::new("vc", "team")
    }

    pub(crate) fn plain_example() -> Self {
        Self { label_format: LabelFormat::Plain, ..Self::example() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn names_and_keys_are_vclusters() {
        let names = Names::example();
        let a = |count| "a".repeat(count);
        assert_eq!(names.object("default", "web"), "web-x-default-x-vc");
        assert_eq!(names.object("default", ""), "");
        assert_eq!(names.object("default", &a(48)), a(48) + "-x-default-x-vc");
        assert_eq!(names.object("default", &a(50)), a(50) + "-x-9aa85a0c35");
        assert_eq!(names.object("default", &(a(51) + ".bbb")), a(51) + "-d0c69b3830");
        assert_eq!(names.object("", "high"), "vcluster-high-x-team-x-vc");
        assert_eq!(names.label("app"), "vcluster.loft.sh/label-vc-x-a172cedcae");
        assert_eq!(names.cluster_label("app"), "vcluster.loft.sh/label-team-x-vc-x-a172cedcae");
        assert_eq!(
            names.namespace_label("kubernetes.io/metadata.name"),
            "vcluster.loft.sh/ns-label-vc-x-cf1227b7b2"
        );
        let long = Names { cluster: "v".repeat(30), ..names };
        assert_eq!(long.label("app"), format!("vcluster.loft.sh/label-{}-6a43d77eb4", "v".repeat(29)));
    }

    #[test]
    fn plain_keys_are_copied_unless_the_control_plane_or_the_syncer_selects_by_them() {
        let names = Names::plain_example();
        assert_eq!([names.label("app"), names.cluster_label("a.b/c")], ["app", "a.b/c"]);
        assert_eq!(names.label("release"), "vcluster.loft.sh/label-vc-x-a4d451ec23");
        for key in [keys::MANAGED_BY, keys::NAMESPACE, &names.label("release"), &names.namespace_label("a")] {
            assert_eq!(names.label(key), Names::example().label(key));
        }
        assert_eq!(names.label_value("app", "web"), "web");
        assert_eq!(names.label_value("tier", "loft"), "loft");
        for (key, value) in TRUSTED_LABELS {
            assert_ne!(names.label_value(key, value), value);
            assert_eq!(Names::example().label_value(key, value), value);
        }
    }

    #[test]
    fn no_two_objects_share_a_host_name() {
        let words = ["a", "x", "a-x", "x-a", "a-x-a", "x-x", "a-a", "x-a-x", "a-x-x", "x-x-a"];
        let mut seen = BTreeMap::new();
        for namespace in words {
            for name in words {
                let earlier = seen.insert(Names::example().object(namespace, name), (namespace, name));
                assert_eq!(earlier, None, "{namespace}/{name}");
            }
        }
    }

    #[test]
    fn an_adopted_object_may_keep_its_ambiguous_name() {
        let candidates = Names::example().candidates(&Key::new("b-x-c", "a"));
        assert_eq!(candidates[0].name(), format!("a-x-b-x-c-x-vc-{}", digest("b-x-c/a/vc")));
        assert_eq!(candidates[1].name(), "a-x-b-x-c-x-vc");
    }

    #[test]
    fn cutting_never_splits_a_character() {
        assert_eq!(cut(&format!("a{}", "é".repeat(40))).len(), 62);
    }
}
