//! `convoy health`.

use anyhow::Context;
use convoy_transport::{
    check_address,
    security::{Identity, Security},
    web,
};

use crate::{connect::Connect, exit::bad_input, output};

/// Exit 0 if a server is ready, and 1 if not: a health check for containers
///
/// A daemon is ready while it has a schedule from its coordinator. With --tls, the server's own
/// folder will do.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy health 127.0.0.1:7403 --name w1 --tls /etc/convoy/tls")]
pub(crate) struct Args {
    /// The server's --http address
    #[arg(value_name = "HOST:PORT", value_parser = check_address)]
    address: String,
    /// The daemon's name, which its certificate must have [default: the server is the coordinator]
    #[arg(long, env = "CONVOY_NAME")]
    name: Option<String>,
    /// Only check that the server answers
    #[arg(long)]
    live: bool,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let server = self.name.map_or(Identity::Coordinator, Identity::Host);
        let security = match &connect.tls {
            Some(folder) => Security::tls(folder, &server).map_err(bad_input)?,
            None => Security::default(),
        };
        let path = if self.live { web::LIVE } else { web::READY };
        convoy_operate::health::check(&self.address, path, &security, &server)
            .await
            .context(self.address)?;
        output::line("ok")
    }
}
