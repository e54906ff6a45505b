//! The flags that put a trace's hosts in racks.

use convoy_simulator::Trace;

use super::failure;

#[derive(clap::Args)]
pub(crate) struct RackArgs {
    /// Split the trace's hosts into this many racks of neighbours
    #[arg(long, value_name = "N", requires = "oversubscription")]
    racks: Option<usize>,
    /// Give each rack an uplink of its hosts' links together, divided by this
    #[arg(long, value_name = "X", requires = "racks")]
    oversubscription: Option<f64>,
}

impl RackArgs {
    pub(crate) fn apply(&self, trace: &mut Trace) -> anyhow::Result<()> {
        let Some((count, oversubscription)) = self.racks.zip(self.oversubscription) else {
            return Ok(());
        };
        trace
            .split_into_racks(count, oversubscription)
            .map_err(failure)
    }
}
