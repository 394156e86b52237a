//! The `ibv_wr_*` calls, which build a batch of requests that is posted whole or not at all.

use core::cell::Cell;
use core::{ptr, slice};

use super::abi::{Ah, DataBuf, Mw, MwBindInfo, Qp, QpOps};
use super::freeing;
use super::libc::{self, ENOMEM};
use super::log;
use super::post::bind_record;
use super::supervisor::{Errno, call, input, output};
use super::wire::{
    Call, HIDE_ERRNO, HIDE_REFUSAL, Header, MAX_PAYLOAD, Payload, RECORD_SEND, SEND_INLINE,
    SendRecord, Sge, WR_ATOMIC_CMP_AND_SWP, WR_ATOMIC_FETCH_AND_ADD, WR_ATOMIC_WRITE, WR_LOCAL_INV,
    WR_RDMA_READ, WR_RDMA_WRITE, WR_RDMA_WRITE_WITH_IMM, WR_SEND, WR_SEND_WITH_IMM,
    WR_SEND_WITH_INV,
};
use crate::runtime::pace;

#[repr(C)]
struct Record {
    header: Header,
    body: SendRecord,
}

/// Log records on the heap. The last is still open to the calls that set its data and address.
#[derive(Default)]
pub struct Batch {
    records: Cell<*mut u8>,
    capacity: Cell<usize>,
    last: Cell<usize>,
    count: Cell<u32>,
    /// A bit for each opcode in it.
    opcodes: Cell<u32>,
    is_over_limits: Cell<bool>,
    is_out_of_memory: Cell<bool>,
}

impl Batch {
    pub fn allocation(&self) -> *mut u8 {
        self.records.get()
    }

    fn clear(&self) {
        self.count.set(0);
        self.opcodes.set(0);
        self.is_over_limits.set(false);
        self.is_out_of_memory.set(false);
    }

    /// Room for the largest payload follows the record.
    fn last_record(&self) -> Option<*mut Record> {
        let is_open = self.count.get() != 0 && !self.is_out_of_memory.get();
        is_open.then(|| self.records.get().wrapping_add(self.last.get()).cast())
    }

    fn size(&self) -> usize {
        // SAFETY: `push` wrote it.
        self.last_record()
            .map_or(0, |last| self.last.get() + unsafe { (*last).header.size } as usize)
    }

    fn push(&self, record: Record) {
        let start = self.size();
        let needed = start + size_of::<Record>() + MAX_PAYLOAD;
        if needed > self.capacity.get() {
            // SAFETY: the pointer is null or from the last `realloc`.
            let grown = unsafe { libc::realloc(self.records.get().cast(), 2 * needed) };
            if grown.is_null() {
                return self.is_out_of_memory.set(true);
            }
            self.records.set(grown.cast());
            self.capacity.set(2 * needed);
        }
        self.opcodes.update(|opcodes| opcodes | 1 << record.body.opcode);
        self.count.update(|count| count + 1);
        self.last.set(start);
        // SAFETY: there is room, and records keep the allocation's alignment.
        unsafe { self.records.get().add(start).cast::<Record>().write(record) };
    }
}

fn begin(qp: &Qp, opcode: u32, body: SendRecord) {
    let pair = qp.pair();
    let size = size_of::<Record>() as u32;
    freeing::watch_request(pair.ex.wr_id.get());
    // Here the call that sets the data says whether it is inline.
    let flags = pair.ex.wr_flags.get() & !SEND_INLINE;
    pair.batch.push(Record {
        header: Header { kind: RECORD_SEND, size, handle: pair.send.handle, count: 0 },
        body: SendRecord { wr_id: pair.ex.wr_id.get(), opcode, flags, ..body },
    });
}

/// `write` gets the place for the payload, unless that is over the queue's limits.
fn set_payload(qp: &Qp, payload: Payload, write: impl FnOnce(*mut u8)) {
    let pair = qp.pair();
    let Some(last) = pair.batch.last_record() else { return };
    // SAFETY: `push` wrote it, and nothing else refers to it.
    let record = unsafe { &mut *last };
    record.body.flags &= !SEND_INLINE;
    (record.header.count, record.body.inline_length) = match payload {
        Payload::Sges(count) => (count, 0),
        Payload::InlineBytes(length) => {
            record.body.flags |= SEND_INLINE;
            (0, length)
        }
    };
    record.header.size = size_of::<Record>() as u32;
    if pair.send.limits().covers(payload) {
        record.header.size += payload.size() as u32;
        write(last.wrapping_add(1).cast());
    } else {
        pair.batch.is_over_limits.set(true);
    }
}

unsafe extern "C" fn wr_set_sge_list(qp: &Qp, count: usize, sges: *const Sge) {
    let payload = Payload::Sges(count.try_into().unwrap_or(u32::MAX));
    // SAFETY: by the verbs contract there are `count` SGEs, and the place has room for them.
    set_payload(qp, payload, |out| unsafe { out.cast::<Sge>().copy_from(sges, count) });
}

extern "C" fn wr_set_sge(qp: &Qp, lkey: u32, addr: u64, length: u32) {
    // SAFETY: this is a list of one.
    unsafe { wr_set_sge_list(qp, 1, &Sge { addr, length, lkey }) }
}

unsafe extern "C" fn wr_set_inline_data_list(qp: &Qp, count: usize, pieces: *const DataBuf) {
    // SAFETY: by the verbs contract there are `count` pieces.
    let pieces = if count == 0 { &[] } else { unsafe { slice::from_raw_parts(pieces, count) } };
    let length = pieces.iter().fold(0, |sum, piece| piece.length.saturating_add(sum));
    set_payload(qp, Payload::InlineBytes(length.try_into().unwrap_or(u32::MAX)), |mut out| {
        for piece in pieces {
            super::sanitizers::before_load(piece.addr, piece.length);
            // SAFETY: by the verbs contract the piece is readable, and the place has room for all.
            unsafe { out.copy_from(piece.addr, piece.length) };

            out = out.wrapping_add(piece.length);
        }
    });
}

unsafe extern "C" fn wr_set_inline_data(qp: &Qp, addr: *const u8, length: usize) {
    // SAFETY: this is a list of one; the rest is the verbs contract.
    unsafe { wr_set_inline_data_list(qp, 1, &DataBuf { addr, length }) }
}

fn change_last(qp: &Qp, change: impl FnOnce(&mut SendRecord)) {
    if let Some(last) = qp.pair().batch.last_record() {
        // SAFETY: `push` wrote it, and nothing else refers to it.
        change(unsafe { &mut (*last).body });
    }
}

pub fn set_destination(qp: &Qp, ah: &Ah, qpn: u32, key: u64) {
    change_last(qp, |it| (it.ah, it.remote_qpn, it.remote_key) = (ah.address().handle, qpn, key));
}

extern "C" fn wr_set_ud_addr(qp: &Qp, ah: &Ah, remote_qpn: u32, remote_qkey: u32) {
    set_destination(qp, ah, remote_qpn, remote_qkey.into());
}

extern "C" fn wr_set_xrc_srqn(qp: &Qp, srqn: u32) {
    change_last(qp, |body| body.remote_srqn = srqn);
}

unsafe extern "C" fn wr_atomic_write(qp: &Qp, rkey: u32, remote_address: u64, word: *const u8) {
    begin(qp, WR_ATOMIC_WRITE, SendRecord { rkey, remote_address, ..SendRecord::default() });
    change_last(qp, |body| (body.flags, body.inline_length) = (body.flags | SEND_INLINE, 8));
    if let Some(last) = qp.pair().batch.last_record() {
        // SAFETY: by the verbs contract there are 8 bytes, and room for a payload follows the record.
        unsafe {
            last.add(1).cast::<u8>().copy_from(word, 8);
            (*last).header.size += 8;
        }
    }
}

extern "C" fn wr_start(qp: &Qp) {
    pace::before_post();

    qp.pair().send.lock.lock();
    qp.pair().batch.clear();
}

extern "C" fn wr_abort(qp: &Qp) {
    qp.pair().batch.clear();
    qp.pair().send.lock.unlock();
}

fn submit(qp: &Qp) -> Result<(), Errno> {
    let (batch, queue) = (&qp.pair().batch, &qp.pair().send);
    if batch.is_out_of_memory.get() {
        return Err(ENOMEM);
    }
    let (records, size) = (batch.records.get(), batch.size());
    let is_expected = batch.opcodes.get() & !queue.limits().opcodes == 0;
    if is_expected && !batch.is_over_limits.get() && queue.reserve(batch.count.get(), size) {
        // SAFETY: `reserve` found room for exactly these bytes.
        unsafe { log::append(size, |out| ptr::copy_nonoverlapping(records, out, size)) };
        return Ok(());
    }
    call(Call::PostBatch, [input(records), size as u64, 0, output(queue.concealment.as_ptr())])
        .map(drop)
}

extern "C" fn wr_complete(qp: &Qp) -> i32 {
    super::sanitizers::before_post();
    let result = submit(qp);
    wr_abort(qp);
    if result.is_ok() {
        pace::posted();
    }
    result.err().map_or(0, |errno| match qp.pair().send.concealment.take() {
        HIDE_REFUSAL => 0,
        HIDE_ERRNO => libc::EINVAL,
        _ => errno,
    })
}

/// Each starts a request with an opcode, and with arguments named after the fields that they set.
macro_rules! builders {
    ($($name:ident $opcode:ident ($($field:ident: $type:ty),*);)*) => {$(
        extern "C" fn $name(qp: &Qp, $($field: $type),*) {
            begin(qp, $opcode, SendRecord { $($field,)* ..SendRecord::default() });
        }
    )*};
}

builders! {
    wr_send WR_SEND ();
    wr_send_imm WR_SEND_WITH_IMM (immediate: u32);
    wr_send_inv WR_SEND_WITH_INV (immediate: u32);
    wr_local_inv WR_LOCAL_INV (immediate: u32);
    wr_rdma_read WR_RDMA_READ (rkey: u32, remote_address: u64);
    wr_rdma_write WR_RDMA_WRITE (rkey: u32, remote_address: u64);
    wr_rdma_write_imm WR_RDMA_WRITE_WITH_IMM (rkey: u32, remote_address: u64, immediate: u32);
    wr_atomic_fetch_add WR_ATOMIC_FETCH_AND_ADD (rkey: u32, remote_address: u64, compare_or_add: u64);
    wr_atomic_cmp_swp WR_ATOMIC_CMP_AND_SWP
        (rkey: u32, remote_address: u64, compare_or_add: u64, swap: u64);
}

unsafe extern "C" fn wr_bind_mw(qp: &Qp, mw: &Mw, rkey: u32, info: &MwBindInfo) {
    // SAFETY: by the verbs contract.
    let record = unsafe { bind_record(mw, rkey, info) };
    begin(qp, record.opcode, record);
}

pub const QP_OPS: QpOps = QpOps {
    wr_atomic_cmp_swp,
    wr_atomic_fetch_add,
    wr_bind_mw,
    wr_local_inv,
    wr_rdma_read,
    wr_rdma_write,
    wr_rdma_write_imm,
    wr_send,
    wr_send_imm,
    wr_send_inv,
    wr_send_tso: [0; 1],
    wr_set_ud_addr,
    wr_set_xrc_srqn,
    wr_set_inline_data,
    wr_set_inline_data_list,
    wr_set_sge,
    wr_set_sge_list,
    wr_start,
    wr_complete,
    wr_abort,
    wr_atomic_write,
    _wr_flush: [0; 1],
};
