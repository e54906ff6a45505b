//! A simulated daemon's connection to the coordinator.

use std::{rc::Rc, time::Duration};

use convoy_control::coordinator::{HostLoad, Origin};

use super::{GPU, Machine};
use crate::{
    coordinator::{FromDaemon, ToDaemon},
    election::QUICK_KEEPALIVE,
    network::Site,
    sim::ms,
};

const FIRST_ANSWER: Duration = ms(10_000);
const SILENT_LIFETIMES: u32 = 3;
const CORES: f64 = 2.0;

impl Machine {
    pub(super) async fn keep_session(self: Rc<Self>) {
        loop {
            self.session().await;
            self.session.take();
            self.has_joined.set(false);
            self.update(|state, _| state.disconnect());
            self.env.sim.pause(1..self.env.reconnection.get() + 1).await;
        }
    }

    async fn session(self: &Rc<Self>) -> Option<()> {
        let env = &self.env;
        let sites = [env.site_of(self.index), Site::Coordinator];
        env.network.dial(sites).await.then_some(())?;
        let coordinator = env.find_leader()?;
        let mandate = &coordinator.mandate;
        let term = env.elections.answer(mandate, self.term.borrow().get());
        self.term.borrow_mut().follow(Some(term)).ok()?;
        let left = self.election.replace(mandate.election);
        env.elections.check_order(left, mandate.election);
        let ((output, mut input), far_end) = env.network.connect(sites);
        let origin = if sites[0] == Site::Coordinator {
            Origin::Local
        } else {
            Origin::Remote
        };
        coordinator.accept(far_end, origin, self.highest_coflow.get());
        drop(coordinator);

        let join = self.state.borrow().join(self.hello.clone());
        output.send(FromDaemon::Join(Box::new(join)));
        self.session.replace(Some(output));
        let mut patience = FIRST_ANSWER;
        loop {
            if env.elections.has_standbys.get() {
                patience = patience.min(QUICK_KEEPALIVE);
            }
            match env.sim.within(patience, input.receive()).await?? {
                ToDaemon::Order(order) => self.take_order(order),
                ToDaemon::Schedule(schedule) => {
                    patience = schedule.lifetime * SILENT_LIFETIMES;
                    let coflows = schedule
                        .assignments
                        .iter()
                        .map(|assignment| assignment.flow.coflow());
                    let highest = coflows.fold(self.highest_coflow.get(), Ord::max);
                    self.update(|state, now| state.apply(*schedule, now)).ok()?;
                    self.highest_coflow.set(highest);
                    if !self.has_joined.get() {
                        self.joined();
                    }
                }
            }
        }
    }

    fn joined(&self) {
        self.note(format_args!("has joined"));
        self.has_joined.set(true);
        self.sessions.set(self.sessions.get() + 1);
        self.tell(FromDaemon::Load(HostLoad {
            name: self.hello.name.clone(),
            cores: CORES,
            resources: [(GPU.into(), 1.0)].into(),
            ..HostLoad::default()
        }));
        self.offer_workers();
    }

    pub(super) fn tell(&self, message: FromDaemon) {
        if let Some(session) = &*self.session.borrow() {
            session.send(message);
        }
    }
}
