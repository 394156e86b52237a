//! The ways in which a verbs call does not return a result.

use rdmasim_model::Refusal;
use rustix::io::Errno;

use crate::event::Call;
use crate::kernel::Wait;

pub enum Denial {
    /// Worth a line in a failure's report, with this reason.
    Refused(Errno, String),
    /// An everyday error, such as a query past the end of a table.
    Quiet(Errno),
    Wait(Wait),
    /// Ends the run with no verdict.
    Unsupported(String),
}

pub type Answer<T = u64> = Result<T, Denial>;

pub fn invalid(reason: impl Into<String>) -> Denial {
    Denial::Refused(Errno::INVAL, reason.into())
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Errno::from_raw_os_error(refusal.errno as i32), refusal.reason)
    }
}

impl From<Errno> for Denial {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::FAULT => Self::Refused(errno, "an argument points at no memory".into()),
            _ => Self::Quiet(errno),
        }
    }
}

/// The text at the call's first argument, whose length is its second.
pub fn feature_named_by(call: &Call) -> Answer<String> {
    const LONGEST: u64 = 200;
    let name: Vec<u8> = call.memory.read_array(call.args[0], call.args[1].min(LONGEST) as usize)?;
    Ok(name.escape_ascii().to_string())
}
