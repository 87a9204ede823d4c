//! Every place where a pod names another object of its namespace.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::CONTAINER_LISTS;
use crate::object::json::items_mut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Referent {
    ConfigMap,
    Secret,
    Claim,
    Endpoints,
}

type Place = (&'static [&'static str], Referent);
type Visitor<'a> = dyn FnMut(Referent, &mut String) + 'a;

const IN_VOLUME: [Place; 13] = [
    (&["configMap", "name"], Referent::ConfigMap),
    (&["secret", "secretName"], Referent::Secret),
    (&["persistentVolumeClaim", "claimName"], Referent::Claim),
    (&["csi", "nodePublishSecretRef", "name"], Referent::Secret),
    (&["azureFile", "secretName"], Referent::Secret),
    (&["cephfs", "secretRef", "name"], Referent::Secret),
    (&["cinder", "secretRef", "name"], Referent::Secret),
    (&["flexVolume", "secretRef", "name"], Referent::Secret),
    (&["iscsi", "secretRef", "name"], Referent::Secret),
    (&["rbd", "secretRef", "name"], Referent::Secret),
    (&["scaleIO", "secretRef", "name"], Referent::Secret),
    (&["storageos", "secretRef", "name"], Referent::Secret),
    (&["glusterfs", "endpoints"], Referent::Endpoints),
];
const IN_PROJECTION: [Place; 2] =
    [(&["configMap", "name"], Referent::ConfigMap), (&["secret", "name"], Referent::Secret)];
const IN_ENV: [Place; 2] = [
    (&["valueFrom", "configMapKeyRef", "name"], Referent::ConfigMap),
    (&["valueFrom", "secretKeyRef", "name"], Referent::Secret),
];
const IN_ENV_FROM: [Place; 2] =
    [(&["configMapRef", "name"], Referent::ConfigMap), (&["secretRef", "name"], Referent::Secret)];

/// Visits each name. Finding what a pod uses and renaming it share this walk, so they cannot disagree.
pub fn each(spec: &mut Value, visit: &mut Visitor) {
    visit_in(items_mut(spec, "imagePullSecrets"), &[(&["name"], Referent::Secret)], visit);
    visit_in(items_mut(spec, "volumes"), &IN_VOLUME, visit);
    for projected in items_mut(spec, "volumes").iter_mut().filter_map(|volume| volume.get_mut("projected")) {
        visit_in(items_mut(projected, "sources"), &IN_PROJECTION, visit);
    }
    for list in CONTAINER_LISTS {
        for container in items_mut(spec, list) {
            visit_in(items_mut(container, "env"), &IN_ENV, visit);
            visit_in(items_mut(container, "envFrom"), &IN_ENV_FROM, visit);
        }
    }
}

/// Parses only the parts of a spec that can name another object, which is less than half of the work.
pub fn parts_with_names(spec: &str) -> serde_json::Result<Value> {
    type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;
    let only = |fields: &Fields, wanted: &[&str]| -> serde_json::Result<Value> {
        let present = wanted.iter().filter_map(|field| fields.get_key_value(field));
        present.map(|(field, raw)| Ok((*field, serde_json::from_str::<Value>(raw.get())?))).collect()
    };
    let spec: Fields = serde_json::from_str(spec)?;
    let mut parts = only(&spec, &["serviceAccountName", "imagePullSecrets", "volumes"])?;
    for (list, raw) in CONTAINER_LISTS.iter().filter_map(|list| spec.get_key_value(list)) {
        let containers: Option<Vec<Fields>> = serde_json::from_str(raw.get())?;
        let containers = containers.iter().flatten().map(|container| only(container, &["env", "envFrom"]));
        parts[list] = containers.collect::<serde_json::Result<_>>()?;
    }
    Ok(parts)
}

fn visit_in(items: &mut [Value], places: &[Place], visit: &mut Visitor) {
    for item in items {
        for (path, referent) in places {
            let found = path.iter().try_fold(&mut *item, |value, field| value.get_mut(field));
            if let Some(Value::String(name)) = found {
                visit(*referent, name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parts_with_names_have_every_name_of_the_whole_spec() {
        let container = |name: &str| {
            let env = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": format!("{name}-key")}}}]);
            json!([{"name": name, "image": "app", "env": env, "envFrom": [{"configMapRef": {"name": name}}]}])
        };
        let spec = json!({
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [{"secret": {"secretName": "plain"}}, {"projected": {"sources": [{"configMap": {"name": "ca"}}]}}],
            "containers": container("main"),
            "initContainers": container("init"),
            "ephemeralContainers": container("debug"),
        });
        let names = |mut spec: Value| {
            let mut names = Vec::new();
            each(&mut spec, &mut |referent, name| names.push((referent, name.clone())));
            names
        };
        let found = names(parts_with_names(&spec.to_string()).unwrap());
        assert_eq!(found.len(), 9);
        assert_eq!(found, names(spec));
    }
}
