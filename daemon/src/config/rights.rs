//! What a daemon's settings let each tenant do.

use convoy_control::terms::Terms;
use convoy_scheduler::Priority;

use super::Config;
use crate::{allowed::Allowed, grant::Right};

impl Config {
    fn rights_of(&self, tenant: &str) -> impl Iterator<Item = &Right> {
        let own = self
            .grants
            .iter()
            .filter(move |grant| grant.tenant == tenant);
        own.map(|grant| &grant.right)
    }

    /// Those of a tenant's certificate, or else the administrators'.
    pub(crate) fn forward_targets(&self, tenant: Option<&str>) -> Vec<&Allowed> {
        let Some(tenant) = tenant else {
            return self.allow_forward.iter().collect();
        };
        let targets = self.rights_of(tenant).filter_map(|right| match right {
            Right::Forward(target) => Some(target),
            Right::Exec | Right::User(_) => None,
        });
        targets.collect()
    }

    pub(crate) fn exec_tenants(&self) -> Vec<String> {
        let grants = self
            .grants
            .iter()
            .filter(|grant| grant.right == Right::Exec);
        grants.map(|grant| grant.tenant.clone()).collect()
    }

    /// Refuses to shape a user's program as a tenant's, or ahead of the default tenant's other work,
    /// unless that is granted. Without TLS, anyone is an administrator.
    pub(crate) fn check_user(&self, user: u32, terms: &Terms) -> Result<(), String> {
        let tenant = terms.owner.tenant();
        let is_trusted = self.security.identity().is_none()
            || user == 0
            || user == rustix::process::geteuid().as_raw();
        let is_modest = terms.owner.is_default() && terms.priority != Priority::High;
        if is_trusted
            || is_modest
            || self
                .rights_of(tenant)
                .any(|right| *right == Right::User(user))
        {
            return Ok(());
        }
        Err(format!(
            "user {user} may not speak for tenant {tenant:?} on host {:?}; start its daemon with \
             --grant {tenant}=user:{user}",
            self.name
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use convoy_control::terms::Owner;
    use convoy_scheduler::Rate;
    use convoy_transport::security::{Authority, Identity, Security};

    use super::*;

    #[test]
    fn with_tls_a_user_needs_a_grant_to_speak_for_a_tenant() {
        let folder = tempfile::tempdir().unwrap();
        let host = Identity::Host("h".into());
        let expires = SystemTime::now() + Duration::from_hours(24 * 365);
        Authority::open(folder.path())
            .unwrap()
            .issue(&host, &[], expires)
            .unwrap();
        let mut config = Config::new("h", Rate(1.0));
        config.grants.push("red=user:4001".parse().unwrap());
        let terms = |tenant, priority| Terms {
            owner: Owner::new(tenant),
            priority,
            ..Terms::default()
        };
        assert_eq!(
            config.check_user(4002, &terms("red", Priority::High)),
            Ok(())
        );

        config.security = Security::tls(folder.path(), &host).unwrap();
        for (user, tenant, priority, is_allowed) in [
            (4001, "red", Priority::High, true),
            (4001, "blue", Priority::Normal, false),
            (4002, "red", Priority::Background, false),
            (4002, "default", Priority::Normal, true),
            (4002, "default", Priority::High, false),
            (0, "blue", Priority::High, true),
        ] {
            let checked = config.check_user(user, &terms(tenant, priority));
            assert_eq!(checked.is_ok(), is_allowed, "{user} as {tenant}");
        }
    }
}
