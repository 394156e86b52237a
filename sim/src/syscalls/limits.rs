//! Resource limits. A host's are its own, whatever those of the real machine are.

use rustix::io::Errno;

use super::Context;
use super::arguments::Ptr;
use super::identity::process_with_id;
use crate::kernel::{DONE, ENFORCED, Limit, Served};

pub fn getrlimit(cx: &mut Context<'_, '_>, resource: u32, into: Ptr<Limit>) -> Served {
    into.write(cx.process().settings.limits.get(resource as usize).ok_or(Errno::INVAL)?)?;
    DONE
}

pub fn setrlimit(cx: &mut Context<'_, '_>, resource: u32, new: Ptr<Limit>) -> Served {
    exchange(cx, 0, resource, Some(new.read()?))?;
    DONE
}

pub fn prlimit64(
    cx: &mut Context<'_, '_>,
    pid: i32,
    resource: u32,
    new: Ptr<Limit>,
    old: Ptr<Limit>,
) -> Served {
    old.write_if_wanted(&exchange(cx, pid, resource, new.read_if_given()?)?)?;
    DONE
}

fn exchange(
    cx: &mut Context<'_, '_>,
    pid: i32,
    resource: u32,
    new: Option<Limit>,
) -> Result<Limit, Errno> {
    let id = process_with_id(cx, pid)?;
    let process = cx.kernel.process(id);
    let old @ [_, ceiling] = *process.settings.limits.get(resource as usize).ok_or(Errno::INVAL)?;
    let Some(new @ [soft, hard]) = new else { return Ok(old) };
    if soft > hard {
        return Err(Errno::INVAL);
    } else if hard > ceiling {
        return Err(Errno::PERM);
    }
    cx.kernel.process_settings(id).limits[resource as usize] = new;
    if let Some(&resource) = ENFORCED.iter().find(|&&it| it as u32 == resource) {
        cx.kernel.enforce_limit(id, resource)?;
    } else if resource == libc::RLIMIT_CPU {
        cx.kernel.enforce_cpu_limit(id);
    }
    Ok(old)
}
