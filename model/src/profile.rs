//! How much freedom a NIC takes. A profile is data: no rule asks for its name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Errno;

/// The profiles, from the least freedom to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProfileName {
    /// What a ConnectX with default settings is known to do.
    Mlx5,
    /// `Spec`, less four freedoms that most transports assume a NIC does not take.
    #[default]
    Portable,
    /// Everything that the specification allows.
    Spec,
}

impl ProfileName {
    pub const ALL: [Self; 3] = [Self::Mlx5, Self::Portable, Self::Spec];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mlx5 => "mlx5",
            Self::Portable => "portable",
            Self::Spec => "spec",
        }
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for ProfileName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|name| name.as_str() == text);
        found.ok_or("the profiles are mlx5, portable and spec")
    }
}

/// The rules on which NICs differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// QP-15: RTS to SQD is a legal transition.
    pub supports_sqd: bool,
    /// POST-3 to POST-6: the error for a send that does not fit the QP or its state, and for a
    /// receive on a QP that uses an SRQ.
    pub unfit_post: Errno,
    /// POST-8: an opcode that the QP type lacks is refused at post, and not queued to fail.
    pub refuses_wrong_opcode: bool,
    /// FL-3: a QP in ERR takes sends only if it had reached RTS.
    pub sends_need_rts_once: bool,
    /// CAP-2, CAP-3, CAP-7: capacities and READ depths are rounded up.
    pub rounds_capacities: bool,
    /// QP-12: timers and retry counts are cut to their bits, and not refused.
    pub masks_attributes: bool,
    /// RC-8: a non-zero `timeout` is raised to this.
    pub min_timeout: u8,
    /// RC-16: a path MTU above the port's active MTU is accepted.
    pub accepts_oversize_mtu: bool,
    /// UD-4: a datagram above the port's MTU fails, and does not just vanish.
    pub oversize_datagram_fails: bool,
    /// UD-6: an address handle is copied at post.
    pub copies_address_handles: bool,
    /// ERR-18, ERR-19: a poll leaves undefined fields as they were, and writes no junk.
    pub leaves_undefined_fields: bool,
    /// ERR-23: a receive SGE is checked only as far as the payload reaches.
    pub checks_only_bytes_received: bool,
    /// FL-7: reset and destroy remove the QP's unpolled completions.
    pub purges_completions: bool,
    /// CQ-5: arming fires at once if a qualifying completion is unpolled.
    pub arming_sees_old_completions: bool,
    /// CQ-7: a CQ raises no event while its last one is unfetched.
    pub merges_cq_events: bool,
    /// MR-3: a region's lkey and rkey are one number.
    pub lkey_is_rkey: bool,
    /// MW-1: a bind checks that the window lies inside the region.
    pub checks_bind_range: bool,
    /// VIS-6, VIS-7: a WRITE to a strict region passes no earlier WRITE of its QP.
    pub orders_writes: bool,
    /// VIS-8: a READ of any address places its QP's earlier WRITEs to strict regions.
    pub read_flushes_writes: bool,
    /// XQP-3: no request passes a WRITE to a strict region that its NIC accepted, on any QP.
    pub orders_across_qps: bool,
    /// MSG-2: a message to a strict region is placed in rising address order.
    pub orders_bytes: bool,
    /// MSG-5: aligned blocks of this many bytes are not torn.
    pub tearing_unit: u64,
    /// ATM-4: an atomic writes 8 bytes whatever non-zero length its SGE states.
    pub ignores_atomic_length: bool,
}

impl Profile {
    pub const SPEC: Self = Self {
        supports_sqd: true,
        unfit_post: Errno::Invalid,
        refuses_wrong_opcode: true,
        sends_need_rts_once: false,
        rounds_capacities: false,
        masks_attributes: false,
        min_timeout: 1,
        accepts_oversize_mtu: false,
        oversize_datagram_fails: false,
        copies_address_handles: false,
        leaves_undefined_fields: false,
        checks_only_bytes_received: false,
        purges_completions: false,
        arming_sees_old_completions: false,
        merges_cq_events: false,
        lkey_is_rkey: false,
        checks_bind_range: true,
        orders_writes: false,
        read_flushes_writes: false,
        orders_across_qps: false,
        orders_bytes: false,
        tearing_unit: 8,
        ignores_atomic_length: false,
    };

    pub const PORTABLE: Self = Self {
        accepts_oversize_mtu: true,
        orders_writes: true,
        read_flushes_writes: true,
        tearing_unit: 64,
        ..Self::SPEC
    };

    pub const MLX5: Self = Self {
        supports_sqd: false,
        unfit_post: Errno::NoMemory,
        refuses_wrong_opcode: false,
        sends_need_rts_once: true,
        rounds_capacities: true,
        masks_attributes: true,
        min_timeout: 17,
        accepts_oversize_mtu: true,
        oversize_datagram_fails: true,
        copies_address_handles: true,
        leaves_undefined_fields: true,
        checks_only_bytes_received: true,
        purges_completions: true,
        arming_sees_old_completions: true,
        merges_cq_events: true,
        lkey_is_rkey: true,
        checks_bind_range: false,
        orders_writes: true,
        read_flushes_writes: true,
        orders_across_qps: true,
        orders_bytes: true,
        tearing_unit: 64,
        ignores_atomic_length: true,
    };
}

impl From<ProfileName> for Profile {
    fn from(name: ProfileName) -> Self {
        match name {
            ProfileName::Mlx5 => Self::MLX5,
            ProfileName::Portable => Self::PORTABLE,
            ProfileName::Spec => Self::SPEC,
        }
    }
}
