//! The coordinators that share an etcd: who leads, and whether another could take over.

use convoy_client::{Coordinator, Leadership};
use convoy_scheduler::Bytes;

use super::finding::{Finding, Level, names};

const CHECK: &str = "leader";
/// The history gives way at half of the limit, so past this it is running work that fills the store.
const NEARLY_FULL: f64 = 0.75;

pub(super) fn check(leadership: &Leadership) -> Vec<Finding> {
    let Leadership { leader, term, .. } = leadership;
    let standbys = names(leadership.standbys().map(|one| &*one.address));
    let detail = format!("{leader} leads, in term {term}; standing by: {standbys}");
    let mut findings = vec![match leadership.standbys().next() {
        Some(_) => Finding::new(Level::Ok, CHECK, detail),
        None => Finding::new(Level::Warning, CHECK, detail)
            .remedy("start another coordinator with the same --etcd and --etcd-prefix"),
    }];
    findings.extend(unlike_leader(leadership));

    let stored = Bytes(leadership.stored_bytes);
    let most = Bytes(leadership.most_stored_bytes);
    if stored.0 as f64 > NEARLY_FULL * most.0 as f64 {
        let detail =
            format!("the stored state takes {stored}, and new work is refused past {most}");
        let remedy = "raise etcd's --quota-backend-bytes, and then each coordinator's --etcd-quota";
        findings.push(Finding::new(Level::Warning, "store", detail).remedy(remedy));
    }
    findings
}

fn unlike_leader(leadership: &Leadership) -> Option<Finding> {
    let mut all = leadership.coordinators.iter();
    let leader = all.find(|one| one.address == leadership.leader)?;
    let differs = |one: &&Coordinator| {
        one.version != leader.version || one.settings_digest != leader.settings_digest
    };
    let others = leadership.standbys().filter(differs);
    let others: Vec<&str> = others.map(|one| &*one.address).collect();
    if others.is_empty() {
        return None;
    }
    let detail = format!(
        "{}: another release or other flags than the leader's, so a failover would change the \
         scheduling",
        names(others)
    );
    let remedy = "start every coordinator with the same release and settings";
    Some(Finding::new(Level::Warning, CHECK, detail).remedy(remedy))
}
