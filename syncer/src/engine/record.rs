//! What a cache needs to know of the things that it holds.

use crate::object::{Document, Key, Meta, Object};

/// What is kept of an object.
pub trait Record: Sized + Send + Sync + 'static {
    fn new(object: Document) -> serde_json::Result<Self>;
    fn key(&self) -> &Key;
    fn version(&self) -> u64;

    /// [`Self::new`], for the object that follows this one under its key.
    fn renew(&self, object: Document) -> serde_json::Result<Self> {
        Self::new(object)
    }

    #[cfg(test)]
    fn decode(json: &str) -> serde_json::Result<Self> {
        Self::new(serde_json::from_str(json)?)
    }

    fn uid(&self) -> Option<&str> {
        None
    }
}

/// A record with metadata, so that it can be matched with its copy.
pub trait Described: Sized + Send + Sync + 'static {
    fn describe(object: Document) -> serde_json::Result<Self>;
    fn meta(&self) -> &Meta;

    /// See [`Record::renew`].
    fn describe_next(&self, object: Document) -> serde_json::Result<Self> {
        Self::describe(object)
    }
}

impl<D: Described> Record for D {
    fn new(object: Document) -> serde_json::Result<Self> {
        D::describe(object)
    }

    fn renew(&self, object: Document) -> serde_json::Result<Self> {
        self.describe_next(object)
    }

    fn key(&self) -> &Key {
        &self.meta().key
    }

    fn version(&self) -> u64 {
        self.meta().version
    }

    fn uid(&self) -> Option<&str> {
        Some(&self.meta().uid)
    }
}

impl Described for Meta {
    fn describe(object: Document) -> serde_json::Result<Self> {
        Ok(object.meta)
    }

    fn meta(&self) -> &Meta {
        self
    }
}

impl Described for Object {
    fn describe(object: Document) -> serde_json::Result<Self> {
        Ok(object.into())
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
