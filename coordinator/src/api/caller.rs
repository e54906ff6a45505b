//! Who makes a call, and so whose work it may see and make.

use std::sync::Arc;

use convoy_control::terms::Owner;
use convoy_transport::security::Peer;
use tonic::{Request, Status};

/// A tenant or, with no name, somebody who may see everything. The gate has checked the rest.
#[derive(Clone)]
pub(super) struct Caller(Option<Arc<str>>);

impl Caller {
    pub(super) fn of<T>(request: &Request<T>) -> Self {
        let peer = request.extensions().get::<Peer>();
        let tenant = peer.and_then(|peer| peer.identity.as_ref()?.as_tenant());
        Self(tenant.map(Into::into))
    }

    pub(super) fn tenant(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub(super) fn may_see(&self, tenant: &str) -> bool {
        self.tenant().is_none_or(|own| own == tenant)
    }

    /// The owner of new work for which the request names this tenant, or none.
    pub(super) fn owner_for(&self, named: &str) -> Result<Owner, Status> {
        let Some(own) = self.tenant() else {
            return Ok(Owner::new(named));
        };
        if !named.is_empty() && named != own {
            return Err(self.denied("act for another tenant"));
        }
        let mut owner = Owner::new(own);
        owner.confined = true;
        Ok(owner)
    }

    pub(super) fn denied(&self, deed: &str) -> Status {
        let tenant = self.tenant().unwrap_or_default();
        Status::permission_denied(format!(
            "the certificate of tenant {tenant:?} may not {deed}"
        ))
    }
}
