//! The record for kinds that are small enough to keep whole.

use serde_json::Value;

use crate::engine::Described;
use crate::object::json::Packed;
use crate::object::{Document, Meta};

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
    fn describe(object: Document) -> serde_json::Result<Self> {
        Ok(Self { body: Packed::of(&object.fields), meta: object.meta })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
