//! JSON at rest in a cache, compressed against the phrases that most objects share.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::json::Text;

/// What pods, nodes and events mostly consist of, as API servers spell it. It is never stored, so it may change.
const COMMON: &[u8] = concat!(
    r#"{"capacity":{"cpu":"","ephemeral-storage":"","hugepages-2Mi":"0","memory":"","pods":"110"},"allocatable":{"#,
    r#""conditions":[{"type":"MemoryPressure","status":"False","lastHeartbeatTime":"","reason":"KubeletHasSufficient"#,
    r#""addresses":[{"type":"InternalIP","address":""},{"type":"Hostname","nodeInfo":{"machineID":"","systemUUID":"","#,
    r#""bootID":"","kernelVersion":"","osImage":"","containerRuntimeVersion":"","kubeletVersion":"v1.","#,
    r#""kubeProxyVersion":"","operatingSystem":"linux","architecture":"amd64"}}"#,
    r#"{"action":"Binding","eventTime":"","involvedObject":{"kind":"Pod","namespace":"","name":"","uid":"","#,
    r#""apiVersion":"v1","resourceVersion":""},"message":"Successfully assigned ","reason":"Scheduled","#,
    r#""reportingComponent":"default-scheduler","reportingInstance":"","source":{},"type":"Normal"}"#,
    r#"{"volumes":[{"name":"kube-api-access-","projected":{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"#,
    r#""path":"token"}},{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},"#,
    r#"{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"apiVersion":"v1","fieldPath":"metadata.namespace"}}]}}],"#,
    r#""defaultMode":420}}],"ports":[{"containerPort":80,"protocol":"TCP"}],"env":[{"name":"","value":""}],"#,
    r#""terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File","imagePullPolicy":"IfNotPresent"}],"#,
    r#""restartPolicy":"Always","terminationGracePeriodSeconds":30,"dnsPolicy":"ClusterFirst","serviceAccountName":"default","#,
    r#""serviceAccount":"default","securityContext":{},"priority":0,"enableServiceLinks":true,"#,
    r#""preemptionPolicy":"PreemptLowerPriority"}"#,
    r#"{"nodeName":"","nodeSelector":{"tolerations":[{"key":"node.kubernetes.io/not-ready","operator":"Exists","#,
    r#""effect":"NoExecute","tolerationSeconds":300},{"key":"node.kubernetes.io/unreachable","operator":"Exists","#,
    r#""effect":"NoExecute","tolerationSeconds":300}],"schedulerName":"default-scheduler","containers":[{"name":"","#,
    r#""operator":"Equal","value":"","effect":"NoSchedule"}"#,
    r#"{"observedGeneration":1,"phase":"Running","conditions":[{"type":"PodReadyToStartContainers","observedGeneration":1,"#,
    r#""status":"True","lastProbeTime":null,"lastTransitionTime":"20"},{"type":"Initialized"},{"type":"Ready"},"#,
    r#"{"type":"ContainersReady"},{"type":"PodScheduled"}],"hostIP":"","hostIPs":[{"ip":""}],"podIP":"10.","podIPs":[{"ip":""}],"#,
    r#""startTime":"","containerStatuses":[{"name":"","state":{"running":{"startedAt":""}},"lastState":{},"ready":true,"#,
    r#""restartCount":0,"image":"","imageID":"@sha256:","containerID":"containerd://","started":true,"allocatedResources":{"cpu":"#,
    r#""resources":{"requests":{"cpu":"","memory":""}},"volumeMounts":[{"name":"kube-api-access-","#,
    r#""mountPath":"/var/run/secrets/kubernetes.io/serviceaccount","readOnly":true,"recursiveReadOnly":"Disabled"}],"#,
    r#""user":{"linux":{"uid":0,"gid":0,"supplementalGroups":[0]}}}],"qosClass":"Burstable"}"#,
)
.as_bytes();

#[derive(Clone, Debug)]
pub enum Packed {
    Plain(Box<str>),
    Compressed(Box<[u8]>),
}

/// JSON that is unpacked when it is first read.
pub type Lazy<'a> = LazyCell<Value, Box<dyn FnOnce() -> Value + 'a>>;

impl Packed {
    pub fn new(json: &str) -> Self {
        // An exact copy: shrinking in place would leave holes between long-lived records.
        let compressed = lz4_flex::block::compress_prepend_size_with_dict(json.as_bytes(), COMMON);
        Self::Compressed(compressed.as_slice().into())
    }

    /// For a record that will soon be replaced, and is not worth compressing.
    pub fn brief(json: &str) -> Self {
        Self::Plain(json.into())
    }

    pub fn of(value: &impl serde::Serialize) -> Self {
        Self::new(&serde_json::to_string(value).unwrap_or_default())
    }

    pub fn unpack_later(&self) -> Lazy<'_> {
        LazyCell::new(Box::new(|| self.unpack()))
    }

    pub fn unpack(&self) -> Value {
        self.read(|json| serde_json::from_str(json).ok())
    }

    /// One top-level field, at a fraction of the whole's cost.
    pub fn field(&self, name: &str) -> Value {
        self.read(|json| {
            let fields: BTreeMap<Text, &RawValue> = serde_json::from_str(json).ok()?;
            serde_json::from_str(fields.get(&Text(name.into()))?.get()).ok()
        })
    }

    fn read(&self, parse: impl Fn(&str) -> Option<Value>) -> Value {
        let parse = |json: &str| parse(json).unwrap_or_default();
        match self {
            Self::Plain(json) => parse(json),
            Self::Compressed(bytes) => {
                let json =
                    lz4_flex::block::decompress_size_prepended_with_dict(bytes, COMMON).unwrap_or_default();
                parse(str::from_utf8(&json).unwrap_or_default())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_json_comes_back_whole() {
        let long = "é\u{0}\"phase\":".repeat(20_000);
        for value in [json!({}), json!({"phase": "Running", "future": [1, null]}), json!({"message": long})] {
            assert_eq!(Packed::of(&value).unpack(), value);
            assert_eq!(Packed::brief(&value.to_string()).unpack(), value);
            assert_eq!(Packed::of(&value).field("message"), value["message"]);
        }
    }
}
