//! A slice of the causal graph, for Graphviz.

use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};

use super::case::Case;
use crate::journal::Event;

/// `slice` is in order, and ends with the failure.
pub(super) fn of_slice(case: &Case, slice: &[&Event], cause: &Event) -> String {
    let mut graph = DiGraph::<String, &str>::new();
    let pasts = Vec::from_iter(slice.iter().map(|event| case.graph.past_of(event)));
    let leads = |from: usize, to: usize| from != to && pasts[to].contains(&slice[from].id);
    for (to, event) in slice.iter().enumerate() {
        let node = graph.add_node(label(case, event));
        let is_direct = |&from: &usize| !(from..to).any(|via| leads(from, via) && leads(via, to));
        for from in (0..to).filter(|&from| leads(from, to)).filter(is_direct) {
            graph.add_edge(NodeIndex::new(from), node, "");
        }
    }
    let style = |_, (node, _): (NodeIndex, _)| {
        let own = slice[node.index()].id;
        let colours = [(cause.id, "gold"), (case.failure.id, "salmon")];
        let colour = colours.iter().find(|it| it.0 == own).map_or("white", |it| it.1);
        format!("shape = box style = filled fillcolor = {colour} ")
    };
    let plain = |_, _| String::new();
    Dot::with_attr_getters(&graph, &[Config::EdgeNoLabel], &plain, &style).to_string()
}

/// Graphviz reads entities even in a quoted label. Quotes and backslashes are left to `Dot`.
fn label(case: &Case, event: &Event) -> String {
    const WIDTH: usize = 60;
    let head = format!("{} {} {}", event.id, event.at, case.actor(event));
    let parts = [Some(head), Some(case.describe(event)), case.places.brief(event)];
    let parts = parts.into_iter().flatten().map(|part| part.replace(char::is_control, "\u{fffd}"));
    parts.map(|part| textwrap::fill(&part, WIDTH).replace('&', "&amp;") + "\n").collect()
}
