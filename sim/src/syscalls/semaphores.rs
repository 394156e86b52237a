//! System V semaphores, which are private to a host and to a run.

use std::collections::BTreeMap;

use rustix::io::Errno;

use zerocopy::{FromBytes, IntoBytes};

use super::arguments::Ptr;
use super::time::{self, TimePair};
use super::{Context, returned};
use crate::event::ProcessId;
use crate::kernel::{DONE, OnSignal, Outcome, Served, Wait, failed, unsupported};

/// Of sets, and of semaphores in one.
const MOST: usize = 32_000;
const MOST_OPERATIONS: u32 = 500;
const LARGEST_VALUE: i32 = 32_767;

#[derive(Clone)]
struct Set {
    key: i32,
    mode: i32,
    values: Vec<i32>,
    /// What the end of a process adds to each semaphore (`SEM_UNDO`).
    undoing: BTreeMap<(ProcessId, usize), i32>,
    /// In seconds since 1970, or 0. Programs wait for it to learn that the set is initialised.
    last_operation: u64,
}

#[derive(Clone, Default)]
pub(super) struct Semaphores {
    by_id: BTreeMap<i32, Set>,
    made: i32,
}

/// `struct sembuf`.
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct Operation {
    index: u16,
    change: i16,
    flags: i16,
}

/// With the operations of ended processes undone.
fn find<'c>(cx: &'c mut Context<'_, '_>, id: i32) -> Result<&'c mut Set, Errno> {
    let missing = if cx.call.waited { Errno::IDRM } else { Errno::INVAL };
    let set = cx.segments.semaphores.by_id.get_mut(&id).ok_or(missing)?;
    set.undoing.retain(|&(process, index), change| {
        let has_ended = cx.kernel.process(process).ending.is_some();
        if has_ended {
            set.values[index] = (set.values[index] + *change).clamp(0, LARGEST_VALUE);
        }
        !has_ended
    });
    Ok(set)
}

pub fn semget(cx: &mut Context<'_, '_>, key: i32, count: u32, flags: i32) -> Served {
    let (count, Semaphores { by_id, made }) = (count as usize, &mut cx.segments.semaphores);
    let has = |wanted: i32| flags & wanted == wanted;
    let error = match by_id.iter().find(|(_, set)| key != libc::IPC_PRIVATE && set.key == key) {
        Some(_) if has(libc::IPC_CREAT | libc::IPC_EXCL) => Errno::EXIST,
        Some((&id, set)) if count <= set.values.len() => return returned(id),
        Some(_) => Errno::INVAL,
        None if key != libc::IPC_PRIVATE && !has(libc::IPC_CREAT) => Errno::NOENT,
        None if !(1..=MOST).contains(&count) => Errno::INVAL,
        None if by_id.len() >= MOST => Errno::NOSPC,
        None => {
            *made += 1;
            let (values, undoing) = (vec![0; count], BTreeMap::new());
            by_id.insert(
                *made,
                Set { key, mode: flags & 0o777, values, undoing, last_operation: 0 },
            );
            return returned(*made);
        }
    };
    Err(error.into())
}

pub fn semop(cx: &mut Context<'_, '_>, id: i32, operations: u64, count: u32) -> Served {
    operate(cx, id, operations, count, None)
}

pub fn semtimedop(
    cx: &mut Context<'_, '_>,
    id: i32,
    operations: u64,
    count: u32,
    timeout: Ptr<TimePair>,
) -> Served {
    operate(cx, id, operations, count, time::optional_timespec(timeout)?)
}

/// All of the operations take effect, or none does.
fn operate(
    cx: &mut Context<'_, '_>,
    id: i32,
    address: u64,
    count: u32,
    timeout: Option<std::time::Duration>,
) -> Served {
    if !(1..=MOST_OPERATIONS).contains(&count) {
        return Err(if count == 0 { Errno::INVAL } else { Errno::TOOBIG }.into());
    }
    let operations: Vec<Operation> = cx.memory().read_array(address, count as usize)?;
    let (process, deadline, now) = (cx.call.process, time::deadline(cx, timeout), cx.kernel.now());
    let seconds = time::reading(cx, libc::CLOCK_REALTIME)?.as_secs();
    let set = find(cx, id)?;
    let mut values = set.values.clone();
    for &Operation { index, change, flags } in &operations {
        let value = values.get_mut(usize::from(index)).ok_or(Errno::FBIG)?;
        *value += i32::from(change);
        if *value > LARGEST_VALUE {
            return Err(Errno::RANGE.into());
        } else if *value >= 0 && (change != 0 || *value == 0) {
            continue;
        } else if i32::from(flags) & libc::IPC_NOWAIT != 0 {
            return Ok(Outcome::Idle(failed(Errno::AGAIN)));
        }
        let wait = Wait::for_change(format!("for System V semaphore {index} of set {id}"));
        return wait.on_signal(OnSignal::Fail).until(deadline, now, failed(Errno::AGAIN));
    }
    for it in operations.iter().filter(|it| i32::from(it.flags) & libc::SEM_UNDO != 0) {
        let undone = set.undoing.entry((process, it.index.into())).or_default();
        *undone = (*undone - i32::from(it.change)).clamp(-LARGEST_VALUE, LARGEST_VALUE);
    }
    (set.values, set.last_operation) = (values, seconds);
    cx.kernel.wake_waiters(cx.call.host);
    DONE
}

pub fn semctl(
    cx: &mut Context<'_, '_>,
    id: i32,
    index: u32,
    command: i32,
    argument: u64,
) -> Served {
    let (memory, index, account) = (cx.memory(), index as usize, cx.kernel.account());
    let set = find(cx, id)?;
    let checked =
        |value| Some(value).filter(|it| (0..=LARGEST_VALUE).contains(it)).ok_or(Errno::RANGE);
    match command {
        libc::GETVAL => return returned(*set.values.get(index).ok_or(Errno::INVAL)?),
        libc::GETALL => {
            memory.write(argument, &Vec::from_iter(set.values.iter().map(|&it| it as u16))[..])?
        }
        libc::SETVAL => {
            *set.values.get_mut(index).ok_or(Errno::INVAL)? = checked(argument as i32)?;
            set.undoing.retain(|&(_, other), _| other != index);
        }
        libc::SETALL => {
            let values: Vec<u16> = memory.read_array(argument, set.values.len())?;
            set.values =
                values.into_iter().map(|it| checked(it.into())).collect::<Result<_, _>>()?;
            set.undoing.clear();
        }
        libc::IPC_STAT => {
            let (user, group) = (account.user, account.group);
            let owner =
                [set.key as u32, user, group, user, group, set.mode as u32, 0, 0, 0, 0, 0, 0];
            let rest = [set.last_operation, 0, 0, 0, set.values.len() as u64, 0, 0];
            memory.write_bytes(argument, &[owner.as_bytes(), rest.as_bytes()].concat())?;
        }
        libc::IPC_SET => set.mode = memory.read::<[i32; 6]>(argument)?[5] & 0o777,
        libc::IPC_RMID => drop(cx.segments.semaphores.by_id.remove(&id)),
        _ => return unsupported(format!("semctl with command {command}")),
    }
    cx.kernel.wake_waiters(cx.call.host);
    DONE
}
