//! An object as a server sent it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Meta;

/// The metadata is read in the first pass, as `managedFields` makes it most of the text. The rest waits.
pub struct Document<'a> {
    pub meta: Meta,
    /// Every top-level field but `apiVersion`, `kind` and `metadata`.
    pub fields: BTreeMap<&'a str, &'a RawValue>,
}

impl<'a> Document<'a> {
    /// The JSON of a top-level field; an empty object where it is missing.
    pub fn field(&self, name: &str) -> &'a str {
        self.fields.get(name).map_or("{}", |raw| raw.get())
    }
}

impl<'de> Deserialize<'de> for Document<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(DocumentVisitor)
    }
}

struct DocumentVisitor;

impl<'de> Visitor<'de> for DocumentVisitor {
    type Value = Document<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut meta, mut fields) = (None, BTreeMap::new());
        while let Some(name) = map.next_key()? {
            match name {
                "metadata" => meta = Some(map.next_value()?),
                "apiVersion" | "kind" => _ = map.next_value::<IgnoredAny>()?,
                _ => _ = fields.insert(name, map.next_value()?),
            }
        }
        Ok(Document { meta: meta.ok_or_else(|| A::Error::missing_field("metadata"))?, fields })
    }
}
