//! What may not pass what on its way from a NIC to host memory.

use crate::memory::Target;
use crate::{Profile, QpId, Side, Update};

/// Something that a NIC does to its host's memory on behalf of a QP.
#[derive(Clone, Copy)]
pub(crate) struct Effect {
    pub qp: QpId,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Places a part of the WRITE or SEND with this sequence number.
    Data(Span, u64),
    /// Samples memory for a READ.
    Read(Span),
    /// It is absent until the atomic has loaded its word.
    Atomic(Span, Option<Update>),
    Completion(Side),
}

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub target: Target,
    pub length: u32,
}

impl Span {
    pub fn end(self) -> u64 {
        self.target.addr + u64::from(self.length)
    }

    fn overlaps(self, other: Self) -> bool {
        let (a, b) = (self.target, other.target);
        a.space == b.space && a.addr < other.end() && b.addr < self.end()
    }

    fn strict(self) -> bool {
        self.target.strict
    }
}

impl Effect {
    pub fn span(&self) -> Option<Span> {
        match self.kind {
            Kind::Data(span, _) | Kind::Read(span) | Kind::Atomic(span, _) => Some(span),
            Kind::Completion(_) => None,
        }
    }

    /// Whether this may take effect only after `earlier`, which the same NIC accepted before it.
    pub fn must_follow(&self, earlier: &Self, profile: &Profile) -> bool {
        if self.qp == earlier.qp {
            follows_on_one_qp(self.kind, earlier.kind, profile)
        } else {
            follows_across_qps(self.kind, earlier.kind, profile)
        }
    }
}

fn follows_on_one_qp(later: Kind, earlier: Kind, profile: &Profile) -> bool {
    use Kind::{Atomic, Completion, Data, Read};
    match (later, earlier) {
        // CQ-1: each work queue completes in order, and the two are unrelated.
        (Completion(a), Completion(b)) => a == b,
        (Completion(Side::Send), _) | (_, Completion(Side::Send) | Read(_)) => false,
        // VIS-3, VIS-4.
        (Completion(Side::Receive), _) => true,
        // VIS-5, ORD-9.
        (Atomic(..), _) | (_, Atomic(..)) => true,
        // ORD-10, VIS-8, VIS-9.
        (Read(read), Data(data, _)) => {
            read.overlaps(data) || data.strict() && profile.read_flushes_writes
        }
        (Read(_), Completion(_)) => profile.read_flushes_writes,
        // MSG-1, MSG-2.
        (Data(new, a), Data(_, b)) if a == b => new.strict() && profile.orders_bytes,
        // VIS-6, VIS-7.
        (Data(new, _), Data(old, _)) => {
            new.strict() && (profile.orders_writes || new.overlaps(old))
        }
        (Data(new, _), Completion(_)) => new.strict() && profile.orders_writes,
    }
}

fn follows_across_qps(later: Kind, earlier: Kind, profile: &Profile) -> bool {
    use Kind::{Atomic, Completion, Data};
    match (later, earlier) {
        // ATM-2: atomics through one NIC exclude each other.
        (Atomic(a, _), Atomic(b, _)) => a.overlaps(b),
        (Completion(Side::Send), _) => false,
        // XQP-3, and XQP-1 for all else.
        (Data(new, _), Data(old, _)) => profile.orders_across_qps && new.strict() && old.strict(),
        (_, Data(old, _)) => profile.orders_across_qps && old.strict(),
        _ => false,
    }
}
