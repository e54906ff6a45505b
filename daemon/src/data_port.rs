//! The data port: who has connected, and whether they may.

use std::{convert::Infallible, io, sync::Arc};

use convoy_control::{PROTOCOL, daemon::Role, data::Frame};
use convoy_transport::{
    Codec,
    security::{Connection, HANDSHAKE_TIMEOUT, Identity, Listener, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio_util::codec::Framed;

use crate::{attach::attach, copy::Clients, receive::receive, state::State};

pub(crate) async fn serve(
    state: &Arc<State>,
    clients: &Arc<Clients>,
    own_name: &str,
    mut listener: Listener,
) -> Infallible {
    let own_name: Arc<str> = own_name.into();
    loop {
        let connection = listener.next().await;
        let state = state.clone();
        let clients = clients.clone();
        let own_name = own_name.clone();
        tokio::spawn(async move {
            let peer = connection.peer().address;
            if let Err(error) = serve_one(&state, &clients, &own_name, connection).await {
                tracing::debug!(%peer, "closed a data connection: {error}");
            }
        });
    }
}

async fn serve_one(
    state: &Arc<State>,
    clients: &Clients,
    own_name: &str,
    connection: Connection,
) -> io::Result<()> {
    let identity = connection.peer().identity.clone();
    let mut frames = Framed::new(connection, Codec);
    let first = within(HANDSHAKE_TIMEOUT, async { frames.next().await.transpose() }).await?;
    let Some(first) = first else {
        return Ok(());
    };
    if let Some(reason) = refusal(&first, own_name, identity) {
        return refuse(frames, &reason).await;
    }
    match first {
        Frame::Hello { from, .. } => receive(state, &from, frames).await,
        Frame::Attach {
            flow,
            token,
            writing,
        } => {
            let role = if writing { Role::Writer } else { Role::Reader };
            attach(state, flow, token, role, frames).await
        }
        Frame::Serve { flow, token } => {
            clients.offer(state, flow, token, frames).await;
            Ok(())
        }
        _ => refuse(frames, "a connection must start with Hello or Attach").await,
    }
}

/// Tells the peer why its connection ends, and returns that as an error.
async fn refuse(mut frames: Framed<Connection, Codec>, reason: &str) -> io::Result<()> {
    let fail = Frame::Fail {
        reason: reason.to_owned(),
    };
    frames.send(fail).await?;
    Err(io::Error::other(reason))
}

/// Why a peer may not open its connection with that frame. Without TLS it has no `identity`.
fn refusal(first: &Frame, own_name: &str, identity: Option<Identity>) -> Option<String> {
    let is_client = |identity: &Identity| {
        matches!(identity, Identity::Client(_)) || identity.as_tenant().is_some()
    };
    let is_client = identity.as_ref().is_some_and(is_client);
    let is_allowed = match first {
        Frame::Hello { protocol, .. } if *protocol != u64::from(PROTOCOL) => {
            return Some(format!("it speaks protocol {PROTOCOL}, not {protocol}"));
        }
        Frame::Hello { to, .. } if to != own_name => {
            return Some("another daemon answers there".into());
        }
        Frame::Hello { from, .. } => {
            matches!(&identity, Some(Identity::Host(name)) if name == from)
        }
        // A worker attaches with its host's certificate.
        Frame::Attach { .. } => is_client || matches!(identity, Some(Identity::Host(_))),
        Frame::Serve { .. } => is_client,
        _ => true,
    };
    let refused = identity.filter(|_| !is_allowed)?;
    Some(format!("the certificate of {refused} does not allow that"))
}
