//! Reading a running coordinator's store.

use convoy_control::features;
use convoy_proto::v1::{self, backups_client::BackupsClient};
use tonic::{Response, Status};

use crate::{Client, Error, error::name_lacking_feature};

impl Client {
    /// The format of a backup, and its pieces joined. One that is cut short is begun again.
    #[doc(hidden)]
    pub async fn backup(&self) -> Result<(u64, Vec<u8>), Error> {
        self.call(|channel| async {
            let call = BackupsClient::new(channel)
                .backup(v1::BackupRequest {})
                .await;
            let call = call.map_err(|status| name_lacking_feature(status, features::BACKUPS));
            let mut pieces = call?.into_inner();
            let mut joined = Vec::new();
            while let Some(piece) = pieces.message().await? {
                if piece.data.is_empty() {
                    return Ok(Response::new((piece.format, joined)));
                }
                joined.extend(piece.data);
            }
            Err(Status::unavailable("the backup was cut short"))
        })
        .await
    }
}
