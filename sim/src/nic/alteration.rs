//! Ways in which the NICs of a repeated run differ from those of the first.

use rdmasim_model::{HostId, Model, Profile, QpId, RequestId, Rkey, SendWr, SimTime, WorkQueue};
use rdmasim_replay::Scenario;
use rustix::io::Errno;

use super::Nics;
use crate::abi::wire;
use crate::event::{Call, Capacities, Event, Site};
use crate::kernel::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// The post that is refused at this site returns 0.
    HideRefusal(Site),
    /// The post that is refused at this site sets `bad_wr` to the head of its list.
    HideBadRequest(Site),
    /// The post that is refused at this site returns EINVAL.
    HideErrno(Site),
    /// Create calls write back the capacities that were asked for.
    HideGrants,
    /// Failed completions hold true values in their undefined fields.
    HonestFields,
    /// The failed completions of this QP report success.
    HideErrors(QpId),
    /// The calls of this host that are refused from this time on report success.
    HideRefusals(HostId, SimTime),
    /// Every WRITE is placed as soon as it is accepted.
    PromptWrites,
    Keep(OrderRule),
    Withhold(Withheld),
}

/// An order that a ConnectX keeps, and the specification does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderRule {
    Writes,
    ReadFlush,
    AcrossQps,
    Bytes,
}

impl OrderRule {
    pub fn kept_by(self, profile: Profile) -> Profile {
        match self {
            Self::Writes => Profile { orders_writes: true, ..profile },
            Self::ReadFlush => Profile { read_flushes_writes: true, ..profile },
            Self::AcrossQps => Profile { orders_across_qps: true, ..profile },
            Self::Bytes => Profile { orders_bytes: true, ..profile },
        }
    }
}

/// Requests that are never posted, and whose threads stop for good. A byte is given as WRITEs call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Request(RequestId),
    AllWrites((Rkey, u64)),
    /// The WRITEs to this byte that come once the request is posted.
    WritesAfter(RequestId, (Rkey, u64)),
}

impl Withheld {
    /// `is_posted` says whether a request has been posted before this one, which would get `id`.
    fn covers(
        self,
        id: RequestId,
        request: &SendWr<'_>,
        is_posted: impl Fn(RequestId) -> bool,
    ) -> bool {
        let writes = |(rkey, address): (Rkey, u64)| {
            request.opcode.is_write()
                && request.rkey == rkey
                && address.wrapping_sub(request.remote_addr) < request.payload.length()
        };
        match self {
            Self::Request(withheld) => id == withheld,
            Self::AllWrites(byte) => writes(byte),
            Self::WritesAfter(first, byte) => writes(byte) && is_posted(first),
        }
    }
}

pub(super) fn altered_model(scenario: &Scenario, alterations: &[Alteration]) -> Model {
    let usual: Profile = scenario.profile.unwrap_or_default().into();
    let profile = alterations.iter().fold(usual, |profile, alteration| match alteration {
        Alteration::Keep(rule) => rule.kept_by(profile),
        _ => profile,
    });
    let mut model = Model::new(scenario.topology(), profile);
    model.set_honest_error_fields(alterations.contains(&Alteration::HonestFields));
    model.hide_errors_of(alterations.iter().find_map(|alteration| match alteration {
        Alteration::HideErrors(qp) => Some(*qp),
        _ => None,
    }));
    model.set_prompt_writes(alterations.contains(&Alteration::PromptWrites));
    model
}

impl Nics {
    /// Whether a run with this alteration would be where this one is, after the turn at `last`.
    pub fn can_alter(&self, alteration: Alteration, last: Site) -> bool {
        match alteration {
            Alteration::HideRefusal(site)
            | Alteration::HideBadRequest(site)
            | Alteration::HideErrno(site) => site.turn > last.turn,
            Alteration::Withhold(_) | Alteration::PromptWrites => {
                !self.traffic.has_reached_remote_memory()
            }
            _ => false,
        }
    }

    /// For those that [`Self::can_alter`] allows.
    pub fn alter(&mut self, alterations: Vec<Alteration>) {
        self.model.set_prompt_writes(alterations.contains(&Alteration::PromptWrites));
        self.alterations = alterations;
    }

    /// Whether these requests, which are posted together, are kept from the NIC.
    pub(super) fn withholds(
        &self,
        kernel: &mut Kernel<'_>,
        qp: QpId,
        requests: &[SendWr<'_>],
    ) -> bool {
        let (thread, queue) = (kernel.site().thread, WorkQueue::Send(qp));
        for alteration in &self.alterations {
            let Alteration::Withhold(rule) = alteration else { continue };
            let is_covered = |(sequence, request)| {
                let is_posted = |it: RequestId| match it.queue == queue {
                    true => it.sequence < sequence,
                    false => it.sequence <= self.outstanding.posts(it.queue),
                };
                rule.covers(RequestId { queue, sequence }, request, is_posted)
            };
            if (self.outstanding.posts(queue) + 1..).zip(requests).any(is_covered) {
                kernel.freeze(thread);
                kernel.emit(Event::Withheld);
            }
        }
        kernel.thread(thread).is_frozen
    }

    pub(super) fn hides_refusals(&self, host: HostId, now: SimTime) -> bool {
        let mut all = self.alterations.iter();
        all.any(
            |it| matches!(*it, Alteration::HideRefusals(own, since) if own == host && since <= now),
        )
    }

    /// Tells the guest library what to keep from the program about a refused post, if anything.
    pub(super) fn conceal_refusal(&self, call: &Call, site: Site) {
        let concealments = [
            (Alteration::HideRefusal(site), wire::HIDE_REFUSAL),
            (Alteration::HideBadRequest(site), wire::HIDE_BAD_REQUEST),
            (Alteration::HideErrno(site), wire::HIDE_ERRNO),
        ];
        if let Some((_, concealment)) =
            concealments.iter().find(|(it, _)| self.alterations.contains(it))
        {
            // The guest library has given the address, so it is good.
            let _ = call.memory.write(call.args[3], concealment);
        }
    }

    /// A create call has just written its grant.
    pub(super) fn conceal_grant(&self, call: &Call, asked: Capacities) -> Result<(), Errno> {
        let (memory, at) = (call.memory, call.args[1]);
        match asked {
            _ if !self.alterations.contains(&Alteration::HideGrants) => Ok(()),
            Capacities::Qp(cap) => memory.write(at, &wire::QpSetup { cap, ..memory.read(at)? }),
            Capacities::Srq(attr) => memory.write(at, &wire::SrqSetup { attr, ..memory.read(at)? }),
            Capacities::Cq(depth) => memory.write(at, &wire::CqSetup { depth, ..memory.read(at)? }),
        }
    }
}
