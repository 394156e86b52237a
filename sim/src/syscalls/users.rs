//! The calls that change a process's user or groups. Every guest runs as whoever runs rdmasim.

use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::{Context, returned};
use crate::kernel::{DONE, Served, unsupported};

/// Root may do it, and so would not expect to be refused.
fn refuse(cx: &Context<'_, '_>) -> Served {
    if geteuid().is_root() {
        return unsupported(format!("{} to become another user or group", cx.call.request.name()));
    }
    Err(Errno::PERM.into())
}

/// The call's first `count` arguments are ids, or -1 for no change.
fn keep(cx: &Context<'_, '_>, own: u32, count: usize) -> Served {
    let changes_nothing = cx.call.args[..count].iter().all(|&id| [own, !0].contains(&(id as u32)));
    if changes_nothing { DONE } else { refuse(cx) }
}

pub fn set_users<const COUNT: usize>(cx: &mut Context<'_, '_>) -> Served {
    keep(cx, geteuid().as_raw(), COUNT)
}

pub fn set_groups<const COUNT: usize>(cx: &mut Context<'_, '_>) -> Served {
    keep(cx, getegid().as_raw(), COUNT)
}

/// Linux gives the id before, whether or not it allows the change.
pub fn setfsuid(cx: &mut Context<'_, '_>) -> Served {
    give_before(set_users::<1>(cx), geteuid().as_raw())
}

pub fn setfsgid(cx: &mut Context<'_, '_>) -> Served {
    give_before(set_groups::<1>(cx), getegid().as_raw())
}

fn give_before(served: Served, before: u32) -> Served {
    if let Err(crate::kernel::Refusal::Unsupported(_)) = served { served } else { returned(before) }
}

pub fn setgroups(cx: &mut Context<'_, '_>) -> Served {
    refuse(cx)
}
