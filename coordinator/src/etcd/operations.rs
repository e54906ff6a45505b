//! The parts of etcd's requests.

use std::ops::Range;

use super::api::{
    Compare, DeleteRangeRequest, PutRequest, RangeRequest, RequestOp,
    compare::{Expected, Target},
    request_op::Request,
};

pub(super) fn one(key: &str) -> RangeRequest {
    RangeRequest {
        key: key.into(),
        ..RangeRequest::default()
    }
}

/// A `limit` of 0 is none.
pub(super) fn range(keys: Range<String>, limit: i64) -> RangeRequest {
    RangeRequest {
        key: keys.start.into(),
        range_end: keys.end.into(),
        limit,
    }
}

pub(super) fn get(key: &str) -> RequestOp {
    operation(Request::Range(one(key)))
}

pub(crate) fn put(key: String, value: Vec<u8>) -> RequestOp {
    put_leased(key, value, 0)
}

/// The key is deleted when the lease ends.
pub(super) fn put_leased(key: String, value: Vec<u8>, lease: i64) -> RequestOp {
    let key = key.into();
    operation(Request::Put(PutRequest { key, value, lease }))
}

pub(crate) fn delete(keys: Range<String>) -> RequestOp {
    operation(Request::Delete(DeleteRangeRequest {
        key: keys.start.into(),
        range_end: keys.end.into(),
    }))
}

fn operation(request: Request) -> RequestOp {
    RequestOp {
        request: Some(request),
    }
}

pub(super) fn holds(key: String, value: Vec<u8>) -> Compare {
    Compare {
        target: Target::Value.into(),
        key: key.into(),
        expected: Some(Expected::Value(value)),
    }
}

/// A key that is absent was last changed at revision 0.
pub(super) fn last_changed_at(key: String, revision: i64) -> Compare {
    Compare {
        target: Target::Mod.into(),
        key: key.into(),
        expected: Some(Expected::ModRevision(revision)),
    }
}

#[cfg(test)]
impl RequestOp {
    /// The key and the value, if it is a put.
    pub(crate) fn into_put(self) -> Option<(String, Vec<u8>)> {
        match self.request? {
            Request::Put(put) => Some((String::from_utf8(put.key).ok()?, put.value)),
            _ => None,
        }
    }
}
