//! The record for kinds that are small enough to keep whole.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::engine::Described;
use crate::object::Meta;
use crate::object::json::Packed;

#[derive(Debug)]
pub struct Object {
    pub meta: Meta,
    body: Packed,
}

impl Object {
    /// Every top-level field but `apiVersion`, `kind` and `metadata`.
    pub fn body(&self) -> Value {
        self.body.unpack()
    }
}

impl Described for Object {
    fn from_json(json: &str) -> serde_json::Result<Self> {
        let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json)?;
        let meta = serde_json::from_str(fields.remove("metadata").map_or("", RawValue::get))?;
        fields.retain(|field, _| !matches!(*field, "apiVersion" | "kind"));
        Ok(Self { meta, body: Packed::of(&fields) })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
