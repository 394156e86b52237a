//! Handing requests over: to the log if they are certain to be accepted, otherwise by a call.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::{ptr, slice};

use super::abi::RecvWr;
use super::libc::{EINVAL, Mutex};
use super::supervisor::{Errno, call, input, output};
use super::wire::{
    Call, HIDE_BAD_REQUEST, HIDE_ERRNO, HIDE_REFUSAL, Header, Limits, MAX_PAYLOAD, Payload,
    RECORD_RECV, RECORD_SEND, SEND_INLINE, SendRecord, Sge,
};
use super::{freeing, log};
use crate::runtime::pace;

const MAX_RECORD: usize = size_of::<Header>() + size_of::<SendRecord>() + MAX_PAYLOAD;

pub struct WorkQueue {
    pub handle: u32,
    limits: *mut Limits,
    slow_call: Call,
    /// Held through a list of requests, and from `ibv_wr_start` to the end of the batch.
    pub lock: Mutex,
    /// How many requests of the current list were accepted.
    accepted: Cell<u64>,
    pub concealment: Cell<u32>,
}

/// A work request on its way into a record.
struct Request<Body> {
    kind: u32,
    body: Body,
    sges: *const Sge,
    sge_count: u32,
    payload: Payload,
    /// Whether the queue's limits cover its opcode.
    is_expected: bool,
}

impl WorkQueue {
    pub fn new(handle: u32, limits: u32, slow_call: Call) -> Self {
        let (lock, accepted, concealment) = Default::default();
        Self { handle, limits: log::shared(limits), slow_call, lock, accepted, concealment }
    }

    pub fn limits(&self) -> Limits {
        // SAFETY: the arena stays mapped.
        unsafe { *self.limits }
    }

    /// Takes `count` slots if they are free, and the log has room for `size` bytes.
    pub fn reserve(&self, count: u32, size: usize) -> bool {
        let Some(left) = self.limits().free_slots.checked_sub(count) else { return false };
        let has_room = log::has_room(size);
        if has_room {
            // SAFETY: the arena stays mapped.
            unsafe { (*self.limits).free_slots = left };
        }
        has_room
    }

    /// # Safety
    /// The request's SGEs, and for inline data the bytes that they name, are readable.
    unsafe fn submit<Body>(&self, request: Request<Body>) -> Result<(), Errno> {
        let limits = self.limits();
        let is_within = request.sge_count <= limits.max_sge && limits.covers(request.payload);
        let payload_size = if is_within { request.payload.size() } else { 0 };
        let size = size_of::<Header>() + size_of::<Body>() + payload_size;
        let Request { kind, body, sges, sge_count, payload, is_expected } = request;
        let header = Header { kind, size: size as u32, handle: self.handle, count: sge_count };
        // SAFETY: both destinations are aligned and have `size` bytes; the sources are the caller's.
        let write = |record: *mut u8| unsafe {
            record.cast::<Header>().write(header);
            let body_start = record.add(size_of::<Header>());
            body_start.cast::<Body>().write(body);
            if payload_size != 0 {
                let sges = slice::from_raw_parts(sges, sge_count as usize);
                write_payload(payload, sges, body_start.add(size_of::<Body>()));
            }
        };
        if is_within && is_expected && self.reserve(1, size) {
            // SAFETY: `reserve` found room.
            unsafe { log::append(size, write) };
            return Ok(());
        }
        let mut record = MaybeUninit::<[u64; MAX_RECORD / 8]>::uninit();
        write(record.as_mut_ptr().cast());
        let concealment = output(self.concealment.as_ptr());
        call(
            self.slow_call,
            [input(record.as_ptr()), size as u64, self.accepted.get(), concealment],
        )
        .map(drop)
    }

    /// Posts from `first` on, and stops at the first request that fails (POST-1).
    ///
    /// # Safety
    /// The list and `bad` are valid.
    pub unsafe fn post_list<Wr>(
        &self,
        first: *const Wr,
        bad: *mut *const Wr,
        post: impl Fn(&Wr) -> Result<*const Wr, Errno>,
    ) -> i32 {
        pace::before_post();
        super::sanitizers::before_post();
        self.lock.lock();
        self.accepted.set(0);
        let mut next = Ok(first);
        let mut current = first;
        while let Ok(wr) = next
            && !wr.is_null()
        {
            current = wr;
            // SAFETY: the caller vouches for the list.
            next = post(unsafe { &*wr });
            self.accepted.update(|count| count + 1);
        }
        self.lock.unlock();
        let Err(errno) = next else {
            pace::posted();
            return 0;
        };
        let (refused, errno) = match self.concealment.take() {
            HIDE_REFUSAL => return 0,
            HIDE_BAD_REQUEST => (first, errno),
            HIDE_ERRNO => (current, EINVAL),
            _ => (current, errno),
        };
        // SAFETY: the caller vouches for it.
        unsafe { *bad = refused };
        errno
    }

    /// # Safety
    /// As for `ibv_post_recv`.
    pub unsafe fn post_receives(&self, first: *const RecvWr, bad: *mut *const RecvWr) -> i32 {
        // SAFETY: the caller vouches for the list and its SGEs.
        unsafe {
            self.post_list(first, bad, |wr| {
                freeing::watch_request(wr.wr_id);
                let sge_count = wr.num_sge.max(0) as u32;
                let request = Request {
                    kind: RECORD_RECV,
                    body: wr.wr_id,
                    sges: wr.sg_list,
                    sge_count,
                    payload: Payload::Sges(sge_count),
                    is_expected: true,
                };
                self.submit(request).map(|()| wr.next)
            })
        }
    }

    /// # Safety
    /// As for `submit`.
    pub unsafe fn submit_send(
        &self,
        mut body: SendRecord,
        sges: *const Sge,
        sge_count: u32,
    ) -> Result<(), Errno> {
        let limits = self.limits();
        if body.flags & SEND_INLINE != 0 && (1..=limits.max_sge).contains(&sge_count) {
            // SAFETY: the caller vouches for them.
            let sges = unsafe { slice::from_raw_parts(sges, sge_count as usize) };
            body.inline_length = sges.iter().fold(0, |sum, sge| sge.length.saturating_add(sum));
        }
        let payload = body.payload(sge_count);
        let is_expected = limits.accepts(body.opcode);
        let request = Request { kind: RECORD_SEND, body, sges, sge_count, payload, is_expected };
        // SAFETY: the caller vouches for the SGEs.
        unsafe { self.submit(request) }
    }
}

/// # Safety
/// `out` has room for the payload. For inline data, the bytes that `sges` name are readable.
unsafe fn write_payload(payload: Payload, sges: &[Sge], mut out: *mut u8) {
    // SAFETY: the caller vouches for both sides.
    unsafe {
        let Payload::InlineBytes(_) = payload else {
            return out.cast::<Sge>().copy_from_nonoverlapping(sges.as_ptr(), sges.len());
        };
        for sge in sges {
            let source = ptr::with_exposed_provenance(sge.addr as usize);
            super::sanitizers::before_load(source, sge.length as usize);
            out.copy_from(source, sge.length as usize);
            out = out.add(sge.length as usize);
        }
    }
}
