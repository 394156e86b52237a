//! `/dev/infiniband/rdma_cm`: each open descriptor is an event channel, and each write a command.

mod abi;
mod any_family;
mod commands;
mod convert;

use std::collections::BTreeMap;

use abi::Command;
use rdmasim_model::cm::{Channel, Cm};
use rdmasim_model::{Deadline, HostId, Model, NicId, Port, PortId, SimTime, Topology};
use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Nics;
use super::denial::{Answer, Denial};
use super::faults::{CallFaults, offer_call};
use crate::event::{Call, Event};
use crate::kernel::{
    DescriptorId, Kernel, Kind, OpenFile, Outcome, Served, State, Target, Wait, failed, unsupported,
};
use crate::sys::GuestMemory;

/// The connection manager, and the descriptor of each of its channels.
#[derive(Clone)]
pub struct Connections {
    cm: Cm,
    channels: BTreeMap<DescriptorId, Channel>,
    descriptors: BTreeMap<Channel, DescriptorId>,
}

/// A command, less its header.
struct Body {
    bytes: Vec<u8>,
    memory: GuestMemory,
    /// How long a response the caller has room for.
    room: usize,
}

impl Body {
    /// Releases of librdmacm differ in how much they send. What is left out counts as zero.
    fn parse<T: FromBytes + IntoBytes>(&self) -> T {
        let mut value = T::new_zeroed();
        value.as_mut_bytes().iter_mut().zip(&self.bytes).for_each(|(to, from)| *to = *from);
        value
    }

    fn respond<T: IntoBytes + Immutable + ?Sized>(&self, address: u64, response: &T) -> Answer<()> {
        let bytes = response.as_bytes();
        Ok(self.memory.write_bytes(address, &bytes[..bytes.len().min(self.room)])?)
    }
}

impl Connections {
    pub fn new(topology: Topology) -> Self {
        Self { cm: Cm::new(topology), channels: BTreeMap::new(), descriptors: BTreeMap::new() }
    }

    pub fn next_deadline(&self) -> Option<SimTime> {
        self.cm.next_deadline()
    }

    pub fn advance(&mut self, kernel: &mut Kernel<'_>, model: &mut Model) {
        self.cm.advance(&mut kernel.env(), model);
        self.announce_events(kernel);
    }

    pub fn next_event(&self) -> Option<Deadline> {
        self.cm.next_event()
    }

    pub fn end_delay(&mut self, kernel: &mut Kernel<'_>, model: &mut Model) {
        self.cm.end_delay(&mut kernel.env(), model);
    }

    pub fn remove_device(&mut self, kernel: &mut Kernel<'_>, nic: NicId) {
        self.cm.remove_device(nic);
        self.announce_events(kernel);
    }

    /// Gives whether the port has changed.
    pub fn update_port(&mut self, id: PortId, port: Port) -> bool {
        self.cm.update_port(id, port) != port
    }

    fn channel(&mut self, host: HostId, descriptor: DescriptorId) -> Channel {
        *self.channels.entry(descriptor).or_insert_with(|| {
            let channel = self.cm.open_channel(host);
            self.descriptors.insert(channel, descriptor);
            channel
        })
    }

    fn announce_events(&mut self, kernel: &mut Kernel<'_>) {
        while let Some((host, channel)) = self.cm.next_stirred() {
            if let Some(&descriptor) = self.descriptors.get(&channel) {
                kernel.signal_readable(descriptor);
                kernel.made_progress(host);
            }
        }
    }

    /// A thread that is blocked on the caller's channel may wait for something else by now.
    fn reword_waits(&self, kernel: &mut Kernel<'_>, call: &Call, channel: Channel) {
        for id in kernel.threads_of(call.process) {
            if let State::Blocked(waiting, _) = &kernel.thread(id).state
                && (waiting.request, waiting.args[0]) == (call.request, call.args[0])
            {
                kernel.reword_wait(id, awaited(&self.cm, channel));
                kernel.note_look(id, self.cm.only_listens(channel));
            }
        }
    }

    /// To be called when the channel may have lost an event.
    fn refresh(&self, kernel: &mut Kernel<'_>, channel: Channel) {
        if let (None, Some(&descriptor)) =
            (self.cm.peek_event(channel), self.descriptors.get(&channel))
        {
            kernel.set_readable(descriptor, false);
        }
    }
}

/// Gives the caller a descriptor of `Kind::Cm`, which becomes a channel at its first command.
pub fn open_cm(kernel: &mut Kernel<'_>, call: &Call, flags: i32) -> Result<i32, Errno> {
    let (descriptor, fd) = kernel.open_simulated(call, Kind::Cm(call.process), flags)?;
    // It takes writes at any time, but never polls as writable.
    kernel.set_writable(descriptor, false);
    Ok(fd)
}

impl Nics {
    /// No guest holds this descriptor of `Kind::Cm` any more.
    pub fn close_cm(&mut self, kernel: &mut Kernel<'_>, descriptor: DescriptorId) {
        let connections = &mut self.connections;
        if let Some(channel) = connections.channels.remove(&descriptor) {
            connections.descriptors.remove(&channel);
            connections.cm.close_channel(&mut kernel.env(), channel);
        }
    }

    pub fn has_listener(&self, host: HostId) -> bool {
        self.connections.cm.has_listener(host)
    }

    /// Whether no rdma_cm event is about to come, timeouts aside.
    pub fn cm_is_still(&self) -> bool {
        self.connections.cm.is_still()
    }

    /// `write` on a descriptor of `Kind::Cm`, from `(address, length)`.
    pub fn write_cm(
        &mut self,
        kernel: &mut Kernel<'_>,
        faults: &mut dyn CallFaults,
        call: &Call,
        file: &OpenFile,
        descriptor: DescriptorId,
        (address, length): (u64, u64),
    ) -> Served {
        const HEADER: u64 = size_of::<abi::Header>() as u64;
        self.was_called = true;
        let channel = self.connections.channel(call.host, descriptor);
        let after_header = length.checked_sub(HEADER).ok_or(Errno::INVAL)?;
        let header: abi::Header = call.memory.read(address)?;
        if u64::from(header.bytes_in) > after_header {
            return Err(Errno::INVAL.into());
        }
        let Some(command) = Command::from_raw(header.command) else {
            return unsupported(format!("rdma_cm's command number {}", header.command));
        };
        let bytes = call.memory.read_array(address.wrapping_add(HEADER), header.bytes_in.into())?;
        let body = Body { bytes, memory: call.memory, room: header.bytes_out.into() };
        let (command, body) = any_family::in_ip_form(command, body);

        let (host, name) = (call.host, command.name());
        // librdmacm also sends it for the side that connects, which has called no such function.
        let is_implicit =
            matches!(command, Command::Accept) && body.parse::<abi::Accept>().params.valid == 0;
        let is_inherited =
            matches!(file.target, Target::Simulated(_, Kind::Cm(opener)) if opener != call.process);
        let answer = match command {
            // CM-19.
            _ if is_inherited => Err(Denial::Refused(
                Errno::ACCESS,
                "another process has created the channel, and a fork does not inherit its use"
                    .into(),
            )),
            Command::GetEvent => {
                self.get_cm_event(kernel, call, file, (channel, faults.is_active()), &body)
            }
            _ => {
                let offered = faults.is_active().then(|| {
                    offer_call(kernel, faults, (host, name), command.exposure(), Errno::IO)
                });
                offered
                    .unwrap_or(Ok(()))
                    .and_then(|()| self.connections.obey(kernel, call, channel, command, &body))
                    .inspect(|()| {
                        let call = if is_implicit {
                            "on rdma_cm to establish the connection"
                        } else {
                            name
                        };
                        kernel.emit_detail(|| Event::CmCallSucceeded { host, call })
                    })
            }
        };
        self.connections.announce_events(kernel);
        let errno = match answer {
            Ok(()) => {
                if matches!(command, Command::ResolveRoute) {
                    self.traffic.note_route();
                }
                if matches!(command, Command::DestroyId | Command::MigrateId | Command::Leave) {
                    kernel.emit(Event::CmReleased(name));
                }
                kernel.trace(call.host, command.name(), &[]);
                self.connections.reword_waits(kernel, call, channel);
                return Ok(Outcome::Return(length as i64));
            }
            Err(Denial::Wait(wait)) => return wait.forever(),
            Err(Denial::Unsupported(what)) => return unsupported(what),
            Err(Denial::Quiet(errno)) => errno,
            Err(Denial::Refused(..)) if self.hides_refusals(host, kernel.now()) => {
                return Ok(Outcome::Return(length as i64));
            }
            Err(Denial::Refused(errno, reason)) => {
                kernel.emit(Event::CallRefused { host, call: name, errno, reason, handle: None });
                errno
            }
        };
        kernel.trace(call.host, command.name(), &[failed(errno) as u64]);
        let is_polling = errno == Errno::AGAIN;
        Ok(if is_polling { Outcome::Idle(failed(errno)) } else { Outcome::Return(failed(errno)) })
    }

    fn get_cm_event(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        file: &OpenFile,
        (channel, has_faults): (Channel, bool),
        body: &Body,
    ) -> Answer<()> {
        let cm = &mut self.connections.cm;
        let Some(event) = cm.peek_event(channel) else {
            kernel.note_look(call.thread, has_faults && cm.only_listens(channel));
            return Err(if file.is_nonblocking() {
                Errno::AGAIN.into()
            } else {
                Denial::Wait(Wait::for_change(awaited(cm, channel)))
            });
        };
        // The event stays queued if it cannot be handed over.
        body.respond(body.parse(), &abi::Event::from(event))?;
        if let Some(event) = cm.get_event(channel) {
            let words = [event.id.number.into(), event.kind as u64, event.status as u64];
            kernel.trace(event.id.host, "an rdma_cm event", &words);
            kernel.emit(Event::CmEventFetched(Box::new(event)));
        }
        self.connections.refresh(kernel, channel);
        Ok(())
    }
}

/// What a thread that is blocked on the channel waits for.
fn awaited(cm: &Cm, channel: Channel) -> String {
    const SHOWN: usize = 3;
    let mut ids = cm.occupations(channel);
    let shown: Vec<String> = ids.by_ref().take(SHOWN).collect();
    let more = if ids.next().is_some() { "; there are more" } else { "" };
    let state = if shown.is_empty() { "its channel has no id".into() } else { shown.join("; ") };
    format!("in rdma_get_cm_event ({state}{more})")
}
