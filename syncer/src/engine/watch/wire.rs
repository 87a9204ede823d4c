use std::borrow::Cow;
use std::fmt;

use kube::api::ObjectMeta;
use serde::de::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::client::Kind;
use crate::object::{Document, Meta};

/// A [`Document`] in the shape that `watcher` demands. Its fields stay unread, as the cache may have it already.
#[derive(Clone)]
pub(super) struct Wire {
    version: ObjectMeta,
    pub meta: Meta,
    fields: Vec<(Box<str>, Box<RawValue>)>,
}

impl Wire {
    pub fn open(self, read: impl FnOnce(Document)) {
        let fields = self.fields.iter().map(|(name, raw)| (&**name, &**raw)).collect();
        read(Document { meta: self.meta, fields });
    }
}

impl<'de> Deserialize<'de> for Wire {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Document { meta, fields } = Document::deserialize(deserializer)?;
        Ok(Self {
            version: ObjectMeta { resource_version: Some(meta.version.to_string()), ..Default::default() },
            meta,
            fields: fields.into_iter().map(|(name, raw)| (name.into(), raw.to_owned())).collect(),
        })
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meta.version.fmt(f)
    }
}

impl kube::Resource for Wire {
    type DynamicType = &'static Kind;
    type Scope = kube::core::DynamicResourceScope;

    fn kind<'a>(kind: &'a &'static Kind) -> Cow<'a, str> {
        kind.name.into()
    }

    fn group<'a>(kind: &'a &'static Kind) -> Cow<'a, str> {
        kind.group.into()
    }

    fn version<'a>(kind: &'a &'static Kind) -> Cow<'a, str> {
        kind.version.into()
    }

    fn plural<'a>(kind: &'a &'static Kind) -> Cow<'a, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}
