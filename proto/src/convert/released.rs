//! The control loop's messages as `Cluster` and `Agent` have them when they are driven alone.

use convoy_control::{Hello, Report, Schedule, sync};
use tonic::Status;

use crate::v1;

impl From<Hello> for v1::SyncRequest {
    fn from(hello: Hello) -> Self {
        sync::Join {
            hello,
            ..Default::default()
        }
        .into()
    }
}

impl From<Report> for v1::SyncRequest {
    fn from(report: Report) -> Self {
        sync::Report::from(report).into()
    }
}

impl From<v1::Report> for Report {
    fn from(report: v1::Report) -> Self {
        sync::Report::from(report).into()
    }
}

impl From<Schedule> for v1::Schedule {
    fn from(schedule: Schedule) -> Self {
        sync::Schedule::from(schedule).into()
    }
}

impl TryFrom<v1::Schedule> for Schedule {
    type Error = Status;

    fn try_from(schedule: v1::Schedule) -> Result<Self, Status> {
        sync::Schedule::try_from(schedule).map(Self::from)
    }
}
