//! What is cached of a Node, on either side.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::{Described, Variable};
use crate::object::json::Packed;
use crate::object::{Document, Meta};
use crate::translate::keys;

#[derive(Debug)]
pub struct Node {
    pub meta: Meta,
    pub spec: Packed,
    /// The parts of the status that are copied, but for the images.
    pub status: Packed,
    /// A digest of the images, which would be most of the record. `None` where there are none.
    pub images: Option<u64>,
}

/// The UIDs of the tenant's cached Nodes that we have asked to delete.
pub type DismissedNodes = Variable<HashSet<Box<str>>>;

impl Node {
    pub fn is_cordoned_by_tenant(&self) -> bool {
        self.meta.annotations.get(keys::CORDONED).is_none() && self.spec.field("unschedulable") == true
    }

    /// Whether the tenant's Node may be gone already, though its watch has yet to say so.
    pub fn is_leaving(&self, dismissed: &DismissedNodes) -> bool {
        !self.meta.terminating && dismissed.get().contains(&self.meta.uid)
    }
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
    daemon_endpoints: Option<&'a RawValue>,
    #[serde(borrow)]
    node_info: Option<&'a RawValue>,
    #[serde(borrow)]
    declared_features: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing)]
    images: Option<&'a RawValue>,
}

impl Described for Node {
    fn describe(object: Document) -> serde_json::Result<Self> {
        let status: Status = serde_json::from_str(object.field("status"))?;
        let images = status.images.map(|images| {
            let mut hasher = DefaultHasher::new();
            images.get().hash(&mut hasher);
            hasher.finish()
        });
        Ok(Self {
            spec: Packed::new(object.field("spec")),
            status: Packed::of(&status),
            images,
            meta: object.meta,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
