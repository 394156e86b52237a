//! Why things failed or stand still, in plain words.

mod cause;
mod hazard;
mod overtaking;
mod pending;
mod request;
mod silence;
mod tear;

use std::fmt;
use std::sync::Arc;

pub use cause::Cause;
pub use hazard::{Hazard, Update};
pub use overtaking::{HostBytes, Overtaking};
pub use pending::{Stall, StuckQp, UnplacedWrite};
pub use request::{KeyFault, KeyProblem, RequestFault, WindowFault};
pub use silence::Silence;
pub use tear::Tear;

use crate::Qpn;

/// A QP as a person would name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QpName {
    pub host: Arc<str>,
    pub qpn: Qpn,
}

impl fmt::Display for QpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QP {} on {}", self.qpn, self.host)
    }
}

/// The C names of the flags that are set, without their prefix.
pub(crate) fn flag_names<F: bitflags::Flags<Bits = u32>>(flags: F) -> String {
    let mut names: Vec<_> = flags.iter_names().map(|(name, _)| name.to_owned()).collect();
    let unknown = flags.bits() & !F::all().bits();
    names.extend((unknown != 0).then(|| format!("{unknown:#x}")));
    names.join(", ")
}
