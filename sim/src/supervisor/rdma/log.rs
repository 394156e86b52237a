//! Taking in what a guest did on the data path. A guest may have written anything to its log.

use std::mem;

use rdmasim_model::{Completion, HostId, Side, Status, WcFields};
use rdmasim_replay::journal::What;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::Rdma;
use super::denial::{Answer, Denial, invalid};
use super::handles::{Entry, Object};
use super::wire::{self, Header, LOG_CAPACITY, LOG_END, LOG_START, LogHead};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::SiteKind;

const RECORDS_START: usize = LOG_END - LOG_CAPACITY;

pub struct Record<'a> {
    pub header: Header,
    /// All that follows the header.
    pub rest: &'a [u8],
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

impl Rdma {
    /// A thread of the host has just stopped or died: takes in what it posted and polled.
    pub fn collect(&mut self, machine: &mut Machine<'_>, host: HostId) {
        let arena = machine.arena(host);
        let length = clear(arena).min(LOG_CAPACITY);
        if length == 0 {
            return;
        }
        let mut log = mem::take(&mut self.spare_log);
        log.clear();
        log.extend_from_slice(&arena[RECORDS_START..][..length]);
        let mut offset = 0;
        for record in records(&log) {
            machine.note_record(offset);
            self.checks.site = machine.turn.within_turn(SiteKind::Logged, offset);
            offset += record.as_ref().map_or(0, |record| record.header.size as usize);
            let Header { kind, handle, .. } =
                record.as_ref().map(|it| it.header).unwrap_or_default();
            if record.is_err() {
                self.scribbler = Some(host);
            }
            // The call has returned, so all that is left to do with an error is to report it.
            if let Err(Denial::Refused(_, reason)) =
                record.and_then(|record| self.apply(machine, host, &record))
            {
                self.check_handle(machine, host, handle.into(), call_behind(kind));
                self.evidence.misused(machine, host, call_behind(kind), &reason);
            }
            machine.note_model(&mut self.model);
        }
        self.spare_log = log;
        self.take_notices(machine);
    }

    fn apply(&mut self, machine: &mut Machine<'_>, host: HostId, record: &Record) -> Answer<()> {
        let Header { kind, handle, count, .. } = record.header;
        match kind {
            wire::RECORD_SEND | wire::RECORD_RECV => return self.post(machine, host, record),
            wire::RECORD_FREED => return self.check_free(machine, record),
            wire::RECORD_POLLED => return self.retire(machine, host, handle, count),
            wire::RECORD_ARMED => {
                let cq = self.handles(host).cq(handle)?;
                self.note_arming(cq, count != 0);
                self.model.req_notify_cq(cq, count != 0)?;
                // A post of this turn may have completed at once, where no poll of it could see that.
                self.model
                    .announce_completions(cq, self.cqs.get(&cq).map_or(0, |cq| cq.examined))?;
            }
            wire::RECORD_POLLED_UNSAFELY => {
                self.handles(host).cq(handle)?;
                self.blame_concurrent_poll(machine);
            }
            wire::RECORD_ACKED_COMPLETIONS => {
                let unacked = &mut self.acknowledging(machine, host, handle)?.unacked_completions;
                *unacked = unacked.wrapping_sub_unsigned(count);
                machine.note(host, || What::Called(call_behind(kind)));
            }
            wire::RECORD_ACKED_ASYNC => {
                let unacked = &mut self.acknowledging(machine, host, handle)?.unacked_async;
                *unacked = unacked.wrapping_sub(1);
                machine.note(host, || What::Called(call_behind(kind)));
            }
            _ => return Err(damaged()),
        }
        machine.trace(host, call_behind(kind), &[handle.into(), count.into()]);
        Ok(())
    }

    /// Wakes the call that destroys the object, if there is one.
    fn acknowledging(
        &mut self,
        machine: &mut Machine<'_>,
        host: HostId,
        handle: u32,
    ) -> Answer<&mut Entry> {
        self.note_ack(host, handle);
        let entry = self.host(host).handles.entry(handle);
        let entry = entry.ok_or_else(|| invalid("the event's queue was destroyed"))?;
        if matches!(entry.object, Object::Destroyed) {
            machine.wake_waiters(host);
        }
        Ok(entry)
    }

    /// The guest took `count` completions from the CQ's window.
    fn retire(
        &mut self,
        machine: &mut Machine<'_>,
        host: HostId,
        handle: u32,
        count: u32,
    ) -> Answer<()> {
        let id = self.handles(host).cq(handle)?;
        self.note_poll(machine, id);
        let mut polled = mem::take(&mut self.spare_completions);
        let count = self.model.poll_cq(id, count as usize, &mut polled)?;
        if let Some(cq) = self.cqs.get_mut(&id) {
            cq.examined = cq.examined.saturating_sub(count);
        }
        self.host(host).shared.outdate_window(id);
        for completion in polled.drain(..) {
            self.polled(machine, host, &completion);
        }
        self.spare_completions = polled;
        Ok(())
    }

    fn polled(&mut self, machine: &mut Machine<'_>, host: HostId, completion: &Completion) {
        let Completion { qp_num, status, true_opcode, byte_len, written, .. } = *completion;
        let has_length = status == Status::Success && written.contains(WcFields::BYTE_LEN);
        let length = if has_length { byte_len.into() } else { 0 };
        let words = [qp_num.0.into(), true_opcode as u64, status as u64, length];
        machine.trace(host, "completion", &words);
        self.weigh_completion(machine, completion);
        machine.reach_state(host, "completion", &[true_opcode as u64, status as u64]);
        if status == Status::Flushed {
            self.evidence.flushed(machine, host, completion);
        }
        let Some(queue) = self.queue_of(completion) else {
            return self.evidence.stale(machine, host, completion);
        };
        self.host(host).shared.outdate_limits(queue);
        self.check_polled(machine, queue, completion);
        machine.watch_completion(host, queue, completion);
        if completion.side == Side::Receive {
            self.receive_polled(machine, host, queue, completion.wr_id);
        }
    }
}
