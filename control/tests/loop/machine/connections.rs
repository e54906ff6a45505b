//! The tasks of a simulated daemon's data connections.

use std::{collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use convoy_control::{
    FlowId, Token,
    data::{Break, Frame, Inbound, Outbound, STALL},
};
use futures_util::future::Either;

use super::Machine;
use crate::{
    network::{Input, Output, Socket},
    sim::{Signal, race},
};

/// As the live cap on a host's paced flows allows at once.
const MOST_PACED: usize = 250_000;

/// Frames travel in the batches in which they were written.
type Frames = Vec<Frame>;

fn is_data(frame: &Frame) -> bool {
    matches!(frame, Frame::Data { .. })
}

impl Machine {
    pub(super) async fn send(
        self: Rc<Self>,
        connection: Outbound,
        peer: usize,
        address: Arc<str>,
        transmit: Rc<Signal>,
    ) {
        let cause = self
            .connect_and_send(connection, peer, &address, &transmit)
            .await;
        self.update(|state, now| state.broke(connection, &cause, now));
    }

    async fn connect_and_send(
        self: &Rc<Self>,
        connection: Outbound,
        peer: usize,
        address: &str,
        transmit: &Signal,
    ) -> Break {
        let network = &self.env.network;
        let sites = [self.env.site_of(self.index), self.env.site_of(peer)];
        if !network.dial(sites).await {
            return Break::Failed("no answer".into());
        }
        let receiver = self.env.machine(peer);
        if receiver.process.is_dead() || receiver.hello.address != address {
            return Break::Failed("refused".into());
        }
        let ((output, input), far_end) = network.connect(sites);
        receiver.process.spawn(receiver.clone().receive(far_end));
        drop(receiver);

        let carry = race(
            self.read_replies(connection, input),
            self.write_frames(connection, peer, output, transmit),
        );
        match race(carry, network.stalled(sites, STALL)).await {
            Either::Left(Either::Left(())) => Break::Failed("closed".into()),
            Either::Left(Either::Right(())) | Either::Right(()) => Break::Stalled,
        }
    }

    async fn read_replies(self: &Rc<Self>, connection: Outbound, mut input: Input<Frames>) {
        while let Some(replies) = input.receive().await {
            for reply in replies {
                self.update(|state, now| state.receive_reply(connection, reply, now));
            }
        }
    }

    /// Returns only if the connection stalls.
    async fn write_frames(
        self: &Rc<Self>,
        connection: Outbound,
        peer: usize,
        output: Output<Frames>,
        transmit: &Signal,
    ) {
        let sim = &self.env.sim;
        loop {
            output.writable().await;
            let mut frames = Vec::new();
            let transmitted =
                self.update(|state, now| state.transmit(connection, MOST_PACED, &mut frames, now));
            if self.env.network.drops_large_packets.get()
                && let Some(first_large) = frames.iter().position(is_data)
            {
                frames.truncate(first_large);
                output.send(frames);
                return sim.sleep(STALL).await;
            }
            for frame in &frames {
                if let Frame::Data { flow, bytes, .. } = frame {
                    *self.sent.borrow_mut().entry(*flow).or_default() += bytes.len() as u64;
                    if peer != self.index {
                        self.env
                            .count_traffic([self.index, peer], bytes.len() as u64);
                    }
                }
            }
            if !frames.is_empty() {
                output.send(frames);
            }
            if !transmitted.paced {
                // Only the link holds these back.
                sim.sleep(Duration::from_secs_f64(
                    transmitted.bytes as f64 / self.hello.link.0,
                ))
                .await;
            }
            sim.before(transmitted.due, transmit.wait()).await;
        }
    }

    async fn receive(self: Rc<Self>, (output, mut input): Socket<Frames, Frames>) {
        let Some(mut frames) = input.receive().await else {
            return;
        };
        let Frame::Hello { from, .. } = frames.remove(0) else {
            panic!("a connection began with no Hello");
        };
        let has_replies = Rc::new(Signal::default());
        let connection = self.update(|state, _| state.accept(&from));
        self.inbound
            .borrow_mut()
            .insert(connection, has_replies.clone());

        let read = async {
            let mut tokens = BTreeMap::new();
            loop {
                for frame in frames {
                    self.witness(&frame, &mut tokens);
                    self.take_frame(connection, frame).await;
                }
                let Some(next) = input.receive().await else {
                    return;
                };
                frames = next;
            }
        };
        let write = async {
            loop {
                output.send(self.update(|state, _| state.take_replies(connection)));
                has_replies.wait().await;
            }
        };
        let _: Either<(), ()> = race(write, read).await;
        self.update(|state, _| state.closed(connection));
        self.inbound.borrow_mut().remove(&connection);
    }

    async fn take_frame(self: &Rc<Self>, connection: Inbound, frame: Frame) {
        if let Frame::Open { flow, .. } = frame {
            while let Some(until) =
                self.update(|state, now| state.hold_until(connection, flow, now))
            {
                self.env
                    .sim
                    .before(Some(until), self.next_assignment())
                    .await;
            }
        }
        let received = self.update(|state, _| state.receive(connection, frame));
        assert_eq!(received, Ok(()), "a sender broke the protocol");
    }

    /// Notes what has really crossed the network, whatever the state machine makes of it.
    fn witness(&self, frame: &Frame, tokens: &mut BTreeMap<FlowId, Token>) {
        let mut truth = self.env.truth.borrow_mut();
        match frame {
            Frame::Open { flow, token } | Frame::Reopen { flow, token, .. } => {
                tokens.insert(*flow, *token);
            }
            Frame::Data {
                flow,
                offset,
                bytes,
            } => truth.note_data(tokens[flow], *flow, *offset, bytes.len()),
            Frame::End { flow, length } => truth.note_end(tokens[flow], *flow, self.index, *length),
            _ => {}
        }
    }
}
