//! What a cache needs to know of the things that it holds.

use serde::Deserialize;

use crate::object::{Key, Meta};

/// What is kept of an object.
pub trait Record: Sized + Send + Sync + 'static {
    /// Ask the server for metadata alone.
    const METADATA_ONLY: bool = false;

    fn decode(json: &str) -> serde_json::Result<Self>;
    fn key(&self) -> &Key;
    fn version(&self) -> u64;

    fn uid(&self) -> Option<&str> {
        None
    }
}

/// A record with metadata, so that it can be matched with its twin.
pub trait Described: Sized + Send + Sync + 'static {
    const IS_JUST_METADATA: bool = false;

    fn from_json(json: &str) -> serde_json::Result<Self>;
    fn meta(&self) -> &Meta;
}

impl<D: Described> Record for D {
    const METADATA_ONLY: bool = D::IS_JUST_METADATA;

    fn decode(json: &str) -> serde_json::Result<Self> {
        D::from_json(json)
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
    const IS_JUST_METADATA: bool = true;

    fn from_json(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Meta,
        }
        Ok(serde_json::from_str::<Object>(json)?.metadata)
    }

    fn meta(&self) -> &Meta {
        self
    }
}
