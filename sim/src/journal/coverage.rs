//! What a run reached, to guide a fuzzer: edges in the hosts' programs, and states of their NICs.

use std::path::PathBuf;

use rdmasim_model::HostId;
use rdmasim_replay::Hash64;

use crate::event::Event;

/// What one host reached in one run.
#[derive(Clone, Debug, Default)]
pub struct Reached {
    /// Each instrumented process's program, and its counters as it left them.
    pub edges: Vec<(PathBuf, Vec<u8>)>,
    /// The hash of each state in turn.
    pub states: Vec<u64>,
}

/// By host.
#[derive(Clone)]
pub struct Coverage(Vec<Reached>);

impl Coverage {
    pub fn new(hosts: usize) -> Self {
        Self(vec![Reached::default(); hosts])
    }

    pub fn observe(&mut self, event: &Event) {
        match *event {
            Event::Edges { host, ref program, ref counters } => {
                self.0[host.index()].edges.push((program.clone(), counters.clone()))
            }
            Event::CallRefused { host, call, errno, .. } => {
                self.reach(host, call, &[errno.raw_os_error() as u64])
            }
            Event::QpModified { host, state, .. } => self.reach(host, "qp state", &[state as u64]),
            Event::Polled { host, ref completion, .. } => self.reach(
                host,
                "completion",
                &[completion.true_opcode as u64, completion.status as u64],
            ),
            Event::AsyncEventRaised { host, ref event, .. } => {
                self.reach(host, "asynchronous event", &[event.kind as u64])
            }
            Event::CmEventFetched(ref event) => self.reach(
                event.id.host,
                "rdma_cm event",
                &[event.kind as u64, event.status as u64],
            ),
            Event::Unplaced { host, .. } => event
                .overdue_writes()
                .for_each(|write| self.reach(host, "unplaced write", &[write.retired.into()])),
            _ => {}
        }
    }

    /// The host's NIC has done something that sets runs apart. `words` must have few values.
    fn reach(&mut self, host: HostId, name: &str, words: &[u64]) {
        let mut hash = Hash64::EMPTY;
        hash.add_bytes(name.as_bytes());
        words.iter().for_each(|&word| hash.add(word));
        self.0[host.index()].states.push(hash.value());
    }

    pub fn into_reached(self) -> Vec<Reached> {
        self.0
    }
}
