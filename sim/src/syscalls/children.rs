//! Waiting for children to end.

use rustix::io::Errno;

use super::arguments::Ptr;
use super::{Context, returned, time};
use crate::event::{Event, ProcessId};
use crate::kernel::{DONE, Outcome, Served, Usage, Wait};
use crate::sys::Ending;

/// Waits for a child, and hands its pid, ending and usage to `report`.
fn wait_for_child(
    cx: &mut Context<'_, '_>,
    selector: i32,
    options: i32,
    report: impl FnOnce(i32, Ending, Usage) -> Served,
) -> Served {
    let is_wanted = |&id: &ProcessId| {
        cx.kernel.process(id).parent == Some(cx.call.process)
            && cx.kernel.is_selected(id, cx.call.process, selector)
    };
    let children: Vec<ProcessId> =
        cx.kernel.host(cx.call.host).processes.iter().copied().filter(is_wanted).collect();
    match children.iter().find_map(|&id| Some((id, cx.kernel.process(id).ending?))) {
        Some((child, ending)) => {
            let used = cx.kernel.usage_of_family(child);
            if options & libc::WNOWAIT == 0 {
                cx.kernel.add_childs_usage(cx.call.process, used);
                cx.kernel.forget_process(child);
            }
            report(cx.kernel.process(child).pid, ending, used)
        }
        None if children.is_empty() => Err(Errno::CHILD.into()),
        None if options & libc::WNOHANG != 0 => Ok(Outcome::Idle(0)),
        None => Wait::for_change("for a child process to end").forever(),
    }
}

pub fn wait4(
    cx: &mut Context<'_, '_>,
    selector: i32,
    status: Ptr<i32>,
    options: i32,
    usage: Ptr<[i64; 18]>,
) -> Served {
    if usage.address != 0 {
        cx.kernel.emit(Event::MemoryFiguresRead);
    }
    wait_for_child(cx, selector, options, |pid, ending, used| {
        status.write_if_wanted(&ending.wait_status())?;
        usage.write_if_wanted(&time::resource_usage(used))?;
        returned(pid)
    })
}

pub fn waitid(
    cx: &mut Context<'_, '_>,
    kind: u32,
    id: i32,
    info: Ptr<[i32; 7]>,
    options: i32,
) -> Served {
    let selector = match kind {
        libc::P_ALL => -1,
        libc::P_PID => id,
        libc::P_PGID => id.wrapping_neg(),
        _ => return Err(Errno::INVAL.into()),
    };

    info.write_if_wanted(&[0; 7])?;
    wait_for_child(cx, selector, options, |pid, ending, _| {
        let (code, status) = ending.child_code_and_status();
        info.write_if_wanted(&[libc::SIGCHLD, 0, code, 0, pid, 0, status])?;
        DONE
    })
}
