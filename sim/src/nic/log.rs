//! Taking in what a guest did on the data path. A guest may have written anything to its log.

use std::mem;

use rdmasim_model::{Completion, CqId, HostId, Opcode, Payload, SendFlags, Sge, Status, WcFields};
use rustix::io::Errno;
use smallvec::SmallVec;
use zerocopy::{FromBytes, IntoBytes};

use super::Nics;
use super::denial::{Answer, Denial, invalid};
use super::handles::{Entry, Object};
use crate::abi::wire::{self, Header, LOG_CAPACITY, LOG_END, LOG_START, LogHead, SendRecord};
use crate::event::{Event, Site, SiteKind, WorkRequest};
use crate::kernel::Kernel;

const RECORDS_START: usize = LOG_END - LOG_CAPACITY;

pub struct Record<'a> {
    pub header: Header,
    /// All that follows the header.
    pub rest: &'a [u8],
}

impl Record<'_> {
    /// What a record of a post asks for.
    pub fn request(&self, site: Site) -> Option<WorkRequest> {
        let is_send = self.header.kind == wire::RECORD_SEND;
        let (body, payload) = if is_send {
            SendRecord::read_from_prefix(self.rest).ok()?
        } else {
            let (wr_id, payload) = u64::read_from_prefix(self.rest).ok()?;
            (SendRecord { wr_id, ..SendRecord::default() }, payload)
        };
        let mut sges = SmallVec::new();
        if body.flags & wire::SEND_INLINE == 0 {
            let given =
                payload.chunks_exact(size_of::<wire::Sge>()).flat_map(wire::Sge::read_from_bytes);
            given.for_each(|sge| sges.push(Sge::from(sge)));
        }
        Some(WorkRequest {
            site,
            sequence: 0,
            wr_id: body.wr_id,
            opcode: if is_send { Some(Opcode::from_raw(body.opcode)?) } else { None },
            is_signaled: !is_send || body.flags & SendFlags::SIGNALED.bits() != 0,
            length: u64::from(body.inline_length) + Payload::Sges(&sges).length(),
            sges,
            sge_count: self.header.count,
            remote_address: body.remote_address,
            rkey: rdmasim_model::Rkey(body.rkey),
            ah: body.ah,
        })
    }
}

pub fn damaged() -> Denial {
    Denial::Refused(Errno::FAULT, "the program overwrote the memory of its own queues".into())
}

/// Ends after the first error.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Answer<Record<'_>>> {
    let split = |bytes| {
        let (header, after) = Header::read_from_prefix(bytes).ok()?;
        let length = (header.size as usize).checked_sub(size_of::<Header>())?;
        let (rest, later) = after.split_at_checked(length)?;
        Some((Record { header, rest }, later))
    };
    std::iter::from_fn(move || {
        let remaining = Some(mem::take(&mut bytes)).filter(|bytes| !bytes.is_empty())?;
        Some(split(remaining).ok_or_else(damaged).map(|(record, later)| {
            bytes = later;
            record
        }))
    })
}

/// Empties the log, and gives how many bytes it claimed to hold.
pub fn clear(arena: &mut [u8]) -> usize {
    let head = &mut arena[LOG_START as usize..RECORDS_START];
    let length = LogHead::read_from_bytes(head).map_or(0, |head| head.length);
    head.copy_from_slice(LogHead::default().as_bytes());
    length as usize
}

pub fn log_length(arena: &[u8]) -> usize {
    let head = LogHead::read_from_bytes(&arena[LOG_START as usize..RECORDS_START]);
    head.map_or(0, |head| head.length as usize)
}

/// For a turn whose log will not be taken in.
pub fn leave_room_in_log(arena: &mut [u8], room: usize) {
    let head = LogHead { length: LOG_CAPACITY.saturating_sub(room) as u64 };
    arena[LOG_START as usize..RECORDS_START].copy_from_slice(head.as_bytes());
}

fn call_behind(kind: u32) -> &'static str {
    match kind {
        wire::RECORD_SEND => "ibv_post_send",
        wire::RECORD_RECV => "ibv_post_recv",
        wire::RECORD_POLLED | wire::RECORD_POLLED_UNSAFELY => "ibv_poll_cq",
        wire::RECORD_ARMED => "ibv_req_notify_cq",
        wire::RECORD_ACKED_COMPLETIONS => "ibv_ack_cq_events",
        wire::RECORD_ACKED_ASYNC => "ibv_ack_async_event",
        _ => "a call on the data path",
    }
}

impl Nics {
    /// A thread of the host has just stopped or died: takes in what it posted and polled.
    /// `after_record` follows each record, so that its events are read in the state that it left.
    pub fn collect(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        mut after_record: impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        match self.memory_with_rings(kernel, host) {
            Some(memory) => self.take_rings_and_log(kernel, memory, &mut after_record),
            None => self.take_log(kernel, host, &mut after_record),
        }
    }

    pub(super) fn take_log(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        after_record: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        let arena = kernel.arena(host).bytes();
        let length = clear(arena).min(LOG_CAPACITY);
        if length == 0 {
            return;
        }
        let mut log = mem::take(&mut self.spare_log);
        log.clear();
        log.extend_from_slice(&arena[RECORDS_START..][..length]);
        let mut offset = 0;
        for record in records(&log) {
            kernel.enter_site(SiteKind::Logged, offset);
            kernel.emit_detail(|| Event::LogRecord(offset));
            offset += record.as_ref().map_or(0, |record| record.header.size as usize);
            let Header { kind, handle, .. } =
                record.as_ref().map(|it| it.header).unwrap_or_default();
            if record.is_err() {
                self.corrupt_log_host = Some(host);
            }
            // The call has returned, so all that is left to do with an error is to report it.
            if let Err(Denial::Refused(_, reason)) =
                record.and_then(|record| self.apply(kernel, host, &record))
            {
                kernel.emit(Event::CallIgnored {
                    host,
                    call: call_behind(kind),
                    reason,
                    handle: handle.into(),
                });
            }
            self.emit_notes(kernel);
            after_record(kernel, self);
        }
        self.spare_log = log;
        self.take_notices(kernel);
    }

    fn apply(&mut self, kernel: &mut Kernel<'_>, host: HostId, record: &Record) -> Answer<()> {
        let Header { kind, handle, count, .. } = record.header;
        let acknowledged = |unacked, events| Event::Acknowledged {
            host,
            handle: handle.into(),
            call: call_behind(kind),
            unacked,
            events,
        };
        match kind {
            wire::RECORD_SEND | wire::RECORD_RECV => return self.post(kernel, host, record),
            wire::RECORD_FREED => {
                let [start, end] =
                    <[u64; 2]>::read_from_bytes(record.rest).map_err(|_| damaged())?;
                kernel.emit(Event::Freed(start..end));
                return Ok(());
            }
            wire::RECORD_POLLED => {
                let cq = self.handles(host).cq(handle)?;
                self.retire(kernel, host, cq, count, false)?;
                self.release_ring(host, cq);
                return Ok(());
            }
            wire::RECORD_ARMED => {
                let cq = self.handles(host).cq(handle)?;
                if self.host(host).rings.completions.contains_key(&cq) {
                    self.arm_ring(kernel, (host, cq), None, count != 0);
                } else {
                    kernel.emit(self.arming(cq, count != 0));
                    self.model.req_notify_cq(cq, count != 0)?;
                    // A post of this turn may have completed at once, where no poll of it could see that.
                    let examined = self.cqs.get(&cq).map_or(0, |cq| cq.examined);
                    self.model.announce_completions(cq, examined)?;
                }
            }
            wire::RECORD_POLLED_UNSAFELY => {
                self.handles(host).cq(handle)?;
                kernel.emit(Event::PolledConcurrently);
            }
            wire::RECORD_ACKED_COMPLETIONS => {
                let unacked = &mut self.acknowledging(kernel, host, handle)?.unacked_completions;
                *unacked = unacked.wrapping_sub_unsigned(count);
                kernel.emit(acknowledged(*unacked, "completion"));
            }
            wire::RECORD_ACKED_ASYNC => {
                let unacked = &mut self.acknowledging(kernel, host, handle)?.unacked_async;
                *unacked = unacked.wrapping_sub(1);
                kernel.emit(acknowledged(*unacked, "asynchronous"));
            }
            _ => return Err(damaged()),
        }
        kernel.trace(host, call_behind(kind), &[handle.into(), count.into()]);
        Ok(())
    }

    /// Wakes the call that destroys the object, if there is one.
    fn acknowledging(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        handle: u32,
    ) -> Answer<&mut Entry> {
        let entry = self.host(host).handles.entry(handle);
        let entry = entry.ok_or_else(|| invalid("the event's queue was destroyed"))?;
        if matches!(entry.object, Object::Destroyed) {
            kernel.wake_waiters(host);
        }
        Ok(entry)
    }

    /// The guest took `count` completions from the CQ.
    pub(super) fn retire(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        id: CqId,
        count: u32,
        is_assumed: bool,
    ) -> Answer<()> {
        kernel.emit(Event::CqPolled(id));
        let mut polled = mem::take(&mut self.spare_completions);
        let count = self.model.take_completions(id, count as usize, is_assumed, &mut polled)?;
        if let Some(cq) = self.cqs.get_mut(&id) {
            cq.examined = cq.examined.saturating_sub(count);
        }
        self.host(host).shared.outdate_window(id);
        for completion in polled.drain(..) {
            self.polled(kernel, host, completion);
        }
        self.spare_completions = polled;
        Ok(())
    }

    fn polled(&mut self, kernel: &mut Kernel<'_>, host: HostId, completion: Completion) {
        let Completion { qp_num, status, true_opcode, byte_len, written, .. } = completion;
        let has_length = status == Status::Success && written.contains(WcFields::BYTE_LEN);
        let length = if has_length { byte_len.into() } else { 0 };
        let words = [qp_num.0.into(), true_opcode as u64, status as u64, length];
        kernel.trace(host, "completion", &words);
        let queue = self.queue_of(&completion);
        queue.inspect(|&queue| self.host(host).shared.outdate_limits(queue));
        let retired = queue
            .map(|queue| self.outstanding.retire(queue, completion.sequence))
            .unwrap_or_default();
        let is_reliable =
            self.qps.get(&completion.qp).is_some_and(|qp| qp.init.qp_type.is_reliable());
        kernel.emit(Event::Polled { host, queue, completion, is_reliable, retired });
    }
}
