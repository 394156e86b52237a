//! The causal graph: an edge leads from each event to those that follow from it.

use std::collections::BTreeMap;

use petgraph::algo::astar;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef, GraphRef, IntoNeighbors, Reversed, Visitable};
use rdmasim_model::{HostId, Note};

use crate::journal::{Event, EventId, Journal, Lane, What};

pub(super) struct Graph<'a> {
    journal: &'a Journal,
    /// A node's index is its event's.
    edges: DiGraph<(), ()>,
}

/// Some of a graph's events.
pub(super) struct Cone<'a> {
    journal: &'a Journal,
    members: Vec<bool>,
}

fn node(journal: &Journal, id: EventId) -> Option<NodeIndex> {
    journal.events.binary_search_by_key(&id, |event| event.id).ok().map(NodeIndex::new)
}

impl<'a> Graph<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut edges = DiGraph::new();
        let mut latest: BTreeMap<Lane, NodeIndex> = BTreeMap::new();
        let mut placed: BTreeMap<HostId, Vec<NodeIndex>> = BTreeMap::new();
        let mut stalled = Vec::new();
        for event in &journal.events {
            let (this, host) = (edges.add_node(()), event.lane.host());
            let mut causes = Vec::from_iter(event.causes.iter().flat_map(|&id| node(journal, id)));
            if event.lane.is_thread() {
                causes.extend(latest.insert(event.lane, this));
                // Loads leave no trace, so the next thread to act may have seen any new bytes.
                causes.extend(placed.remove(&host).into_iter().flatten());
            }
            match event.what {
                What::Rdma(Note::Placed { .. }) => placed.entry(host).or_default().push(this),
                What::Stalled(_) | What::Stuck(_) => stalled.push(this),
                What::Failed(_) => causes.append(&mut stalled),
                _ => {}
            }
            edges.extend_with_edges(causes.into_iter().map(|cause| (cause, this)));
        }
        Self { journal, edges }
    }

    /// The event, and all that led to it.
    pub fn past_of(&self, event: &Event) -> Cone<'a> {
        self.cone(Reversed(&self.edges), event)
    }

    /// The event, and all that followed from it.
    pub fn future_of(&self, event: &Event) -> Cone<'a> {
        self.cone(&self.edges, event)
    }

    fn cone<G>(&self, graph: G, event: &Event) -> Cone<'a>
    where
        G: GraphRef + IntoNeighbors + Visitable<NodeId = NodeIndex>,
    {
        let mut members = vec![false; self.edges.node_count()];
        if let Some(start) = node(self.journal, event.id) {
            let mut search = Dfs::new(graph, start);
            while let Some(member) = search.next(graph) {
                members[member.index()] = true;
            }
        }
        Cone { journal: self.journal, members }
    }

    /// The way from one event to another that changes lanes least often, with both ends.
    pub fn path(&self, from: &Event, to: &Event) -> Vec<&'a Event> {
        let event = |index: NodeIndex| &self.journal.events[index.index()];
        let found = node(self.journal, from.id).and_then(|start| {
            let is_goal = |index| event(index).id == to.id;
            let cost = |edge: EdgeReference<()>| {
                u32::from(event(edge.source()).lane != event(edge.target()).lane)
            };
            astar(&self.edges, start, is_goal, cost, |_| 0)
        });
        found.into_iter().flat_map(|(_, path)| path).map(event).collect()
    }
}

impl Cone<'_> {
    pub fn contains(&self, event: &Event) -> bool {
        node(self.journal, event.id).is_some_and(|index| self.members[index.index()])
    }
}
