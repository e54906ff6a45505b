//! A stream between clients on two hosts, as `convoy send` and `convoy receive` make.

use convoy_client::{Client, Coflow, StreamReader};
use tokio::io::{self, AsyncReadExt};

use super::{Incomplete, PIECE_SIZE, Transfer, Workload, write_slowly};

impl Workload<'_> {
    pub(super) async fn stream(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        let payload = self.payload(transfer);
        let source = &self.hosts[transfer.source].client;
        let destination = &self.hosts[transfer.destination].client;
        let mut sender = source.spawn(send(
            source.client.clone(),
            transfer.name.clone(),
            transfer.host_names(),
            payload.clone(),
        ));
        let client = destination.client.clone();
        let name = transfer.name.clone();
        let attach = destination.spawn(async move { client.incoming(&name).await });

        // Until both are attached, neither can know that the other has given up.
        let reader = tokio::select! {
            reader = attach => reader??,
            sent = &mut sender => {
                transfer.accept(sent??)?;
                return Err(transfer.violation("completed with no reader"));
            }
        };
        let (sent, (received, end)) = tokio::join!(sender, receive(reader));
        let sent = sent?
            .map_err(Incomplete::from)
            .and_then(|result| transfer.accept(result));

        if !payload.starts_with(&received) {
            return Err(transfer.violation("delivered wrong bytes"));
        }
        if (sent.is_ok() || end.is_ok()) && received.len() < payload.len() {
            return Err(transfer.violation("was reported as whole, but was cut short"));
        }
        sent?;
        Ok(end?)
    }
}

async fn send(
    client: Client,
    name: String,
    [from, to]: [String; 2],
    payload: Vec<u8>,
) -> Result<Coflow, convoy_client::Error> {
    let (pipe, input) = io::duplex(PIECE_SIZE);
    // The pipe breaks only when `send` has failed, and that says why.
    let (_, sent) = tokio::join!(
        write_slowly(pipe, &payload),
        client.send(&name, &from, &to, input)
    );
    sent
}

/// All that there is to read, and how the reading ended.
async fn receive(mut reader: StreamReader) -> (Vec<u8>, io::Result<()>) {
    let mut received = Vec::new();
    let end = reader.read_to_end(&mut received).await;
    (received, end.map(drop))
}
