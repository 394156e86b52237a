//! The members of an `epoll` set, and the order of those that are ready.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::event::epoll::{self, Event};
use rustix::event::{PollFlags, Timespec};
use rustix::io::Errno;

use super::error::{Uncopyable, uncopyable};
use crate::sys::kcmp;
use crate::sys::real_readiness;

/// The bits of a member's flags that are events.
const EVENTS: u32 = 0xffff;

pub struct Member {
    /// Its position among the open files.
    pub file: usize,
    /// The number under which it was added.
    pub number: i32,
    pub flags: u32,
    pub data: u64,
}

pub struct EpollSet {
    /// They have nothing to report, if only because they have reported it.
    pub quiet: Vec<Member>,
    /// In the order in which they will report.
    pub ready: Vec<Member>,
}

impl EpollSet {
    /// `info` is the set's in `/proc`. No member counts as ready yet.
    pub fn of(set: &OwnedFd, info: &str, files: &[Rc<OwnedFd>]) -> Result<Self, Uncopyable> {
        let mut quiet = Vec::<Member>::new();
        for (number, flags, data) in info.lines().filter_map(parse_member) {
            let nth = quiet.iter().filter(|earlier| earlier.number == number).count() as i32;
            let is_it = |file: &Rc<OwnedFd>| kcmp::is_member(file, set, number, nth) == Ok(true);
            let Some(file) = files.iter().position(is_it) else {
                return uncopyable("an epoll set holds a file that no process has open");
            };
            // A one-shot that has fired wants no event. It is made to fire again, unheard.
            let any = (libc::EPOLLIN | libc::EPOLLOUT) as u32;
            let has_fired = flags & EVENTS == 0;
            if has_fired
                && real_readiness(files[file].as_fd(), PollFlags::IN | PollFlags::OUT).is_empty()
            {
                return uncopyable("an epoll set holds a one-shot for an empty pipe");
            }
            let flags = if has_fired { flags | any } else { flags };
            quiet.push(Member { file, number, flags, data });
        }
        Ok(Self { quiet, ready: Vec::new() })
    }

    /// Takes the set's events, so that it no longer has the edges among them.
    pub fn find_ready(&mut self, set: &OwnedFd, files: &[Rc<OwnedFd>]) -> Result<(), Errno> {
        for Event { flags, data } in take_events(set, self.quiet.len())? {
            let (flags, data) = (flags.bits(), data.u64());
            let is_it = |member: &Member| {
                let wanted = PollFlags::from_bits_retain(member.flags as u16);
                member.data == data
                    && real_readiness(files[member.file].as_fd(), wanted).bits() == flags as u16
            };
            let index = self.quiet.iter().position(is_it).ok_or(Errno::NOENT)?;
            self.ready.push(self.quiet.remove(index));
        }
        Ok(())
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.quiet.iter().chain(&self.ready)
    }
}

pub fn take_events(set: &OwnedFd, members: usize) -> Result<Vec<Event>, Errno> {
    let mut room = vec![MaybeUninit::uninit(); members + 1];
    Ok(epoll::wait(set, &mut room[..], Some(&Timespec::default()))?.0.to_vec())
}

/// From a line like `tfd: 5 events: 19 data: 7f00 pos:0 ino:2a sdev:e`.
fn parse_member(line: &str) -> Option<(i32, u32, u64)> {
    let mut values = line.strip_prefix("tfd:")?.split_whitespace().step_by(2);
    let number = values.next()?.parse().ok()?;
    let mut hex = || u64::from_str_radix(values.next()?, 16).ok();
    Some((number, hex()? as u32, hex()?))
}
