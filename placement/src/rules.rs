//! What a job asks for beside cores: memory, named resources, pins, and tasks that are kept apart.

mod refusal;
mod repair;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub(crate) use self::{refusal::check_possible, repair::repair};
use crate::{
    Apart, Job, Node, Operator,
    layout::Layout,
    load::{Load, to_load},
    resources::TOLERANCE,
};

/// The number of a host or rack that is not there.
const UNKNOWN: usize = usize::MAX;

/// Nodes, racks, operators and resources are known by their indices.
#[derive(Debug, Clone)]
pub(crate) struct Rules {
    operators: Vec<Rule>,
    resource_count: usize,
    /// By node, and then by resource.
    supply: Vec<Load>,
    /// By node. One that is in no rack has a number of its own.
    rack_of: Vec<usize>,
}

/// What each task of one operator asks for.
#[derive(Debug, Clone)]
struct Rule {
    demands: Vec<(usize, Load)>,
    node: Option<usize>,
    rack: Option<usize>,
    apart: Option<Apart>,
    /// The operators that it shares no node with, whichever of the two asked for that.
    shunned: Vec<usize>,
}

/// What the tasks of a layout hold, as far as rules limit it.
#[derive(Clone, Default)]
pub(crate) struct Holdings {
    /// As [`Rules::supply`].
    used: Vec<Load>,
    /// By rack and operator, the tasks of those that are kept in different racks.
    in_rack: FxHashMap<(usize, usize), i32>,
}

fn has_rules(operator: &Operator) -> bool {
    let is_pinned = operator.host.is_some() || operator.rack.is_some();
    let is_apart = operator.apart.is_some() || !operator.apart_from.is_empty();
    is_pinned || is_apart || operator.demands().next().is_some()
}

impl Rules {
    /// Nothing for a job that asks only for cores. The job must be valid.
    pub(crate) fn of(job: &Job, nodes: &[Node]) -> Option<Self> {
        if !job.operators.iter().any(has_rules) {
            return None;
        }
        let demands = job.operators.iter().flat_map(Operator::demands);
        let resources: BTreeSet<&str> = demands.map(|(name, _)| name).collect();
        let mut supply = Vec::new();
        let mut racks = FxHashMap::default();
        let mut rack_of = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let amounts = resources.iter().map(|name| node.supply(name));
            supply.extend(amounts.map(|amount| to_load(amount) + to_load(TOLERANCE)));
            rack_of.push(match &node.rack {
                Some(rack) => *racks.entry(rack).or_insert(index),
                None => index,
            });
        }

        let hosts: FxHashMap<&String, usize> =
            nodes.iter().map(|node| &node.name).zip(0..).collect();
        let number = |names: &FxHashMap<&String, usize>, name: &Option<String>| {
            Some(names.get(name.as_ref()?).copied().unwrap_or(UNKNOWN))
        };
        let demand = |(name, amount)| (resources.range::<&str, _>(..name).count(), to_load(amount));
        let operators = job.operators.iter().zip(shunned(job));
        let operators = operators.map(|(operator, shunned)| Rule {
            demands: operator.demands().map(demand).collect(),
            node: number(&hosts, &operator.host),
            rack: number(&racks, &operator.rack),
            apart: operator.apart,
            shunned,
        });
        Some(Self {
            operators: operators.collect(),
            resource_count: resources.len(),
            supply,
            rack_of,
        })
    }

    pub(crate) fn empty_holdings(&self) -> Holdings {
        Holdings {
            used: vec![0; self.supply.len()],
            in_rack: FxHashMap::default(),
        }
    }

    /// Notes that a node has `change` more tasks of the operator.
    pub(crate) fn hold(&self, holdings: &mut Holdings, operator: usize, node: usize, change: i32) {
        let rule = &self.operators[operator];
        for &(resource, amount) in &rule.demands {
            holdings.used[self.cell(node, resource)] += amount * Load::from(change);
        }
        if rule.apart == Some(Apart::Racks) {
            let key = (self.rack_of[node], operator);
            *holdings.in_rack.entry(key).or_default() += change;
        }
    }

    pub(crate) fn is_overdrawn(&self, holdings: &Holdings, node: usize) -> bool {
        let mut cells = self.cell(node, 0)..self.cell(node + 1, 0);
        cells.any(|cell| holdings.used[cell] > self.supply[cell])
    }

    /// Whether a task of the operator could run on the node if nothing else did.
    fn suits(&self, operator: usize, node: usize) -> bool {
        let rule = &self.operators[operator];
        let mut demands = rule.demands.iter();
        rule.node.is_none_or(|pinned| pinned == node)
            && rule.rack.is_none_or(|pinned| pinned == self.rack_of[node])
            && demands.all(|&(resource, amount)| amount <= self.supply[self.cell(node, resource)])
    }

    fn cell(&self, node: usize, resource: usize) -> usize {
        node * self.resource_count + resource
    }
}

fn shunned(job: &Job) -> Vec<Vec<usize>> {
    let names = job.operators.iter().map(|operator| &operator.name);
    let indices: FxHashMap<&String, usize> = names.zip(0..).collect();
    let mut shunned = vec![Vec::new(); job.operators.len()];
    for (one, other) in job.kept_apart() {
        if let (Some(&one), Some(&other)) = (indices.get(one), indices.get(other)) {
            shunned[one].push(other);
        }
    }
    shunned
}

impl Layout<'_> {
    /// Whether the rules let a task be in a bin. The task must be there already, or nowhere.
    pub(crate) fn permits(&self, task: usize, bin: usize) -> bool {
        let Some(rules) = self.rules else {
            return true;
        };
        let operator = self.graph.tasks[task].operator;
        let rule = &rules.operators[operator];
        let node = self.bins[bin].node;
        let added = i32::from(!self.is_placed(task));
        let is_supplied = |&(resource, amount): &(usize, Load)| {
            let cell = rules.cell(node, resource);
            self.holdings.used[cell] + amount * Load::from(added) <= rules.supply[cell]
        };
        let alike = match rule.apart {
            Some(Apart::Hosts) => self.count(bin, operator),
            Some(Apart::Racks) => {
                let in_rack = self.holdings.in_rack.get(&(rules.rack_of[node], operator));
                in_rack.copied().unwrap_or(0)
            }
            None => 0,
        };
        let mut shunned = rule.shunned.iter();
        rules.suits(operator, node)
            && alike + added <= 1
            && rule.demands.iter().all(is_supplied)
            && shunned.all(|&other| self.count(bin, other) == 0)
    }

    /// Whether the rules let each of these placed tasks be where it is.
    pub(crate) fn permits_all(&self, mut tasks: impl Iterator<Item = usize>) -> bool {
        self.rules.is_none() || tasks.all(|task| self.permits(task, self.bin_of[task]))
    }
}
