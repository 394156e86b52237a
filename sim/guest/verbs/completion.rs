//! Completion queues, and both ways of polling them.

use core::arch::naked_asm;
use core::cell::Cell;
use core::ptr;

use super::abi::{CompChannel, Context, Cq, CqEx, CqInitAttrEx, CqOps, Opaque};
use super::freeing;
use super::libc::{EINVAL, ENOENT, Mutex};
use super::log;
use super::supervisor::{call, create, destroy_queue, lacking, or_null, output, status};
use super::wire::{
    Call, CqSetup, Limits, RECORD_ARMED, RECORD_POLLED, RECORD_POLLED_UNSAFELY, WRITES_BYTE_LEN,
    WRITES_IMM_DATA, WRITES_OPCODE, WRITES_SOURCE, WRITES_VENDOR_ERR, Wc, Window, WindowEntry,
};
use crate::runtime::pace;

const INIT_HAS_FLAGS: u32 = 1 << 0;
const SINGLE_THREADED: u32 = 1 << 0;
const IGNORE_OVERRUN: u32 = 1 << 1;
/// The fields of an `ibv_wc`; the bits above ask for timestamps, VLANs, flow tags and tag matching.
const STANDARD_WC_FLAGS: u64 = 0x7f;

#[repr(C)]
struct CompletionQueue {
    ex: CqEx,
    window: *mut Window,
    /// Held through a poll, and from `ibv_start_poll` to `ibv_end_poll`.
    lock: Option<Mutex>,
    condition: Cell<Condition>,
    /// What the `ibv_wc_read_*` calls return.
    current: Cell<Wc>,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Usable,
    /// Without a lock.
    BeingPolled,
    Destroyed,
    /// The supervisor knows of a poll since, so further ones just find it empty.
    Reported,
}

impl Cq {
    fn queue(&self) -> &CompletionQueue {
        // SAFETY: every CQ that a program has came from `create_cq_ex`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl CompletionQueue {
    fn lock(&self) {
        if self.condition.get() != Condition::Usable {
            log::note(RECORD_POLLED_UNSAFELY, self.ex.base.handle, 0);
        } else if self.lock.is_none() {
            self.condition.set(Condition::BeingPolled);
        }
        self.lock.as_ref().map(Mutex::lock);
    }

    fn unlock(&self) {
        if self.condition.get() == Condition::BeingPolled {
            self.condition.set(Condition::Usable);
        }
        self.lock.as_ref().map(Mutex::unlock);
    }

    /// Most polls find nothing, and this spares them the lock.
    fn is_empty(&self) -> bool {
        // SAFETY: the window stays mapped.
        let head = unsafe { (*self.window).head };
        match self.condition.get() {
            Condition::Usable => head.next >= head.count && head.has_more == 0,
            other => other == Condition::Reported,
        }
    }

    /// Hands up to `wanted` completions to `receive`, with their positions, and counts them.
    fn take(&self, wanted: usize, mut receive: impl FnMut(usize, &WindowEntry)) -> usize {
        let mut taken = 0;
        loop {
            log::make_room();
            // Its window may be another CQ's by now.
            if matches!(self.condition.get(), Condition::Destroyed | Condition::Reported) {
                self.condition.set(Condition::Reported);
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
                log::note(RECORD_POLLED, self.ex.base.handle, count as u32);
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
        let found = self.take(1, |_, entry| deliver(entry, &mut current)) == 1;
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
        pace::polled_in_vain(site, cq.handle);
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
        pace::polled()
    }
    if yields_within {
        queue.unlock();
    }
    count as i32
}

pub extern "C" fn req_notify_cq(cq: &Cq, solicited_only: i32) -> i32 {
    // A completion must be able to arrive between this and the poll before it or after (CQ-5, CQ-7).
    pace::around_arming(|| log::note(RECORD_ARMED, cq.handle, (solicited_only != 0).into()));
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
            pace::polled();
            return 0;
        }
        queue.unlock();
    }
    pace::polled_in_vain(site, cq.handle);
    ENOENT
}

extern "C" fn next_poll(cq: &Cq) -> i32 {
    if cq.queue().advance() {
        pace::polled();
        return 0;
    }
    pace::idled();
    ENOENT
}

extern "C" fn end_poll(cq: &Cq) {
    cq.queue().unlock();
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
    read_completion_ts: [0; 5],
};

pub extern "C" fn create_cq_ex(context: &Context, attr: &CqInitAttrEx) -> *mut CqEx {
    let flags = if attr.comp_mask & INIT_HAS_FLAGS != 0 { attr.flags } else { 0 };
    if attr.comp_mask & !INIT_HAS_FLAGS != 0 || flags & !(SINGLE_THREADED | IGNORE_OVERRUN) != 0 {
        return or_null(Err(EINVAL));
    }
    if attr.wc_flags & !STANDARD_WC_FLAGS != 0 {
        return or_null(lacking("ibv_create_cq_ex with timestamps or offload fields"));
    }
    let queue = create(|address| {
        let mut setup = CqSetup {
            address,
            depth: attr.cqe,
            channel: attr.channel.map_or(0, CompChannel::handle),
            vector: attr.comp_vector,
            ignores_overrun: (flags & IGNORE_OVERRUN != 0).into(),
            ..CqSetup::default()
        };
        let handle = call(Call::CreateCq, [context.handle(), output(&mut setup)])?;
        if let Some(channel) = attr.channel {
            channel.refcnt.update(|count| count + 1);
        }
        let base = Cq {
            context,
            channel: attr.channel.map_or(ptr::null(), ptr::from_ref),
            cq_context: Cell::new(attr.cq_context),
            handle: handle as u32,
            cqe: Cell::new(setup.depth),
            mutex: Mutex::default(),
            cond: [0; 6],
            comp_events_completed: Cell::new(0),
            async_events_completed: Cell::new(0),
        };
        Ok(CompletionQueue {
            ex: CqEx { base, comp_mask: 0, status: Cell::new(0), wr_id: Cell::new(0), ops: CQ_OPS },
            window: log::shared(setup.window),
            lock: (flags & SINGLE_THREADED == 0).then(Mutex::default),
            condition: Cell::new(Condition::Usable),
            current: Cell::default(),
        })
    });
    queue.cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_cq(
    context: &Context,
    cqe: u32,
    cq_context: Opaque,
    channel: Option<&'static CompChannel>,
    comp_vector: u32,
) -> *mut Cq {
    let attr = CqInitAttrEx {
        cqe,
        cq_context,
        channel,
        comp_vector,
        wc_flags: STANDARD_WC_FLAGS,
        comp_mask: 0,
        flags: 0,
        parent_domain: ptr::null(),
    };
    create_cq_ex(context, &attr).cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_resize_cq(cq: &Cq, depth: u32) -> i32 {
    let granted = call(Call::ResizeCq, [cq.handle.into(), depth.into()]);
    status(granted.map(|granted| cq.cqe.set(granted as u32)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_destroy_cq(cq: *mut Cq) -> i32 {
    // SAFETY: by the verbs contract it is a live CQ, and its channel outlives it.
    unsafe {
        let channel = (*cq).channel;
        let result = destroy_queue(Call::DestroyCq, (*cq).handle, cq);
        (*cq).queue().condition.update(|old| if result == 0 { Condition::Destroyed } else { old });
        if result == 0 && !channel.is_null() {
            (*channel).refcnt.update(|count| count - 1);
        }
        result
    }
}
