//! Memory policies. A host has one NUMA node, so each is met by leaving every page where it is.

use libc::{MPOL_BIND, MPOL_DEFAULT, MPOL_INTERLEAVE, MPOL_LOCAL, MPOL_PREFERRED};
use rustix::io::Errno;

use super::Context;
use super::arguments::Ptr;
use super::identity::process_with_id;
use crate::kernel::{DONE, Served, pages};
use crate::sys::{Mapping, PAGE};

const MPOL_PREFERRED_MANY: i32 = 5;
/// Static and relative nodes, and balancing.
const MODE_FLAGS: i32 = 0b111 << 13;
const MOST_NODES: u64 = 8 * PAGE;

/// The policy, and whether it names the node. Linux reads one bit less than it is told to.
fn read_policy(
    cx: &Context<'_, '_>,
    mode: i32,
    nodes: u64,
    bits: u64,
) -> Result<(i32, bool), Errno> {
    let bits = if nodes == 0 { 0 } else { bits.saturating_sub(1) };
    if bits > MOST_NODES {
        return Err(Errno::INVAL);
    }
    let mask: Vec<u8> = cx.memory().read_array(nodes, bits.div_ceil(8) as usize)?;
    let first = (0..bits).find(|bit| mask[(bit / 8) as usize] >> (bit % 8) & 1 != 0);
    match (mode & !MODE_FLAGS, first) {
        (MPOL_DEFAULT | MPOL_LOCAL, None) => Ok((mode, false)),
        (MPOL_PREFERRED, None) => Ok((MPOL_LOCAL, false)),
        (MPOL_PREFERRED | MPOL_BIND | MPOL_INTERLEAVE | MPOL_PREFERRED_MANY, Some(0)) => {
            Ok((mode, true))
        }
        _ => Err(Errno::INVAL),
    }
}

pub fn set_mempolicy(cx: &mut Context<'_, '_>, mode: i32, nodes: u64, bits: u64) -> Served {
    cx.kernel.thread_settings(cx.call.thread).memory_policy = read_policy(cx, mode, nodes, bits)?;
    DONE
}

pub fn mbind(
    cx: &mut Context<'_, '_>,
    start: u64,
    length: u64,
    mode: i32,
    nodes: u64,
    bits: u64,
) -> Served {
    let policy = read_policy(cx, mode, nodes, bits)?;
    let range = pages(start, length);
    if range.is_empty() && (length != 0 || !start.is_multiple_of(PAGE)) {
        return Err(Errno::INVAL.into());
    }
    cx.kernel.memory_notes(cx.call.process).set_policy(range, policy);
    DONE
}

pub fn get_mempolicy(
    cx: &mut Context<'_, '_>,
    mode: Ptr<i32>,
    nodes: u64,
    bits: u64,
    address: u64,
    flags: u64,
) -> Served {
    const NODE: u64 = 1;
    const ADDRESS: u64 = 2;
    const ALLOWED: u64 = 4;
    let (value, has_node) = match flags {
        _ if nodes != 0 && !(1..=MOST_NODES).contains(&bits) => return Err(Errno::INVAL.into()),
        0 if address == 0 => cx.thread().settings.memory_policy,
        NODE if cx.thread().settings.memory_policy.0 == MPOL_INTERLEAVE => (0, true),
        ALLOWED => (0, true),
        _ if flags & !NODE == ADDRESS => {
            Mapping::around(cx.memory(), address).ok_or(Errno::FAULT)?;
            let (policy, has_node) = cx.process().memory_notes.policy_at(address);
            (if flags == ADDRESS { policy } else { 0 }, has_node)
        }
        _ => return Err(Errno::INVAL.into()),
    };
    mode.write_if_wanted(&value)?;
    if nodes != 0 {
        let words = (0..(bits - 1).div_ceil(64)).map(|index| u64::from(has_node && index == 0));
        cx.memory().write(nodes, &Vec::from_iter(words)[..])?;
    }
    DONE
}

pub fn move_pages(
    cx: &mut Context<'_, '_>,
    pid: i32,
    count: u64,
    pages: u64,
    nodes: u64,
    results: u64,
) -> Served {
    const MOST_AT_ONCE: u64 = 1 << 16;
    let (own, other) = (cx.memory(), cx.kernel.process(process_with_id(cx, pid)?).memory()?);
    let mapped = Vec::from_iter(Mapping::all(other).or(Err(Errno::SRCH))?.map(|it| it.range));
    let place =
        |page: &u64| if mapped.iter().any(|it| it.contains(page)) { 0 } else { -libc::EFAULT };
    for first in (0..count).step_by(MOST_AT_ONCE as usize) {
        let count = (count - first).min(MOST_AT_ONCE) as usize;
        if nodes != 0
            && own
                .read_array::<i32>(nodes.wrapping_add(4 * first), count)?
                .iter()
                .any(|&node| node != 0)
        {
            return Err(Errno::NODEV.into());
        }
        let pages: Vec<u64> = own.read_array(pages.wrapping_add(8 * first), count)?;
        own.write(results.wrapping_add(4 * first), &Vec::from_iter(pages.iter().map(place))[..])?;
    }
    DONE
}

pub fn migrate_pages(cx: &mut Context<'_, '_>, pid: i32, bits: u64, _from: u64, to: u64) -> Served {
    process_with_id(cx, pid)?;
    read_policy(cx, MPOL_BIND, to, bits)?;
    DONE
}
