//! The descriptors through which guests hear of completions and asynchronous events.

use rdmasim_model::{ChannelId, ContextId, Element, PortId};
use rdmasim_replay::journal::What;
use rustix::io::Errno;

use super::denial::Answer;
use super::handles::Object;
use super::queues::Owner;
use super::{Rdma, wire};
use crate::supervisor::os::call::{Call, Outcome, Served, Wait, failed, unsupported};
use crate::supervisor::os::descriptors::{DescriptorId, Kind, OpenFile};
use crate::supervisor::os::machine::Machine;

/// What a descriptor of `Kind::Rdma` is.
#[derive(Clone, Copy)]
pub enum Source {
    /// `cmd_fd`, which only keeps its context open.
    Commands(ContextId),
    AsyncEvents(ContextId),
    /// It outlasts the channel while a thread is blocked on it.
    Channel(ContextId, ChannelId),
}

pub struct Channel {
    pub descriptor: DescriptorId,
    /// Its number in the guest.
    pub fd: i32,
}

fn nothing_to_read(file: &OpenFile, what: &'static str) -> Served {
    if file.is_nonblocking() {
        return Ok(Outcome::Idle(failed(Errno::AGAIN)));
    }
    Wait::for_change(what).forever()
}

impl Rdma {
    pub(super) fn open_descriptor(
        &mut self,
        machine: &mut Machine<'_>,
        call: &Call,
        source: Source,
    ) -> Answer<(DescriptorId, i32)> {
        let (id, fd) = machine.open_simulated(call, Kind::Rdma, libc::O_CLOEXEC)?;
        if !matches!(source, Source::Commands(_)) {
            machine.set_writable(id, false);
        }
        self.descriptors.insert(id, source);
        Ok((id, fd))
    }

    pub(super) fn create_channel(&mut self, machine: &mut Machine<'_>, call: &Call) -> Answer {
        let context = self.handles(call.host).context(call.args[0])?;
        let id = self.model.create_channel(context)?;
        let (descriptor, fd) = self.open_descriptor(machine, call, Source::Channel(context, id))?;
        self.channels.insert(id, Channel { descriptor, fd });
        call.memory.write(call.args[1], &fd)?;
        Ok(self.host(call.host).handles.add(context, Object::Channel(id)))
    }

    pub(super) fn destroy_channel(&mut self, machine: &mut Machine<'_>, call: &Call) -> Answer {
        let id = self.handles(call.host).channel(call.args[0])?;
        self.model.destroy_channel(id)?;
        self.forget(machine, Object::Channel(id));
        self.release(call)
    }

    /// `read` on a descriptor of `Kind::Rdma`, into `(address, length)`.
    pub fn read(
        &mut self,
        machine: &mut Machine<'_>,
        call: &mut Call,
        file: &OpenFile,
        id: DescriptorId,
        buffer: (u64, u64),
    ) -> Served {
        match self.descriptors.get(&id) {
            Some(Source::Channel(context, _)) if !self.contexts.contains_key(context) => {
                Err(Errno::IO.into())
            }
            Some(&Source::Channel(_, channel)) => {
                self.read_cq_event(machine, call, file, channel, buffer)
            }
            Some(&Source::AsyncEvents(context)) => {
                self.read_async_event(machine, call, file, context, buffer)
            }
            Some(Source::Commands(_)) => Err(Errno::INVAL.into()),
            None => nothing_to_read(file, "for an event from a closed RDMA device"),
        }
    }

    pub fn write(&self, id: DescriptorId) -> Served {
        match self.descriptors.get(&id) {
            Some(Source::Commands(_)) => unsupported("a kernel verbs command, past libibverbs"),
            _ => Err(Errno::BADF.into()),
        }
    }

    /// No guest holds this descriptor of `Kind::Rdma` any more.
    pub fn descriptor_closed(&mut self, machine: &mut Machine<'_>, id: DescriptorId) {
        if let Some(Source::Commands(context)) = self.descriptors.remove(&id) {
            self.close_device(machine, context);
        }
    }

    /// CQ-9: closing a device ends the waits on its channels, but not those on `async_fd`.
    pub(super) fn end_channels(&self, machine: &mut Machine<'_>, closed: ContextId) {
        for (&descriptor, source) in &self.descriptors {
            if matches!(*source, Source::Channel(context, _) if context == closed) {
                machine.hang_up(descriptor);
            }
        }
    }

    /// Some events were taken away. Those that are left raise no new edge for `EPOLLET`.
    pub(super) fn refresh_channel(&self, machine: &mut Machine<'_>, id: ChannelId) {
        if let (Some(channel), Ok(0)) = (self.channels.get(&id), self.model.pending_cq_events(id)) {
            machine.set_readable(channel.descriptor, false);
        }
    }

    pub(super) fn refresh_async_events(&self, machine: &mut Machine<'_>, id: ContextId) {
        if let (Some(context), Ok(0)) =
            (self.contexts.get(&id), self.model.pending_async_events(id))
        {
            machine.set_readable(context.async_events, false);
        }
    }

    fn read_cq_event(
        &mut self,
        machine: &mut Machine<'_>,
        call: &Call,
        file: &OpenFile,
        channel: ChannelId,
        (address, length): (u64, u64),
    ) -> Served {
        const SIZE: u64 = size_of::<u64>() as u64;
        if length < SIZE {
            return Err(Errno::INVAL.into());
        }
        let cq = self.model.get_cq_event(channel).ok().flatten();
        let Some((cq, owner)) = cq.and_then(|cq| Some((cq, self.cqs.get(&cq)?.owner))) else {
            return nothing_to_read(file, "in ibv_get_cq_event for a completion event");
        };
        self.refresh_channel(machine, channel);
        machine.note_model(&mut self.model);
        self.note_cq_event(machine, cq, || !file.is_nonblocking());
        self.note_fetch(owner.host, owner.handle);
        machine.trace(call.host, "ibv_get_cq_event", &[owner.handle.into()]);
        if let Some(entry) = self.host(owner.host).handles.entry(owner.handle) {
            entry.unacked_completions = entry.unacked_completions.wrapping_add(1);
        }
        call.memory.write(address, &owner.address)?;
        Ok(Outcome::Return(SIZE as i64))
    }

    fn owner_of(&self, element: Element) -> Option<Owner> {
        match element {
            Element::Cq(id) => self.cqs.get(&id).map(|cq| cq.owner),
            Element::Qp(id) => self.qps.get(&id).map(|qp| qp.owner),
            Element::Srq(id) => self.srqs.get(&id).map(|srq| srq.owner),
            // No object has the handle 0, so nothing waits for these to be acknowledged.
            Element::Port(PortId { nic, number }) => {
                Some(Owner { host: nic.host, handle: 0, address: number.into() })
            }
            Element::Device(nic) => Some(Owner { host: nic.host, handle: 0, address: 0 }),
        }
    }

    fn read_async_event(
        &mut self,
        machine: &mut Machine<'_>,
        call: &Call,
        file: &OpenFile,
        context: ContextId,
        (address, length): (u64, u64),
    ) -> Served {
        const SIZE: u64 = size_of::<wire::AsyncEvent>() as u64;
        if length < SIZE {
            return Err(Errno::INVAL.into());
        }
        let event = self.model.get_async_event(context).ok().flatten();
        let found = event.and_then(|event| Some((event.kind, self.owner_of(event.element)?)));
        let Some((kind, owner)) = found else {
            return nothing_to_read(file, "in ibv_get_async_event for an asynchronous event");
        };
        self.refresh_async_events(machine, context);
        if kind.is_trouble() {
            machine.reach_error_path(format_args!("event {kind}"));
        }
        machine.note(call.host, || What::Called("ibv_get_async_event"));
        self.note_fetch(owner.host, owner.handle);
        machine.trace(call.host, "ibv_get_async_event", &[owner.handle.into(), kind as u64]);
        if let Some(entry) = self.host(owner.host).handles.entry(owner.handle) {
            entry.unacked_async = entry.unacked_async.wrapping_add(1);
        }
        let event =
            wire::AsyncEvent { element: owner.address, event_type: kind as u32, _padding: 0 };
        call.memory.write(address, &event)?;
        Ok(Outcome::Return(SIZE as i64))
    }
}
