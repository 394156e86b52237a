//! The system calls that the supervisor serves, and the guest runtime's own.
//!
//! A handler takes a [`Context`] and the call's arguments, each as its type. One that blocks is
//! served again, from the top, whenever it may be able to go on.

mod arguments;
mod children;
mod description;
mod epoll;
mod files;
mod futex;
mod huge_pages;
mod identity;
mod io;
mod limits;
mod numa;
mod poll;
mod process;
mod remote_shell;
mod scheduling;
mod semaphores;
mod shared_memory;
mod signal;
mod signal_descriptor;
mod socket;
mod splice;
mod system;
mod table;
mod time;
mod timer;
mod unserved;
mod users;
mod vectors;

use rustix::fs::FileType;
use rustix::io::Errno;

use crate::event::Call;
use crate::files::Files;
use crate::kernel::{Kernel, Kind, OpenFile, Outcome, Process, Served, Target, Thread};
use crate::net::{Network, SocketId};
use crate::nic::{CallFaults, Nics};
use crate::sys::GuestMemory;
pub use description::{describe_call, has_failed};
pub use shared_memory::Segments;
pub use table::{runtime_call, system_call};

/// The call that is being served, and the parts that it may reach.
pub struct Context<'a, 'run> {
    pub call: &'a mut Call,
    pub kernel: &'a mut Kernel<'run>,
    pub net: &'a mut Network,
    pub files: &'a mut Files,
    pub nics: &'a mut Nics,
    pub faults: &'a mut dyn CallFaults,
    /// Those of the caller's host.
    pub segments: &'a mut Segments,
}

impl Context<'_, '_> {
    fn memory(&self) -> GuestMemory {
        self.call.memory
    }

    fn thread(&self) -> &Thread {
        self.kernel.thread(self.call.thread)
    }

    fn process(&self) -> &Process {
        self.kernel.process(self.call.process)
    }

    fn socket_id(&self, number: u32) -> SocketId {
        SocketId { host: self.call.host, number }
    }

    /// Looks up one of the caller's descriptors.
    fn file(&mut self, fd: i32) -> Result<OpenFile, Errno> {
        let file = self.kernel.file(self.call, fd)?;
        Ok(match file.target {
            // A host's crash ends its sockets, whoever else holds their descriptors.
            Target::Simulated(_, Kind::Socket(number))
                if !self.net.contains(self.socket_id(number)) =>
            {
                OpenFile { target: Target::Real(FileType::Socket), ..file }
            }
            _ => file,
        })
    }
}

fn returned(value: impl TryInto<i64>) -> Served {
    Ok(Outcome::Return(value.try_into().or(Err(Errno::OVERFLOW))?))
}
