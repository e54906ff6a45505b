//! Attaching to streams. A client attaches to the daemon at its end of the stream, so it should run
//! on that host: the hop to the daemon is not scheduled.

mod loan;
mod reader;
mod writer;

use std::{
    io,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use convoy_control::{CoflowId, FlowId, Token, daemon::Role, data::Frame, lost_message};
use convoy_proto::{convert, v1};
use convoy_transport::{
    ClientCodec, Codec, ToClient,
    security::{Connection, Identity, Security, within},
};
use futures_util::{SinkExt, StreamExt};
use tokio_util::codec::Framed;

pub(crate) use self::loan::Lend;
pub use self::{reader::StreamReader, writer::StreamWriter};
use crate::{Client, Error, FailureCode, FlowState, Status, coflows::rpc};

const ATTACH_TIMEOUT: Duration = Duration::from_secs(10);
const REATTACH_PAUSE: Duration = Duration::from_millis(100);

/// A flow that is a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub coflow: u64,
    /// Its index in the coflow.
    pub flow: u32,
}

/// Which side of a copy to or from a stream failed.
pub(crate) enum Broken {
    Local(io::Error),
    Stream(io::Error),
}

impl From<Broken> for io::Error {
    fn from((Broken::Local(error) | Broken::Stream(error)): Broken) -> Self {
        error
    }
}

/// A connection to the daemon at one end of a stream.
struct Attachment {
    frames: Framed<Connection, ClientCodec>,
    flow: FlowId,
    /// The offset of the next byte.
    offset: u64,
    token: Token,
    /// The daemon is on this machine, and has not yet been offered a descriptor.
    may_lend: bool,
}

impl Attachment {
    async fn open(
        security: &Security,
        host: &str,
        address: &str,
        stream: StreamId,
        token: [u8; 16],
        role: Role,
    ) -> io::Result<Self> {
        let connection = dial(security, host, address).await?;
        let flow = CoflowId(stream.coflow).flow(stream.flow);
        let mut attachment = Self {
            frames: Framed::new(connection, ClientCodec),
            flow,
            offset: 0,
            token: Token(token),
            may_lend: false,
        };
        let request = Frame::Attach {
            flow,
            token: Token(token),
            writing: role == Role::Writer,
        };
        attachment.frames.send(request).await?;
        let answer = std::future::poll_fn(|cx| attachment.poll_frame(cx));
        match within(ATTACH_TIMEOUT, answer).await? {
            Frame::Welcome => Ok(attachment),
            Frame::WelcomeLocal => Ok(Self {
                may_lend: true,
                ..attachment
            }),
            _ => Err(unexpected()),
        }
    }

    async fn next_frame(&mut self) -> Result<Frame, Broken> {
        let frame = std::future::poll_fn(|cx| self.poll_frame(cx));
        frame.await.map_err(Broken::Stream)
    }

    /// The next frame. The daemon's word that the stream has failed is an error.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Frame>> {
        Poll::Ready(match ready!(self.frames.poll_next_unpin(cx)).transpose()? {
            Some(ToClient::Frame(frame)) => Ok(frame),
            Some(ToClient::Failure(failure)) => Err(io::Error::other(failure)),
            None => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the daemon went away before the stream's end",
            )),
        })
    }
}

/// The host at a client's end of a flow, and its address.
fn daemon_for(role: Role, place: &v1::StreamLocation) -> (&str, &str) {
    match role {
        Role::Writer => (&place.source, &place.source_address),
        Role::Reader => (&place.destination, &place.destination_address),
    }
}

async fn dial(security: &Security, host: &str, address: &str) -> io::Result<Connection> {
    let daemon = Identity::Host(host.into());
    let dialled = security.dial(address, &daemon, ATTACH_TIMEOUT, |_| Ok(()));
    dialled.await.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot reach host {host:?} at {address}: {error}"),
        )
    })
}

fn unexpected() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the daemon sent a frame out of turn",
    )
}

impl Client {
    /// Attaches to write a stream.
    pub async fn writer(&self, stream: StreamId) -> Result<StreamWriter, Error> {
        let daemon = self.attach(stream, Role::Writer).await?;
        Ok(StreamWriter::new(daemon)?)
    }

    /// Attaches to read a stream.
    pub async fn reader(&self, stream: StreamId) -> Result<StreamReader, Error> {
        let daemon = self.attach(stream, Role::Reader).await?;
        Ok(StreamReader::new(daemon))
    }

    /// For `convoy cp`: offers to read or write local files for the daemon at one end of a flow.
    #[doc(hidden)]
    pub async fn offer_files(
        &self,
        through: StreamId,
        role: Role,
    ) -> Result<Framed<Connection, Codec>, Error> {
        let (place, token) = self.locate(through).await?;
        let (host, address) = daemon_for(role, &place);
        let mut frames = Framed::new(dial(&self.security, host, address).await?, Codec);
        let flow = CoflowId(through.coflow).flow(through.flow);
        frames.send(Frame::Serve { flow, token }).await?;
        Ok(frames)
    }

    /// A daemon that has lost touch with the coordinator may not have heard of the stream yet, so
    /// it is asked again for as long as the coordinator says that the stream is running.
    async fn attach(&self, stream: StreamId, role: Role) -> Result<Attachment, Error> {
        let began = Instant::now();
        loop {
            let (place, Token(token)) = self.locate(stream).await?;
            let (host, address) = daemon_for(role, &place);
            let opened = Attachment::open(&self.security, host, address, stream, token, role);
            let error = match opened.await {
                Ok(attachment) => return Ok(attachment),
                Err(error) => Error::from(error),
            };
            let is_early = error.code() == Some(FailureCode::StreamOver)
                && began.elapsed() < self.patience
                && self.is_running(stream).await?;
            if !is_early {
                return Err(error);
            }
            tokio::time::sleep(REATTACH_PAUSE).await;
        }
    }

    async fn is_running(&self, stream: StreamId) -> Result<bool, Error> {
        let request = v1::ListFlowsRequest {
            id: stream.coflow,
            first: stream.flow,
            submitted_ns: self.coflows.time_of(stream.coflow),
        };
        let page = rpc!(self, list_flows, request)?;
        let flow = page.flows.into_iter().next().map(FlowState::read);
        Ok(flow.is_some_and(|flow| flow.status == Status::Running))
    }

    async fn locate(&self, stream: StreamId) -> Result<(v1::StreamLocation, Token), Error> {
        let StreamId { coflow: id, flow } = stream;
        let submitted_ns = self.coflows.time_of(id);
        let place = rpc!(self, locate_stream, v1::LocateStreamRequest { id, flow })?;
        let both_are_known = submitted_ns != 0 && place.submitted_ns != 0;
        if both_are_known && submitted_ns != place.submitted_ns {
            return Err(Error::Refused(lost_message(format_args!("coflow {id}"))));
        }
        let token = convert::token(&place.token);
        let token = token.map_err(|status| Error::Refused(status.message().into()))?;
        Ok((place, token))
    }
}
