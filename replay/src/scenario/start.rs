//! When a host starts, if not by the usual rule.

use rdmasim_model::HostId;
use serde::{Deserialize, Serialize};

use super::script::LONGEST;
use super::{Scenario, TimeSpan};
use crate::document::Step::{Field, Index};
use crate::document::{Mistake, require};

/// Hosts start in their order, so each of these also waits for the start of the host before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Start {
    AtOnce,
    At(TimeSpan),
    /// That host listens on a socket or an rdma_cm id.
    Listens(String),
    /// That host has printed a line with this text in it.
    Prints(String, String),
    Exits(String),
}

impl Start {
    /// The name of the host that it waits for.
    pub fn awaited(&self) -> Option<&str> {
        match self {
            Self::AtOnce | Self::At(_) => None,
            Self::Listens(host) | Self::Prints(host, _) | Self::Exits(host) => Some(host),
        }
    }
}

impl Scenario {
    pub(super) fn check_starts(&self) -> Result<(), Mistake> {
        self.host_ids().try_for_each(|host| {
            let place = [Field("hosts"), Index(host.index())];
            self.check_start(host).map_err(|mistake| mistake.within(&place))
        })
    }

    fn check_start(&self, host: HostId) -> Result<(), Mistake> {
        let Some(start) = &self.host(host).start else { return Ok(()) };
        if let Start::At(time) = start {
            require(*time <= LONGEST, "start", || {
                format!("a host starts after {LONGEST} at most")
            })?;
        }
        let Some(name) = start.awaited() else { return Ok(()) };
        let unknown = || Mistake::new([Field("start")], self.unknown_host(name));
        let awaited = self.host_named(name).ok_or_else(unknown)?;
        require(awaited < host, "start", || {
            format!(
                "hosts start in their order, so `{name}` must come before a host that waits for it"
            )
        })
    }
}
