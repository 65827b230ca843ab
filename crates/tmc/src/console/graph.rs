//! Boxes in columns, joined by lines that move with their rate.

use super::units;
use itertools::Itertools;
use maud::{Markup, html};
use std::collections::BTreeMap;

const WIDTH: f64 = 172.0;
const HEIGHT: f64 = 48.0;
const COLUMN: f64 = 236.0;
const ROW: f64 = 64.0;
const TOP: f64 = 40.0;
/// In Latin letters.
const LABEL_ROOM: usize = 21;

#[derive(PartialEq)]
pub struct Node {
    column: usize,
    label: String,
    href: String,
}

impl Node {
    pub fn new(column: usize, label: &str, href: String) -> Node {
        Node { column, label: label.into(), href }
    }
}

/// A tone, and a few words.
type Trouble = Option<(&'static str, String)>;

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    lines: BTreeMap<(usize, usize), (f64, Trouble)>,
}

impl Graph {
    /// The same node again is the same box.
    pub fn node(&mut self, node: Node) -> usize {
        self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    pub fn join(&mut self, from: usize, to: usize, rate: f64, trouble: Trouble) {
        let line = self.lines.entry((from, to)).or_default();
        *line = (line.0.max(rate), line.1.take().or(trouble));
    }

    fn lines_at(&self, at: usize, inward: bool) -> impl Iterator<Item = (usize, &(f64, Trouble))> {
        let ends =
            self.lines.iter().map(move |(&(from, to), line)| if inward { (to, from, line) } else { (from, to, line) });
        ends.filter(move |(own, ..)| *own == at).map(|(_, other, line)| (other, line))
    }

    /// The row of each node. Topics are stacked first, and then each node faces the middle of its neighbours.
    fn rows(&self) -> Vec<f64> {
        let mut rows = vec![0.0; self.nodes.len()];
        for (column, inward) in [(2, false), (3, true), (4, true), (2, false), (1, false), (0, false)] {
            let wish = |at: usize| {
                let others = Vec::from_iter(self.lines_at(at, inward).map(|(other, _)| rows[other]));
                others.iter().sum::<f64>() / others.len().max(1) as f64
            };
            let own = self.nodes.iter().positions(|node| node.column == column);
            let mut wishes = Vec::from_iter(own.map(|at| (at, wish(at))));
            if inward {
                wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
            }
            let mut free = 0.0_f64;
            for (at, wish) in wishes {
                rows[at] = wish.max(free);
                free = rows[at] + 1.0;
            }
        }
        rows
    }

    pub fn draw(&self, title: &str, columns: &[&str]) -> Markup {
        let (rows, last) = (self.rows(), self.nodes.iter().map(|node| node.column).max().unwrap_or(0));
        let corner = |at: usize| (1.0 + self.nodes[at].column as f64 * COLUMN, (TOP + rows[at] * ROW).round());
        let (width, height) =
            (last as f64 * COLUMN + WIDTH + 2.0, TOP + (rows.iter().fold(0.0, |a, b| b.max(a)) + 1.0) * ROW);
        html! {
            svg.flow viewBox={"0 0 " (width) " " (height)} width=(width) role="group" aria-label=(title) {
                @for (at, name) in columns[..=last].iter().enumerate() {
                    text.column x=(2.0 + at as f64 * COLUMN) y="20" { (name) }
                }
                @for (&(from, to), (rate, trouble)) in &self.lines {
                    @let ((x, y), (x2, y2)) = (corner(from), corner(to));
                    @let (x, y, y2, bend) = (x + WIDTH, y + HEIGHT / 2.0, y2 + HEIGHT / 2.0, (x + WIDTH).midpoint(x2));
                    @let path = format!("M{x} {y}C{bend} {y} {bend} {y2} {x2} {y2}");
                    g.(trouble.as_ref().map_or("busy", |(tone, _)| tone)) {
                        title { (self.nodes[from].label) " → " (self.nodes[to].label) ": " (units::rate(*rate)) }
                        path.pipe d=(path) stroke-width=(format!("{:.0}", 3.0 + 2.5 * (1.0 + rate).log10())) {}
                        @if *rate > 0.0 && trouble.is_none() { path.moving d=(path) {} }
                    }
                }
                @for (at, node) in self.nodes.iter().enumerate() {
                    @let ((x, y), lines) = (corner(at), Vec::from_iter(self.lines_at(at, node.column > 0)));
                    @let flows = lines.iter().any(|(_, (_, trouble))| trouble.is_none());
                    @let trouble = lines.iter().find_map(|(_, (_, trouble))| trouble.as_ref()).filter(|_| !flows);
                    a.node.(trouble.map_or("calm", |(tone, _)| tone)) href=(node.href) {
                        title { (node.label) }
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="9" {}
                        text x=(x + 12.0) y=(y + 20.0) { (shortened(&node.label)) }
                        text.rate x=(x + 12.0) y=(y + 37.0) {
                            @match trouble {
                                Some((_, words)) => (words),
                                None => (units::rate(lines.iter().map(|(_, (rate, _))| rate).sum())),
                            }
                        }
                    }
                }
            }
        }
    }
}

fn shortened(label: &str) -> String {
    let mut used = 0;
    let fit = String::from_iter(label.chars().take_while(|letter| {
        used += if letter.is_ascii() { 1 } else { 2 };
        used <= LABEL_ROOM
    }));
    if fit.len() < label.len() { fit + "…" } else { fit }
}
