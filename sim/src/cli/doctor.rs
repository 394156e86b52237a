//! `rdmasim doctor`

use super::{Status, print};
use crate::error::Error;
use crate::sys::requirements;

pub(super) fn doctor() -> Result<Status, Error> {
    let requirements = requirements::examine();
    for requirement in &requirements {
        let verdict = if requirement.fix.is_none() { "ok" } else { "error" };
        print(&format!("{verdict}: {}", requirement.lines().join("\n")))?;
    }
    if requirements.iter().any(|requirement| requirement.fix.is_some()) {
        print("\nfailed: this machine cannot run guests")?;
        return Ok(Status::NoVerdict);
    }
    print("\nok: this machine can run guests; try `rdmasim demo`")?;
    Ok(Status::Passed)
}
