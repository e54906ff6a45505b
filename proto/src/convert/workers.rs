//! Orders for workers, and news of them.

use convoy_control::jobs::{Order, WorkerHello, WorkerOrder, WorkerUpdate};

use crate::v1::{self, worker_order::Step};

impl From<v1::WorkerNews> for WorkerHello {
    fn from(first: v1::WorkerNews) -> Self {
        Self {
            host: first.host,
            allow_exec: first.allow_exec,
            exec_tenants: first.exec_tenants,
            counts_words: first.counts_words,
            held: first.workers.iter().map(|worker| worker.id).collect(),
        }
    }
}

impl From<v1::WorkerUpdate> for WorkerUpdate {
    fn from(update: v1::WorkerUpdate) -> Self {
        let if_set = |text: String| (!text.is_empty()).then_some(text);
        Self {
            worker: update.id,
            pid: update.pid,
            output: update.output,
            output_end: update.output_end,
            report: if_set(update.report),
            exit: if_set(update.exit),
            exit_code: update.exit_code,
        }
    }
}

impl From<WorkerOrder> for v1::WorkerOrder {
    fn from(WorkerOrder { worker, order }: WorkerOrder) -> Self {
        let with_step = |step: Step| Self {
            id: worker,
            step: step.into(),
            ..Self::default()
        };
        match order {
            Order::Start {
                launch,
                output_limit,
            } => Self {
                plan: serde_json::json!(launch).to_string(),
                output_limit: output_limit as u32,
                ..with_step(Step::Start)
            },
            Order::StopSources => with_step(Step::Drain),
            Order::Stop => with_step(Step::Stop),
            Order::Forget => with_step(Step::Forget),
        }
    }
}
