//! Posting work requests: to the log if they are certain to be accepted, otherwise by a call.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::{ptr, slice};

use super::abi::{Mw, MwBind, MwBindInfo, Qp, RecvWr, SendWr, Srq};
use super::freeing;
use super::libc::{EINVAL, Mutex};
use super::log;
use super::supervisor::{Errno, call, input, output, status};
use super::wire::{
    ACCESS_ZERO_BASED, Call, HIDE_BAD_REQUEST, HIDE_REFUSAL, Header, Limits, MAX_PAYLOAD, Payload,
    QPT_UD, RECORD_RECV, RECORD_SEND, SEND_INLINE, SendRecord, Sge, WR_ATOMIC_CMP_AND_SWP,
    WR_ATOMIC_FETCH_AND_ADD, WR_BIND_MW, WR_LOCAL_INV, WR_RDMA_READ, WR_RDMA_WRITE,
    WR_RDMA_WRITE_WITH_IMM, WR_SEND_WITH_IMM, WR_SEND_WITH_INV,
};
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
    unsafe fn post_list<Wr>(
        &self,
        first: *const Wr,
        bad: *mut *const Wr,
        post: impl Fn(&Wr) -> Result<*const Wr, Errno>,
    ) -> i32 {
        pace::before_post();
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
        let refused = match self.concealment.take() {
            HIDE_REFUSAL => return 0,
            HIDE_BAD_REQUEST => first,
            _ => current,
        };
        // SAFETY: the caller vouches for it.
        unsafe { *bad = refused };
        errno
    }

    /// # Safety
    /// As for `ibv_post_recv`.
    unsafe fn post_receives(&self, first: *const RecvWr, bad: *mut *const RecvWr) -> i32 {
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
    unsafe fn submit_send(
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
            out.copy_from(ptr::with_exposed_provenance(sge.addr as usize), sge.length as usize);
            out = out.add(sge.length as usize);
        }
    }
}

/// # Safety
/// The region that `info` names is live or null.
pub unsafe fn bind_record(mw: &Mw, rkey: u32, info: &MwBindInfo) -> SendRecord {
    SendRecord {
        opcode: WR_BIND_MW,
        mw: mw.handle,
        rkey,
        // SAFETY: the caller vouches for it.
        mr: unsafe { info.mr.as_ref() }.map_or(0, |mr| mr.handle),
        remote_address: info.addr,
        bind_length: info.length,
        bind_access: info.mw_access_flags,
        ..SendRecord::default()
    }
}

/// Copies only the fields that the opcode and the QP's type select, as the rest may be garbage.
///
/// # Safety
/// The objects that those fields name are live.
unsafe fn send_record(qp: &Qp, wr: &SendWr) -> SendRecord {
    let mut record = SendRecord::default();
    // SAFETY: each read is of the union's selected member.
    unsafe {
        match wr.opcode {
            _ if qp.qp_type == QPT_UD => {
                record.ah = (*wr.wr.ud.ah).handle;
                record.remote_qpn = wr.wr.ud.remote_qpn;
                record.remote_qkey = wr.wr.ud.remote_qkey;
            }
            WR_RDMA_WRITE | WR_RDMA_WRITE_WITH_IMM | WR_RDMA_READ => {
                record.remote_address = wr.wr.rdma.remote_addr;
                record.rkey = wr.wr.rdma.rkey;
            }
            WR_ATOMIC_CMP_AND_SWP | WR_ATOMIC_FETCH_AND_ADD => {
                record.remote_address = wr.wr.atomic.remote_addr;
                record.rkey = wr.wr.atomic.rkey;
                record.compare_or_add = wr.wr.atomic.compare_add;
                if wr.opcode == WR_ATOMIC_CMP_AND_SWP {
                    record.swap = wr.wr.atomic.swap;
                }
            }
            WR_BIND_MW => {
                record = bind_record(&*wr.bind_mw.mw, wr.bind_mw.rkey, &wr.bind_mw.bind_info);
            }
            _ => {}
        }
    }
    if let WR_RDMA_WRITE_WITH_IMM | WR_SEND_WITH_IMM | WR_LOCAL_INV | WR_SEND_WITH_INV = wr.opcode {
        record.immediate = wr.imm_data;
    }
    SendRecord { wr_id: wr.wr_id, opcode: wr.opcode, flags: wr.send_flags, ..record }
}

pub unsafe extern "C" fn post_send(qp: &Qp, first: *const SendWr, bad: *mut *const SendWr) -> i32 {
    let queue = &qp.pair().send;
    // SAFETY: by the verbs contract.
    unsafe {
        queue.post_list(first, bad, |wr| {
            freeing::watch_request(wr.wr_id);
            let record = send_record(qp, wr);
            queue.submit_send(record, wr.sg_list, wr.num_sge.max(0) as u32).map(|()| wr.next)
        })
    }
}

pub unsafe extern "C" fn post_recv(qp: &Qp, first: *const RecvWr, bad: *mut *const RecvWr) -> i32 {
    // SAFETY: by the verbs contract.
    unsafe { qp.pair().recv.post_receives(first, bad) }
}

pub unsafe extern "C" fn post_srq_recv(
    srq: &Srq,
    first: *const RecvWr,
    bad: *mut *const RecvWr,
) -> i32 {
    // SAFETY: by the verbs contract.
    unsafe { srq.queue().post_receives(first, bad) }
}

/// Binds a type 1 window, whose key changes at once (MW-2).
pub unsafe extern "C" fn bind_mw(qp: &Qp, mw: &Mw, bind: &MwBind) -> i32 {
    if bind.bind_info.mw_access_flags & ACCESS_ZERO_BASED != 0 {
        return status::<()>(Err(EINVAL));
    }
    let queue = &qp.pair().send;
    let [tag, index @ ..] = mw.rkey.get().to_le_bytes();
    let rkey = u32::from_le_bytes([tag.wrapping_add(1), index[0], index[1], index[2]]);
    // SAFETY: by the verbs contract; the list is this one request, which has no SGEs.
    unsafe {
        let record = bind_record(mw, rkey, &bind.bind_info);
        let record = SendRecord { wr_id: bind.wr_id, flags: bind.send_flags, ..record };
        queue.post_list(&record, &mut ptr::null(), |&record| {
            queue.submit_send(record, ptr::null(), 0)?;
            mw.rkey.set(rkey);
            Ok(ptr::null())
        })
    }
}
