//! Tenants, and what work asks for within one.

use convoy_control::{features, terms::unknown_tenant};
use convoy_proto::v1::{self, tenants_client::TenantsClient};
use convoy_scheduler::{Priority, Rate};
use serde::Serialize;

use crate::{Client, Coflow, Error, error::name_lacking_feature};

/// Whose a client's work is, and where it stands among that tenant's other work.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    /// By default that of the client's certificate, or else `default`.
    pub tenant: Option<String>,
    pub priority: Priority,
    /// The most that each coflow gets of any one link.
    pub limit_mbit: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tenant {
    pub name: String,
    pub weight: f64,
    /// The most that it gets of any one link.
    pub cap_mbit: Option<f64>,
    pub running_coflows: u32,
    /// Granted now, to all its flows together.
    pub rate_mbit: f64,
    /// By its running coflows, and by those that have ended since the coordinator started.
    pub sent_bytes: u64,
}

/// What to change of a tenant. What is left unset stays as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct TenantChange {
    pub weight: Option<f64>,
    /// `Some(None)` lifts the cap.
    pub cap_mbit: Option<Option<f64>>,
}

/// What to change of a running coflow. What is left unset stays as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct CoflowChange {
    pub priority: Option<Priority>,
    /// `Some(None)` lifts the limit.
    pub limit_mbit: Option<Option<f64>>,
}

fn ceiling(mbit: Option<f64>) -> v1::Ceiling {
    v1::Ceiling {
        rate: mbit.map(|mbit| Rate::mbit(mbit).0),
    }
}

impl Terms {
    /// Adds them to a request, which then needs a coordinator that knows of terms if it has any.
    pub(crate) fn add_to(&self, request: &mut v1::SubmitRequest) {
        if *self != Self::default() {
            let terms = request.terms.get_or_insert_default();
            terms.tenant = self.tenant.clone().unwrap_or_default();
            terms.priority = v1::Priority::from(self.priority).into();
            terms.limit = ceiling(self.limit_mbit).rate;
        }
        if request.terms.is_some() {
            request.requires.push(features::TENANTS.into());
        }
    }
}

impl Tenant {
    pub(crate) fn read(tenant: v1::Tenant) -> Self {
        Self {
            name: tenant.name,
            weight: tenant.weight,
            cap_mbit: tenant.cap.map(|cap| Rate(cap).as_mbit()),
            running_coflows: tenant.running_coflows,
            rate_mbit: Rate(tenant.rate).as_mbit(),
            sent_bytes: tenant.sent_bytes,
        }
    }
}

/// Makes a call of the `Tenants` service through [`Client::call`].
macro_rules! rpc {
    ($client:expr, $method:ident, $request:expr) => {{
        let request = &$request;
        let call = |channel| async move {
            let answer = TenantsClient::new(channel)
                .$method(Clone::clone(request))
                .await;
            answer.map_err(|status| name_lacking_feature(status, features::TENANTS))
        };
        $client.call(call).await
    }};
}

impl Client {
    /// A client on the same connection, all of whose coflows, streams and proxies have these terms.
    /// Its jobs have the tenant.
    pub fn with_terms(&self, terms: Terms) -> Self {
        Self {
            terms,
            ..self.clone()
        }
    }

    /// Makes a tenant, or changes one. Running coflows follow at once, and the change outlasts a
    /// restart.
    pub async fn set_tenant(&self, name: &str, change: TenantChange) -> Result<Tenant, Error> {
        let request = v1::SetTenantRequest {
            name: name.to_owned(),
            weight: change.weight,
            cap: change.cap_mbit.map(ceiling),
        };
        rpc!(self, set_tenant, request).map(Tenant::read)
    }

    /// Refused while the tenant has a coflow or a job running.
    pub async fn remove_tenant(&self, name: &str) -> Result<(), Error> {
        let request = v1::RemoveTenantRequest {
            name: name.to_owned(),
        };
        rpc!(self, remove_tenant, request).map(drop)
    }

    /// Changes a running coflow. One that has ended stays as it is.
    pub async fn change(&self, id: u64, change: CoflowChange) -> Result<Coflow, Error> {
        let request = v1::ChangeCoflowRequest {
            coflow: Some(self.coflow_request(id)),
            priority: change
                .priority
                .map(v1::Priority::from)
                .unwrap_or_default()
                .into(),
            limit: change.limit_mbit.map(ceiling),
        };
        rpc!(self, change_coflow, request).map(Coflow::read)
    }

    /// Refuses terms that name a tenant which this client does not see.
    pub(crate) async fn check_tenant(&self) -> Result<(), Error> {
        let Some(name) = &self.terms.tenant else {
            return Ok(());
        };
        self.check_features(&[features::TENANTS.into()]).await?;
        if self
            .cluster()
            .await?
            .tenants
            .iter()
            .any(|tenant| tenant.name == *name)
        {
            return Ok(());
        }
        Err(Error::Invalid(unknown_tenant(name)))
    }

    /// Whether a name that this client waits for may stand for that coflow. Unless it names a tenant,
    /// an administrator takes nothing that came with a tenant's certificate.
    pub(crate) fn shares_names_with(&self, coflow: &Coflow) -> bool {
        let is_tenant = self
            .security
            .identity()
            .is_some_and(|identity| identity.as_tenant().is_some());
        match &self.terms.tenant {
            Some(tenant) => coflow.tenant == *tenant && (coflow.confined || !is_tenant),
            None => coflow.confined == is_tenant,
        }
    }
}
