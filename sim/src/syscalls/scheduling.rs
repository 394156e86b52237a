//! Affinity, policies and priorities. Each is kept and read back, and changes no run's order.

use std::time::Duration;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::arguments::Ptr;
use super::time::{TIMESPEC, TimePair, to_pair};
use super::{Context, returned};
use crate::kernel::{ALL_CPUS, DONE, Outcome, Served, ThreadSettings};

/// `struct sched_attr`, as it was at first.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Attributes {
    size: u32,
    policy: i32,
    flags: u64,
    nice: i32,
    priority: i32,
    deadline_parameters: [u64; 3],
}

/// Those of the caller, if `tid` is 0.
fn settings<'c>(cx: &'c mut Context<'_, '_>, tid: i32) -> Result<&'c mut ThreadSettings, Errno> {
    let id = match tid {
        ..0 => return Err(Errno::INVAL),
        0 => cx.call.thread,
        _ => cx.kernel.thread_with_id(cx.call.host, tid)?,
    };
    Ok(cx.kernel.thread_settings(id))
}

pub fn sched_yield(_: &mut Context<'_, '_>) -> Served {
    Ok(Outcome::Idle(0))
}

pub fn sched_setaffinity(cx: &mut Context<'_, '_>, tid: i32, size: u32, mask: Ptr<u8>) -> Served {
    let affinity = if size == 0 { 0 } else { u64::from(mask.read()?) & ALL_CPUS };
    let settings = settings(cx, tid)?;
    if affinity == 0 {
        return Err(Errno::INVAL.into());
    }
    settings.affinity = affinity;
    DONE
}

pub fn sched_getaffinity(cx: &mut Context<'_, '_>, tid: i32, size: u32, mask: Ptr<u64>) -> Served {
    if size == 0 || !size.is_multiple_of(8) {
        return Err(Errno::INVAL.into());
    }
    mask.write(&settings(cx, tid)?.affinity)?;
    returned(8)
}

pub fn getcpu(cx: &mut Context<'_, '_>, cpu: Ptr<u32>, node: Ptr<u32>) -> Served {
    cpu.write_if_wanted(&cx.thread().settings.cpu())?;
    node.write_if_wanted(&0)?;
    DONE
}

fn set_policy(settings: &mut ThreadSettings, policy: i32, priority: i32) -> Served {
    match (policy & !libc::SCHED_RESET_ON_FORK, priority) {
        (libc::SCHED_FIFO | libc::SCHED_RR, 1..=99)
        | (libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE, 0) => {}
        (libc::SCHED_DEADLINE, _) => return Err(Errno::PERM.into()),
        _ => return Err(Errno::INVAL.into()),
    }
    (settings.policy, settings.real_time_priority) = (policy, priority);
    DONE
}

pub fn sched_setscheduler(
    cx: &mut Context<'_, '_>,
    tid: i32,
    policy: i32,
    priority: Ptr<i32>,
) -> Served {
    set_policy(settings(cx, tid)?, policy, priority.read_if_given()?.ok_or(Errno::INVAL)?)
}

pub fn sched_getscheduler(cx: &mut Context<'_, '_>, tid: i32) -> Served {
    returned(settings(cx, tid)?.policy)
}

pub fn sched_setparam(cx: &mut Context<'_, '_>, tid: i32, priority: Ptr<i32>) -> Served {
    let policy = settings(cx, tid)?.policy;
    sched_setscheduler(cx, tid, policy, priority)
}

pub fn sched_getparam(cx: &mut Context<'_, '_>, tid: i32, priority: Ptr<i32>) -> Served {
    priority.write(&settings(cx, tid)?.real_time_priority)?;
    DONE
}

pub fn sched_setattr(cx: &mut Context<'_, '_>, tid: i32, attributes: Ptr<Attributes>) -> Served {
    let (wanted, settings) = (attributes.read()?, settings(cx, tid)?);
    let keeps = |flag: i32| wanted.flags & flag as u64 != 0;
    if keeps(libc::SCHED_FLAG_KEEP_PARAMS) {
        return DONE;
    }
    let policy = if keeps(libc::SCHED_FLAG_KEEP_POLICY) { settings.policy } else { wanted.policy };
    set_policy(settings, policy, wanted.priority)?;
    settings.nice = wanted.nice.clamp(-20, 19);
    DONE
}

pub fn sched_getattr(
    cx: &mut Context<'_, '_>,
    tid: i32,
    into: Ptr<Attributes>,
    room: u32,
) -> Served {
    let size = size_of::<Attributes>() as u32;
    if room < size {
        return Err(Errno::INVAL.into());
    }
    let &mut ThreadSettings { policy, nice, real_time_priority: priority, .. } = settings(cx, tid)?;
    into.write(&Attributes { size, policy, nice, priority, ..Attributes::default() })?;
    DONE
}

pub fn sched_rr_get_interval(cx: &mut Context<'_, '_>, tid: i32, into: Ptr<TimePair>) -> Served {
    let millis = if settings(cx, tid)?.policy == libc::SCHED_RR { 100 } else { 0 };
    into.write(&to_pair(Duration::from_millis(millis), TIMESPEC))?;
    DONE
}

// In the four calls below, the caller stands for any group or user.

/// The call gives 20 less the nice value.
pub fn getpriority(cx: &mut Context<'_, '_>, kind: i32, id: i32) -> Served {
    returned(20 - settings(cx, if kind == 0 { id } else { 0 })?.nice)
}

pub fn setpriority(cx: &mut Context<'_, '_>, kind: i32, id: i32, nice: i32) -> Served {
    settings(cx, if kind == 0 { id } else { 0 })?.nice = nice.clamp(-20, 19);
    DONE
}

pub fn ioprio_get(cx: &mut Context<'_, '_>, kind: i32, id: i32) -> Served {
    returned(settings(cx, if kind == 1 { id } else { 0 })?.io_priority)
}

pub fn ioprio_set(cx: &mut Context<'_, '_>, kind: i32, id: i32, priority: i32) -> Served {
    settings(cx, if kind == 1 { id } else { 0 })?.io_priority = priority;
    DONE
}
