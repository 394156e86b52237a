//! Ways in which the NICs of a repeated run differ from those of the first.

use rdmasim_model::{Model, Profile, QpId, Rkey, SendWr, WorkQueue};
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
    /// Every WRITE is placed as soon as it is accepted.
    PromptWrites,
    Keep(OrderRule),
    Withhold(Withholding),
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

/// Some requests that reach one remote byte are never posted, and their threads stop for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Withholding {
    pub which: Withheld,
    /// A QP, and a position among its requests.
    pub request: (QpId, u64),
    /// What requests call the byte.
    pub remote: (Rkey, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    AllWrites,
    TheRequest,
    LaterWrites,
}

impl Withholding {
    /// `earlier` is how many requests the QP of `self.request` has had before this one.
    fn covers(&self, qp: QpId, earlier: u64, request: &SendWr<'_>) -> bool {
        let (rkey, address) = self.remote;
        let reaches = request.rkey == rkey
            && address.wrapping_sub(request.remote_addr) < request.payload.length();
        reaches
            && match self.which {
                Withheld::AllWrites => request.opcode.is_write(),
                Withheld::TheRequest => (qp, earlier + 1) == self.request,
                Withheld::LaterWrites => request.opcode.is_write() && earlier >= self.request.1,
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
        let thread = kernel.site().thread;
        for alteration in &self.alterations {
            let Alteration::Withhold(rule) = alteration else { continue };
            let earlier = self.outstanding.posts(WorkQueue::Send(rule.request.0));
            let step = u64::from(qp == rule.request.0);
            if (0..)
                .zip(requests)
                .any(|(ahead, request)| rule.covers(qp, earlier + ahead * step, request))
            {
                kernel.freeze(thread);
                kernel.emit(Event::Withheld);
            }
        }
        kernel.thread(thread).is_frozen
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
