//! The descriptors through which guests hear of completions and asynchronous events.

use std::collections::VecDeque;

use rdmasim_model::{ChannelId, ContextId, CqId, Element, HostId, PortId, SimTime};
use rustix::io::Errno;

use super::Nics;
use super::denial::Answer;
use super::handles::Object;
use super::queues::Owner;
use crate::abi::wire;
use crate::event::{Call, Event};
use crate::kernel::{
    DescriptorId, Kernel, Kind, OpenFile, Outcome, Served, Wait, failed, unsupported,
};

/// What a descriptor of `Kind::Nics` is.
#[derive(Clone, Copy)]
pub enum Source {
    /// `cmd_fd`, which only keeps its context open.
    Commands(ContextId),
    AsyncEvents(ContextId),
    /// It outlasts the channel while a thread is blocked on it.
    Channel(ContextId, ChannelId),
}

#[derive(Clone)]
pub struct Channel {
    pub descriptor: DescriptorId,
    /// Its number in the guest.
    pub fd: i32,
    /// Those of subscribed QPs whose event has come.
    pub cookies: VecDeque<u64>,
}

/// What a CQ that has a channel holds.
pub struct Backlog {
    pub cq: CqId,
    /// The channel's descriptor in the guest.
    pub fd: i32,
    pub completions: usize,
    /// When the oldest of them became visible.
    pub since: Option<SimTime>,
    /// The events in the channel.
    pub unfetched: usize,
}

fn nothing_to_read(file: &OpenFile, what: &'static str) -> Served {
    if file.is_nonblocking() {
        return Ok(Outcome::Idle(failed(Errno::AGAIN)));
    }
    Wait::for_change(what).forever()
}

impl Nics {
    pub(super) fn open_descriptor(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        source: Source,
    ) -> Answer<(DescriptorId, i32)> {
        let (id, fd) = kernel.open_simulated(call, Kind::Rdma, libc::O_CLOEXEC)?;
        if !matches!(source, Source::Commands(_)) {
            kernel.set_writable(id, false);
        }
        self.descriptors.insert(id, source);
        Ok((id, fd))
    }

    pub(super) fn create_channel(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let context = self.handles(call.host).context(call.args[0])?;
        let id = self.model.create_channel(context)?;
        let (descriptor, fd) = self.open_descriptor(kernel, call, Source::Channel(context, id))?;
        self.channels.insert(id, Channel { descriptor, fd, cookies: VecDeque::new() });
        kernel.note_completion_channel(call.host);
        call.memory.write(call.args[1], &fd)?;
        Ok(self.host(call.host).handles.add(context, Object::Channel(id)))
    }

    pub(super) fn destroy_channel(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let id = self.handles(call.host).channel(call.args[0])?;
        self.cancel_subscriptions(id)?;
        self.model.destroy_channel(id)?;
        self.forget(kernel, Object::Channel(id));
        self.release(call)
    }

    /// `read` on a descriptor of `Kind::Nics`, into `(address, length)`.
    pub fn read(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        file: &OpenFile,
        id: DescriptorId,
        buffer: (u64, u64),
    ) -> Served {
        match self.descriptors.get(&id) {
            Some(Source::Channel(context, _)) if !self.contexts.contains_key(context) => {
                Err(Errno::IO.into())
            }
            Some(&Source::Channel(_, channel)) => {
                self.read_cq_event(kernel, call, file, channel, buffer)
            }
            Some(&Source::AsyncEvents(context)) => {
                self.read_async_event(kernel, call, file, context, buffer)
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

    /// No guest holds this descriptor of `Kind::Nics` any more.
    pub fn descriptor_closed(&mut self, kernel: &mut Kernel<'_>, id: DescriptorId) {
        if let Some(Source::Commands(context)) = self.descriptors.remove(&id) {
            self.close_device(kernel, context);
        }
    }

    /// CQ-9: closing a device ends the waits on its channels, but not those on `async_fd`.
    pub(super) fn end_channels(&self, kernel: &mut Kernel<'_>, closed: ContextId) {
        for (&descriptor, source) in &self.descriptors {
            if matches!(*source, Source::Channel(context, _) if context == closed) {
                kernel.hang_up(descriptor);
            }
        }
    }

    fn pending_events(&self, cq: CqId) -> usize {
        let channel = self.cqs.get(&cq).and_then(|cq| cq.channel);
        channel.and_then(|channel| self.model.pending_cq_events(channel).ok()).unwrap_or(0)
    }

    pub fn backlogs(&self, host: HostId) -> Vec<Backlog> {
        let backlog = |&cq: &CqId| {
            let fd = self.channels.get(&self.cqs.get(&cq)?.channel?)?.fd;
            let mut visible = self.model.peek_cq(cq, 0).ok()?;
            let (completions, since) = (visible.len(), visible.next().map(|it| it.timestamp));
            Some(Backlog { cq, fd, completions, since, unfetched: self.pending_events(cq) })
        };
        self.hosts[host.index()].notifying.iter().filter_map(backlog).collect()
    }

    /// The event for a CQ that is about to be armed.
    pub(super) fn arming(&self, cq: CqId, is_solicited_only: bool) -> Event {
        let found = self.model.peek_cq(cq, 0).map_or(0, |visible| visible.len());
        let fired_at_once = found > 0
            && !is_solicited_only
            && self.model.profile().arming_sees_old_completions
            && self.pending_events(cq) == 0;
        Event::Armed { cq, is_solicited_only, found, fired_at_once }
    }

    /// Some events were taken away. Those that are left raise no new edge for `EPOLLET`.
    pub(super) fn refresh_channel(&self, kernel: &mut Kernel<'_>, id: ChannelId) {
        if let (Some(channel), Ok(0)) = (self.channels.get(&id), self.model.pending_cq_events(id))
            && channel.cookies.is_empty()
        {
            kernel.set_readable(channel.descriptor, false);
        }
    }

    pub(super) fn refresh_async_events(&self, kernel: &mut Kernel<'_>, id: ContextId) {
        if let (Some(context), Ok(0)) =
            (self.contexts.get(&id), self.model.pending_async_events(id))
        {
            kernel.set_readable(context.async_events, false);
        }
    }

    fn read_cq_event(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        file: &OpenFile,
        channel: ChannelId,
        (address, length): (u64, u64),
    ) -> Served {
        const SIZE: u64 = size_of::<u64>() as u64;
        if length < SIZE {
            return Err(Errno::INVAL.into());
        }
        let of_qp = self.channels.get_mut(&channel).and_then(|it| it.cookies.pop_front());
        let cq = of_qp.is_none().then(|| self.model.get_cq_event(channel).ok()?).flatten();
        if let Some(cookie) = of_qp.or_else(|| self.cqs.get(&cq?)?.cookie) {
            // Nothing acknowledges it.
            self.refresh_channel(kernel, channel);
            self.emit_notes(kernel);
            call.memory.write(address, &cookie)?;
            return Ok(Outcome::Return(SIZE as i64));
        }
        let Some((cq, owner)) = cq.and_then(|cq| Some((cq, self.cqs.get(&cq)?.owner))) else {
            return nothing_to_read(file, "in ibv_get_cq_event for a completion event");
        };
        self.refresh_channel(kernel, channel);
        self.emit_notes(kernel);
        let (host, handle) = (owner.host, owner.handle.into());
        kernel.emit(Event::CqEventFetched {
            host,
            handle,
            cq,
            could_block: !file.is_nonblocking(),
        });
        kernel.trace(call.host, "ibv_get_cq_event", &[owner.handle.into()]);
        if let Some(entry) = self.host(owner.host).handles.entry(owner.handle) {
            entry.unacked_completions = entry.unacked_completions.wrapping_add(1);
        }
        call.memory.write(address, &owner.address)?;
        Ok(Outcome::Return(SIZE as i64))
    }

    pub(super) fn owner_of(&self, element: Element) -> Option<Owner> {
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
        kernel: &mut Kernel<'_>,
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
        self.refresh_async_events(kernel, context);
        kernel.emit(Event::AsyncEventFetched {
            host: owner.host,
            handle: owner.handle.into(),
            kind,
        });
        kernel.trace(call.host, "ibv_get_async_event", &[owner.handle.into(), kind as u64]);
        if let Some(entry) = self.host(owner.host).handles.entry(owner.handle) {
            entry.unacked_async = entry.unacked_async.wrapping_add(1);
        }
        let event =
            wire::AsyncEvent { element: owner.address, event_type: kind as u32, _padding: 0 };
        call.memory.write(address, &event)?;
        Ok(Outcome::Return(SIZE as i64))
    }
}
