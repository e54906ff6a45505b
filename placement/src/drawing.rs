//! A picture of a placement: a card for each node in use, a row for each worker, a chip for each task.

use std::collections::BTreeMap;

use crate::{
    Assignment, Error, NodeUse, Problem,
    error::rounded,
    svg::{FAINT, PALETTE, Point, Svg},
};

const GAP: f64 = 12.0;
const CHIP: Point = (92.0, 20.0);
const CHIPS_IN_A_ROW: usize = 3;
const CARD_WIDTH: f64 = CHIP.0 * CHIPS_IN_A_ROW as f64 + 2.0 * GAP + 24.0;
const CARD_HEAD: f64 = 84.0;

/// The tasks of each of a node's workers.
type Workers = BTreeMap<usize, Vec<usize>>;

impl Problem {
    /// Draws an assignment as an SVG document.
    pub fn draw(&self, assignment: &Assignment, title: &str) -> Result<String, Error> {
        let evaluation = self.evaluate(assignment)?;
        let mut workers = BTreeMap::<&str, Workers>::new();
        for (task, seat) in self.seats(assignment)?.into_iter().enumerate() {
            workers
                .entry(&seat.node)
                .or_default()
                .entry(seat.worker)
                .or_default()
                .push(task);
        }
        let cards: Vec<_> = evaluation
            .nodes
            .iter()
            .filter_map(|node| Some((node, workers.get(node.name.as_str())?)))
            .collect();
        let most_traffic = cards
            .iter()
            .map(|(node, _)| node.sent.max(node.received))
            .fold(0.0, f64::max);
        let columns = cards.len().isqrt().max(3);
        let mut svg = Svg::default();
        svg.text((GAP, 26.0), 17, shorten(title, 80));
        let (cut, total, used, all) = (
            evaluation.cut,
            evaluation.total_rate,
            cards.len(),
            self.nodes.len(),
        );
        svg.text(
            (GAP, 46.0),
            13,
            format_args!("{cut:.1} of {total:.1} MB/s cross the network, on {used} of {all} nodes"),
        );
        let mut top = 60.0;
        for row in cards.chunks(columns) {
            let heights = row
                .iter()
                .map(|(_, workers)| workers.values().map(|tasks| worker_height(tasks)).sum());
            let height = CARD_HEAD + heights.fold(0.0, f64::max) + GAP / 2.0;
            for (column, (node, workers)) in row.iter().enumerate() {
                let left = GAP + column as f64 * (CARD_WIDTH + GAP);
                svg.rect(
                    (left, top),
                    (CARD_WIDTH, height),
                    "#f7f8f9",
                    FAINT,
                    &node.name,
                );
                draw_meters(&mut svg, (left + GAP, top), node, most_traffic);
                self.draw_workers(&mut svg, (left + GAP, top + CARD_HEAD), workers);
            }
            top += height + GAP;
        }
        Ok(svg.finish((GAP + columns as f64 * (CARD_WIDTH + GAP), top)))
    }

    fn draw_workers(&self, svg: &mut Svg, (left, mut top): Point, workers: &Workers) {
        for (worker, tasks) in workers {
            svg.rect(
                (left - 4.0, top),
                (CARD_WIDTH - 2.0 * GAP + 8.0, worker_height(tasks) - 4.0),
                "white",
                FAINT,
                "",
            );
            svg.text((left, top + 16.0), 10, format_args!("w{worker}"));
            for (index, &task) in tasks.iter().enumerate() {
                let x = left + 26.0 + (index % CHIPS_IN_A_ROW) as f64 * CHIP.0;
                let y = top + 4.0 + (index / CHIPS_IN_A_ROW) as f64 * CHIP.1;
                let (name, colour) = (
                    &self.task_names[task],
                    PALETTE[self.graph.tasks[task].operator % PALETTE.len()],
                );
                svg.rect(
                    (x, y),
                    (CHIP.0 - 4.0, CHIP.1 - 3.0),
                    &format!("{colour}55"),
                    colour,
                    name,
                );
                svg.text((x + 4.0, y + 12.0), 10, shorten(name, 14));
            }
            top += worker_height(tasks);
        }
    }
}

fn worker_height(tasks: &[usize]) -> f64 {
    tasks.len().div_ceil(CHIPS_IN_A_ROW) as f64 * CHIP.1 + 9.0
}

/// Load is drawn against the node's capacity, and traffic against the busiest node's.
fn draw_meters(svg: &mut Svg, (left, top): Point, node: &NodeUse, most_traffic: f64) {
    const BAR: f64 = 150.0;
    svg.text((left, top + 21.0), 14, shorten(&node.name, 34));
    let meters = [
        (
            format!("load {} of {}", rounded(node.load), rounded(node.capacity)),
            node.load,
            node.capacity,
        ),
        (
            format!("sends {:.1} MB/s", node.sent),
            node.sent,
            most_traffic,
        ),
        (
            format!("receives {:.1} MB/s", node.received),
            node.received,
            most_traffic,
        ),
    ];
    for (row, (label, value, full)) in meters.into_iter().enumerate() {
        let corner = (left + 150.0, top + 31.0 + 16.0 * row as f64);
        let share = if full > 0.0 {
            (value / full).min(1.0)
        } else {
            0.0
        };
        svg.text((left, corner.1 + 9.0), 11, label);
        svg.rect(corner, (BAR, 9.0), "white", FAINT, "");
        svg.rect(corner, (BAR * share, 9.0), "#5f6b76", "none", "");
    }
}

/// Drops the middle of a long name, since its end tells tasks apart.
fn shorten(text: &str, most: usize) -> String {
    let letters: Vec<char> = text.chars().filter(|letter| !letter.is_control()).collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    letters[..most - 6]
        .iter()
        .chain(&['…'])
        .chain(&letters[letters.len() - 5..])
        .collect()
}
