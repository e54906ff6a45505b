//! The flags that say what a trace's coflows declare, and what its tenants are owed.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use convoy_scheduler::Rate;
use convoy_simulator::Trace;

use super::failure;

#[derive(clap::Args)]
pub(crate) struct TermArgs {
    /// The share of coflows that declare their sizes, chosen at random
    #[arg(
        long,
        default_value_t = 1.0,
        value_name = "SHARE",
        allow_negative_numbers = true
    )]
    sized: f64,
    /// The weight of one of the trace's tenants; may be repeated [default: 1]
    #[arg(long, value_name = "TENANT=W", value_parser = for_tenant::<f64>)]
    weight: Vec<(String, f64)>,
    /// The most that one of the trace's tenants gets of each link; may be repeated
    #[arg(long, value_name = "TENANT=RATE", value_parser = for_tenant::<Rate>)]
    cap: Vec<(String, Rate)>,
    /// Give each coflow a deadline of so many times its time alone, drawn from a range such as 1-5
    #[arg(long, value_name = "LOW-HIGH", value_parser = factors)]
    deadlines: Option<RangeInclusive<f64>>,
    /// Only count deadlines as met or missed: refuse none, and plan for none
    #[arg(long)]
    no_admission: bool,
    /// The same seed gives the same draws for --sized and --deadlines
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(super) fn for_tenant<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let (tenant, value) = text
        .rsplit_once('=')
        .ok_or("write the tenant, `=` and the value")?;
    let value = value
        .trim()
        .parse()
        .map_err(|error: T::Err| error.to_string())?;
    Ok((tenant.trim().to_owned(), value))
}

pub(super) fn factors(text: &str) -> Result<RangeInclusive<f64>, &'static str> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (least.trim().parse(), most.trim().parse()) {
        (Ok(least), Ok(most)) => Ok(least..=most),
        _ => Err("write a number, or a range such as 1-5"),
    }
}

impl TermArgs {
    /// `link` is that of each host. The trace must have its racks by now.
    pub(crate) fn apply(&self, trace: &mut Trace, link: Rate) -> anyhow::Result<()> {
        trace
            .declare_sizes(self.sized, self.seed)
            .map_err(failure)?;
        for (tenant, weight) in &self.weight {
            trace
                .set_share(tenant, |share| share.weight = *weight)
                .map_err(failure)?;
        }
        for (tenant, cap) in &self.cap {
            trace
                .set_share(tenant, |share| share.cap = Some(*cap))
                .map_err(failure)?;
        }
        if let Some(factors) = &self.deadlines {
            trace
                .draw_deadlines(factors.clone(), link, self.seed)
                .map_err(failure)?;
        }
        if self.no_admission {
            trace.skip_admission();
        }
        Ok(())
    }
}
