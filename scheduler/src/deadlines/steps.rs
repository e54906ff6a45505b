//! A quantity that changes in steps over time.

/// A plan that ends this much past its deadline differs only by rounding.
const ROUNDING: f64 = 1e-7;

/// Zero until the first step. The last step lasts for ever.
#[derive(Debug, Clone, Default)]
pub(super) struct Steps(Vec<Step>);

#[derive(Debug, Clone, Copy)]
struct Step {
    start: f64,
    value: f64,
}

impl Steps {
    pub(super) fn from(start: f64, value: f64) -> Self {
        Self(vec![Step { start, value }])
    }

    fn begun_by(&self, time: f64) -> usize {
        self.0.partition_point(|step| step.start <= time)
    }

    pub(super) fn at(&self, time: f64) -> f64 {
        let begun = &self.0[..self.begun_by(time)];
        begun.last().map_or(0.0, |step| step.value)
    }

    pub(super) fn next_after(&self, time: f64) -> f64 {
        let next = self.0.get(self.begun_by(time));
        next.map_or(f64::INFINITY, |step| step.start)
    }

    /// Each step that is above zero, with its end.
    fn spans(&self) -> impl Iterator<Item = (Step, f64)> {
        let ends = self.0.iter().skip(1).map(|step| step.start);
        let spans = self.0.iter().copied().zip(ends.chain([f64::INFINITY]));
        spans.filter(|(step, _)| step.value > 0.0)
    }

    /// The integral from `time` on.
    pub(super) fn sum_from(&self, time: f64) -> f64 {
        self.spans()
            .map(|(step, end)| step.value * (end - step.start.max(time)).max(0.0))
            .sum()
    }

    /// `merge` must give zero for two zeros.
    pub(super) fn combine(&self, other: &Self, merge: impl Fn(f64, f64) -> f64) -> Self {
        let mut steps: Vec<Step> = Vec::with_capacity(self.0.len() + other.0.len());
        let mut sides = [self, other].map(|side| (side.0.iter().peekable(), 0.0));
        loop {
            let starts = sides
                .iter_mut()
                .filter_map(|(rest, _)| Some(rest.peek()?.start));
            let Some(start) = starts.min_by(f64::total_cmp) else {
                return Self(steps);
            };
            for (rest, value) in &mut sides {
                while let Some(step) = rest.next_if(|step| step.start <= start) {
                    *value = step.value;
                }
            }
            let [(_, one), (_, other)] = sides;
            let value = merge(one, other);
            if value != steps.last().map_or(0.0, |last| last.value) {
                steps.push(Step { start, value });
            }
        }
    }

    /// Drops to zero once the integral is 1, and says when that is. It may be never.
    pub(super) fn until_one(&self) -> (Self, f64) {
        let mut left = 1.0;
        for (step, span_end) in self.spans() {
            let end = step.start + left / step.value;
            if end <= span_end {
                let mut steps = self.0[..self.begun_by(step.start)].to_vec();
                steps.push(Step {
                    start: end,
                    value: 0.0,
                });
                return (Self(steps), end);
            }
            left -= step.value * (span_end - step.start);
        }
        (Self::default(), f64::INFINITY)
    }

    /// Of top speeds: the plan that ends soonest, if that is by `time`.
    pub(super) fn soonest_by(&self, time: f64) -> Option<Self> {
        let (plan, end) = self.until_one();
        (end <= time + ROUNDING).then_some(plan)
    }

    /// Of top speeds: the slowest plan that ends by `time`.
    pub(super) fn slowest_by(&self, time: f64) -> Option<Self> {
        let level = self.least_level_for_one(time)?;
        let (plan, _) = self
            .combine(&Self::default(), |top, _| top.min(level))
            .until_one();
        Some(plan)
    }

    /// The lowest level that it could be cut down to, and still have an integral of 1 by `time`.
    fn least_level_for_one(&self, time: f64) -> Option<f64> {
        let mut spans: Vec<(f64, f64)> = self
            .spans()
            .filter(|(step, _)| step.start < time)
            .map(|(step, end)| (step.value, end.min(time) - step.start))
            .collect();
        spans.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        let mut left = 1.0;
        let mut seconds: f64 = spans.iter().map(|(_, seconds)| seconds).sum();
        for (value, span_seconds) in spans {
            if value * seconds >= left {
                // Rounding must not leave a sliver for whatever step comes after `time`.
                return Some(left / seconds * (1.0 + f64::EPSILON.sqrt()));
            }
            left -= value * span_seconds;
            seconds -= span_seconds;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 0.1 from time 1, nothing from 3, and 0.5 from 4.
    fn uneven() -> Steps {
        let add = |one: Steps, other| one.combine(&other, |a, b| a + b);
        let first = add(Steps::from(1.0, 0.1), Steps::from(3.0, -0.1));
        add(first, Steps::from(4.0, 0.5))
    }

    #[test]
    fn a_plan_ends_when_all_is_sent() {
        let (plan, end) = uneven().until_one();
        assert!((end - 5.6).abs() < 1e-9, "{end}");
        assert_eq!(
            [0.5, 1.0, 3.5, 5.0, 6.0].map(|time| plan.at(time)),
            [0.0, 0.1, 0.0, 0.5, 0.0]
        );
        assert!((plan.sum_from(2.0) - 0.9).abs() < 1e-9);
        assert_eq!(plan.next_after(3.0), 4.0);
    }

    #[test]
    fn the_least_level_uses_all_the_time_there_is() {
        for (time, level) in [(5.5, None), (6.0, Some(0.4)), (22.0, Some(0.05))] {
            let found = uneven().least_level_for_one(time);
            let rounded = found.map(|level| (level * 1e6).round() / 1e6);
            assert_eq!(rounded, level, "by {time}");
        }
    }
}
