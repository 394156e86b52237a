//! A process's user and groups. All guests have one account, and keep it.

use rustix::io::Errno;

use super::{Context, returned};
use crate::kernel::{DONE, Served, unsupported};

pub fn getuid(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.kernel.account().user)
}

pub fn getgid(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.kernel.account().group)
}

pub fn getresuid(cx: &mut Context<'_, '_>, real: u64, effective: u64, saved: u64) -> Served {
    give_each(cx, [real, effective, saved], cx.kernel.account().user)
}

pub fn getresgid(cx: &mut Context<'_, '_>, real: u64, effective: u64, saved: u64) -> Served {
    give_each(cx, [real, effective, saved], cx.kernel.account().group)
}

fn give_each(cx: &Context<'_, '_>, results: [u64; 3], id: u32) -> Served {
    results.into_iter().try_for_each(|result| cx.memory().write(result, &id))?;
    DONE
}

pub fn getgroups(cx: &mut Context<'_, '_>, room: i32, result: u64) -> Served {
    let groups = cx.kernel.account().groups.as_slice();
    match usize::try_from(room) {
        Ok(0) => {}
        Ok(room) if room >= groups.len() => cx.memory().write(result, groups)?,
        _ => return Err(Errno::INVAL.into()),
    }
    returned(groups.len() as u32)
}

/// Root may do it, and so would not expect to be refused.
fn refuse(cx: &Context<'_, '_>) -> Served {
    if cx.kernel.account().user == 0 {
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
    keep(cx, cx.kernel.account().user, COUNT)
}

pub fn set_groups<const COUNT: usize>(cx: &mut Context<'_, '_>) -> Served {
    keep(cx, cx.kernel.account().group, COUNT)
}

/// Linux gives the id before, whether or not it allows the change.
pub fn setfsuid(cx: &mut Context<'_, '_>) -> Served {
    give_before(set_users::<1>(cx), cx.kernel.account().user)
}

pub fn setfsgid(cx: &mut Context<'_, '_>) -> Served {
    give_before(set_groups::<1>(cx), cx.kernel.account().group)
}

fn give_before(served: Served, before: u32) -> Served {
    if let Err(crate::kernel::Refusal::Unsupported(_)) = served { served } else { returned(before) }
}

pub fn setgroups(cx: &mut Context<'_, '_>) -> Served {
    refuse(cx)
}
