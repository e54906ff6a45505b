//! Steps a coordinator and its hosts through simulated time.

use std::{collections::BTreeMap, time::Duration};

use convoy_control::{
    Cluster, CoflowId, CoflowSpec, Config, FlowId, FlowSpec, Payload, Permit, Refusal, Report,
    Saved, Schedule, Session, Summary, Token,
};
use convoy_scheduler::{Bytes, Rate, Settings, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{disk::Disk, machine::Machine};

pub(crate) const STEP: Duration = Duration::from_millis(2);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone)]
enum Message {
    Report(Session, Report),
    Schedule(usize, u64, Box<Schedule>),
}

pub(crate) struct World {
    pub(crate) now: Timestamp,
    pub(crate) rng: ChaCha8Rng,
    pub(crate) coordinator: Option<Cluster>,
    pub(crate) disk: Disk,
    pub(crate) machines: Vec<Machine>,
    /// The chance that a message is lost, and likewise late or repeated.
    pub(crate) mishap: f64,
    /// The chance that the disk finishes a write in a step.
    pub(crate) disk_speed: f64,
    /// How far each flow has really been sent, and whether it really arrived, by token and index.
    pub(crate) truth: BTreeMap<([u8; 16], u32), (u64, bool)>,
    /// Results as clients have been told them.
    pub(crate) results: BTreeMap<CoflowId, Summary>,
    settings: Settings,
    network: Vec<(Timestamp, Message)>,
}

impl World {
    /// A cluster whose hosts have these line rates, once all have joined.
    pub(crate) fn new(seed: u64, settings: Settings, links: &[Rate]) -> Self {
        let now = Timestamp(Duration::from_secs(1000));
        let mut world = Self {
            now,
            rng: ChaCha8Rng::seed_from_u64(seed),
            coordinator: Some(Cluster::new(
                Config::default(),
                settings.clone(),
                Saved::default(),
                now,
            )),
            disk: Disk::default(),
            machines: links
                .iter()
                .enumerate()
                .map(|(index, &link)| Machine::new(index, link, 1))
                .collect(),
            mishap: 0.0,
            disk_speed: 1.0,
            truth: BTreeMap::new(),
            results: BTreeMap::new(),
            settings,
            network: Vec::new(),
        };
        world.run(ms(10));
        world
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.coordinator.as_ref().unwrap()
    }

    pub(crate) fn try_submit(
        &mut self,
        flows: &[(usize, usize, u64)],
        key: &str,
    ) -> Result<(CoflowId, Token), Refusal> {
        let flow = |&(source, destination, size): &(usize, usize, u64)| FlowSpec {
            source: source.to_string(),
            destination: destination.to_string(),
            payload: Payload::Generated(Bytes(size)),
        };
        let spec = CoflowSpec {
            flows: flows.iter().map(flow).collect(),
            key: key.into(),
            ..CoflowSpec::default()
        };
        let token = Token(self.rng.random());
        Ok((
            self.coordinator
                .as_mut()
                .unwrap()
                .submit(spec, token, self.now)?
                .coflow,
            token,
        ))
    }

    pub(crate) fn submit(&mut self, flows: &[(usize, usize, u64)]) -> CoflowId {
        self.try_submit(flows, "").unwrap().0
    }

    pub(crate) fn crash_coordinator(&mut self) {
        self.coordinator = None;
        self.network
            .retain(|(_, message)| matches!(message, Message::Schedule(..)));
        (0..self.machines.len()).for_each(|index| self.disconnect(index));
    }

    pub(crate) fn start_coordinator(&mut self) {
        self.coordinator = Some(Cluster::new(
            Config::default(),
            self.settings.clone(),
            self.disk.after_crash(),
            self.now,
        ));
    }

    /// Kills a daemon, which comes back after `pause`. Unless it is `noticed`, its connection just goes quiet.
    pub(crate) fn restart_daemon(&mut self, index: usize, pause: Duration, noticed: bool) {
        if noticed {
            self.disconnect(index);
        }
        let old = &self.machines[index].hello;
        self.machines[index] = Machine::new(index, old.link, old.incarnation + 1);
        self.machines[index].stalled = self.now + pause;
    }

    pub(crate) fn disconnect(&mut self, index: usize) {
        let machine = &mut self.machines[index];
        if let Some((session, cluster)) = machine.session.take().zip(self.coordinator.as_mut()) {
            cluster.leave(session, self.now);
        }
        machine.connection += 1;
        machine.agent.disconnect();
    }

    pub(crate) fn run(&mut self, time: Duration) {
        (0..time.as_micros() / STEP.as_micros()).for_each(|_| self.step());
    }

    pub(crate) fn step(&mut self) {
        self.now = self.now + STEP;
        self.step_coordinator();
        self.deliver();
        for index in 0..self.machines.len() {
            if self.machines[index].stalled <= self.now {
                self.move_bytes(index);
                self.step_daemon(index);
            }
        }
        self.deliver();
    }

    /// The rate at which a flow's sender is really sending.
    pub(crate) fn rate(&self, sender: usize, flow: FlowId) -> f64 {
        self.machines[sender].agent.rate(flow).0
    }

    /// What each host's uplink and downlink really carry.
    pub(crate) fn loads(&self) -> Vec<[f64; 2]> {
        let mut loads = vec![[0.0; 2]; self.machines.len()];
        for (index, machine) in self.machines.iter().enumerate() {
            for (&id, flow) in &machine.sending {
                loads[index][0] += self.rate(index, id);
                loads[flow.destination][1] += self.rate(index, id);
            }
        }
        loads
    }

    fn post(&mut self, message: Message) {
        let [lost, late, repeated] =
            [(); 3].map(|()| self.mishap > 0.0 && self.rng.random_bool(self.mishap));
        if repeated {
            self.network.push((
                self.now + ms(self.rng.random_range(0..300)),
                message.clone(),
            ));
        }
        if !lost {
            let delay = if late {
                ms(self.rng.random_range(0..300))
            } else {
                Duration::ZERO
            };
            self.network.push((self.now + delay, message));
        }
    }

    fn step_coordinator(&mut self) {
        let Some(cluster) = &mut self.coordinator else {
            return;
        };
        if self.rng.random_bool(self.disk_speed) {
            self.disk.sync();
            for result in cluster.saved(self.disk.synced) {
                assert!(
                    self.results.insert(result.id, result).is_none(),
                    "a coflow ended twice"
                );
            }
        }
        cluster.tick(self.now);
        self.disk.unsynced.extend(cluster.take_effects().records);
        for index in 0..self.machines.len() {
            let Machine {
                session: Some(session),
                connection,
                cut,
                ..
            } = self.machines[index]
            else {
                continue;
            };
            match self
                .coordinator
                .as_mut()
                .unwrap()
                .schedule(session, self.now)
            {
                Ok(Some(schedule)) if cut <= self.now => {
                    self.post(Message::Schedule(index, connection, schedule.into()))
                }
                Err(_) if cut <= self.now => self.disconnect(index),
                _ => {}
            }
        }
    }

    fn deliver(&mut self) {
        let (now, machines) = (self.now, &self.machines);
        let arrived = self.network.extract_if(.., |(due, message)| match message {
            Message::Schedule(index, ..) => *due <= now && machines[*index].stalled <= now,
            Message::Report(..) => *due <= now,
        });
        for (_, message) in arrived.collect::<Vec<_>>() {
            match message {
                Message::Report(session, report) => {
                    let cluster = self.coordinator.as_mut().unwrap();
                    if cluster.report(session, report, now).is_err() {
                        cluster.leave(session, now);
                    }
                }
                Message::Schedule(index, connection, schedule)
                    if self.machines[index].connection == connection =>
                {
                    let machine = &mut self.machines[index];
                    machine.heard = now;
                    match machine.agent.apply(*schedule, now) {
                        Ok(actions) => actions.into_iter().for_each(|action| machine.act(action)),
                        Err(_) => self.disconnect(index),
                    }
                }
                Message::Schedule(..) => {}
            }
        }
    }

    fn step_daemon(&mut self, index: usize) {
        let (now, machine) = (self.now, &mut self.machines[index]);
        let reachable = machine.cut <= now;
        if machine.session.is_none() && reachable {
            machine.session = self
                .coordinator
                .as_mut()
                .and_then(|cluster| cluster.join(machine.hello.clone(), now).ok());
            machine.heard = now;
        }
        machine.agent.take_changed();
        let report = machine
            .agent
            .due()
            .filter(|&due| due <= now)
            .and_then(|_| machine.agent.tick(now));
        let quiet = now - machine.heard > Duration::from_secs(3);
        if let Some((report, session)) = report.zip(machine.session).filter(|_| reachable) {
            self.post(Message::Report(session, report));
        }
        if quiet {
            self.disconnect(index);
        }
    }

    fn move_bytes(&mut self, index: usize) {
        let mut sending = std::mem::take(&mut self.machines[index].sending);
        sending.retain(|&id, flow| {
            let receiver = &self.machines[flow.destination];
            let (token, size) = (
                flow.assignment.token,
                flow.assignment.payload.size().unwrap().0,
            );
            let reachable =
                receiver.stalled <= self.now && *flow.assignment.address == receiver.hello.address;
            let Some(&(_, held, confirmed)) = receiver
                .receiving
                .get(&id)
                .filter(|held| reachable && held.0 == token)
            else {
                return true;
            };
            let incarnation = receiver.hello.incarnation;
            let agent = &mut self.machines[index].agent;
            if !confirmed && flow.peer.replace(incarnation) != Some(incarnation) {
                flow.offset = held;
                agent.resumed(id, Bytes(held), None);
            }
            while !confirmed
                && flow.offset < size
                && let Permit::Send(bytes) = agent.take(id, size - flow.offset, u64::MAX, self.now)
            {
                flow.offset += bytes;
            }
            let done = confirmed || flow.offset == size;
            if done {
                agent.drained(id, self.now);
            }
            if !confirmed {
                let truth = self.truth.entry((token.0, id.index())).or_default();
                *truth = (truth.0.max(flow.offset), truth.1 || done);
                let receiver = &mut self.machines[flow.destination];
                receiver.receiving.insert(id, (token, flow.offset, done));
                if done {
                    receiver.agent.received(id, Bytes(size));
                }
            }
            !done
        });
        self.machines[index].sending = sending;
    }
}
