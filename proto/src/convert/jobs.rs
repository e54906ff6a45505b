//! Jobs and nodes.

use convoy_placement::{Error, Grouping, Job, Node, Operator, Stream};

use crate::v1;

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
        }
    }
}

impl TryFrom<v1::Job> for Job {
    type Error = Error;

    fn try_from(given: v1::Job) -> Result<Self, Error> {
        let operators = given.operators.into_iter().map(|given| {
            let mut operator = Operator::new(given.name, count(given.tasks), given.load);
            (operator.actual_load, operator.work) = (given.actual_load, given.work);
            operator
        });
        let streams = given.streams.into_iter().map(|given| {
            let mut stream = Stream::new(
                given.from,
                given.to,
                Grouping::try_from(given.grouping)?,
                given.rate,
            );
            stream.actual_rate = given.actual_rate;
            Ok(stream)
        });
        let mut job = Self::new(operators.collect(), streams.collect::<Result<_, Error>>()?);
        job.name = given.name;
        job.tasks_per_worker = given.tasks_per_worker.map_or(job.tasks_per_worker, count);
        job.command = Some(given.command).filter(|words| !words.is_empty());
        job.tuple_bytes = given.tuple_bytes.map(count);
        job.validate().map(|()| job)
    }
}

impl From<Node> for v1::Node {
    fn from(
        Node {
            name,
            capacity,
            slots,
            link,
            rank,
            erratic,
            ..
        }: Node,
    ) -> Self {
        Self {
            name,
            capacity,
            slots: slots.map(|slots| slots as u64),
            link,
            rank,
            erratic,
        }
    }
}

impl From<v1::Node> for Node {
    fn from(given: v1::Node) -> Self {
        let mut node = Self::new(given.name, given.capacity);
        (node.slots, node.link) = (given.slots.map(count), given.link);
        (node.rank, node.erratic) = (given.rank, given.erratic);
        node
    }
}
