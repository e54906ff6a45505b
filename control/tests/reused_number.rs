//! A daemon under a coordinator of the first release, which can give a number out twice.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use convoy_control::{
    Assignment, CoflowId, Payload, Token,
    daemon::DaemonState,
    data::{Effect, Frame, Outbound},
    sync::Schedule,
};
use convoy_scheduler::{Bytes, Rate, Timestamp};

const NOW: Timestamp = Timestamp(Duration::from_secs(1000));
const COFLOW: CoflowId = CoflowId(7);

/// Starts a session that assigns one flow of a coflow with that token. Returns the connection that
/// the daemon dials for it, if it does.
fn assign(daemon: &mut DaemonState, token: Token) -> Option<Outbound> {
    let assignment = Assignment {
        flow: COFLOW.flow(0),
        token,
        source: "a".into(),
        destination: "b".into(),
        address: "b:1".into(),
        payload: Payload::Generated(Bytes(1)),
        fresh: true,
        unpaced: false,
    };
    let schedule = Schedule {
        number: 1,
        lifetime: Duration::from_secs(1),
        uplink: Rate::mbit(100.0),
        paced: true,
        keep: vec![(COFLOW, token)],
        assignments: vec![assignment],
        ..Schedule::default()
    };
    daemon.disconnect();
    daemon.apply(schedule, NOW).unwrap();
    let mut effects = daemon.take_effects().into_iter();
    effects.find_map(|effect| match effect {
        Effect::Dial { connection, .. } => Some(connection),
        _ => None,
    })
}

#[test]
fn a_late_confirmation_does_not_complete_a_later_flow_of_the_same_number() {
    let flow = COFLOW.flow(0);
    let mut daemon = DaemonState::new("a");
    let first = assign(&mut daemon, Token([1; 16])).unwrap();
    daemon.transmit(first, usize::MAX, &mut Vec::new(), NOW);
    daemon.receive_reply(first, Frame::Welcome, NOW);

    let token = Token([2; 16]);
    let second = assign(&mut daemon, token).unwrap_or(first);
    daemon.receive_reply(first, Frame::Done { flow }, NOW);
    let mut frames = Vec::new();
    daemon.transmit(second, usize::MAX, &mut frames, NOW);
    assert!(frames.contains(&Frame::Open { flow, token }), "{frames:?}");
}
