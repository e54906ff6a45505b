//! A job's streams, spelt out as pairs of tasks.

use crate::{Error, Grouping, Job, job::StreamEnds};

const DEFAULT_TUPLE_BYTES: usize = 1000;

/// Two tasks that a stream joins, by their indices in the job.
pub(super) struct TaskPair {
    pub(super) from: usize,
    pub(super) to: usize,
    /// Tuples a second that it carries.
    pub(super) rate: f64,
    /// Tuples a second that its sender emits on the whole stream.
    pub(super) sender_rate: f64,
    /// See [`Lane::phase`](super::Lane::phase).
    pub(super) phase: f64,
    /// Its stream closes a cycle.
    pub(super) feedback: bool,
}

pub(super) fn tuple_bytes(job: &Job) -> usize {
    job.tuple_bytes.unwrap_or(DEFAULT_TUPLE_BYTES)
}

pub(super) fn task_pairs(job: &Job) -> Result<Vec<TaskPair>, Error> {
    let stream_ends = job.stream_ends()?;
    let is_feedback = back_edges(job.operators.len(), &stream_ends);
    let first_tasks = first_tasks(job);
    let mut pairs = Vec::new();
    for (index, stream) in job.streams.iter().enumerate() {
        let StreamEnds { from, to } = stream_ends[index];
        let senders = job.operators[from].tasks;
        let bytes_per_second = stream.actual_rate.unwrap_or(stream.rate) * 1e6;
        let sender_rate = bytes_per_second / (tuple_bytes(job) * senders) as f64;
        for sender in 0..senders {
            let receivers = stream.grouping.receivers(sender, job.operators[to].tasks);
            // Only a shuffle divides a sender's tuples. Otherwise each receiver gets them all.
            let parts = match stream.grouping {
                Grouping::Shuffle => receivers.len(),
                _ => 1,
            };
            pairs.extend(receivers.map(|receiver| TaskPair {
                from: first_tasks[from] + sender,
                to: first_tasks[to] + receiver,
                rate: sender_rate / parts as f64,
                sender_rate,
                phase: ((receiver + sender) % parts) as f64 / parts as f64,
                feedback: is_feedback[index],
            }));
        }
    }
    Ok(pairs)
}

/// The index of each operator's first task.
fn first_tasks(job: &Job) -> Vec<usize> {
    let mut firsts = Vec::new();
    let mut next = 0;
    for operator in &job.operators {
        firsts.push(next);
        next += operator.tasks;
    }
    firsts
}

/// Which streams a depth-first search from the sources finds to close a cycle. The rest form none.
fn back_edges(operator_count: usize, streams: &[StreamEnds]) -> Vec<bool> {
    // By operator, the streams from it that the search has yet to follow.
    let mut unfollowed = vec![Vec::new(); operator_count];
    let mut has_input = vec![false; operator_count];
    for (stream, ends) in streams.iter().enumerate() {
        unfollowed[ends.from].push(stream);
        has_input[ends.to] = true;
    }
    let mut sources_first: Vec<usize> = (0..operator_count).collect();
    sources_first.sort_by_key(|&operator| has_input[operator]);

    let mut is_back_edge = vec![false; streams.len()];
    let mut is_on_path = vec![false; operator_count];
    for root in sources_first {
        let mut path = vec![root];
        while let Some(&operator) = path.last() {
            is_on_path[operator] = true;
            match unfollowed[operator].pop() {
                Some(stream) if is_on_path[streams[stream].to] => is_back_edge[stream] = true,
                Some(stream) => path.push(streams[stream].to),
                None => {
                    is_on_path[operator] = false;
                    path.pop();
                }
            }
        }
    }
    is_back_edge
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_edges_that_close_a_cycle_are_feedback() {
        // The source is 3. 0 and 1 form a cycle, 2 feeds itself, and 3 to 2 is a shortcut.
        let edges = [(1, 0), (0, 1), (1, 2), (2, 2), (3, 0), (3, 2)];
        let edges = edges.map(|(from, to)| StreamEnds { from, to });
        assert_eq!(
            back_edges(4, &edges),
            [true, false, false, true, false, false]
        );
    }
}
