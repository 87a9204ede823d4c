//! What is particular to one mirrored kind: its [`Shape`] is data, and its [`Rules`] are code.

use serde_json::{Value, json};

use super::notice;
use crate::client::{ApiError, Kind, Side, Target};
use crate::engine::{Job, Step, Triggers};
use crate::object::{Key, Labels, Meta, Unpacked};
use crate::placement::{Hold, Reason};
use crate::translate::metadata::HostMeta;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// What the host changes in a copy stays changed.
    ToHost,
    /// What the tenant changes in a copy is undone.
    FromHost,
}

/// Whose word counts for a top-level field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Source,
    /// The source's, but a copy cannot be changed in it, and so is made again.
    SetOnce,
    /// The copy's. It is brought back to the source's subresource of the same name.
    Copy,
    /// Neither sent nor brought back by the mirror: the kind's rules see to it.
    Rules,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// Once live reads show that the source is gone.
    OnProof,
    /// The same, and this finalizer keeps a terminating source until its copy has gone.
    Awaited(&'static str),
    /// For data: only while this finalizer holds the terminating source. The copy has no owner either.
    Finalizer(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub kind: &'static Kind,
    pub direction: Direction,
    /// Other fields are left out. With none listed as the source's, all that are not listed are.
    pub fields: &'static [(&'static str, Owner)],
    /// Paths that name another object of the namespace. It is renamed, and counts as in use.
    pub references: &'static [(&'static str, Option<&'static Kind>)],
    pub removal: Removal,
    /// The host may make other objects from a copy, such as a machine's pod.
    pub has_dependents: bool,
    /// Bodies that may be large or secret are not cached, but read for each plan.
    pub caches_bodies: bool,
}

impl Shape {
    pub const fn to_host(kind: &'static Kind, fields: &'static [(&'static str, Owner)]) -> Self {
        let (direction, removal) = (Direction::ToHost, Removal::OnProof);
        Self { kind, direction, fields, references: &[], removal, has_dependents: false, caches_bodies: true }
    }

    pub const fn from_host(kind: &'static Kind) -> Self {
        Self { direction: Direction::FromHost, ..Self::to_host(kind, &[]) }
    }

    pub(super) fn owned_by(&self, owner: Owner) -> impl Iterator<Item = &'static str> {
        self.fields.iter().filter(move |field| field.1 == owner).map(|field| field.0)
    }

    /// The part of an object that goes from the source to the copy.
    pub(super) fn sent_part(&self, body: &Value) -> Value {
        let is_sources = |field: &(&str, Owner)| matches!(field.1, Owner::Source | Owner::SetOnce);
        let listed = |name: &str| self.fields.iter().find(|field| field.0 == name);
        let is_sent = |name: &str| listed(name).map_or(!self.fields.iter().any(is_sources), is_sources);
        let mut fields = body.as_object().cloned().unwrap_or_default();
        fields.retain(|name, value| !value.is_null() && is_sent(name));
        fields.into()
    }
}

/// A source, and its copy if it has one yet.
pub struct Pair<'a> {
    pub kind: &'static Kind,
    pub source: &'a Unpacked,
    pub copy: Option<&'a Unpacked>,
    /// A write has failed without a verdict, so what the copy has is not yet the host's last word.
    pub is_unsettled: bool,
}

/// What a copy should be.
#[derive(Clone)]
pub struct Wanted {
    pub metadata: HostMeta,
    /// Its top-level fields.
    pub body: Value,
    /// A merge patch that is sent although the source has not changed there.
    pub insisted: Option<Value>,
}

/// Gives the host name of a tenant's object.
pub type Rename<'a> = dyn FnMut(Option<&'static Kind>, Key) -> String + 'a;

/// Each step may stop the plan. The reason of a `Stop::Held` goes on the tenant's object.
pub trait Rules: Send + Sync + 'static {
    /// Declares the caches that these rules read, beyond the kind's own.
    fn triggers(&self, _on: &mut Triggers<super::Mirror>) {}

    /// Runs first, for the tenant's key.
    fn prepare(&self, _key: &Key, _job: &mut Job) -> Step {
        Ok(())
    }

    fn is_wanted(&self, _source: &Meta) -> bool {
        true
    }

    /// Stops the plan while a source that is not wanted may only seem so.
    fn confirm_unwanted(&self, _key: &Key, _job: &mut Job) -> Step {
        Ok(())
    }

    /// The key for a new host copy, where that is not the usual one.
    fn copy_key(&self, _key: &Key) -> Option<Key> {
        None
    }

    /// For references that no path can express.
    fn rename_in_annotations(&self, _annotations: &mut Labels, _namespace: &str, _rename: &mut Rename) {}

    /// `wanted` comes as the source's fields and metadata, with its references renamed.
    fn rewrite(&self, _pair: &Pair, _wanted: &mut Wanted, _job: &mut Job) -> Step {
        Ok(())
    }

    /// Whether the copy has to be made again. `changes` says if a top-level field is to change.
    fn must_replace(&self, _pair: &Pair, _changes: &dyn Fn(&str) -> bool) -> bool {
        false
    }

    /// Whether the copy takes a change at this path now. If not, the change waits.
    fn may_change(&self, _pair: &Pair, _path: &[String]) -> bool {
        true
    }

    /// Whether this annotation may protect what the body offers, so that neither changes without the other.
    fn is_guard(&self, _annotation: &str) -> bool {
        false
    }

    /// Gives up the part of `body` that the host refused, if there is one to give up.
    fn concede(&self, _pair: &Pair, _body: &mut Value, _error: &ApiError) -> bool {
        false
    }

    /// Whether what the copy owns is to outlast it.
    fn keeps_dependents(&self, _source: &Meta, _job: &mut Job) -> Step<bool> {
        Ok(false)
    }

    /// Runs last, with or without a copy. `obstacle` is why the source is not in step, if it is not.
    fn show(&self, _pair: &Pair, _obstacle: Option<&Hold>, _job: &mut Job) -> Step {
        Ok(())
    }

    /// Brings back what the host decides, ahead of the fields that are the copy's. Refusals do not keep it from running.
    fn bring_back(&self, _pair: &Pair, _copy: &Unpacked, _job: &mut Job) -> Step {
        Ok(())
    }
}

/// The rules of a kind whose shape says it all.
pub struct AsItIs;

impl Rules for AsItIs {}

impl Pair<'_> {
    pub fn namespace(&self) -> &str {
        self.source.meta.namespace()
    }

    /// One top-level field of the copy; null where there is none.
    pub fn in_copy(&self, field: &str) -> &Value {
        self.copy.map_or(&Value::Null, |copy| &copy.body[field])
    }

    /// The source, where that is the tenant's.
    pub fn tenant_target(&self) -> Target {
        Side::Tenant.object(self.kind, &self.source.meta.key)
    }

    pub fn warn(&self, job: &mut Job, reason: Reason, message: &str) {
        notice::warn_once(job, self.kind, &self.source.meta, reason, message);
    }
}

impl Wanted {
    /// All that comes from the source, in the shape of an object.
    pub(super) fn content(&self) -> Value {
        let mut content = json!({"metadata": self.metadata.content()});
        json_patch::merge(&mut content, &self.body);
        content
    }
}
