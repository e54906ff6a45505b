//! The built-in jobs: the three shapes that T3's authors measured, and a word count.

use crate::{Grouping, Job, Operator, Stream};

/// Cores for each task.
const LOAD: f64 = 0.02;
/// MB/s that a topology's sources emit together.
const INPUT: f64 = 0.6;

impl Job {
    /// The names that [`Self::built_in`] knows.
    pub const BUILT_IN: &[&str] = &["linear", "diamond", "star", "wordcount"];

    /// A job of 20 light tasks, which fits on one core.
    pub fn built_in(name: &str) -> Option<Self> {
        type Shape = (
            &'static [(&'static str, usize)],
            &'static [(usize, usize, f64)],
        );
        const THIRD: f64 = 1.0 / 3.0;
        let (operators, streams): Shape = match name {
            "linear" => (
                &[
                    ("spout", 4),
                    ("bolt1", 4),
                    ("bolt2", 4),
                    ("bolt3", 4),
                    ("sink", 4),
                ],
                &[(0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0), (3, 4, 1.0)],
            ),
            "diamond" => (
                &[
                    ("spout", 4),
                    ("mid1", 4),
                    ("mid2", 4),
                    ("mid3", 4),
                    ("sink", 4),
                ],
                &[
                    (0, 1, THIRD),
                    (0, 2, THIRD),
                    (0, 3, THIRD),
                    (1, 4, THIRD),
                    (2, 4, THIRD),
                    (3, 4, THIRD),
                ],
            ),
            "star" => (
                &[
                    ("spout1", 4),
                    ("spout2", 4),
                    ("hub", 4),
                    ("sink1", 4),
                    ("sink2", 4),
                ],
                &[(0, 2, 0.5), (1, 2, 0.5), (2, 3, 0.5), (2, 4, 0.5)],
            ),
            // Splitting lines into words triples the bytes, and counting leaves a tenth of them.
            "wordcount" => (
                &[("read", 4), ("split", 6), ("count", 8), ("report", 2)],
                &[(0, 1, 1.0), (1, 2, 3.0), (2, 3, 0.3)],
            ),
            _ => return None,
        };
        let streams = streams.iter().map(|&(from, to, share)| {
            Stream::new(
                operators[from].0,
                operators[to].0,
                Grouping::Shuffle,
                INPUT * share,
            )
        });
        let tasks = operators
            .iter()
            .map(|&(name, tasks)| Operator::new(name, tasks, LOAD));
        Some(Self {
            name: name.into(),
            ..Self::new(tasks.collect(), streams.collect())
        })
    }
}
