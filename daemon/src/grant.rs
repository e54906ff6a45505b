//! What a daemon lets tenants reach, beside their own folders.

use std::str::FromStr;

use convoy_control::terms::check_tenant_name;

use crate::{allowed::Allowed, rule};

const FORMS: &str = "write TENANT=forward:HOST:PORT, TENANT=exec or TENANT=user:USER";

/// One thing that one tenant may do on this host, as `TENANT=forward:HOST:PORT`, `TENANT=exec` or
/// `TENANT=user:USER`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub(crate) tenant: String,
    pub(crate) right: Right,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Right {
    Forward(Allowed),
    /// Its jobs' own commands are run.
    Exec,
    /// This user's programs may be shaped as the tenant's.
    User(u32),
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a grant; {FORMS}");
        let (tenant, right) = text.split_once('=').ok_or_else(malformed)?;
        let tenant = tenant.trim().to_owned();
        check_tenant_name(&tenant).map_err(|refusal| refusal.to_string())?;
        let (kind, value) = right.split_once(':').unwrap_or((right, ""));
        let right = match (&*kind.trim().to_lowercase(), value.trim()) {
            ("exec", "") => Right::Exec,
            (_, "") => return Err(malformed()),
            ("forward", target) => Right::Forward(target.parse()?),
            ("user", user) => Right::User(rule::user(user)?),
            _ => return Err(malformed()),
        };
        Ok(Self { tenant, right })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_are_read_as_people_type_them() {
        for (text, right) in [
            ("a=exec", Right::Exec),
            (" a = EXEC ", Right::Exec),
            ("a=user:root", Right::User(0)),
            (
                "a=Forward: [::1]:80-89",
                Right::Forward("[::1]:80-89".parse().unwrap()),
            ),
        ] {
            let tenant = "a".to_owned();
            assert_eq!(text.parse(), Ok(Grant { tenant, right }), "{text}");
        }
    }

    #[test]
    fn a_bad_grant_is_refused_with_its_cause() {
        for (text, cause) in [
            ("exec", "is not a grant"),
            ("a=exec:ls", "is not a grant"),
            ("a=user:", "is not a grant"),
            ("a/b=exec", "is not a tenant name"),
            ("a=forward:*:80", "is not a target"),
            ("a=user:no such user", "there is no user"),
        ] {
            let error = text.parse::<Grant>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
