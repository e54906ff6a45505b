//! A picture of a placement: a card for each node in use, a box for each worker, and a chip for
//! each task.

use std::collections::BTreeMap;

use crate::{
    Assignment, Error, NodeUse, Problem,
    error::rounded,
    svg::{BODY_FONT, FAINT, LABEL_FONT, PALETTE, Rect, Svg, TITLE_FONT},
};

/// Between cards, and inside a card's edge.
const GAP: f64 = 12.0;
/// Room for the picture's title and summary.
const HEADING_HEIGHT: f64 = 60.0;
const MIN_COLUMNS: usize = 3;

/// The space that a chip takes, with the gap after it.
const CHIP_WIDTH: f64 = 92.0;
const CHIP_HEIGHT: f64 = 20.0;
const CHIPS_IN_A_ROW: usize = 3;
const CHIP_FONT: u8 = 10;
/// Appended to a colour, it makes that a third opaque.
const TINT: &str = "55";

/// Room for a worker's number, before its chips.
const WORKER_LABEL_WIDTH: f64 = 24.0;
const WORKER_PADDING: f64 = 4.0;

const CARD_WIDTH: f64 = CHIP_WIDTH * CHIPS_IN_A_ROW as f64 + 2.0 * GAP + WORKER_LABEL_WIDTH;
/// Room for a node's name and meters.
const CARD_HEAD_HEIGHT: f64 = 84.0;
const CARD_FILL: &str = "#f7f8f9";
const CARD_FONT: u8 = 14;

/// Of a meter's label, and of its bar.
const METER_WIDTH: f64 = 150.0;
const METER_HEIGHT: f64 = 9.0;
const METER_SPACING: f64 = 16.0;
const METER_FILL: &str = "#5f6b76";

// The characters that fit.
const TITLE_CHARS: usize = 80;
const NODE_CHARS: usize = 34;
const TASK_CHARS: usize = 14;

/// A node in use.
struct Card<'a> {
    node: &'a NodeUse,
    /// By each worker's number, its tasks.
    workers: BTreeMap<usize, Vec<Chip<'a>>>,
}

/// A task, coloured by its operator.
struct Chip<'a> {
    name: &'a str,
    colour: &'static str,
}

impl Problem {
    /// Draws an assignment as an SVG document.
    pub fn draw(&self, assignment: &Assignment, title: &str) -> Result<String, Error> {
        let evaluation = self.evaluate(assignment)?;
        let cards = self.cards(assignment, &evaluation.nodes)?;
        let most_traffic = cards
            .iter()
            .map(|card| card.node.sent.max(card.node.received))
            .fold(0.0, f64::max);
        let summary = format!(
            "{:.1} of {:.1} MB/s cross the network, on {} of {} nodes",
            evaluation.cut,
            evaluation.total_rate,
            cards.len(),
            self.nodes.len()
        );

        let mut svg = Svg::default();
        svg.text(GAP, 26.0, TITLE_FONT, shorten(title, TITLE_CHARS));
        svg.text(GAP, 46.0, BODY_FONT, summary);
        let columns = cards.len().isqrt().max(MIN_COLUMNS);
        let column_left = |column: usize| GAP + column as f64 * (CARD_WIDTH + GAP);
        let mut top = HEADING_HEIGHT;
        for row in cards.chunks(columns) {
            let height = row.iter().map(Card::height).fold(0.0, f64::max);
            for (column, card) in row.iter().enumerate() {
                card.draw(&mut svg, column_left(column), top, height, most_traffic);
            }
            top += height + GAP;
        }
        Ok(svg.finish(column_left(columns), top))
    }

    /// A card for each of `nodes` that has tasks.
    fn cards<'a>(
        &'a self,
        assignment: &Assignment,
        nodes: &'a [NodeUse],
    ) -> Result<Vec<Card<'a>>, Error> {
        let mut by_node = BTreeMap::<&str, BTreeMap<usize, Vec<Chip>>>::new();
        for (task, seat) in self.seats(assignment)?.into_iter().enumerate() {
            let workers = by_node.entry(&seat.node).or_default();
            workers.entry(seat.worker).or_default().push(Chip {
                name: &self.task_names[task],
                colour: PALETTE[self.graph.tasks[task].operator % PALETTE.len()],
            });
        }
        let mut cards = Vec::new();
        for node in nodes {
            if let Some(workers) = by_node.remove(node.name.as_str()) {
                cards.push(Card { node, workers });
            }
        }
        Ok(cards)
    }
}

impl Card<'_> {
    fn height(&self) -> f64 {
        let workers = self.workers.values().map(|chips| worker_height(chips));
        CARD_HEAD_HEIGHT + workers.sum::<f64>() + GAP / 2.0
    }

    fn draw(&self, svg: &mut Svg, left: f64, top: f64, height: f64, most_traffic: f64) {
        let name = &self.node.name;
        let card = Rect::new(left, top, CARD_WIDTH, height);
        svg.rect(card.fill(CARD_FILL).outline(FAINT).tooltip(name));

        let left = left + GAP;
        svg.text(left, top + 21.0, CARD_FONT, shorten(name, NODE_CHARS));
        for (row, meter) in self.meters(most_traffic).iter().enumerate() {
            meter.draw(svg, left, top + 31.0 + METER_SPACING * row as f64);
        }
        let mut top = top + CARD_HEAD_HEIGHT;
        for (&worker, chips) in &self.workers {
            draw_worker(svg, left, top, worker, chips);
            top += worker_height(chips);
        }
    }

    /// Load is drawn against the node's capacity, and traffic against the busiest node's.
    fn meters(&self, most_traffic: f64) -> [Meter; 3] {
        let node = self.node;
        let load = Meter {
            label: format!("load {} of {}", rounded(node.load), rounded(node.capacity)),
            value: node.load,
            full: node.capacity,
        };
        let traffic = |verb: &str, rate: f64| Meter {
            label: format!("{verb} {rate:.1} MB/s"),
            value: rate,
            full: most_traffic,
        };
        [
            load,
            traffic("sends", node.sent),
            traffic("receives", node.received),
        ]
    }
}

/// A label, and a bar that is filled as far as `value` comes to `full`.
struct Meter {
    label: String,
    value: f64,
    full: f64,
}

impl Meter {
    fn draw(&self, svg: &mut Svg, left: f64, top: f64) {
        let share = if self.full > 0.0 {
            (self.value / self.full).min(1.0)
        } else {
            0.0
        };
        let bar = |width| Rect::new(left + METER_WIDTH, top, width, METER_HEIGHT);
        svg.text(left, top + METER_HEIGHT, LABEL_FONT, &self.label);
        svg.rect(bar(METER_WIDTH).outline(FAINT));
        svg.rect(bar(METER_WIDTH * share).fill(METER_FILL));
    }
}

/// The space that a worker's box takes, with the gap after it.
fn worker_height(chips: &[Chip]) -> f64 {
    chips.len().div_ceil(CHIPS_IN_A_ROW) as f64 * CHIP_HEIGHT + 9.0
}

fn draw_worker(svg: &mut Svg, left: f64, top: f64, worker: usize, chips: &[Chip]) {
    let width = CARD_WIDTH - 2.0 * GAP + 2.0 * WORKER_PADDING;
    let height = worker_height(chips) - WORKER_PADDING;
    svg.rect(Rect::new(left - WORKER_PADDING, top, width, height).outline(FAINT));
    svg.text(left, top + 16.0, CHIP_FONT, format_args!("w{worker}"));
    for (index, chip) in chips.iter().enumerate() {
        let column = (index % CHIPS_IN_A_ROW) as f64;
        let row = (index / CHIPS_IN_A_ROW) as f64;
        let chip_left = left + WORKER_LABEL_WIDTH + 2.0 + column * CHIP_WIDTH;
        chip.draw(svg, chip_left, top + WORKER_PADDING + row * CHIP_HEIGHT);
    }
}

impl Chip<'_> {
    fn draw(&self, svg: &mut Svg, left: f64, top: f64) {
        let tint = format!("{}{TINT}", self.colour);
        let chip = Rect::new(left, top, CHIP_WIDTH - 4.0, CHIP_HEIGHT - 3.0);
        svg.rect(chip.fill(&tint).outline(self.colour).tooltip(self.name));
        let label = shorten(self.name, TASK_CHARS);
        svg.text(left + 4.0, top + 12.0, CHIP_FONT, label);
    }
}

/// Drops the middle of a long name, since its end tells tasks apart.
fn shorten(text: &str, max_chars: usize) -> String {
    const END_CHARS: usize = 5;
    let chars: Vec<char> = text.chars().filter(|char| !char.is_control()).collect();
    if chars.len() <= max_chars {
        return String::from_iter(chars);
    }
    let start = String::from_iter(&chars[..max_chars - END_CHARS - 1]);
    let end = String::from_iter(&chars[chars.len() - END_CHARS..]);
    format!("{start}…{end}")
}
