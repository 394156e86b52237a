//! The shell that `ssh` starts on a host. The host's fork server makes it, as it does the first process.

use std::os::fd::AsFd;

use rdmasim_model::HostId;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Kernel, OpenFile, Refusal, State, unsupported};
use crate::abi::COMMAND_FD;
use crate::event::ProcessId;

impl Kernel<'_> {
    /// `streams` keep their numbers. See [`COMMAND_FD`] for `command`.
    pub fn start_remote_shell(
        &mut self,
        client: ProcessId,
        host: HostId,
        streams: &[OpenFile],
        command: &[u8],
    ) -> Result<(), Refusal> {
        let text = memfd_create("command", MemfdFlags::CLOEXEC)?;
        rustix::io::write(&text, command)?;
        let born = match self.servers[host.index()].fork() {
            Ok(born) => born,
            Err(error) => return unsupported(format!("ssh when the machine is short ({error})")),
        };
        let thread = self.add_process(host, None, born)?;
        let streams = streams.iter().map(|stream| (stream.fd.as_fd(), stream.number));
        for (file, number) in streams.chain([(text.as_fd(), COMMAND_FD)]) {
            self.listener(host).install(born.id, file, Some(number), false)?;
        }
        if let State::Answered(_, answer) = &mut self.threads[thread].state {
            *answer = command.len() as i64;
        }
        let shell = self.threads[thread].process;
        self.processes[shell].is_first = false;
        self.processes[client].remote_shell = Some(shell);
        self.made_progress(host);
        self.check_thread_count(host)
    }
}
