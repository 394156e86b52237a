//! What happened on the NICs that may explain a failure, in plain words and of bounded size.

use std::collections::VecDeque;

use rdmasim_model::cm::{self, EventKind};
use rdmasim_model::{AsyncEvent, Completion, HostId, Qpn, SimTime, Status, StuckQp, UnplacedWrite};
use rdmasim_replay::journal::wr_id_text;
use rustix::io::Errno;

use super::repeated_receives::RepeatedReceives;
use crate::event::Event;
use crate::kernel::Kernel;
use crate::nic::Outstanding;
use crate::sys::errno_name;

/// How many topics of one kind are kept for each host.
const TOPICS: usize = 4;
/// Libraries probe for features, and that must not crowd out the refusal that matters.
const REFUSAL_TOPICS: usize = 16;
const UNPLACED_WRITES: usize = 3;
/// How many harsh faults, and hosts that gave up, are named.
const HARMS: usize = 8;

/// Something that happened and may explain a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub host: HostId,
    pub at: SimTime,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvidenceKind {
    ErrorCompletion,
    Flush,
    StaleCompletion,
    RefusedCall,
    UnplacedWrite,
    StuckWork,
    AsyncError,
    ConnectionError,
    /// A harsh fault, or a host that gave up.
    Harm,
}

/// Of several things with one topic, the first is described and the rest are counted.
#[derive(PartialEq)]
enum Topic {
    Qp(Qpn),
    Call(&'static str),
    Connection(EventKind, i32),
    Repeats,
    Feature(String),
    Other,
}

struct Tally {
    topic: Topic,
    evidence: Evidence,
    others: u64,
}

#[derive(Default)]
pub struct EvidenceLog {
    harms: Vec<Evidence>,
    tallies: Vec<Tally>,
    receives: RepeatedReceives,
    /// The latest, because a stale read is soon followed by the failure.
    unplaced: VecDeque<(SimTime, UnplacedWrite)>,
}

fn request(completion: &Completion) -> String {
    let Completion { true_opcode, wr_id, qp_num, .. } = completion;
    format!("{true_opcode} (wr_id {}) on QP {qp_num}", wr_id_text(*wr_id))
}

fn outcome(completion: &Completion) -> String {
    let status = format!("status {} ({})", completion.status as u32, completion.status);
    match &completion.cause {
        Some(cause) => format!("{status}: {cause}"),
        None => status,
    }
}

impl EvidenceLog {
    #[inline]
    pub fn observe(&mut self, event: &Event, kernel: &Kernel<'_>, requests: &Outstanding) {
        if let Some((host, text)) = self.receives.observe(event, requests) {
            self.note(kernel, (EvidenceKind::RefusedCall, host, Topic::Repeats), |host| {
                format!("{host} {text}")
            });
        }
        match *event {
            Event::Harmed { host, ref what } => self.harm(
                kernel,
                host,
                format!("rdmasim injected a fault on {}: {what}", kernel.host_name(host)),
            ),
            Event::GaveUp { host, ref how } => self.harm(kernel, host, how.clone()),
            Event::RequestFailed { host, ref completion, .. } => {
                self.failed(kernel, host, completion)
            }
            Event::Polled { host, queue, ref completion, .. } => {
                if completion.status == Status::Flushed {
                    self.flushed(kernel, host, completion);
                }
                if queue.is_none() {
                    self.stale(kernel, host, completion);
                }
            }
            Event::CallRefused { host, call, errno, ref reason, .. } => {
                self.refused(kernel, host, call, errno, reason)
            }
            Event::Created { host, verb, .. } => self.forget_refusals(host, verb.name()),
            Event::CallIgnored { host, call, ref reason, .. } => {
                self.misused(kernel, host, call, reason)
            }
            Event::FeatureLacking { host, ref feature, .. } => self.lacking(kernel, host, feature),
            Event::AsyncEventRaised { host, ref event, qpn } => {
                self.async_event(kernel, host, event, qpn)
            }
            Event::CmEventFetched(ref event) => self.connection_event(kernel, event),
            Event::Stuck(ref stuck) => self.stuck(kernel, stuck),
            Event::Unplaced { .. } => event
                .overdue_writes()
                .for_each(|write| self.ran_before_placement(kernel.now(), write.clone())),
            _ => {}
        }
    }

    fn harm(&mut self, kernel: &Kernel<'_>, host: HostId, text: String) {
        if self.harms.len() < HARMS {
            self.harms.push(Evidence { kind: EvidenceKind::Harm, host, at: kernel.now(), text });
        }
    }

    /// `describe` gets the host's name.
    fn note(
        &mut self,
        kernel: &Kernel<'_>,
        (kind, host, topic): (EvidenceKind, HostId, Topic),
        describe: impl FnOnce(&str) -> String,
    ) {
        let limit = if kind == EvidenceKind::RefusedCall { REFUSAL_TOPICS } else { TOPICS };
        let is_kin =
            |tally: &&mut Tally| (tally.evidence.kind, tally.evidence.host) == (kind, host);
        let mut kin = (1..).zip(self.tallies.iter_mut().filter(is_kin));
        match kin.find(|(count, tally)| tally.topic == topic || *count == limit) {
            Some((_, tally)) => tally.others += 1,
            None => {
                let text = describe(kernel.host_name(host));
                let evidence = Evidence { kind, host, at: kernel.now(), text };
                self.tallies.push(Tally { topic, evidence, others: 0 });
            }
        }
    }

    /// A completion with an error other than a flush became visible.
    fn failed(&mut self, kernel: &Kernel<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::ErrorCompletion, host, Topic::Qp(completion.qp_num));
        self.note(kernel, key, |host| {
            format!("{host}'s {} failed with {}", request(completion), outcome(completion))
        });
    }

    fn flushed(&mut self, kernel: &Kernel<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::Flush, host, Topic::Qp(completion.qp_num));
        self.note(kernel, key, |host| {
            format!("{host} polled a flushed {} with {}", request(completion), outcome(completion))
        });
    }

    fn stale(&mut self, kernel: &Kernel<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::StaleCompletion, host, Topic::Qp(completion.qp_num));
        self.note(kernel, key, |host| {
            let request = request(completion);
            format!("{host} polled the completion of a {request} after it had destroyed that QP")
        });
    }

    fn refused(
        &mut self,
        kernel: &Kernel<'_>,
        host: HostId,
        call: &'static str,
        errno: Errno,
        reason: &str,
    ) {
        self.note(kernel, (EvidenceKind::RefusedCall, host, Topic::Call(call)), |host| {
            format!("{host}'s {call} returned {}: {reason}", errno_name(errno))
        });
    }

    /// Libraries find a device's limits by asking for too much, and then for less.
    fn forget_refusals(&mut self, host: HostId, call: &'static str) {
        self.tallies
            .retain(|tally| tally.evidence.host != host || tally.topic != Topic::Call(call));
    }

    /// A call on the data path had returned before it turned out to be wrong.
    fn misused(&mut self, kernel: &Kernel<'_>, host: HostId, call: &'static str, reason: &str) {
        self.note(kernel, (EvidenceKind::RefusedCall, host, Topic::Call(call)), |host| {
            format!("{host}'s {call} had no effect: {reason}")
        });
    }

    fn lacking(&mut self, kernel: &Kernel<'_>, host: HostId, feature: &str) {
        let key = (EvidenceKind::RefusedCall, host, Topic::Feature(feature.to_owned()));
        self.note(kernel, key, |host| {
            format!(
                "{host}'s {feature} returned EOPNOTSUPP: the simulated device lacks this feature"
            )
        });
    }

    fn async_event(
        &mut self,
        kernel: &Kernel<'_>,
        host: HostId,
        event: &AsyncEvent,
        qpn: Option<Qpn>,
    ) {
        let Some(cause) = &event.cause else { return };
        let key = (EvidenceKind::AsyncError, host, qpn.map_or(Topic::Other, Topic::Qp));
        self.note(kernel, key, |host| {
            let about = qpn.map(|qpn| format!(" for QP {qpn}")).unwrap_or_default();
            format!("{host} got the asynchronous event {}{about}: {cause}", event.kind)
        });
    }

    /// The program has fetched an rdma_cm event.
    fn connection_event(&mut self, kernel: &Kernel<'_>, event: &cm::Event) {
        let cm::Event { kind, id, status, cause: Some(cause), .. } = event else { return };
        let key = (EvidenceKind::ConnectionError, id.host, Topic::Connection(*kind, *status));
        self.note(kernel, key, |host| {
            format!("{host} got the rdma_cm event {kind} with status {status}: {cause}")
        });
    }

    fn stuck(&mut self, kernel: &Kernel<'_>, stuck: &StuckQp) {
        let key = (EvidenceKind::StuckWork, stuck.host, Topic::Qp(stuck.qpn));
        self.note(kernel, key, |_| stuck.to_string());
    }

    /// A thread of the WRITE's target ran at `now`.
    fn ran_before_placement(&mut self, now: SimTime, write: UnplacedWrite) {
        let place = |write: &UnplacedWrite| (write.nic, write.qpn, write.addr);
        self.unplaced.retain(|(_, earlier)| place(earlier) != place(&write));
        if self.unplaced.len() == UNPLACED_WRITES {
            self.unplaced.pop_front();
        }
        self.unplaced.push_back((now, write));
    }

    pub fn conclude(self, kernel: &Kernel<'_>) -> Vec<Evidence> {
        let tallies = self.tallies.into_iter().map(|Tally { mut evidence, others, .. }| {
            // It is noticed only at the end, which may be days after all else stopped.
            if evidence.kind == EvidenceKind::StuckWork {
                evidence.at = kernel.last_progress();
            }
            if others != 0 {
                evidence.text += &format!(" (and {others} more)");
            }
            evidence
        });
        let unplaced = self.unplaced.into_iter().map(|(at, write)| {
            let host = write.nic.host;
            let text = format!("{} was running while {write}", kernel.host_name(host));
            Evidence { kind: EvidenceKind::UnplacedWrite, host, at, text }
        });
        let mut all: Vec<Evidence> =
            self.harms.into_iter().chain(tallies).chain(unplaced).collect();
        all.sort_by_key(|evidence| evidence.at);
        all
    }
}
