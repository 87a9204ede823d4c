//! Pure rewrites of a tenant's objects into the host's.

pub mod alb;
pub mod annotations;
pub mod claim;
pub mod custom;
pub mod event;
pub mod filter;
pub mod imported;
pub mod keys;
pub mod kubelet;
pub mod metadata;
mod names;
pub mod network_policy;
pub mod node;
pub mod pod;
pub mod pod_security;
pub mod requests;
pub mod selection;
pub mod selector;
pub mod service;
pub mod service_cidr;
pub mod stand_in;

pub use names::{LabelFormat, Names, Omitted, cut, digest};
