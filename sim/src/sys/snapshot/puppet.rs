//! A guest process that does what the supervisor orders.

use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use rustix::io::Errno;
use syscalls::Sysno;

use super::error::{Uncopyable, uncopyable};
use super::{StoppedThread, Thawed};
use crate::abi::order::{self, Order};
use crate::abi::{ARENA_ADDRESS, op, stepped};
use crate::sys::{ForkServer, GuestMemory, Heard, Notification, RealProcess, Request};

/// Where a process finds the operand of [`Puppet::call`].
pub const OPERAND: u64 = ARENA_ADDRESS + order::OFFSET + offset_of!(Order, operand) as u64;

pub struct Puppet {
    /// Which fork server's filter it runs under.
    server: usize,
    process: Rc<RealProcess>,
    waiting_in: u64,
}

impl Puppet {
    /// Its main thread is stopped in `main`.
    pub fn enlist(
        servers: &mut [ForkServer],
        server: usize,
        process: Rc<RealProcess>,
        main: &StoppedThread,
    ) -> Result<Self, Uncopyable> {
        let mut puppet = Self { server, process, waiting_in: main.waiting_in };
        puppet.order(servers, stepped::TAKE_ORDERS, &[], &mut Vec::new())?;
        Ok(puppet)
    }

    pub fn memory(&self) -> GuestMemory {
        GuestMemory(self.process.pid)
    }

    pub fn call(
        &mut self,
        servers: &mut [ForkServer],
        number: Sysno,
        arguments: &[u64],
        operand: &[u8],
    ) -> Result<(), Uncopyable> {
        servers[self.server].arena().order().operand[..operand.len()].copy_from_slice(operand);
        let words = [&[number.id() as u64], arguments].concat();
        self.order(servers, order::SYSTEM_CALL, &words, &mut Vec::new()).map(drop)
    }

    pub fn install(
        &self,
        servers: &[ForkServer],
        file: BorrowedFd<'_>,
        number: i32,
        closes_on_exec: bool,
    ) -> Result<(), Errno> {
        let listener = servers[self.server].listener();
        listener.install(self.waiting_in, file, Some(number), closes_on_exec).map(drop)
    }

    /// The copy has only the main thread.
    pub fn fork(&mut self, servers: &mut [ForkServer]) -> Result<Self, Uncopyable> {
        let mut others = Vec::new();
        let pid = self.order(servers, order::FORK, &[], &mut others)?;
        let process = Rc::new(RealProcess::adopt(pid)?);
        let waiting_in = call_of(&servers[self.server], &process, pid, &mut others)?.id;
        Ok(Self { server: self.server, process, waiting_in })
    }

    /// Each thread returns from its handler, and so makes again the call that it was stopped in.
    pub fn release(
        mut self,
        servers: &mut [ForkServer],
        threads: &[StoppedThread],
    ) -> Result<Thawed, Uncopyable> {
        let (mut heard, mut tids) = (Vec::new(), vec![self.process.pid.as_raw_pid()]);
        for thread in &threads[1..] {
            let words = [thread.context, thread.thread_pointer];
            tids.push(self.order(servers, order::START_THREAD, &words, &mut heard)?);
        }
        let server = &mut servers[self.server];
        server.arena().order().words[0] = threads[0].context;
        server.listener().answer(self.waiting_in, Some(order::RESUME));
        let calls = tids.into_iter().map(|tid| call_of(server, &self.process, tid, &mut heard));
        Ok(Thawed { calls: calls.collect::<Result<_, _>>()?, process: self.process })
    }

    /// Gives the order's result. The calls that other threads make meanwhile go to `others`.
    fn order(
        &mut self,
        servers: &mut [ForkServer],
        what: i64,
        words: &[u64],
        others: &mut Vec<Notification>,
    ) -> Result<i32, Uncopyable> {
        let server = &mut servers[self.server];
        server.arena().order().words = std::array::from_fn(|at| *words.get(at).unwrap_or(&0));
        server.listener().answer(self.waiting_in, Some(what));
        loop {
            let call = call_of(server, &self.process, self.process.pid.as_raw_pid(), others)?;
            let (Request::Library(op::AWAIT_ORDER), [result, ..]) = Request::decode(&call) else {
                server.listener().answer(call.id, None);
                continue;
            };
            self.waiting_in = call.id;
            return match result as i32 {
                errno @ ..0 => Err(Errno::from_raw_os_error(-errno).into()),
                result => Ok(result),
            };
        }
    }
}

/// The thread's next call, which may be among those that were `heard` before.
fn call_of(
    server: &ForkServer,
    process: &RealProcess,
    tid: i32,
    heard: &mut Vec<Notification>,
) -> Result<Notification, Uncopyable> {
    loop {
        if let Some(index) = heard.iter().position(|call| call.real_tid == tid) {
            return Ok(heard.swap_remove(index));
        }
        match server.listen(process, None)? {
            Heard::Call(call) => heard.push(call),
            Heard::Death | Heard::Silence => return uncopyable("a copy of a process has died"),
        }
    }
}
