//! Jobs and nodes.

use std::time::Duration;

use convoy_control::{Refusal, jobs::JobSpec, terms::Owner};
use convoy_placement::{Apart, Error, Grouping, Job, Node, Operator, Stream};

use crate::v1;

/// A count too large for this machine stays too large for any limit.
fn count(value: u64) -> usize {
    value.try_into().unwrap_or(usize::MAX)
}

impl From<&Job> for v1::Job {
    fn from(job: &Job) -> Self {
        let operators = job.operators.iter().map(|operator| v1::job::Operator {
            name: operator.name.clone(),
            tasks: operator.tasks as u64,
            load: operator.load,
            actual_load: operator.actual_load,
            work: operator.work,
            memory: operator.memory,
            resources: operator.resources.clone().into_iter().collect(),
            host: operator.host.clone(),
            rack: operator.rack.clone(),
            apart: operator.apart.map(|apart| apart.to_string()),
            apart_from: operator.apart_from.clone(),
        });
        let streams = job.streams.iter().map(|stream| v1::job::Stream {
            from: stream.from.clone(),
            to: stream.to.clone(),
            grouping: format!("{:?}", stream.grouping).to_lowercase(),
            rate: stream.rate,
            actual_rate: stream.actual_rate,
        });
        Self {
            name: job.name.clone(),
            operators: operators.collect(),
            streams: streams.collect(),
            tasks_per_worker: Some(job.tasks_per_worker as u64),
            command: job.command.clone().unwrap_or_default(),
            tuple_bytes: job.tuple_bytes.map(|bytes| bytes as u64),
            input: job.input.clone(),
            output: job.output.clone(),
        }
    }
}

impl TryFrom<v1::Job> for Job {
    type Error = Error;

    fn try_from(given: v1::Job) -> Result<Self, Error> {
        let operators = given
            .operators
            .into_iter()
            .map(operator)
            .collect::<Result<_, _>>()?;
        let streams = given
            .streams
            .into_iter()
            .map(stream)
            .collect::<Result<_, _>>()?;
        let mut job = Self::new(operators, streams);
        job.name = given.name;
        job.tasks_per_worker = given.tasks_per_worker.map_or(job.tasks_per_worker, count);
        job.command = Some(given.command).filter(|words| !words.is_empty());
        job.tuple_bytes = given.tuple_bytes.map(count);
        job.input = given.input;
        job.output = given.output;
        job.validate()?;
        Ok(job)
    }
}

fn operator(given: v1::job::Operator) -> Result<Operator, Error> {
    let mut operator = Operator::new(given.name, count(given.tasks), given.load);
    operator.actual_load = given.actual_load;
    operator.work = given.work;
    operator.memory = given.memory;
    operator.resources = given.resources.into_iter().collect();
    operator.host = given.host;
    operator.rack = given.rack;
    operator.apart = given.apart.map(Apart::try_from).transpose()?;
    operator.apart_from = given.apart_from;
    Ok(operator)
}

fn stream(given: v1::job::Stream) -> Result<Stream, Error> {
    let grouping = Grouping::try_from(given.grouping)?;
    let mut stream = Stream::new(given.from, given.to, grouping, given.rate);
    stream.actual_rate = given.actual_rate;
    Ok(stream)
}

impl TryFrom<v1::RunJobRequest> for JobSpec {
    type Error = Refusal;

    fn try_from(request: v1::RunJobRequest) -> Result<Self, Refusal> {
        let mut spec = Self::new(request.job.unwrap_or_default().try_into()?);
        if !request.strategy.is_empty() {
            spec.strategy = request.strategy.parse()?;
        }
        if !request.chooser.is_empty() {
            spec.chooser = request.chooser.parse()?;
        }
        if let Some(millis) = request.review_ms {
            spec.review = (millis > 0).then(|| Duration::from_millis(millis.into()));
        }
        spec.threshold = request.threshold.unwrap_or(spec.threshold);
        spec.flat_out = request.flat_out;
        spec.key = request.idempotency_key;
        spec.owner = Owner::new(&request.tenant);
        spec.check()?;
        Ok(spec)
    }
}

impl From<Node> for v1::Node {
    fn from(node: Node) -> Self {
        Self {
            name: node.name,
            capacity: node.capacity,
            slots: node.slots.map(|slots| slots as u64),
            link: node.link,
            rank: node.rank,
            erratic: node.erratic,
            memory: node.memory,
            resources: node.resources.into_iter().collect(),
            rack: node.rack,
            rack_uplink: node.rack_uplink,
            busy: Some(v1::node::Busy {
                sent: node.busy.sent,
                received: node.busy.received,
                rack_sent: node.busy.rack_sent,
                rack_received: node.busy.rack_received,
            }),
        }
    }
}

impl From<v1::Node> for Node {
    fn from(given: v1::Node) -> Self {
        let mut node = Self::new(given.name, given.capacity);
        node.slots = given.slots.map(count);
        node.link = given.link;
        node.rank = given.rank;
        node.erratic = given.erratic;
        node.memory = given.memory;
        node.resources = given.resources.into_iter().collect();
        node.rack = given.rack;
        node.rack_uplink = given.rack_uplink;
        let busy = given.busy.unwrap_or_default();
        node.busy.sent = busy.sent;
        node.busy.received = busy.received;
        node.busy.rack_sent = busy.rack_sent;
        node.busy.rack_received = busy.rack_received;
        node
    }
}
