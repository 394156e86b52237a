//! What happened on the NICs that may explain a failure, in plain words and of bounded size.

use std::collections::VecDeque;

use rdmasim_model::cm::{Event, EventKind};
use rdmasim_model::{AsyncEvent, Completion, HostId, Qpn, SimTime, StuckQp, UnplacedWrite};
use rdmasim_replay::journal::wr_id_text;
use rustix::io::Errno;

use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::record::{Evidence, EvidenceKind};

/// How many topics of one kind are kept for each host.
const TOPICS: usize = 4;
/// Libraries probe for features, and that must not crowd out the refusal that matters.
const REFUSAL_TOPICS: usize = 16;
const UNPLACED_WRITES: usize = 3;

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
pub struct Dossier {
    tallies: Vec<Tally>,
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

pub fn errno_name(errno: Errno) -> String {
    let code = syscalls::Errno::new(errno.raw_os_error());
    code.name().map_or_else(|| format!("error {}", code.into_raw()), str::to_owned)
}

impl Dossier {
    /// `describe` gets the host's name.
    fn note(
        &mut self,
        machine: &Machine<'_>,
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
                let text = describe(machine.host_name(host));
                let evidence = Evidence { kind, host, at: machine.now, text };
                self.tallies.push(Tally { topic, evidence, others: 0 });
            }
        }
    }

    /// A completion with an error other than a flush became visible.
    pub fn failed(&mut self, machine: &Machine<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::ErrorCompletion, host, Topic::Qp(completion.qp_num));
        self.note(machine, key, |host| {
            format!("{host}'s {} failed with {}", request(completion), outcome(completion))
        });
    }

    pub fn flushed(&mut self, machine: &Machine<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::Flush, host, Topic::Qp(completion.qp_num));
        self.note(machine, key, |host| {
            format!("{host} polled a flushed {} with {}", request(completion), outcome(completion))
        });
    }

    pub fn stale(&mut self, machine: &Machine<'_>, host: HostId, completion: &Completion) {
        let key = (EvidenceKind::StaleCompletion, host, Topic::Qp(completion.qp_num));
        self.note(machine, key, |host| {
            let request = request(completion);
            format!("{host} polled the completion of a {request} after it had destroyed that QP")
        });
    }

    pub fn refused(
        &mut self,
        machine: &Machine<'_>,
        host: HostId,
        call: &'static str,
        errno: Errno,
        reason: &str,
    ) {
        self.note(machine, (EvidenceKind::RefusedCall, host, Topic::Call(call)), |host| {
            format!("{host}'s {call} returned {}: {reason}", errno_name(errno))
        });
    }

    /// Libraries find a device's limits by asking for too much, and then for less.
    pub fn forget_refusals(&mut self, host: HostId, call: &'static str) {
        self.tallies
            .retain(|tally| tally.evidence.host != host || tally.topic != Topic::Call(call));
    }

    /// A call on the data path had returned before it turned out to be wrong.
    pub fn misused(
        &mut self,
        machine: &Machine<'_>,
        host: HostId,
        call: &'static str,
        reason: &str,
    ) {
        self.note(machine, (EvidenceKind::RefusedCall, host, Topic::Call(call)), |host| {
            format!("{host}'s {call} had no effect: {reason}")
        });
    }

    pub fn lacking(&mut self, machine: &Machine<'_>, host: HostId, feature: &str) {
        let key = (EvidenceKind::RefusedCall, host, Topic::Feature(feature.to_owned()));
        self.note(machine, key, |host| {
            format!(
                "{host}'s {feature} returned EOPNOTSUPP: the simulated device lacks this feature"
            )
        });
    }

    pub fn posted_twice(
        &mut self,
        machine: &Machine<'_>,
        host: HostId,
        queue: &str,
        repeated: &str,
        wr_ids: &str,
    ) {
        self.note(machine, (EvidenceKind::RefusedCall, host, Topic::Repeats), |host| {
            format!(
                "{host} posted the same {repeated} twice to {queue}, which held wr_ids {wr_ids}; \
                 each message completes the oldest"
            )
        });
    }

    pub fn async_event(
        &mut self,
        machine: &Machine<'_>,
        host: HostId,
        event: &AsyncEvent,
        qpn: Option<Qpn>,
    ) {
        let Some(cause) = &event.cause else { return };
        let key = (EvidenceKind::AsyncError, host, qpn.map_or(Topic::Other, Topic::Qp));
        self.note(machine, key, |host| {
            let about = qpn.map(|qpn| format!(" for QP {qpn}")).unwrap_or_default();
            format!("{host} got the asynchronous event {}{about}: {cause}", event.kind)
        });
    }

    /// The program has fetched an rdma_cm event.
    pub fn connection_event(&mut self, machine: &Machine<'_>, event: &Event) {
        let Event { kind, id, status, cause: Some(cause), .. } = event else { return };
        let key = (EvidenceKind::ConnectionError, id.host, Topic::Connection(*kind, *status));
        self.note(machine, key, |host| {
            format!("{host} got the rdma_cm event {kind} with status {status}: {cause}")
        });
    }

    pub fn stuck(&mut self, machine: &Machine<'_>, stuck: &StuckQp) {
        let key = (EvidenceKind::StuckWork, stuck.host, Topic::Qp(stuck.qpn));
        self.note(machine, key, |_| stuck.to_string());
    }

    /// A thread of the WRITE's target ran at `now`.
    pub fn ran_before_placement(&mut self, now: SimTime, write: UnplacedWrite) {
        let place = |write: &UnplacedWrite| (write.nic, write.qpn, write.addr);
        self.unplaced.retain(|(_, earlier)| place(earlier) != place(&write));
        if self.unplaced.len() == UNPLACED_WRITES {
            self.unplaced.pop_front();
        }
        self.unplaced.push_back((now, write));
    }

    pub fn last_unplaced(&self) -> Option<&UnplacedWrite> {
        self.unplaced.back().map(|(_, write)| write)
    }

    pub fn conclude(self, machine: &Machine<'_>) -> Vec<Evidence> {
        let tallies = self.tallies.into_iter().map(|Tally { mut evidence, others, .. }| {
            // It is noticed only at the end, which may be days after all else stopped.
            if evidence.kind == EvidenceKind::StuckWork {
                evidence.at = machine.progress.at;
            }
            if others != 0 {
                evidence.text += &format!(" (and {others} more)");
            }
            evidence
        });
        let unplaced = self.unplaced.into_iter().map(|(at, write)| {
            let host = write.nic.host;
            let text = format!("{} was running while {write}", machine.host_name(host));
            Evidence { kind: EvidenceKind::UnplacedWrite, host, at, text }
        });
        let mut all: Vec<Evidence> =
            machine.faults.notes.iter().cloned().chain(tallies).chain(unplaced).collect();
        all.sort_by_key(|evidence| evidence.at);
        all
    }
}
