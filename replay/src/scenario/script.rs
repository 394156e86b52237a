//! Faults that happen under every seed. docs/faults.md describes them.

use std::time::Duration;

use rdmasim_model::{self as model, Choice, HostId, Part, SimTime, Victim};
use serde::{Deserialize, Serialize};

use super::{Scenario, TimeSpan, is_default};
use crate::document::Step::Field;
use crate::document::{Mistake, require, unknown_name};

/// The calls that [`When::Call`] can name.
#[rustfmt::skip]
const CALLS: &[&str] = &[
    "ibv_get_device_list", "ibv_open_device", "ibv_query_device", "ibv_query_port", "ibv_query_gid",
    "ibv_query_pkey", "ibv_alloc_pd", "ibv_dealloc_pd", "ibv_reg_mr", "ibv_rereg_mr", "ibv_dereg_mr",
    "ibv_alloc_mw", "ibv_dealloc_mw", "ibv_create_comp_channel", "ibv_destroy_comp_channel",
    "ibv_create_cq", "ibv_resize_cq", "ibv_destroy_cq", "ibv_create_qp", "ibv_modify_qp",
    "ibv_query_qp", "ibv_destroy_qp", "ibv_create_srq", "ibv_modify_srq", "ibv_query_srq",
    "ibv_destroy_srq", "ibv_create_ah", "ibv_destroy_ah", "ibv_attach_mcast", "ibv_detach_mcast",
    "ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv", "ibv_wr_complete",
    "rdma_create_id", "rdma_destroy_id", "rdma_bind_addr", "rdma_resolve_addr", "rdma_resolve_route",
    "rdma_connect", "rdma_listen", "rdma_accept", "rdma_reject", "rdma_disconnect", "rdma_set_option",
    "rdma_notify", "rdma_join_multicast", "rdma_leave_multicast", "rdma_migrate_id",
];
pub(super) const LONGEST: TimeSpan = TimeSpan(Duration::from_secs(24 * 3600));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ScriptedFault {
    /// RDMA packets from one host to another are lost.
    Loss {
        from: String,
        to: String,
        #[serde(default, skip_serializing_if = "is_default")]
        both_ways: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        percent: Option<u8>,
        #[serde(default, skip_serializing_if = "is_default")]
        start: TimeSpan,
        #[serde(default, skip_serializing_if = "is_default")]
        after_packets: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        at_most: Option<u64>,
    },
    /// Anything that a seed could do to a host.
    Inject {
        fault: Choice,
        host: String,
        #[serde(default, skip_serializing_if = "is_default")]
        when: Option<When>,
        #[serde(default, skip_serializing_if = "is_default")]
        lasts: Option<TimeSpan>,
        #[serde(default, skip_serializing_if = "is_default")]
        times: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        peer: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        port: Option<u8>,
        #[serde(default, skip_serializing_if = "is_default")]
        value: Option<u32>,
    },
}

/// What sets a scripted fault off. Packets and calls are the host's own, and count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum When {
    At(TimeSpan),
    /// As soon as this packet has left.
    Packet(u64),
    Call(String, u64),
}

/// A [`ScriptedFault::Inject`] with its names looked up and its defaults filled in.
#[derive(Clone, Debug)]
pub struct Injection {
    pub fault: Choice,
    pub host: HostId,
    pub when: When,
    /// [`Duration::MAX`] if it never heals.
    pub lasts: Duration,
    pub times: u64,
    pub peer: Option<HostId>,
    /// Among all of the host's, from 0.
    pub port: usize,
    pub value: u32,
}

impl Scenario {
    pub fn injections(&self) -> impl Iterator<Item = Injection> {
        let checked = |fault| self.injection(fault).expect("`complete` has checked the script");
        self.script.iter().filter_map(checked)
    }

    /// What an entry of the script does, as a clause.
    pub fn describe_fault(&self, fault: &ScriptedFault) -> String {
        match (fault, self.injection(fault)) {
            (ScriptedFault::Loss { from, to, .. }, _) => {
                format!("packets from {from} to {to} are lost")
            }
            (_, Ok(Some(Injection { fault, host, value, lasts, .. }))) => {
                format!("on {}, {}", self.host(host).name, fault.describe_lasting(value, lasts))
            }
            _ => format!("{fault:?} happens"),
        }
    }

    pub(super) fn losses(&self) -> impl Iterator<Item = model::Loss> {
        let checked = |fault| self.loss(fault).expect("`complete` has checked the script");
        self.script.iter().filter_map(checked)
    }

    pub(super) fn check_fault(&self, fault: &ScriptedFault) -> Result<(), Mistake> {
        self.loss(fault).and(self.injection(fault)).map(drop)
    }

    fn find_host(&self, name: &str, field: &'static str) -> Result<HostId, Mistake> {
        self.host_named(name).ok_or_else(|| Mistake::new([Field(field)], self.unknown_host(name)))
    }

    fn loss(&self, fault: &ScriptedFault) -> Result<Option<model::Loss>, Mistake> {
        let &ScriptedFault::Loss {
            ref from,
            ref to,
            both_ways,
            percent,
            start,
            after_packets,
            at_most,
        } = fault
        else {
            return Ok(None);
        };
        let (from, to) = (self.find_host(from, "from")?, self.find_host(to, "to")?);
        let (percent, start) = (percent.unwrap_or(100), SimTime::ZERO + start.0);
        require(percent <= 100, "percent", || "a share is at most 100".to_owned())?;
        Ok(Some(model::Loss { from, to, both_ways, percent, start, after_packets, at_most }))
    }

    fn injection(&self, fault: &ScriptedFault) -> Result<Option<Injection>, Mistake> {
        let &ScriptedFault::Inject {
            fault,
            ref host,
            ref when,
            lasts,
            times,
            ref peer,
            port,
            value,
        } = fault
        else {
            return Ok(None);
        };
        let host = self.find_host(host, "host")?;
        let peer = peer.as_deref().map(|name| self.find_host(name, "peer")).transpose()?;
        let when = when.clone().unwrap_or(When::At(TimeSpan::default()));
        when.check()?;

        let strikes = |part| fault.victim() == Victim::Struck(part);
        let has_values = !(fault.is_about_time() || fault.is_harsh() || fault.is_rare());
        let takes_peer =
            strikes(Part::Path) || strikes(Part::Qp) || matches!(when, When::Packet(_));
        for (field, is_given, applies) in [
            ("lasts", lasts.is_some(), fault.is_about_time()),
            ("times", times.is_some(), !fault.strikes_host()),
            ("peer", peer.is_some(), takes_peer),
            ("port", port.is_some(), strikes(Part::Port)),
            ("value", value.is_some(), has_values),
        ] {
            require(applies || !is_given, field, || format!("`{fault:?}` takes no `{field}`"))?;
        }
        require(peer != Some(host), "peer", || "a host is not its own peer".to_owned())?;
        require(times != Some(0), "times", || "a fault happens at least once".to_owned())?;
        require(value != Some(0), "value", || "the value 0 stands for no fault".to_owned())?;
        let is_in_range = lasts.is_none_or(|lasts| !lasts.0.is_zero() && lasts <= LONGEST);
        require(is_in_range, "lasts", || format!("a fault lasts from 1ns to {LONGEST}"))?;
        let (port, ports) = (usize::from(port.unwrap_or(1)), self.addresses(host).len());
        require((1..=ports).contains(&port), "port", || {
            format!("the ports of `{}` are numbered from 1 to {ports}", self.host(host).name)
        })?;

        let lasts = lasts.map_or(fault.scripted_length(), |lasts| lasts.0);
        let (times, value) = (times.unwrap_or(1), value.unwrap_or(u32::MAX));
        Ok(Some(Injection { fault, host, when, lasts, times, peer, port: port - 1, value }))
    }
}

impl When {
    fn check(&self) -> Result<(), Mistake> {
        match self {
            Self::At(time) => require(*time <= LONGEST, "when", || {
                format!("a fault begins after {LONGEST} at most")
            }),
            Self::Packet(0) | Self::Call(_, 0) => {
                Err(Mistake::new([Field("when")], "packets and calls count from 1"))
            }
            Self::Packet(_) => Ok(()),
            Self::Call(name, _) => require(CALLS.contains(&name.as_str()), "when", || {
                unknown_name("call", name, CALLS)
            }),
        }
    }
}
