//! A coordinator on etcd: it stands by, leads when it is elected, and stands by again.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use convoy_transport::{
    address::{own_address, with_port},
    check_address,
};
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use crate::{
    Config, Error,
    api::Upstream,
    etcd::{EtcdConfig, EtcdError, EtcdThread, Fence, Member, Membership, Roster},
    leader::{Leader, Restored},
    seat::{Role, Seat},
    store::{EtcdLog, Usage, has_live_store},
};

/// How often etcd is asked who leads. Unlike a watch, a read cannot hang unnoticed.
const POLL: Duration = Duration::from_millis(100);
/// How long a coordinator that is told to stop waits for its last writes, and then for etcd to end
/// its lease.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) struct Standby {
    config: Arc<Config>,
    etcd: Arc<EtcdConfig>,
    thread: EtcdThread,
    /// All but its id.
    member: Member,
}

impl From<EtcdError> for Error {
    fn from(error: EtcdError) -> Self {
        Self::Store(error.into())
    }
}

impl Standby {
    pub(crate) fn new(config: Config, bound: SocketAddr) -> Result<Self, Error> {
        let etcd = config.etcd.clone();
        let etcd = etcd.ok_or_else(|| Error::Config("a standby needs --etcd".into()))?;
        etcd.endpoints().map_err(Error::Config)?;
        let address = match &config.advertise {
            Some(advertise) => check_address(&with_port(advertise, bound.port()))
                .map_err(|error| Error::Config(format!("--advertise: {error}")))?,
            None if bound.ip().is_unspecified() => {
                let own = own_address(bound.ip(), etcd.addresses()).map_err(|error| {
                    let cause = format!("found no route to etcd ({error}); pass --advertise");
                    std::io::Error::new(error.kind(), cause)
                })?;
                SocketAddr::new(own, bound.port()).to_string()
            }
            None => bound.to_string(),
        };
        tracing::info!(address = %bound, advertised = address, state = %etcd, "coordinator listening");
        if has_live_store(&config.state_dir) {
            let folder = config.state_dir.display();
            tracing::warn!(
                "the store in {folder} is not used with --etcd; to keep what it holds, stop the \
                 coordinators and run `convoy store move`"
            );
        }
        let settings = format!("{:?} {:?}", config.settings, config.cluster);
        let member = Member {
            id: String::new(),
            address,
            version: env!("CARGO_PKG_VERSION").into(),
            settings_digest: format!("{:016x}", XxHash3_64::oneshot(settings.as_bytes())),
        };
        Ok(Self {
            config: Arc::new(config),
            etcd: Arc::new(etcd),
            thread: EtcdThread::start()?,
            member,
        })
    }

    /// Fails only on a store that no coordinator could lead from.
    pub(crate) async fn run(self, seat: &Seat, stop: &CancellationToken) -> Result<(), Error> {
        let mut membership = None;
        let outcome = loop {
            let joined = stop.run_until_cancelled(self.rejoin(&mut membership)).await;
            let outcome = match joined {
                Some(Ok(membership)) => self.take_part(membership, seat, stop).await,
                Some(Err(error)) => Err(error),
                None => Ok(()),
            };
            match outcome {
                Ok(()) => break Ok(()),
                Err(Error::Store(error)) if error.is_lasting() => break Err(error.into()),
                Err(error) => note_trouble(seat, &error),
            }
            sleep(POLL).await;
        };
        if let Some(membership) = membership {
            // If this fails, the others wait for the lease to run out.
            let _ = timeout(FAREWELL, membership.revoke()).await;
        }
        outcome
    }

    /// Gives up the last lease first, which may still hold the lead. It connects anew even for that,
    /// since the certificates of the last connection may have been replaced.
    async fn rejoin<'a>(&self, slot: &'a mut Option<Membership>) -> Result<&'a Membership, Error> {
        let etcd = self.thread.connect(&self.etcd).map_err(Error::Config)?;
        if let Some(last) = slot {
            last.revoke_through(&etcd).await?;
        }
        *slot = None;
        let membership = Membership::join(etcd, self.member.clone(), self.etcd.lease).await?;
        let membership = slot.insert(membership);
        membership.announce().await?;
        Ok(membership)
    }

    /// Returns with an error when the membership ends, and without one when told to stop.
    async fn take_part(
        &self,
        membership: &Membership,
        seat: &Seat,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let elected = async {
            let fence = self.stand_by(membership, seat).await?;
            seat.take(Role::Loading);
            self.load(membership, fence, seat).await
        };
        let elected = tokio::select! {
            () = stop.cancelled() => return Ok(()),
            () = membership.ended() => Err(EtcdError::Deposed.into()),
            elected = elected => elected,
        };
        if let Ok((restored, fence)) = elected {
            return lead(restored, fence, membership, seat, stop).await;
        }
        membership.end();
        // A standby goes on passing calls to its leader, which may well reach etcd.
        if matches!(seat.role(), Role::Loading) {
            seat.take(Role::Waiting);
        }
        elected.map(drop)
    }

    /// Follows whoever leads, until this coordinator is elected.
    async fn stand_by(&self, membership: &Membership, seat: &Seat) -> Result<Fence, Error> {
        loop {
            if let Some(roster) = read_roster(membership, seat).await {
                self.follow(roster.leader.as_ref(), seat);
                if roster.leader.is_none()
                    && let Some(fence) = membership.campaign(&roster).await?
                {
                    return Ok(fence);
                }
            }
            sleep(POLL).await;
        }
    }

    fn follow(&self, leader: Option<&Member>, seat: &Seat) {
        // One of this address is an earlier run of this coordinator, and one of none is a command.
        let serves = |leader: &&Member| !["", &self.member.address].contains(&&*leader.address);
        match (leader.filter(serves), seat.role()) {
            (None, Role::Waiting) => {}
            (None, _) => seat.take(Role::Waiting),
            (Some(leader), Role::Following(known)) if known.is(leader) => {}
            (Some(leader), _) => {
                tracing::info!(leader = leader.address, "standing by");
                let upstream = Upstream::new(leader.clone(), &self.config.security);
                seat.take(Role::Following(upstream));
            }
        }
    }

    async fn load(
        &self,
        membership: &Membership,
        fence: Fence,
        seat: &Seat,
    ) -> Result<(Restored, Fence), Error> {
        let config = self.config.clone();
        let opened = EtcdLog::open(fence.clone(), self.etcd.clone(), config.settings.clone());
        let (opened, _) = tokio::join!(opened, read_roster(membership, seat));
        let (store, contents) = opened?;
        let running = contents.coflows.running.len();
        let restored = spawn_blocking(move || Restored::new(&config, Arc::new(store), contents));
        let restored = restored.await.map_err(std::io::Error::other)??;
        tracing::info!(term = %fence.term(), restored = running, "leading");
        Ok((restored, fence))
    }
}

/// Returns as [`Standby::take_part`] does.
async fn lead(
    restored: Restored,
    fence: Fence,
    membership: &Membership,
    seat: &Seat,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let (leader, mut driver) = restored.start(seat, Some(fence)).await?;
    seat.take(Role::Leading(leader.clone()));
    let outcome = tokio::select! {
        () = stop.cancelled() => None,
        () = membership.ended() => None,
        outcome = driver.finished() => Some(outcome),
        never = keep_roster(membership, seat) => match never {},
        never = keep_room(&leader) => match never {},
    };
    seat.take(Role::Waiting);
    driver.stop();
    let outcome = match outcome {
        Some(outcome) => outcome,
        None => timeout(FAREWELL, driver.finished()).await.unwrap_or(Ok(())),
    };
    membership.end();
    tracing::info!("no longer leading");
    if stop.is_cancelled() {
        return Ok(());
    }
    outcome.and(Err(EtcdError::Deposed.into()))
}

async fn read_roster(membership: &Membership, seat: &Seat) -> Option<Roster> {
    let roster = membership.roster().await;
    let roster = roster.inspect_err(|error| note_trouble(seat, error)).ok()?;
    if seat.clear_trouble() {
        tracing::info!("etcd answers again");
    }
    seat.rosters.set(roster.clone());
    Some(roster)
}

/// For a leader, which also finds here if its key has been taken from it.
async fn keep_roster(membership: &Membership, seat: &Seat) -> Infallible {
    loop {
        if let Some(roster) = read_roster(membership, seat).await
            && roster
                .leader
                .is_none_or(|leader| leader.id != membership.id())
        {
            membership.end();
        }
        sleep(POLL).await;
    }
}

/// Has the oldest results dropped while the store is short of room.
async fn keep_room(leader: &Leader) -> Infallible {
    loop {
        let usage = leader.store.usage();
        let shed = leader
            .state
            .commit(|state, now| Ok(state.cluster.shed_history(now)));
        let has_shed =
            usage.is_some_and(Usage::calls_for_less_history) && shed.await.unwrap_or_default();
        if !has_shed {
            sleep(POLL).await;
        }
    }
}

fn note_trouble(seat: &Seat, error: &impl ToString) {
    let cause = error.to_string();
    if seat.note_trouble(cause.clone()) {
        tracing::warn!("{cause}; trying again");
    }
}
