//! The `Backups` service.

use convoy_proto::v1::{self, backups_server::Backups};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use super::{Api, Reply};
use crate::store::FORMAT;

/// Well under the 4 MiB that gRPC clients accept by default.
const PIECE_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl Backups for Api {
    type BackupStream = BoxStream<'static, Result<v1::BackupPiece, Status>>;

    async fn backup(&self, _: Request<v1::BackupRequest>) -> Reply<Self::BackupStream> {
        let store = self.store.clone();
        let encoded = spawn_blocking(move || store.image().map(|image| image.encode())).await;
        let encoded = encoded.map_err(|error| Status::internal(error.to_string()))?;
        let encoded = encoded.map_err(|error| Status::internal(error.to_string()))?;
        // The last piece is empty, which tells a whole backup from one that was cut short.
        let starts = (0..encoded.len()).step_by(PIECE_BYTES);
        let pieces = starts.chain([encoded.len()]).map(move |start| {
            let end = encoded.len().min(start + PIECE_BYTES);
            Ok(v1::BackupPiece {
                data: encoded[start..end].to_vec(),
                format: FORMAT,
            })
        });
        Ok(Response::new(stream::iter(pieces).boxed()))
    }
}
