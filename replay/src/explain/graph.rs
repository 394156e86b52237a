//! The causal graph: an edge leads from each event to those that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::astar;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};
use rdmasim_model::{HostId, Note};

use crate::journal::{Event, EventId, Journal, What};

pub(super) struct Graph<'a> {
    journal: &'a Journal,
    edges: DiGraphMap<EventId, ()>,
}

impl<'a> Graph<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let (mut edges, mut latest, mut stalled) = (DiGraphMap::new(), BTreeMap::new(), Vec::new());
        let mut placed: BTreeMap<HostId, Vec<EventId>> = BTreeMap::new();
        for event in &journal.events {
            let (this, host) = (edges.add_node(event.id), event.lane.host());
            let mut causes = Vec::from_iter(journal.causes_of(event).map(|cause| cause.id));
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
            edges.extend(causes.into_iter().map(|cause| (cause, this)));
        }
        Self { journal, edges }
    }

    /// The event, and all that led to it.
    pub fn past_of(&self, event: &Event) -> BTreeSet<EventId> {
        Dfs::new(&self.edges, event.id).iter(Reversed(&self.edges)).collect()
    }

    /// The event, and all that followed from it.
    pub fn future_of(&self, event: &Event) -> BTreeSet<EventId> {
        Dfs::new(&self.edges, event.id).iter(&self.edges).collect()
    }

    /// The way from one event to another that changes lanes least often, with both ends.
    pub fn path(&self, from: &Event, to: &Event) -> Vec<&'a Event> {
        let lane = |id: EventId| self.journal.get(id).map(|event| event.lane);
        let cost = |(from, to, _): (_, _, &())| u32::from(lane(from) != lane(to));
        let found = astar(&self.edges, from.id, |id| id == to.id, cost, |_| 0);
        found.into_iter().flat_map(|(_, path)| path).filter_map(|id| self.journal.get(id)).collect()
    }
}
