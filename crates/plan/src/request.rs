//! What planning asks of the API server, and the answers. Each is one request, and none changes anything.

use std::collections::BTreeSet;

use ksync_api::ResourceRef;
use ksync_manifest::{Object, ObjectId};

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// The objects with the Application's labels, of one kind in one namespace. The name is empty.
    List(ResourceRef),
    Get(ResourceRef),
    /// A forced apply, so that one request gives both the result and the fields that would change their owner.
    DryRun(Object),
    /// A dry run of a create. That the name is taken is no rejection.
    ValidateCreate(Object),
    ValidateDelete(Object),
    /// A dry run of a JSON merge patch, which names its object.
    TryPatch(Object),
    /// What is in a Namespace, or of a CRD's kind, without what has an owner or is in every namespace.
    Contents(Object),
    /// The HorizontalPodAutoscalers of a namespace.
    Autoscalers(String),
    /// The objects of protected kinds that have an owner, in one namespace. If that is empty, in the whole cluster.
    Dependents(String),
}

/// A request with its answer.
pub enum Reply {
    List(ResourceRef, Result<Vec<Object>, Rejection>),
    Get(ResourceRef, Result<Option<Object>, Rejection>),
    DryRun(Object, Result<DryRun, Rejection>),
    ValidateCreate(Object, Result<(), Rejection>),
    ValidateDelete(Object, Result<(), Rejection>),
    TryPatch(Object, Result<Object, Rejection>),
    Contents(ObjectId, Dependents),
    Autoscalers(String, Result<Vec<Object>, Rejection>),
    Dependents(String, Dependents),
}

#[derive(Default)]
pub struct Dependents {
    pub found: Vec<Dependent>,
    /// The kinds that could not be listed.
    pub unlisted: Vec<String>,
}

/// An object that the garbage collector deletes with its owner.
pub struct Dependent {
    pub resource: ResourceRef,
    /// The UIDs of its owners, and of theirs.
    pub owners: BTreeSet<String>,
}

pub struct DryRun {
    /// What the server would store.
    pub result: Object,
    /// Whether the object would be created, which proves that it does not exist.
    pub is_new: bool,
    pub warnings: Vec<String>,
}

/// Why one object cannot be handled. The text may quote the object, so it is redacted before it is stored.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub reason: &'static str,
    pub problem: String,
    /// The fields that the server says cannot be changed.
    pub immutable_fields: Vec<String>,
    pub flaw: Flaw,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The object is invalid, at these fields.
    Invalid(Vec<String>),
    /// A webhook or a policy has refused it, or cannot be reached.
    Admission,
    /// The server may have failed to convert it to the API version of one of its managers.
    Conversion,
    /// The live object no longer fits its CRD at these fields, so the server cannot merge anything into it.
    OutdatedTypes(Vec<String>),
    Other,
}

impl Rejection {
    pub fn new(reason: &'static str, problem: impl Into<String>) -> Self {
        Self { reason, problem: problem.into(), immutable_fields: Vec::new(), flaw: Flaw::Other }
    }

    pub(crate) fn fields(&self) -> &[String] {
        if let Flaw::Invalid(fields) = &self.flaw { fields } else { &[] }
    }

    pub(crate) fn may_be_due_to_live_fields(&self) -> bool {
        matches!(self.flaw, Flaw::Invalid(_)) && self.immutable_fields.is_empty()
    }
}
