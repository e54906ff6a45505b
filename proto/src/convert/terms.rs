//! Tenants, and coflows' terms.

use std::time::Duration;

use convoy_control::{
    CoflowId,
    coordinator::TenantView,
    terms::{Owner, Terms},
};
use convoy_scheduler::{Priority, Rate};
use tonic::Status;

use super::{each, millis};
use crate::v1;

impl From<Priority> for v1::Priority {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Background => Self::Background,
            _ => Self::Normal,
        }
    }
}

/// Nothing if the field is not set.
pub fn read_priority(number: i32) -> Result<Option<Priority>, Status> {
    match v1::Priority::try_from(number) {
        Ok(v1::Priority::Unspecified) => Ok(None),
        Ok(v1::Priority::High) => Ok(Some(Priority::High)),
        Ok(v1::Priority::Normal) => Ok(Some(Priority::Normal)),
        Ok(v1::Priority::Background) => Ok(Some(Priority::Background)),
        Err(_) => Err(Status::invalid_argument(format!(
            "{number} is not a priority"
        ))),
    }
}

impl TryFrom<v1::Terms> for Terms {
    type Error = Status;

    fn try_from(terms: v1::Terms) -> Result<Self, Status> {
        let deadline = |ms: f64| {
            let not_a_time =
                |_| Status::invalid_argument(format!("a deadline of {ms} ms is no length of time"));
            Duration::try_from_secs_f64(ms / 1e3).map_err(not_a_time)
        };
        Ok(Self {
            owner: Owner::new(&terms.tenant),
            priority: read_priority(terms.priority)?.unwrap_or_default(),
            limit: terms.limit.map(Rate),
            deadline: terms.deadline_ms.map(deadline).transpose()?,
            after: each(terms.after, CoflowId),
            hides_sizes: terms.hides_sizes,
        })
    }
}

impl From<Terms> for v1::Terms {
    fn from(terms: Terms) -> Self {
        Self {
            tenant: terms.owner.tenant().into(),
            priority: v1::Priority::from(terms.priority).into(),
            limit: terms.limit.map(|limit| limit.0),
            deadline_ms: terms.deadline.map(millis),
            after: each(terms.after, |id| id.0),
            hides_sizes: terms.hides_sizes,
        }
    }
}

impl From<TenantView> for v1::Tenant {
    fn from(tenant: TenantView) -> Self {
        Self {
            name: tenant.name,
            weight: tenant.share.weight,
            cap: tenant.share.cap.map(|cap| cap.0),
            running_coflows: tenant.running as u32,
            rate: tenant.granted.0,
            sent_bytes: tenant.sent.0,
        }
    }
}
