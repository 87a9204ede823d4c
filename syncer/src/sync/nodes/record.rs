//! What is cached of a Node, on either side.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::Described;
use crate::object::Meta;
use crate::object::json::Packed;

#[derive(Debug)]
pub struct Node {
    pub meta: Meta,
    pub spec: Packed,
    /// The parts of the status that are copied, but for the images.
    pub status: Packed,
    /// A digest of the images, which would be most of the record. `None` where there are none.
    pub images: Option<u64>,
}

#[derive(Deserialize)]
struct Wire<'a> {
    metadata: Meta,
    #[serde(borrow)]
    spec: &'a RawValue,
    #[serde(borrow)]
    status: Status<'a>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status<'a> {
    #[serde(borrow)]
    capacity: Option<&'a RawValue>,
    #[serde(borrow)]
    allocatable: Option<&'a RawValue>,
    #[serde(borrow)]
    conditions: Option<&'a RawValue>,
    #[serde(borrow)]
    addresses: Option<&'a RawValue>,
    #[serde(borrow)]
    node_info: Option<&'a RawValue>,
    #[serde(borrow)]
    declared_features: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing)]
    images: Option<&'a RawValue>,
}

impl Described for Node {
    fn from_json(json: &str) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = serde_json::from_str(json)?;
        let images = status.images.map(|images| {
            let mut hasher = DefaultHasher::new();
            images.get().hash(&mut hasher);
            hasher.finish()
        });
        Ok(Self { meta: metadata, spec: Packed::new(spec.get()), status: Packed::of(&status), images })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
