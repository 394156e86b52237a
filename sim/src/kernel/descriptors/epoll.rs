//! Simulated descriptors in a guest's real `epoll` set.
//!
//! The set holds a *bell* in the descriptor's place: an event counter that is readable while the
//! descriptor has an event that is asked for, and that is written again for each edge. So the kernel
//! keeps order, edges, one-shots and nested sets, and only the events themselves are filled in here.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFlags, Timespec, eventfd};
use rustix::io::{self, Errno};

use super::DescriptorId;
use super::readiness::reported;
use crate::event::ProcessId;
use crate::kernel::Kernel;
use crate::sys::real_readiness;

/// The upper half of a bell's data in a set. No address has it, nor any small number.
const BELL_MARK: u64 = 0x9d3c_71e5;

/// What a guest gives to `epoll_ctl`, and gets from `epoll_wait`.
#[derive(Clone, Copy)]
pub struct EpollEvent {
    pub flags: u32,
    pub data: u64,
}

pub enum EpollChange {
    Add(EpollEvent),
    Modify(EpollEvent),
    Delete,
}

/// It serves every set in which one number of its descriptor is watched for the same events.
#[derive(Clone)]
pub(super) struct Bell {
    number: i32,
    wanted: PollFlags,
    counter: Rc<OwnedFd>,
    is_ringing: bool,
}

impl Bell {
    pub(super) fn counter(&mut self) -> &mut Rc<OwnedFd> {
        &mut self.counter
    }

    pub(super) fn follow(&mut self, ready: PollFlags, edges: PollFlags) {
        let rings = !reported(ready, self.wanted).is_empty();
        // Neither can fail: the counter is not 0 while it rings, and would take centuries to fill.
        if rings && (!self.is_ringing || !reported(edges, self.wanted).is_empty()) {
            let _ = io::write(&self.counter, &1u64.to_ne_bytes());
        } else if !rings && self.is_ringing {
            let _ = io::read(&self.counter, &mut [0; 8]);
        }
        self.is_ringing = rings;
    }

    fn is_in(&self, set: BorrowedFd<'_>) -> Result<bool, Errno> {
        match epoll::add(set, &self.counter, EventData::new_u64(0), EventFlags::empty()) {
            Ok(()) => epoll::delete(set, &self.counter).map(|()| false),
            Err(Errno::EXIST) => Ok(true),
            Err(errno) => Err(errno),
        }
    }
}

/// A child that another worker is just starting may hold a copy, which keeps it in its sets.
impl Drop for Bell {
    fn drop(&mut self) {
        self.follow(PollFlags::empty(), PollFlags::empty());
    }
}

/// A descriptor, the events that are wanted of it, and the guest's data.
type Watch = (DescriptorId, u16, u64);

/// Every watch that the run has had. A bell's data in a set holds its watch's index.
#[derive(Clone, Default)]
pub(super) struct Watches {
    all: Vec<Watch>,
    indexes: BTreeMap<Watch, u64>,
}

impl Watches {
    fn data_for(&mut self, watch: Watch) -> EventData {
        let index = *self.indexes.entry(watch).or_insert_with(|| {
            self.all.push(watch);
            self.all.len() as u64 - 1
        });
        EventData::new_u64(BELL_MARK << 32 | index)
    }

    fn find(&self, data: u64) -> Option<Watch> {
        self.all.get(data as u32 as usize).copied().filter(|_| data >> 32 == BELL_MARK)
    }
}

impl Kernel<'_> {
    /// `epoll_ctl` on a simulated descriptor, which the caller knows by `number`.
    pub fn change_epoll_set(
        &mut self,
        set: BorrowedFd<'_>,
        id: DescriptorId,
        number: i32,
        change: EpollChange,
    ) -> Result<(), Errno> {
        let descriptor = self.descriptors.open.get_mut(&id).ok_or(Errno::BADF)?;
        let bells = &mut descriptor.bells;
        let mut present = None;
        for bell in bells.iter().filter(|bell| bell.number == number) {
            if bell.is_in(set)? {
                present = Some(&bell.counter);
                break;
            }
        }
        let event = match (change, present) {
            (EpollChange::Add(_), Some(_)) => return Err(Errno::EXIST),
            (EpollChange::Add(event), None) => event,
            // The kernel tells a set without it from something that is no set.
            (_, None) => return epoll::delete(set, &descriptor.our_end),
            (EpollChange::Delete, Some(counter)) => return epoll::delete(set, counter),
            (EpollChange::Modify(event), Some(counter)) => {
                epoll::delete(set, counter).map(|()| event)?
            }
        };
        let wanted = PollFlags::from_bits_retain(event.flags as u16);
        let index = bells.iter().position(|bell| (bell.number, bell.wanted) == (number, wanted));
        if index.is_none() {
            let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
            let mut bell = Bell { number, wanted, counter, is_ringing: false };
            bell.follow(descriptor.ready, PollFlags::empty());
            bells.push(bell);
        }
        let bell = &bells[index.unwrap_or(bells.len() - 1)];
        let data = self.descriptors.watches.data_for((id, wanted.bits(), event.data));
        let manner = EventFlags::from_bits_retain(event.flags & !u32::from(u16::MAX));
        epoll::add(set, &bell.counter, data, EventFlags::IN | manner)
    }

    pub fn note_epoll_set(&mut self, process: ProcessId, number: i32) {
        self.descriptors.sets.insert((process, number));
    }

    /// A member that is no longer ready keeps its place in the line of a set until the kernel next
    /// looks at that. A snapshot cannot learn of such a place, so this has the kernel look.
    pub fn tidy_epoll_sets(&self) {
        for &(process, number) in &self.descriptors.sets {
            if let Ok(set) = self.processes[process].real().and_then(|real| real.descriptor(number))
            {
                real_readiness(set.as_fd(), PollFlags::IN);
            }
        }
    }

    /// Takes up to `most` events from a guest's set.
    pub fn take_epoll_events(
        &self,
        set: BorrowedFd<'_>,
        most: usize,
    ) -> Result<Vec<EpollEvent>, Errno> {
        let mut room = [MaybeUninit::uninit(); 1024];
        let room = room.get_mut(..most.min(1024)).ok_or(Errno::INVAL)?;
        let (found, _) = epoll::wait(set, room, Some(&Timespec::default()))?;
        let fill_in =
            |&epoll::Event { flags, data }| match self.descriptors.watches.find(data.u64()) {
                Some((id, wanted, data)) => {
                    let ready = self.descriptors.open.get(&id)?.ready;
                    let flags = reported(ready, PollFlags::from_bits_retain(wanted)).bits().into();
                    Some(EpollEvent { flags, data })
                }
                None => Some(EpollEvent { flags: flags.bits(), data: data.u64() }),
            };
        Ok(found.iter().filter_map(fill_in).collect())
    }
}
