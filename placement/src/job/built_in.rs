//! The built-in jobs: the three shapes that T3's authors measured, and a word count.

use crate::{Grouping, Job, Operator, Stream};

/// Cores for each task.
const LOAD: f64 = 0.02;
/// MB/s that a job's sources emit together.
const INPUT_RATE: f64 = 0.6;
/// The tasks of each of the five operators in T3's shapes.
const TASKS: usize = 4;

impl Job {
    /// The names that [`Self::built_in`] knows.
    pub const BUILT_IN: &[&str] = &["linear", "diamond", "star", "wordcount"];

    /// A job of 20 light tasks, which fits on one core.
    pub fn built_in(name: &str) -> Option<Self> {
        let mut job = match name {
            "linear" => linear(),
            "diamond" => diamond(),
            "star" => star(),
            "wordcount" => wordcount(),
            _ => return None,
        };
        job.name = name.into();
        Some(job)
    }
}

fn linear() -> Job {
    let operators = equal_operators(["spout", "bolt1", "bolt2", "bolt3", "sink"]);
    let streams = vec![
        shuffle("spout", "bolt1", 1.0),
        shuffle("bolt1", "bolt2", 1.0),
        shuffle("bolt2", "bolt3", 1.0),
        shuffle("bolt3", "sink", 1.0),
    ];
    Job::new(operators, streams)
}

fn diamond() -> Job {
    const THIRD: f64 = 1.0 / 3.0;
    let operators = equal_operators(["spout", "mid1", "mid2", "mid3", "sink"]);
    let streams = vec![
        shuffle("spout", "mid1", THIRD),
        shuffle("spout", "mid2", THIRD),
        shuffle("spout", "mid3", THIRD),
        shuffle("mid1", "sink", THIRD),
        shuffle("mid2", "sink", THIRD),
        shuffle("mid3", "sink", THIRD),
    ];
    Job::new(operators, streams)
}

fn star() -> Job {
    let operators = equal_operators(["spout1", "spout2", "hub", "sink1", "sink2"]);
    let streams = vec![
        shuffle("spout1", "hub", 0.5),
        shuffle("spout2", "hub", 0.5),
        shuffle("hub", "sink1", 0.5),
        shuffle("hub", "sink2", 0.5),
    ];
    Job::new(operators, streams)
}

fn wordcount() -> Job {
    let operators = vec![
        Operator::new("read", 4, LOAD),
        Operator::new("split", 6, LOAD),
        Operator::new("count", 8, LOAD),
        Operator::new("report", 2, LOAD),
    ];
    // Splitting lines into words triples the bytes, and counting leaves a tenth of them.
    let streams = vec![
        shuffle("read", "split", 1.0),
        shuffle("split", "count", 3.0),
        shuffle("count", "report", 0.3),
    ];
    Job::new(operators, streams)
}

fn equal_operators(names: [&str; 5]) -> Vec<Operator> {
    names.map(|name| Operator::new(name, TASKS, LOAD)).into()
}

/// A stream that carries a multiple of the job's input.
fn shuffle(from: &str, to: &str, multiple: f64) -> Stream {
    Stream::new(from, to, Grouping::Shuffle, INPUT_RATE * multiple)
}
