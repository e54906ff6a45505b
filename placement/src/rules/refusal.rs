//! Says why a job's rules plainly cannot be kept.

use std::collections::{BTreeMap, BTreeSet};

use super::has_rules;
use crate::{
    Error, Home, Node, Operator,
    error::rounded,
    resources::{TOLERANCE, describe},
};

/// Where an operator's tasks are pinned: a host, a rack, both or neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pin<'a> {
    host: Option<&'a String>,
    rack: Option<&'a String>,
}

const ANYWHERE: Pin = Pin {
    host: None,
    rack: None,
};

impl Pin<'_> {
    /// Empty, or with a space before it.
    fn describe(self) -> String {
        match (self.host, self.rack) {
            (Some(host), Some(rack)) => format!(" on host {host:?} in rack {rack:?}"),
            (Some(host), None) => format!(" on host {host:?}"),
            (None, Some(rack)) => format!(" in rack {rack:?}"),
            (None, None) => String::new(),
        }
    }
}

/// `nodes` are those that have a free slot.
pub(crate) fn check_possible(operators: &[Operator], nodes: &[&Node]) -> Result<(), Error> {
    let mut by_pin = BTreeMap::<Pin, Vec<&Operator>>::new();
    for operator in operators.iter().filter(|operator| has_rules(operator)) {
        let pin = Pin {
            host: operator.host.as_ref(),
            rack: operator.rack.as_ref(),
        };
        by_pin.entry(pin).or_default().push(operator);
    }
    for (pin, group) in by_pin {
        let allowed = nodes.iter().copied();
        let allowed: Vec<&Node> = allowed.filter(|node| group[0].may_run_on(node)).collect();
        if allowed.is_empty() {
            return Err(Error::NoRoom(format!(
                "operator {:?} must run{}, but no such host is there with a free slot",
                group[0].name,
                pin.describe()
            )));
        }
        for operator in &group {
            check_operator(operator, pin, &allowed)?;
        }
        check_totals(&group, pin, &allowed)?;
    }
    let all: Vec<&Operator> = operators.iter().collect();
    check_totals(&all, ANYWHERE, nodes)
}

fn check_operator(operator: &Operator, pin: Pin, nodes: &[&Node]) -> Result<(), Error> {
    let name = &operator.name;
    let place = pin.describe();
    for (resource, amount) in operator.demands() {
        let supplies = nodes.iter().map(|node| node.supply(resource));
        let most = supplies.fold(0.0, f64::max);
        if amount > most + TOLERANCE {
            return Err(Error::NoRoom(format!(
                "a task of {name:?} needs {}, but the most that is free{place} is {}",
                describe(amount, resource),
                rounded(most)
            )));
        }
    }
    let takes_a_task = |node: &&&Node| {
        let mut demands = operator.demands();
        operator.load <= node.capacity + TOLERANCE
            && demands.all(|(resource, amount)| node.room_for(resource, amount) > 0)
    };
    let mut able = nodes.iter().filter(takes_a_task).peekable();
    if able.peek().is_none() {
        return Err(Error::NoRoom(format!(
            "no host{place} has the cores, memory and resources free that a task of {name:?} needs"
        )));
    }
    let Some(apart) = operator.apart else {
        return Ok(());
    };
    let homes: BTreeSet<Home> = able.map(|node| Home::of(node, apart)).collect();
    if homes.len() < operator.tasks {
        return Err(Error::NoRoom(format!(
            "the {} tasks of {name:?} need as many {apart}, but only {}{place} can take one",
            operator.tasks,
            homes.len()
        )));
    }
    Ok(())
}

fn check_totals(operators: &[&Operator], pin: Pin, nodes: &[&Node]) -> Result<(), Error> {
    let place = pin.describe();
    let lacks = |needed: String, free: f64| {
        Err(Error::NoRoom(format!(
            "the job needs {needed}{place}, but only {} are free",
            rounded(free)
        )))
    };
    let mut cores = 0.0;
    let mut needs = BTreeMap::<&str, f64>::new();
    for operator in operators {
        let tasks = operator.tasks as f64;
        cores += operator.load * tasks;
        for (resource, amount) in operator.demands() {
            *needs.entry(resource).or_default() += amount * tasks;
        }
    }
    let tolerance = TOLERANCE * nodes.len() as f64;
    let free_cores: f64 = nodes.iter().map(|node| node.capacity).sum();
    if cores > free_cores + tolerance {
        return lacks(describe(cores, "cores"), free_cores);
    }
    for (resource, needed) in needs {
        let free: f64 = nodes.iter().map(|node| node.supply(resource)).sum();
        if needed > free + tolerance {
            return lacks(describe(needed, resource), free);
        }
    }
    Ok(())
}
