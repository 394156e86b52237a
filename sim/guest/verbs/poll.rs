//! Taking completions from a CQ's window, in both ways of polling, and arming it.

use core::arch::naked_asm;
use core::cell::Cell;
use core::ptr;

use super::abi::{Cq, CqEx, CqOps};
use super::libc::{EINVAL, ENOENT, Mutex};
use super::mlx5::Rings;
use super::wire::{
    Header, Limits, RECORD_ARMED, RECORD_POLLED, RECORD_POLLED_UNSAFELY, WRITES_BYTE_LEN,
    WRITES_IMM_DATA, WRITES_OPCODE, WRITES_SOURCE, WRITES_VENDOR_ERR, Wc, Window, WindowEntry,
};
use super::{freeing, log};
use crate::runtime::pace;

#[repr(C)]
pub struct CompletionQueue {
    ex: CqEx,
    /// A poll does not read the program's copy.
    handle: u32,
    window: *mut Window,
    /// Held through a poll, and from `ibv_start_poll` to `ibv_end_poll`.
    lock: Option<Mutex>,
    usage: Cell<Usage>,
    /// What the `ibv_wc_read_*` calls return.
    current: Cell<Wc>,
    timestamp: Cell<u64>,
    /// What turns that into the time of day.
    epoch: u64,
    /// The size of its entries in a ConnectX's format.
    pub entry_bytes: Cell<u32>,
    pub rings: Rings,
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Usable,
    /// Without a lock.
    BeingPolled,
    Destroyed,
    /// The supervisor knows of a poll since, so further ones just find it empty.
    Reported,
}

impl Cq {
    pub fn queue(&self) -> &CompletionQueue {
        // SAFETY: every CQ that a program has came from `create_cq_ex`.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    pub fn mark_destroyed(&self) {
        self.queue().usage.set(Usage::Destroyed);
    }
}

impl CompletionQueue {
    pub fn new(base: Cq, window: u32, has_lock: bool, epoch: u64) -> Self {
        Self {
            handle: base.handle,
            ex: CqEx { base, comp_mask: 0, status: Cell::new(0), wr_id: Cell::new(0), ops: CQ_OPS },
            window: log::shared(window),
            lock: has_lock.then(Mutex::default),
            usage: Cell::new(Usage::Usable),
            current: Cell::default(),
            timestamp: Cell::new(0),
            epoch,
            entry_bytes: Cell::new(64),
            rings: Rings::default(),
        }
    }

    fn lock(&self) {
        if self.usage.get() != Usage::Usable {
            log::note(RECORD_POLLED_UNSAFELY, self.handle, 0);
        } else if self.lock.is_none() {
            self.usage.set(Usage::BeingPolled);
        }
        self.lock.as_ref().map(Mutex::lock);
    }

    fn unlock(&self) {
        if self.usage.get() == Usage::BeingPolled {
            self.usage.set(Usage::Usable);
        }
        self.lock.as_ref().map(Mutex::unlock);
    }

    /// Most polls find nothing, and this spares them the lock.
    fn is_empty(&self) -> bool {
        // SAFETY: the window stays mapped.
        let head = unsafe { (*self.window).head };
        match self.usage.get() {
            Usage::Usable => head.next >= head.count && head.has_more == 0,
            other => other == Usage::Reported,
        }
    }

    /// Hands up to `wanted` completions to `receive`, with their positions, and counts them.
    fn take(&self, wanted: usize, mut receive: impl FnMut(usize, &WindowEntry)) -> usize {
        let mut taken = 0;
        loop {
            log::make_room(size_of::<Header>());
            // Its window may be another CQ's by now.
            if matches!(self.usage.get(), Usage::Destroyed | Usage::Reported) {
                self.usage.set(Usage::Reported);
                return taken;
            }
            // SAFETY: the window stays mapped, and the supervisor runs only after its last use.
            let window = unsafe { &mut *self.window };
            let waiting = window.entries.get(window.head.next as usize..window.head.count as usize);
            let mut count = 0;
            for entry in waiting.unwrap_or_default().iter().take(wanted - taken) {
                receive(taken + count, entry);
                if entry.freed_slots != 0 {
                    // SAFETY: the supervisor wrote the offset of a live queue's limits.
                    unsafe {
                        (*log::shared::<Limits>(entry.limits)).free_slots += entry.freed_slots
                    };
                }
                count += 1;
            }
            window.head.next += count as u32;
            let has_more = window.head.has_more != 0;
            if count != 0 {
                log::note(RECORD_POLLED, self.handle, count as u32);
            }
            taken += count;
            if taken == wanted || !has_more {
                return taken;
            }
            log::sync();
        }
    }

    fn advance(&self) -> bool {
        let mut current = self.current.get();
        let found = self.take(1, |_, entry| {
            deliver(entry, &mut current);
            self.timestamp.set(entry.timestamp);
        }) == 1;
        if found {
            self.current.set(current);
            self.ex.wr_id.set(current.wr_id);
            self.ex.status.set(current.status);
        }
        found
    }
}

fn deliver(entry: &WindowEntry, wc: &mut Wc) {
    let from = &entry.wc;
    let writes = |field| entry.written & field != 0;
    freeing::unwatch_request(from.wr_id);
    (wc.wr_id, wc.status) = (from.wr_id, from.status);
    (wc.qp_num, wc.wc_flags) = (from.qp_num, from.wc_flags);
    if writes(WRITES_OPCODE) {
        wc.opcode = from.opcode;
    }
    if writes(WRITES_VENDOR_ERR) {
        wc.vendor_err = from.vendor_err;
    }
    if writes(WRITES_BYTE_LEN) {
        wc.byte_len = from.byte_len;
    }
    if writes(WRITES_IMM_DATA) {
        wc.imm_data = from.imm_data;
    }
    if writes(WRITES_SOURCE) {
        (wc.src_qp, wc.pkey_index, wc.slid) = (from.src_qp, from.pkey_index, from.slid);
        (wc.sl, wc.dlid_path_bits) = (from.sl, from.dlid_path_bits);
    }
}

/// Goes on in `target`, whose fourth argument stands for the caller's place and frame.
macro_rules! jump_with_site {
    ($target:ident) => {
        naked_asm!("imul rcx, [rsp], 1021", "add rcx, rsp", "jmp {}", sym $target)
    };
}

#[unsafe(naked)]
pub unsafe extern "C" fn poll_cq(cq: &Cq, capacity: i32, out: *mut Wc) -> i32 {
    jump_with_site!(poll_at)
}

unsafe extern "C" fn poll_at(cq: &Cq, capacity: i32, out: *mut Wc, site: u64) -> i32 {
    if cq.queue().is_empty() {
        pace::polled_in_vain(site, cq.queue().handle);
        return 0;
    }
    // SAFETY: by the verbs contract there are `capacity` entries.
    unsafe { poll_waiting(cq.queue(), capacity, out) }
}

/// Kept apart, so that an empty poll saves no registers.
#[inline(never)]
unsafe fn poll_waiting(queue: &CompletionQueue, capacity: i32, out: *mut Wc) -> i32 {
    queue.lock();
    let count = queue.take(capacity.max(0) as usize, |index, entry| {
        // SAFETY: by the verbs contract there are `capacity` entries.
        deliver(entry, unsafe { &mut *out.add(index) });
    });
    // A thread may lose its CPU in the middle of a poll, which only a CQ without a lock shows.
    let yields_within = queue.lock.is_none();
    if !yields_within {
        queue.unlock();
    }
    if count == 0 {
        pace::idled()
    } else {
        polled()
    }
    if yields_within {
        queue.unlock();
    }
    count as i32
}

pub extern "C" fn req_notify_cq(cq: &Cq, solicited_only: i32) -> i32 {
    // A completion must be able to arrive between this and the poll before it or after (CQ-5, CQ-7).
    pace::around_arming(|| {
        log::note(RECORD_ARMED, cq.queue().handle, (solicited_only != 0).into())
    });
    0
}

#[unsafe(naked)]
extern "C" fn start_poll(cq: &Cq, comp_mask: Option<&u32>) -> i32 {
    jump_with_site!(start_poll_at)
}

extern "C" fn start_poll_at(cq: &Cq, comp_mask: Option<&u32>, _: u64, site: u64) -> i32 {
    if comp_mask.is_some_and(|&mask| mask != 0) {
        return EINVAL;
    }
    let queue = cq.queue();
    if !queue.is_empty() {
        queue.lock();
        if queue.advance() {
            polled();
            return 0;
        }
        queue.unlock();
    }
    pace::polled_in_vain(site, cq.queue().handle);
    ENOENT
}

extern "C" fn next_poll(cq: &Cq) -> i32 {
    if cq.queue().advance() {
        polled();
        return 0;
    }
    pace::idled();
    ENOENT
}

extern "C" fn end_poll(cq: &Cq) {
    cq.queue().unlock();
}

extern "C" fn read_completion_ts(cq: &Cq) -> u64 {
    cq.queue().timestamp.get()
}

extern "C" fn read_completion_wallclock_ns(cq: &Cq) -> u64 {
    cq.queue().epoch + read_completion_ts(cq)
}

macro_rules! reader {
    ($field:ident: $type:ty) => {{
        extern "C" fn read(cq: &Cq) -> $type {
            <$type>::from(cq.queue().current.get().$field)
        }
        read
    }};
}

const CQ_OPS: CqOps = CqOps {
    start_poll,
    next_poll,
    end_poll,
    read_opcode: reader!(opcode: u32),
    read_vendor_err: reader!(vendor_err: u32),
    read_byte_len: reader!(byte_len: u32),
    read_imm_data: reader!(imm_data: u32),
    read_qp_num: reader!(qp_num: u32),
    read_src_qp: reader!(src_qp: u32),
    read_wc_flags: reader!(wc_flags: u32),
    read_slid: reader!(slid: u32),
    read_sl: reader!(sl: u8),
    read_dlid_path_bits: reader!(dlid_path_bits: u8),
    read_completion_ts,
    read_cvlan: [0; 3],
    read_completion_wallclock_ns,
};

fn polled() {
    super::sanitizers::after_poll();
    pace::polled();
}
