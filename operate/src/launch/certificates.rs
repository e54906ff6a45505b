//! Makes the certificates that a cluster lacks, and renews those that are about to expire.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use convoy_transport::security::{Authority, Error, Identity};

use super::Machine;

/// A year, as `convoy certs` gives by default.
const LIFETIME: Duration = Duration::from_hours(365 * 24);

/// Leaves a good certificate in `folder` for the coordinator, the client `admin` and each machine.
pub(super) fn renew(
    folder: &Path,
    machines: &[Machine],
    progress: &impl Fn(&str),
) -> Result<(), Error> {
    let authority = Authority::open(folder)?;
    let mut identities = vec![Identity::Coordinator, Identity::admin()];
    identities.extend(machines.iter().map(Machine::identity));
    for identity in identities {
        let Err(cause) = authority.check(&identity) else {
            continue;
        };
        if identity.folder(folder).exists() {
            progress(&format!("renewing the certificate of {identity}: {cause}"));
        }
        // Browsers and Prometheus may know the server by names that were added since.
        let mut aliases = authority.aliases(&identity);
        if identity == Identity::Coordinator
            && let Some(first) = machines.first()
        {
            aliases.push("localhost".into());
            aliases.push(first.address.as_ref().unwrap_or(&first.host).clone());
        }
        aliases.sort();
        aliases.dedup();
        authority.issue(&identity, &aliases, SystemTime::now() + LIFETIME)?;
    }
    Ok(())
}
